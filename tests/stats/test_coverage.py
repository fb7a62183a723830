"""Seeded simulations: 95% intervals hold the true value, and tests keep their level when neither model is better."""

import math

import numpy as np
import pytest
from scipy.stats import norm

from gpueval import compare, confidence_interval

TRIALS = 800
CLUSTERS = np.arange(240) // 4
TRUTH = {"roc_auc": norm.cdf(1 / math.sqrt(2)), "accuracy": norm.cdf(0.5), "mae": math.sqrt(2 / math.pi)}
TRUTH["ks"] = 2 * norm.cdf(0.5) - 1


def trials(name, clustered):
    """Labels and two equally good models' logits, with standard normal noise; for "mae", zeros and the noise."""
    random, n = np.random.default_rng(0), len(CLUSTERS)
    for seed in range(TRIALS):
        unit = CLUSTERS if clustered else np.arange(n)
        y_true = random.integers(0, 2, n)[unit]
        noise = 0.6 * random.normal(size=n)[unit] + 0.64 * random.normal(size=(2, n))[:, unit]
        noise += 0.48 * random.normal(size=(2, n))
        options = {"random_state": seed, "n_resamples": 199}
        yield (
            ((0 * y_true, *noise), options)
            if name == "mae"
            else ((y_true, *noise + y_true - 0.5), options | {"from_logits": True})
        )


CASES = [("roc_auc", "delong", False), ("roc_auc", "bootstrap", False), ("roc_auc", "auto", True)]
CASES += [("accuracy", "auto", False), ("accuracy", "auto", True), ("mae", "auto", False), ("ks", "auto", False)]


@pytest.mark.parametrize(("name", "method", "clustered"), CASES)
def test_intervals_cover(name, method, clustered):
    found = [
        confidence_interval(name, y_true, a, method=method, clusters=CLUSTERS if clustered else None, **options)
        for (y_true, a, _), options in trials(name, clustered)
    ]
    assert 0.93 <= np.mean([one.low <= TRUTH[name] <= one.high for one in found]) <= 0.97


def test_intervals_that_ignore_the_clusters_do_not_cover():
    found = [confidence_interval("roc_auc", y_true, a) for (y_true, a, _), _ in trials("roc_auc", True)]
    assert np.mean([one.low <= TRUTH["roc_auc"] <= one.high for one in found]) < 0.8


def test_a_calibrated_model_is_not_told_that_it_is_miscalibrated():
    """Both models' true ECE is 0, which noise inflates: the more so for the one that fills more bins."""
    random, covered, rejected = np.random.default_rng(0), 0, 0
    for seed in range(TRIALS // 2):
        sharp, options = random.random(300), {"n_resamples": 199, "random_state": seed}
        y_true, blunt = random.random(300) < sharp, np.where(sharp < 0.5, 0.25, 0.75)
        covered += confidence_interval("ece", y_true, sharp, **options).low == 0
        rejected += compare("ece", y_true, sharp, blunt, **options).p_value < 0.05
    assert 0.93 <= covered / (TRIALS // 2) <= 0.97
    assert rejected / (TRIALS // 2) <= 0.07


def test_intervals_cover_with_sampling_weights():
    """Negatives are kept a third of the time, and weighted by 3."""
    random, covered = np.random.default_rng(0), 0
    for seed in range(TRIALS):
        y_true = random.random(300) < 0.5
        right, weight = random.random(300) < np.where(y_true, 0.6, 0.8), np.where(y_true, 1, 3)
        options = {"sample_weight": weight, "weight_type": "sampling", "n_resamples": 199, "random_state": seed}
        found = confidence_interval("accuracy", y_true, y_true == right, **options)
        covered += found.low <= 0.25 * 0.6 + 0.75 * 0.8 <= found.high
    assert 0.93 <= covered / TRIALS <= 0.97


@pytest.mark.parametrize(
    ("name", "method", "clustered"), [CASES[0], CASES[2], CASES[3], ("accuracy", "mcnemar", False)]
)
def test_tests_hold_their_level(name, method, clustered):
    found = [
        compare(name, *arrays, method=method, clusters=CLUSTERS if clustered else None, **options)
        for arrays, options in trials(name, clustered)
    ]
    least = 0.02 if name == "accuracy" else 0.03  # a test of whole counts errs on the safe side
    assert least <= np.mean([one.p_value < 0.05 for one in found]) <= 0.07
    assert 0.93 <= np.mean([one.low <= 0 <= one.high for one in found]) <= 0.975
