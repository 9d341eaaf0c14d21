"""Views, row numbers, subsets, folds, weighted epochs, and images without labels."""

from collections import Counter

import numpy as np
import pytest
import torch
from helpers import collect, numbered, numbers, numbers_of, toy_source
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, ImageDataModule, Select, Standardize, Views, sources
from whitelight.datamodules.loading.sampling import Sampler

CROP, NOISE = [v2.RandomCrop(8, 2)], [v2.GaussianNoise(0, 0.3)]
IMAGES = numbered(120).load().splits["train"].images[:, 0]


def rows(data, split="train"):
    return numbers(data.batches(split, augment=False))


@pytest.mark.parametrize("augment_first", [True, False])
def test_views_have_their_own_draws_and_the_first_ones_statistics(augment_first, device):
    def make(augment):
        steps = {"augment": augment, "preprocess": [ZCA()], "augment_first": augment_first}
        return ImageDataModule(toy_source(), return_index=True, **steps)

    data = make(Views(CROP, CROP, []))
    (first, second, plain), labels, index = next(data.batches("train", device))
    alone, alone_labels, _ = next(make(CROP).batches("train", device))
    torch.testing.assert_close([first.cpu(), labels.cpu()], [alone.cpu(), alone_labels.cpu()])
    assert (first != second).cpu().flatten(1).any(1).float().mean() > 0.9
    stored = data.source.load().splits["train"].images[index.cpu()]
    torch.testing.assert_close(plain.cpu(), data.preprocessor()(stored))
    assert next(data.batches("val"))[0].shape == (20, 3, 8, 8)


def test_views_may_differ_in_size_and_serve_evaluation_too():
    views = Views([v2.RandomResizedCrop(8)], [v2.RandomResizedCrop(4)])
    data = ImageDataModule(toy_source(), augment=views, eval_transform=Views([], CROP))
    assert [view.shape[-1] for view in next(data.batches("train"))[0]] == [8, 4]
    assert len(next(data.batches("val"))[0]) == 2
    assert "training, view 2" in str(data)


def test_changing_one_view_leaves_the_other():
    source = sources.Arrays(torch.rand(20, 1, 5, 5), layout="NCHW")
    first, second = next(ImageDataModule(source, augment=Views([], [])).batches("train"))[0]
    first.zero_()
    assert second.all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fold": (1, 4)},
        {"subset": Select(per_class=5)},
        {"subset": Select(classes=[0, 2])},
        {"sampling": "balanced"},
        {"stream": True},
    ],
)
def test_the_index_is_each_images_row_in_the_source(options, device):
    data = ImageDataModule(numbered(), return_index=True, batch_size=16, **options)
    for split in ("train", "val", "test"):
        for images, _, index in data.batches(split, device):
            assert numbers_of(images) == index.tolist()
        assert data.rows(split)[1].tolist() == rows(data, split)


def test_the_index_holds_when_the_split_is_whitened_once():
    step = v2.Normalize([0.0], [0.5])
    data = ImageDataModule(numbered(), preprocess=[step], augment_first=False, return_index=True)
    images, _, index = next(data.batches("train"))
    assert numbers_of(images / 2) == index.tolist()


def test_a_subset_is_nested_seeded_by_itself_and_apart_from_validation():
    def make(seed=0, **options):
        return ImageDataModule(numbered(120), subset=Select(**options), seed=seed)

    small, large, val = rows(make(per_class=3)), rows(make(per_class=9)), rows(make(count=5), "val")
    assert Counter(row % 3 for row in small) == {0: 3, 1: 3, 2: 3}
    assert set(small) < set(large)
    assert small == rows(make(7, per_class=3))
    assert small != rows(ImageDataModule(numbered(120), subset=Select(per_class=3, seed=1)))
    assert val == rows(ImageDataModule(numbered(120)), "val")
    assert not set(rows(make(per_class=36))) & set(val)
    assert sorted(Counter(row % 3 for row in rows(make(count=10))).values()) == [3, 3, 4]
    assert rows(make(indices=torch.tensor(small[::-1]))) == small


def test_selected_classes_are_numbered_anew_in_every_split():
    names = np.array(["ant", "bee", "cat"])[np.arange(120) % 3]
    source = sources.Arrays((IMAGES, names), (IMAGES[:9], names[:9]))
    data = ImageDataModule(source, subset=Select(classes=["cat", "bee"], per_class=4))
    assert (data.classes, data.sizes) == (["bee", "cat"], {"train": 8, "val": 8, "test": 6})
    for split in data.sizes:
        images, labels = collect(data.batches(split))
        assert [data.classes[label] for label in labels] == names[numbers_of(images)].tolist()


@pytest.mark.parametrize("fit_on", ["subset", "all"])
def test_the_statistics_come_from_the_subset_or_from_all_training_images(fit_on):
    step, subset = Standardize(), Select(per_class=2, fit_on=fit_on)
    ImageDataModule(numbered(120), subset=subset, preprocess=[step]).setup()
    seen = rows(ImageDataModule(numbered(120), subset=subset if fit_on == "subset" else None))
    assert float(step.mean) == pytest.approx(np.mean(seen) / 255)


@pytest.mark.parametrize("soft", [False, True])
def test_the_rest_may_stay_without_labels(soft):
    labels = 0.7 * torch.eye(3)[torch.arange(120) % 3] + 0.1 if soft else torch.arange(120) % 3
    source = sources.Arrays((IMAGES, labels))
    data = ImageDataModule(source, subset=Select(per_class=4, rest="unlabelled"))
    images, found = collect(data.batches("train", augment=False))
    labelled = found.any(1) if soft else found != -1
    chosen = rows(ImageDataModule(source, subset=Select(per_class=4)))
    assert (len(images), numbers_of(images[labelled])) == (108, chosen)
    assert torch.equal(found[labelled], labels[chosen])
    assert torch.equal(collect(data.batches("val"))[1], labels[rows(data, "val")])


def test_validation_images_have_labels_unless_none_has():
    labels = torch.where(torch.arange(120) < 40, torch.arange(120) % 2, -1)
    data = ImageDataModule(sources.Arrays((IMAGES, labels)))
    assert sorted(collect(data.batches("val"))[1].tolist()) == [0, 0, 1, 1]
    bare = ImageDataModule(sources.Arrays(IMAGES), subset=Select(count=30), preprocess=[ZCA()])
    assert (bare.sizes, bare.classes) == ({"train": 30, "val": 12}, [])
    assert collect(bare.batches("train"))[1].unique().tolist() == [-1]


@given(sizes=st.lists(st.integers(2, 30), min_size=2, max_size=4), folds=st.integers(2, 4))
def test_folds_are_stratified_and_hold_each_image_out_once(sizes, folds):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    source, held_out = sources.Arrays((IMAGES[: len(labels)], labels)), []
    for number in range(folds):
        data = ImageDataModule(source, fold=(number, folds))
        train, val = (data.rows(split)[1].tolist() for split in ("train", "val"))
        assert sorted(train + val) == list(range(len(labels)))
        assert (
            abs(np.bincount(labels[val], minlength=len(sizes)) - np.divide(sizes, folds)) < 1
        ).all()
        held_out += val
    assert sorted(held_out) == list(range(len(labels)))


def test_balanced_epochs_even_out_the_classes_and_keep_the_unlabelled_share():
    labels = torch.tensor([0] * 80 + [1] * 10 + [-1] * 30)
    data = ImageDataModule(sources.Arrays((IMAGES, labels)), sampling="balanced", val_size=0)
    drawn = torch.cat([collect(data.batches("train"))[1] for _ in range(50)])
    shares = (drawn + 1).bincount() / (50 * 120)
    assert shares.tolist() == pytest.approx([0.25, 0.375, 0.375], abs=0.02)


def test_weights_are_for_the_sources_rows_and_never_draw_a_validation_image():
    weights = torch.tensor([0.0, 1, 3]).repeat(40)
    data = ImageDataModule(numbered(120), sampling=weights)
    drawn = [row for _ in range(50) for row in numbers(data.batches("train"))]
    assert not set(drawn) & set(rows(data, "val"))
    shares = np.bincount(np.array(drawn) % 3) / len(drawn)
    assert shares.tolist() == pytest.approx([0, 0.25, 0.75], abs=0.02)


@given(total=st.integers(4, 60), size=st.integers(1, 20), ranks=st.integers(1, 4))
def test_ranks_share_an_epoch_without_overlap(total, size, ranks):
    def shares(training):
        samplers = [Sampler(total, size, rank, ranks, training) for rank in range(ranks)]
        return [np.concatenate(s.batches([0] if training else None)).tolist() for s in samplers]

    assert sorted(row for share in shares(False) for row in share) == list(range(total))
    assert {len(share) for share in shares(True)} == {total // ranks}
    assert len({row for share in shares(True) for row in share}) == total // ranks * ranks


def test_a_distilled_set_comes_as_it_is():
    images, soft = torch.randn(10, 3, 8, 8), torch.randn(10, 4).softmax(1)
    source = sources.Arrays(train=(images, soft), preprocessed=True)
    data = ImageDataModule(
        source, augment=[v2.RandomVerticalFlip(1.0)], val_size=0, return_index=True
    )
    found, labels, index = next(data.batches("train"))
    torch.testing.assert_close([found, labels], [images[index].flip(2), soft[index]])
    with pytest.raises(ValueError, match="whitened already"):
        data.inverse(found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda: {"subset": Select()}, "one of per_class"),
        (lambda: {"subset": Select(per_class=1, count=1)}, "one of per_class"),
        (lambda: {"subset": Select(per_class=46)}, "has 45 training images"),
        (lambda: {"subset": Select(count=181)}, "there are 180"),
        (lambda: {"subset": Select(indices=range(200))}, "val_size=0"),
        (lambda: {"subset": Select(indices=[-1])}, "rows from 0 to 199"),
        (lambda: {"subset": Select(indices=[1, 1])}, "twice"),
        (lambda: {"subset": Select(indices=[True, False])}, "row numbers"),
        (lambda: {"subset": Select(classes=["cat"])}, "no class 'cat'"),
        (lambda: {"subset": 10}, "must be a Select"),
        (lambda: {"fold": (5, 5)}, "fold must be"),
        (lambda: {"fold": 0}, "fold must be"),
        (lambda: {"sampling": "even"}, "sampling must be"),
        (lambda: {"sampling": [1] * 180}, "each of the source's 200"),
        (lambda: {"sampling": [-1] * 200}, "not negative"),
        (lambda: {"augment": [Views(CROP, CROP), *NOISE]}, "whole `augment`"),
        (lambda: {"augment": Views([v2.MixUp()], CROP)}, "share their labels"),
        (lambda: {"augment": Views(CROP, [v2.Normalize([0.5], [0.5])])}, "different scales"),
    ],
)
def test_senseless_choices_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        next(ImageDataModule(toy_source(), **options()).batches("train"))
