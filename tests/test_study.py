"""The study's commands, on the 8×8 digits."""

import runpy

import numpy as np
import pytest
import scipy.stats
from helpers import ROOT, read_metrics, train
from PIL import Image

from whitelight.app.sweeps.results import read_variants

gain_map = runpy.run_path(ROOT / "benchmarks/gain_map.py")


@pytest.mark.parametrize("peak", [1e-5, 3e-3, 0.01, 10])
def test_the_search_climbs_to_the_best_rate(peak):
    assert gain_map["best_rate"](lambda rate: -abs(np.log(rate / peak)), 0.01) == peak


@pytest.mark.slow
def test_rates_are_chosen_on_validation_and_gains_are_paired_on_test(tmp_path):
    small = ["data=digits", "val_size=200", "trainer.max_epochs=2"]
    cell = ["--models", "linear", "--images", "100", "--seeds", "2"]
    gain_map["main"]([str(tmp_path), *small, *cell])
    *_, gain, rates, _ = (tmp_path / "gains.md").read_text("utf-8").splitlines()[-1].split("|")

    tested = []
    for side, rate in zip(("standardize", "zca"), rates.strip().split(", "), strict=True):
        folder = tmp_path / "linear/100" / side
        tried = [read_metrics(run)["val_accuracy"] for run in folder.glob("*-seed-0/run")]
        chosen = [read_metrics(folder / f"rate-{rate}-seed-{seed}/run") for seed in range(2)]
        assert len(tried) >= 3
        assert chosen[0]["val_accuracy"] == max(tried)
        tested.append([100 * metrics["test_accuracy"] for metrics in chosen])
    low, high = scipy.stats.ttest_rel(tested[1], tested[0]).confidence_interval()
    assert gain.strip() == f"{(low + high) / 2:+.1f} ± {(high - low) / 2:.1f}"
    assert Image.open(tmp_path / "gains.png").width > 400


@pytest.mark.slow
@pytest.mark.parametrize(
    "study", ["full_length", "random_subsets", "mlp subset.count=100"], ids=lambda s: s.split()[0]
)
def test_a_sweep_of_the_study_gives_its_three_rows(study, tmp_path):
    briefly = ["data=digits", "seed=0", "trainer.max_steps=1"]
    train(tmp_path, *f"experiment=study/{study}".split(), *briefly, sweep=True)
    assert [len(variant.finished) for variant in read_variants([tmp_path])] == [1, 1, 1]
