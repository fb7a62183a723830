"""A resample's value is the metric of the rows that it drew; and those rows never change for a seed."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import gpueval
from gpueval.backends import HOST, locate
from gpueval.backends.numpy.backend import NumpyBackend
from gpueval.specs.models import Arguments, named_models, read_models
from gpueval.specs.naming import resolve_all
from gpueval.stats.bootstrap import resample
from gpueval.stats.draws import Draws
from gpueval.stats.multinomial import Multinomial, binomial
from tests.metrics.examples import WIDTHS, data, function_of, one_shot, variants
from tests.placements import Placement

NUMPY = Placement(None)


def samples(on, metrics, task, y_true, y_pred, weight=None, frequencies=False, **keys):
    y_true, y_pred, weight = on(y_true), on(y_pred), on(weight)
    with locate(y_pred) as backend:
        models = read_models(
            backend, metrics, Arguments(y_true, named_models(y_pred), task, sample_weight=weight, **keys)
        )
        return resample(metrics, models, 5, 3, frequencies=frequencies, advance=lambda done: None)[0][None]


def check_every_metric(on, task, design):
    y_true, scores, labels, weight, groups = data(task)
    metrics, n = variants(task), len(y_true)
    clusters = np.arange(n) * 7 % 30 if "clusters" in design else None
    weight = weight * 40 if design == "large frequencies" else None if design in ("rows", "clusters") else weight
    frequencies = "frequencies" in design
    keys = {"clusters": clusters, "groups": groups + np.arange(n) // 45 if task == "binary" else None}
    found = samples(on, metrics, task, y_true, scores, weight, frequencies, **keys)
    counts = Draws(HOST, 5, n if clusters is None else 30, weight if frequencies else None)(range(3))
    for r in (0, 2):
        drawn = np.arange(n).repeat(counts[r] if clusters is None else counts[r, clusters])
        rows = [
            None if x is None else x[drawn]
            for x in (y_true, scores, labels, None if frequencies else weight, keys["groups"])
        ]
        for key, metric in metrics.items():
            np.testing.assert_allclose(found[key][r], one_shot(NUMPY, metric, task, *rows), 1e-9, 1e-12, err_msg=key)


@pytest.mark.parametrize("task", WIDTHS)
def test_every_metric_on_every_backend(on, task):
    check_every_metric(on, task, "rows")


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("design", ["clusters", "weights", "weights and clusters", "frequencies", "large frequencies"])
def test_every_metric_under_every_design(task, design):
    check_every_metric(NUMPY, task, design)


@pytest.mark.parametrize("names", [["roc_auc", "ks"], ["average_precision", "gini"]])
def test_merging_runs_of_one_class_changes_nothing(on, names):
    random = np.random.default_rng(1)
    score = random.integers(0, 100, 150) / 100
    y_true = (random.random(150) < score**2).astype(int)
    metrics = resolve_all([*names, gpueval.metric("tpr_at_fpr", fpr=0.2)])
    found = samples(on, metrics, "binary", y_true, score, np.ones(150) / 3)
    for r, counts in enumerate(Draws(HOST, 5, 150)(range(3))):
        for key, metric in metrics.items():
            expected = function_of(metric.spec)(y_true, score, sample_weight=counts, **metric.options)
            assert found[key][r] == pytest.approx(expected, rel=1e-12)


def test_each_copy_of_a_cluster_brings_its_own_groups(on):
    y_true, score = data("binary", n=120)[:2]
    groups, metrics = np.arange(120) // 10, resolve_all(gpueval.metric("group_auc", group_weight="uniform"))
    each = [gpueval.metrics.roc_auc_score(y_true[groups == g], score[groups == g]) for g in range(12)]
    found = samples(on, metrics, "binary", y_true, score, groups=groups, clusters=groups)
    np.testing.assert_allclose(found["group_auc"], Draws(HOST, 5, 12)(range(3)) @ each / 12)


def test_a_constant_resample_has_no_r2():
    y_true = np.array([0.1, 0.1, 0.1, 0.7])
    constant = np.count_nonzero(np.isin(Draws(HOST, 0, 4)(range(200))[:, 3], (0, 4)))
    with pytest.warns(gpueval.UndefinedMetricWarning, match=f"r2 is undefined in {constant} of 200 resamples"):
        found = gpueval.confidence_interval(
            "r2", y_true, y_true + 0.1, method="bootstrap", n_resamples=200, random_state=0
        )
    assert 0.8 < found.low <= found.high < 0.9


def splitmix(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_the_draws_of_a_seed_are_fixed(on):
    bits = [splitmix(splitmix(splitmix(7, 0), 0), counter) for counter in range(4, 8)]
    halves = [x >> 32 for x in bits] + [x % 2**32 for x in bits[:3]]
    with on.backend as backend:
        rows, few, many = (
            backend.to_host(Draws(backend, 7, 7, frequency and backend.asarray(np.array(frequency)))(range(1, 3)))
            for frequency in (None, [1, 2, 3, 1, 2, 3, 9], [1, 20, 300, 4000, 50000, 7, 10**9])
        )
    assert rows[0].tolist() == np.bincount([x * 7 >> 32 for x in halves], minlength=7).tolist()
    assert [rows.tolist(), few.tolist(), many.tolist()] == [
        [[1, 1, 1, 2, 0, 2, 0], [1, 2, 1, 1, 0, 2, 0]],
        [[1, 2, 1, 0, 0, 4, 13], [0, 1, 1, 2, 1, 2, 14]],
        [[0, 11, 317, 4043, 49829, 10, 1000000118], [2, 15, 315, 3932, 49624, 6, 1000000434]],
    ]


def test_the_draws_of_many_rows_are_fixed():
    n, key = 2**20 + 1, splitmix(splitmix(7, 0), 0)
    (counts,) = Draws(HOST, 7, n)(range(1, 2))
    assert all(counts[splitmix(key, n + i) * n >> 64] for i in range(100))
    assert (counts.sum(), counts @ np.arange(n)) == (n, 549655212884)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("roc_auc", (0.72690221298, 0.879668593212)),
        ("f1", (0.473684210526, 0.668879514406)),
        ("log_loss", (0.450237553659, 0.559365442636)),
    ],
)
def test_the_interval_of_a_seed_is_fixed(on, name, expected):
    y_true, score = np.arange(200) % 3 == 0, (np.arange(200) * 37 % 101 + 40 * (np.arange(200) % 3 == 0)) / 141
    found = gpueval.confidence_interval(name, on(y_true), on(score), method="bootstrap", n_resamples=60, random_state=1)
    assert found[1:3] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("n", "p"), [(3, 0.5), (19, 0.5), (20, 0.5), (500, 0.03), (10**6, 0.3), (10**12, 4e-12), (10**12, 0.2)]
)
def test_binomial_draws_have_the_binomial_distribution(n, p):
    size = 100_000
    drawn = binomial(np.random.default_rng(0).integers(0, 2**63, size), np.full(size, n * 1.0), np.full(size, p))
    cuts = np.unique(stats.binom.ppf([0.001, *np.linspace(0.05, 0.95, 19), 0.999], n, p))
    cuts = cuts[cuts < n]
    expected = np.diff([0, *stats.binom.cdf(cuts, n, p), 1]) * size
    assert stats.chisquare(np.bincount(cuts.searchsorted(drawn)), expected).pvalue > 0.001


def test_multinomial_draws_have_the_multinomial_moments():
    frequencies = np.array([5.0, 900, 40, 300, 2000])
    counts = Multinomial(frequencies)(np.random.default_rng(0).integers(0, 2**63, 20_000))
    assert (counts.sum(axis=1) == frequencies.sum()).all()
    expected, scale = np.diag(frequencies) - np.outer(frequencies, frequencies) / frequencies.sum(), frequencies**0.5
    assert np.abs((counts.mean(axis=0) - frequencies) / scale).max() < 4 / math.sqrt(20_000)
    assert np.abs((np.cov(counts.T) - expected) / np.outer(scale, scale)).max() < 0.04


def test_memory_and_sorts_do_not_grow_with_the_resamples(monkeypatch):
    y_true, score = data("binary", n=20_000)[:2]
    sorts, argsort, peaks = [], NumpyBackend.argsort, []
    monkeypatch.setattr(NumpyBackend, "argsort", lambda self, keys: sorts.append(1) or argsort(self, keys))
    monkeypatch.setenv("GPUEVAL_NUM_THREADS", "1")
    for n_resamples in (50, 800):
        tracemalloc.start()
        gpueval.confidence_interval("roc_auc", y_true, score, method="bootstrap", n_resamples=n_resamples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(sorts) == 2
    assert peaks[1] < 1.2 * peaks[0]


def test_a_count_metric_resamples_its_cells_and_not_its_rows(monkeypatch):
    y_true, score = data("binary", n=20_000)[:2]
    costs, call = [], Draws.__call__
    monkeypatch.setattr(Draws, "__call__", lambda self, resamples: costs.append(self.cost) or call(self, resamples))
    found = gpueval.confidence_interval("accuracy", y_true, score, method="bootstrap", n_resamples=4000, random_state=0)
    assert costs == [4]
    assert found.std_error == pytest.approx(math.sqrt(found.estimate * (1 - found.estimate) / 20_000), rel=0.04)
