from functools import partial

import numpy as np
import pytest
import second_device
import torch
import torch.nn.functional as F
from helpers import error, pictures, unit

from whitelight.models import Classifier, Muon, Schedule, networks, orthogonalize
from whitelight.models.networks.vit import Block
from whitelight.models.views import averaged_logits, resized

NETWORKS = [
    networks.cnn,
    networks.linear,
    networks.mlp,
    networks.convnet,
    partial(networks.ViT, width=12, depth=1),
    networks.resnet18,
    networks.wide_resnet,
    networks.SpeedNet,
    partial(networks.torchvision_classifier, name="shufflenet_v2_x0_5"),
]


@pytest.mark.parametrize("build", NETWORKS)
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 13, 34)])
def test_every_network_takes_any_size_and_all_its_parameters_learn(build, shape):
    network, images = build(shape, 7), torch.randn(4, *shape)
    if hasattr(network, "fit"):
        network.fit([(images, None)])
    logits = network(images)
    assert logits.shape == (4, 7)
    logits.square().sum().backward()
    assert all(p.grad.any() for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize(("widen", "millions"), [(2, 1.47), (10, 36.48)])
def test_wide_resnets_have_the_published_size(widen, millions):
    with torch.device("meta"):
        network = networks.wide_resnet((3, 32, 32), 10, widen=widen)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize(("shape", "count"), [((3, 32, 32), 320_010), ((1, 28, 28), 317_706)])
def test_convnet_has_the_published_size(shape, count):
    assert sum(p.numel() for p in networks.convnet(shape, 10).parameters()) == count


def test_a_transformer_block_equals_torchs():
    ours = Block(12, heads=3)
    theirs = torch.nn.TransformerEncoderLayer(
        12, 3, 48, 0, "gelu", batch_first=True, norm_first=True
    )
    attention, tokens = theirs.self_attn, torch.randn(2, 5, 12)
    attention.in_proj_weight, attention.in_proj_bias = ours.qkv[1].parameters()
    attention.out_proj, (theirs.linear1, theirs.linear2) = ours.project, ours.perceptron[1::2]
    assert error(ours(tokens), theirs(tokens)) < 1e-5


@pytest.mark.parametrize(("distance", "power"), [("squared", 2), ("absolute", 1)])
def test_nearest_mean_is_its_formula_and_never_picks_an_empty_class(distance, power):
    images, labels = pictures(60), torch.arange(60) % 3
    network = networks.NearestMean((3, 8, 8), 4, distance=distance)
    network.fit(zip((images / 255).split(25), labels.split(25), strict=True))
    means = np.stack([unit(images)[labels == label].mean(0) for label in range(3)])
    expected = (abs(unit(images)[:, None] - means) ** power).mean((2, 3, 4))
    assert error(-network(images / 255)[:, :3], expected) < 1e-5
    assert network(torch.zeros(1, 3, 8, 8)).argmax() != 3


def test_speednets_first_layer_whitens_patches():
    images = torch.randn(300, 3, 9, 9).cumsum(3)
    network = networks.SpeedNet((3, 9, 9), 2, fit_images=200)
    network.fit((batch, None) for batch in images.split(64))
    features = F.conv2d(images[:200], network.whitening).transpose(0, 1).flatten(1)
    assert error(features[:12] @ features[:12].T / features.shape[1], torch.eye(12)) < 0.01
    assert error(features[12:], -features[:12]) < 1e-6


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (30, 1, 3, 3)])
def test_muon_steps_against_a_float64_reference(shape):
    weight = torch.nn.Parameter(torch.randn(shape).contiguous(memory_format=torch.channels_last))
    optimizer, velocity = Muon([("weight", weight)], lr=0.3, momentum=0.5), 0
    for _ in range(3):
        weight.grad = torch.randn(shape)
        before, gradient = (t.detach().double().flatten(1).numpy() for t in (weight, weight.grad))
        velocity = 0.5 * velocity + gradient
        left, values, right = np.linalg.svd(gradient + 0.5 * velocity, full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(3):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        optimizer.step()
        moved = (
            before * shape[0] ** 0.5 / np.linalg.norm(before) - weight.detach().flatten(1).numpy()
        )
        assert error(moved, 0.3 * (left * values) @ right) < 0.05  # it works in bfloat16


def test_schedules():
    assert [Schedule("linear", warmup=0.4)(step, 5) for step in range(5)] == pytest.approx(
        [0.5, 1, 1, 2 / 3, 1 / 3]
    )
    assert [Schedule("cosine", floor=0.5)(step, 3) for step in range(3)] == pytest.approx(
        [1, 0.875, 0.625]
    )
    assert [Schedule("step")(step, 4) for step in range(4)] == [1, 1, 0.1, 0.1]


def test_progressive_resizing():
    sizes = [
        resized(torch.zeros(1, 1, 32, 16), [0.5, 1], done).shape[2:]
        for done in (0, 0.49, 0.5, 0.99)
    ]
    assert sizes == [(16, 8), (16, 8), (32, 16), (32, 16)]


@pytest.mark.parametrize(
    ("mode", "shares"),
    [
        ("flip", {(2, 1): 1 / 2, (2, 4): 1 / 2}),
        ("shift", {(2, 1): 1 / 2, (1, 0): 1 / 4, (3, 2): 1 / 4}),
        (
            "flip_shift",
            {(2, 1): 1 / 4, (2, 4): 1 / 4} | dict.fromkeys([(1, 0), (1, 3), (3, 2), (3, 5)], 1 / 8),
        ),
    ],
)
def test_test_time_augmentation_weighs_its_views(mode, shares):
    images = torch.rand(3, 1, 5, 6)
    found = averaged_logits(lambda view: view[..., 2, 1], images, images[..., 2, 1], mode)
    torch.testing.assert_close(
        found, sum(share * images[..., y, x] for (y, x), share in shares.items())
    )


def test_the_classifier_refuses_raw_pixels():
    classifier = Classifier(networks.linear)
    classifier.build((3, 8, 8), 2)
    with pytest.raises(ValueError, match="raw pixels"):
        classifier(pictures(1))


@pytest.mark.parametrize("limit", [2**23, 3000, 1])
def test_layers_are_orthogonalized_together_as_they_are_alone(limit, monkeypatch):
    monkeypatch.setattr(orthogonalize, "STACK_VALUES", limit)
    monkeypatch.setattr(orthogonalize, "has_fast_bfloat16", lambda device: False)
    shapes = [(8, 4, 3, 3), (30, 1, 3, 3), (1, 1, 1, 1), (16, 16, 1, 1), (5, 20, 2, 3)]
    layers = [torch.randn(shape).to(memory_format=torch.channels_last) for shape in shapes]
    together = orthogonalize.orthogonalize_layers([f.to(second_device.DEVICE) for f in layers])
    for found, alone in zip(together, orthogonalize.orthogonalize_layers(layers), strict=True):
        assert error(found, alone) < 1e-5


def test_nearest_mean_skips_unlabelled_images_and_weighs_soft_labels():
    images = torch.arange(4.0).view(4, 1, 1, 1)
    soft = torch.tensor([[1, 0, 0], [0, 0, 0], [0.25, 0.75, 0], [0, 0.25, 0]])
    for labels, means in ((torch.tensor([0, -1, 0, 1]), [1, 3, 0]), (soft, [0.4, 2.25, 0])):
        network = networks.NearestMean((1, 1, 1), 3)
        network.fit([(images, labels)])
        assert network.means.flatten().tolist() == pytest.approx(means)
        assert network(images).argmax(1).tolist() == [0, 0, int(labels is soft), 1]
