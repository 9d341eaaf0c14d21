"""The Classifier in a Trainer: what a step costs, its scores, labels of each kind, averaging."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import second_device
import torch
from helpers import error, same_weights, toy_source
from lightning.pytorch import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import EMAWeightAveraging
from scipy.special import log_softmax
from second_trainer import trainer_on
from sklearn.metrics import recall_score, top_k_accuracy_score
from torchvision.transforms import v2

from whitelight.datamodules import ZCA, AlternatingFlip, ImageDataModule, Standardize
from whitelight.models import AverageWeights, Classifier, networks

CLASSES = 7
CPU = torch.device("cpu")
SMALL_CNN = partial(networks.cnn, stem=4, widths=[8])
FROZEN = partial(torch.optim.SGD, lr=0)


class Given(LightningDataModule):
    """The same batches for every split."""

    def __init__(self, images, labels, batch_size=16):
        super().__init__()
        self.shape, self.classes = images.shape[1:], range(CLASSES)
        self.given = list(zip(images.split(batch_size), labels.split(batch_size), strict=True))

    def train_dataloader(self):
        return torch.utils.data.DataLoader(self.given, batch_size=None)

    val_dataloader = test_dataloader = train_dataloader


def trainer(device=CPU, **options):
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    options = {"max_epochs": 1, "num_sanity_val_steps": 0} | options
    return Trainer(**trainer_on(device), **dict.fromkeys(off, False), **options)


def noise(count=40, side=4):
    return torch.randn(count, 3, side, side), torch.arange(count) % CLASSES


def wide_linear(shape, num_classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), num_classes))


class Count(Callback):
    """What each step asks of the device, and what the last epoch does with its batches."""

    def on_train_epoch_start(self, *_):
        self.steps, self.at_start = [], second_device.counts.copy()

    def on_train_batch_start(self, *_):
        self.before = second_device.counts.copy()

    def on_train_batch_end(self, *_):
        self.steps.append(second_device.counts - self.before)
        self.epoch = second_device.counts - self.at_start


@pytest.mark.parametrize(("averaging", "launches"), [([], 148), ([AverageWeights(0.9)], 149)])
def test_what_the_default_step_asks_of_a_device(averaging, launches):
    classifier, count = Classifier(networks.cnn, label_smoothing=0.2, resize=[0.75]), Count()
    fitting = trainer(second_device.DEVICE, callbacks=[*averaging, count], limit_val_batches=0)
    fitting.fit(classifier, Given(*noise(4, side=32), batch_size=2))
    assert count.steps[1] == {"launches": launches}


def test_with_its_batch_a_step_takes_under_160_launches_and_no_wait():
    """The network is narrow here, which changes no count."""
    data = ImageDataModule(
        toy_source(64, (1, 24, 24)),
        augment=[AlternatingFlip(), v2.RandomCrop(24, 2, padding_mode="reflect")],
        preprocess=[Standardize(), ZCA()],
        batch_size=4,
        val_size=0,
    )
    narrow, count = partial(networks.cnn, stem=4, widths=[8, 8, 8]), Count()
    classifier = Classifier(narrow, label_smoothing=0.2, resize=[0.75])
    options = {"max_epochs": 2, "limit_val_batches": 0, "callbacks": [AverageWeights(0.9), count]}
    trainer(second_device.DEVICE, **options).fit(classifier, data)
    assert count.steps == 16 * [{"launches": 149}]
    assert count.epoch["launches"] / 16 < 160
    assert (count.epoch["uploads"] / 16 <= 0.5, count.epoch["waits"]) == (True, 0)


def test_training_on_a_device_gives_the_cpus_weights(device):
    data, found = Given(*noise()), []
    for place in (CPU, device):
        classifier = Classifier(SMALL_CNN)
        trainer(place, callbacks=[AverageWeights(0.5)]).fit(classifier, data)
        found.append(torch.cat([w.cpu().flatten() for w in classifier.state_dict().values()]))
    assert error(*found) < 0.02  # Muon works in bfloat16 on some devices


def test_dropout_follows_the_seed_and_the_step_alone(device):
    def network(shape, num_classes):
        return torch.nn.Sequential(torch.nn.Dropout(), networks.linear(shape, num_classes))

    class Disturb(Callback):
        def on_train_batch_end(self, *_):
            torch.rand(3, device=device)

    data, found = Given(*noise()), []
    for callbacks in ([], [Disturb()]):
        found.append(Classifier(network))
        trainer(device, callbacks=callbacks).fit(found[-1], data)
    assert same_weights(*(classifier.state_dict() for classifier in found))


@pytest.mark.parametrize("soft", [False, True])
def test_scores_are_means_over_the_labelled_images(soft, device):
    images, classes = noise(50)  # the last batch has two images
    targets = torch.eye(CLASSES)[classes]
    if soft:
        targets = 0.6 * targets + 0.4 * torch.rand(targets.shape).softmax(1)
    known = torch.arange(50) % 3 > 0
    known[16:32] = False  # a whole batch
    labels = targets * known[:, None] if soft else classes.where(known, -1)
    classifier, data = Classifier(wide_linear, FROZEN, label_smoothing=0.1), Given(images, labels)
    fitting = trainer(device)
    fitting.fit(classifier, data)
    fitting.test(classifier, data, verbose=False)

    logits = classifier.cpu()(images).detach().double().numpy()[known]
    truth, targets = classes[known].numpy(), targets[known].double().numpy()
    expected = {"train_loss": -((0.9 * targets + 0.1 / CLASSES) * log_softmax(logits, 1)).sum(1)}
    for split in ("val", "test"):
        expected |= {
            f"{split}_loss": -(targets * log_softmax(logits, 1)).sum(1),
            f"{split}_accuracy": logits.argmax(1) == truth,
            f"{split}_accuracy_top5": top_k_accuracy_score(truth, logits, k=5),
            f"{split}_count": len(truth),
        }
    expected = {name: np.mean(value) for name, value in expected.items()}
    assert classifier.scores == pytest.approx(expected, rel=1e-5)
    predictions = classifier.predictions["test"]
    recalls = recall_score(truth, logits.argmax(1), average=None)
    assert predictions.class_accuracies(CLASSES).tolist() == pytest.approx(recalls)
    wrong, confidence = logits.argmax(1) != truth, log_softmax(logits, 1).max(1)
    places = np.flatnonzero(known)[wrong][np.argsort(-confidence[wrong])]
    assert predictions.mistakes().tolist() == places.tolist()


@pytest.mark.parametrize("soft", [False, True])
def test_unlabelled_images_change_no_step(soft):
    (images, classes), known = noise(32), torch.arange(32) % 2 == 0
    labels = torch.eye(CLASSES)[classes] * known[:, None] if soft else classes.where(known, -1)
    found = []
    for data in (Given(images, labels), Given(images[known], classes[known], batch_size=8)):
        classifier = Classifier(networks.linear, torch.optim.SGD, label_smoothing=0.2)
        trainer().fit(classifier, data)
        found.append(classifier.network[1].weight)
    assert error(*found) < 1e-5


@pytest.mark.parametrize("labels", [torch.full([40], -1), torch.zeros(40, CLASSES)])
def test_splits_without_labels_have_predictions_and_no_scores(labels, device):
    classifier, data = Classifier(SMALL_CNN, label_smoothing=0.2), Given(noise()[0], labels)
    fitting = trainer(device)
    fitting.fit(classifier, data)
    fitting.test(classifier, data, verbose=False)
    assert classifier.scores == {"val_count": 0, "test_count": 0}
    assert classifier.predictions["test"].confidences.isfinite().sum() == 40
    assert all(weight.isfinite().all() for weight in classifier.state_dict().values())


@pytest.mark.parametrize("test_float32", [True, False])
def test_test_float32_turns_off_tf32_and_autocast_for_the_test_alone(test_float32):
    def state():
        switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv
        return [torch.get_float32_matmul_precision(), *(s.fp32_precision for s in switches)]

    classifier, seen = Classifier(networks.linear, test_float32=test_float32), []
    classifier.build((3, 4, 4), CLASSES)
    classifier.network.register_forward_hook(lambda _, __, out: seen.append([*state(), out.dtype]))
    torch.set_float32_matmul_precision("high")
    try:
        trainer(precision="bf16-mixed").test(classifier, Given(*noise(8)), verbose=False)
        assert state() == ["high", "tf32", "tf32"]
    finally:
        torch.set_float32_matmul_precision("highest")
    exact = ["highest", "ieee", "ieee", torch.float32]
    assert seen == [exact if test_float32 else ["high", "tf32", "tf32", torch.bfloat16]]


def averaged_run(callback, data, *, resume=None, save=None, device=CPU):
    class SaveFirstEpoch(Callback):
        def on_train_epoch_end(self, trainer, module):
            if save and trainer.current_epoch == 0:
                trainer.save_checkpoint(save)

    classifier, callbacks = Classifier(SMALL_CNN), [deepcopy(callback), SaveFirstEpoch()]
    fitting = trainer(device, max_epochs=3, accumulate_grad_batches=2, callbacks=callbacks)
    fitting.fit(classifier, data, ckpt_path=resume)
    floats = [w.flatten() for w in classifier.state_dict().values() if w.is_floating_point()]
    return torch.cat(floats), classifier.loss_curves


@pytest.mark.filterwarnings("ignore:.*WeightAveraging callback")
def test_averaging_equals_lightnings_and_resumes_its_checkpoints(tmp_path):
    data, path = Given(*noise(64)), tmp_path / "theirs.ckpt"
    expected, curves = averaged_run(EMAWeightAveraging(decay=0.8), data, save=path)
    assert error(averaged_run(Callback(), data)[0], expected) > 0.01
    for resume in (None, path):
        found, found_curves = averaged_run(AverageWeights(0.8), data, resume=resume)
        assert error(found, expected) < 1e-6
        assert error(found_curves["val"], curves["val"]) < 1e-6


def test_averaging_resumes_exactly(device, tmp_path):
    data, path = Given(*noise(64)), tmp_path / "ours.ckpt"
    unbroken, _ = averaged_run(AverageWeights(0.8), data, save=path, device=device)
    resumed, _ = averaged_run(AverageWeights(0.8), data, resume=path, device=device)
    assert torch.equal(resumed, unbroken)
