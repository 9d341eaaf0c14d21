"""The groups `augment` and `mix`, from the command line to batches, training and the preview."""

import pytest
import torch
from helpers import TINY, collect, train
from torchvision.transforms import v2

from whitelight.app.build.data import configured_server
from whitelight.app.cli import main
from whitelight.app.commands import preview
from whitelight.app.config.composing import compose


def server(*overrides):
    overrides = ["data=digits", *overrides]
    return configured_server(compose(overrides), overrides)


@pytest.mark.parametrize(
    ("name", "policy"),
    [("trivial", v2.TrivialAugmentWide), ("rand", v2.RandAugment), ("auto", v2.AutoAugment)],
)
def test_a_policy_follows_a_crop_and_a_flip_and_runs_batched(name, policy):
    data = server(f"augment={name}")
    assert list(map(type, data.augment)) == [v2.RandomCrop, v2.RandomHorizontalFlip, policy]
    assert f"batched     {policy.__name__}" in str(data)


def test_a_policy_takes_its_enums_by_name_and_its_fill_from_the_crop():
    assert server("augment=auto").augment[-1].policy is v2.AutoAugmentPolicy.CIFAR10
    changes = "augment.auto.policy=svhn", "augment.auto.interpolation=bilinear"
    crop, _, auto = server("augment=auto", *changes, "augment.crop.fill=mean").augment
    assert auto.policy is v2.AutoAugmentPolicy.SVHN
    assert auto.interpolation in ("bilinear", v2.InterpolationMode.BILINEAR)
    assert auto.fill == crop.fill != 0


@pytest.mark.parametrize(
    ("name", "kinds"), [("mixup", {"blend"}), ("cutmix", {"cut"}), ("both", {"blend", "cut"})]
)
def test_mixing_gives_soft_labels_for_the_datas_classes_in_training_only(name, kinds):
    data = server(f"mix={name}", "augment=none", "preprocess=none")
    _, labels = collect(data.batches("train"))
    assert labels.shape[1] == 10
    torch.testing.assert_close(labels.sum(1), torch.ones(len(labels)))
    pixels = 64 * labels.amax(1)[labels.amax(1) < 0.99]  # a cut takes whole pixels
    cut_share = ((pixels - pixels.round()).abs() < 1e-4).float().mean()
    assert {kind for kind, s in (("cut", cut_share), ("blend", 1 - cut_share)) if s > 0.1} == kinds
    assert next(data.batches("val"))[1].ndim == 1


def test_a_network_learns_with_a_policy_and_mixing(tmp_path):
    mild = "augment.crop.padding=0", "augment.flip=false", "augment.rand.magnitude=3"
    assert train(tmp_path, *TINY, "augment=rand", *mild, "mix=both")["test_accuracy"] > 0.3


def test_the_preview_has_a_row_for_each_step(tmp_path, monkeypatch):
    rows, draw = {}, preview.preview_figure
    monkeypatch.setattr(preview, "preview_figure", lambda *a: rows.update(a[0]) or draw(*a))
    main(["preview", str(tmp_path / "p.png"), "data=digits", "augment=trivial", "mix=both"])
    flip, policy, mixed = list(rows)[2:5]
    assert (policy, mixed) == ("TrivialAugmentWide", "MixUp or CutMix")
    assert not torch.equal(rows[flip], rows[policy])
    assert not torch.equal(rows[policy], rows[mixed])
    assert (tmp_path / "p.png").stat().st_size > 10_000
