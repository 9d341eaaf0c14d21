import pytest
import scipy.stats
import torch
from helpers import toy_source
from torchvision.transforms import v2

from whitelight.datamodules import ImageDataModule, Pipeline

LABELS = torch.arange(4000) % 2
IMAGES = LABELS.float().view(-1, 1, 1, 1).expand(-1, 1, 9, 12)  # black and white in turns


@pytest.mark.parametrize(
    "step",
    [
        v2.MixUp(alpha=0.4, num_classes=2),
        v2.CutMix(alpha=2.0, num_classes=2),
        v2.RandomChoice([v2.MixUp(num_classes=2), v2.CutMix(num_classes=2)], [1, 3]),
        v2.RandomApply([v2.RandomChoice([v2.CutMix(num_classes=2)])], 0.3),
    ],
)
def test_pixels_and_labels_are_distributed_as_torchvisions(step, device):
    pipeline = Pipeline([step], seed=0)
    images, labels = (t.cpu() for t in pipeline(IMAGES.to(device), LABELS.to(device)))
    assert str(pipeline).startswith("batched")
    torch.testing.assert_close(images.mean((1, 2, 3)), labels[:, 1])
    torch.testing.assert_close(labels.sum(1), torch.ones(4000))
    pairs = [step(IMAGES[:2], LABELS[:2]) for _ in range(600)]
    ours, theirs = images[::2], torch.stack([pair[0][0] for pair in pairs])
    shares = (x.mean((1, 2, 3)).round(decimals=4) for x in (ours, theirs))
    assert scipy.stats.ks_2samp(*shares).pvalue > 0.001
    error = (ours.var(0) / len(ours) + theirs.var(0) / len(theirs)).sqrt()
    assert ((ours.mean(0) - theirs.mean(0)).abs() < 4.5 * error).all()


def test_the_number_of_classes_comes_from_the_data():
    data = ImageDataModule(toy_source(), augment=[v2.MixUp(), v2.CutMix()])
    assert next(data.batches("train"))[1].shape == (180, 4)
    with pytest.raises(ValueError, match="the data has 4 classes"):
        ImageDataModule(toy_source(), augment=[v2.MixUp(num_classes=3)]).setup()
    with pytest.raises(ValueError, match="need num_classes"):
        Pipeline([v2.MixUp()])(IMAGES, LABELS)


def test_an_image_without_a_label_adds_none():
    images, labels = Pipeline([v2.MixUp(num_classes=2)])(IMAGES, 2 * LABELS - 1)
    torch.testing.assert_close(labels, torch.stack([0 * LABELS, images[:, 0, 0, 0]], 1))


def test_soft_labels_need_no_number_of_classes():
    images, labels = Pipeline([v2.CutMix()])(IMAGES, torch.eye(2)[LABELS])
    torch.testing.assert_close(images.mean((1, 2, 3)), labels[:, 1])
