"""Pretrained networks, with weights that are made up here in place of the hubs' downloads."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import error, pictures, train
from PIL import Image

from whitelight.app.cli import main
from whitelight.app.config.composing import compose
from whitelight.app.runs.finished import FinishedRun
from whitelight.models import networks

TINY = "test_resnet.r160_in1k"  # timm's smallest, trained on 160 × 160 pixels
TIMM = ["model=timm", f"model.name={TINY}", "model.pretrained=true"]
MOBILE = ["model=torchvision", "model.name=mobilenet_v3_small", "model.pretrained=true"]


@pytest.fixture
def hub(monkeypatch):
    """A list with the published network, which is downloaded for as long as it is in there."""
    published = [timm.create_model(TINY).eval()]
    fetch = lambda *_, **__: published[0].state_dict()  # noqa: E731
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", fetch)
    return published


def as_pillow_resizes(images, size, method):
    """In floats, for (N, C, H, W)."""
    planes = [Image.fromarray(plane.numpy()).resize(size, method) for plane in images.flatten(0, 1)]
    return torch.from_numpy(np.stack(planes)).unflatten(0, images.shape[:2])


@pytest.mark.parametrize("channels", [1, 3])
def test_timms_weights_get_their_own_size_and_normalization(channels, hub, device):
    network = networks.timm_classifier((channels, 20, 20), 1000, name=TINY, pretrained=True)
    network.fit()
    images = pictures(2, (channels, 20, 20)) / 255
    resized = as_pillow_resizes(images, (160, 160), Image.Resampling.BILINEAR).expand(-1, 3, -1, -1)
    config = hub[0].pretrained_cfg
    expected = hub[0](torchvision.transforms.Normalize(config["mean"], config["std"])(resized))
    with torch.no_grad():
        assert error(network.eval().to(device)(images.to(device)), expected) < 1e-4


def test_torchvisions_weights_do_too_and_keep_a_new_head(monkeypatch):
    published = torchvision.models.mobilenet_v3_small().train()
    monkeypatch.setattr(
        torchvision.models._api, "load_state_dict_from_url", lambda *_, **__: published.state_dict()
    )
    options = {"name": "mobilenet_v3_small", "pretrained": True}
    network, images = networks.torchvision_classifier((3, 20, 20), 4, **options), pictures(2) / 255
    network.fit()
    assert network(images).shape == (2, 4)
    network.body.classifier = published.classifier = torch.nn.Identity()
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = published(
        normalize(as_pillow_resizes(images, (224, 224), Image.Resampling.BILINEAR))
    )
    assert error(network(images), expected) < 1e-3


def test_a_run_starts_from_the_weights_and_never_needs_them_again(hub, tmp_path, capsys):
    np.savez(tmp_path / "d.npz", x_train=pictures(12), y_train=np.arange(12) % 2)
    options = ["data=arrays", f"data.path={tmp_path}/d.npz", *TIMM, "trainer.max_epochs=1"]
    metrics = train(tmp_path / "run", *options)
    run = FinishedRun(tmp_path / "run")
    assert 0 < error(run.network().body.layer1[0].conv1.weight, hub[0].layer1[0].conv1.weight) < 0.1
    assert error(run.preprocessor()(pictures(2)), pictures(2) / 255) < 1e-6

    hub.clear()
    capsys.readouterr()
    main(["test", str(tmp_path / "run")])
    assert f"{metrics['val_accuracy']:.2%}" in capsys.readouterr().out
    train(tmp_path / "longer", f"resume={tmp_path}/run", "trainer.max_epochs=2")
    with pytest.raises(SystemExit, match="could not be fetched"):
        train(tmp_path / "new", *options)


def test_the_defaults_give_way_to_pretrained_weights():
    folder = ["data=folder", "data.path=photos"]
    plain, pretrained = compose([*folder, *TIMM[:2]]), compose([*folder, *TIMM])
    assert (plain.data["size"], list(plain.preprocess)) == (32, ["standardize", "zca"])
    assert (pretrained.data["size"], pretrained.preprocess) == ([160, 160], {})
    assert compose([*folder, *MOBILE]).data["size"] == [224, 224]
    assert compose([*folder, *TIMM, "data.size=64"]).data["size"] == 64
    assert compose([*TIMM, "model.normalize=false"]).preprocess == plain.preprocess


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ([*TIMM, "preprocess=zca"], "model.normalize=false"),
        ([*TIMM, "preprocess=standardize"], "model.normalize=false"),
        (MOBILE, "optimizer=finetune"),
        (["model=timm", "model.name=hf-hub:someone/model"], "timm.list_models"),
    ],
)
def test_what_would_spoil_the_weights_is_refused(overrides, remedy, tmp_path):
    with pytest.raises(SystemExit, match=remedy):
        train(tmp_path, "data=digits", *overrides)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_untrained_timm_models_take_the_datas_shape(name):
    network = networks.timm_classifier((2, 32, 48), 7, name=name)
    assert network(torch.randn(2, 2, 32, 48)).shape == (2, 7)
