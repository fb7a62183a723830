"""Correlations, against SciPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import gpueval
from gpueval import metrics as m

FUNCTIONS = {"pearson": m.pearson_corrcoef, "spearman": m.spearman_corrcoef, "concordance": m.concordance_corrcoef}


def sample(*shape, seed=0):
    """With many ties."""
    random = np.random.default_rng(seed)
    y = random.normal(size=shape).round(1)
    return y, (y + random.normal(size=shape)).round(1), random.integers(0, 4, shape[0])


def oracle(y, p):
    a, b = ([Fraction(float(x)) for x in side] for side in (y, p))
    means = sum(a) / len(a), sum(b) / len(b)
    a, b = [x - means[0] for x in a], [x - means[1] for x in b]
    ab, aa, bb = (sum(x * z for x, z in zip(*pair, strict=True)) for pair in ((a, b), (a, a), (b, b)))
    return {
        "pearson": math.copysign(math.sqrt(ab * ab / (aa * bb)), ab),
        "spearman": stats.spearmanr(y, p).statistic,
        "concordance": float(2 * ab / (aa + bb + len(a) * (means[0] - means[1]) ** 2)),
    }


def by_functions(*arrays, **options):
    return {name: function(*arrays, **options) for name, function in FUNCTIONS.items()}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
def test_ties_and_weights_as_scipy_has_repeated_rows(on, dtype):
    y, p, weight = sample(300)
    y, p = (3 * y).astype(int).astype(dtype), (3 * p).astype(int).astype(dtype)
    assert by_functions(on(y), on(p)) == approx(oracle(y, p), rel=1e-12)
    repeated = oracle(y.repeat(weight), p.repeat(weight))
    assert by_functions(on(y), on(p), sample_weight=on(weight / 7)) == approx(repeated, rel=1e-12)


def test_values_with_no_ties(on):
    y, p = np.random.default_rng(0).normal(size=(2, 3000))
    assert m.pearson_corrcoef(on(y), on(p - y)) == approx(stats.pearsonr(y, p - y).statistic, rel=1e-12)
    assert m.spearman_corrcoef(on(y), on(p - y)) == approx(stats.spearmanr(y, p - y).statistic, rel=1e-12)
    assert by_functions(on(y), on(y)) == dict.fromkeys(FUNCTIONS, 1.0)


@pytest.mark.parametrize(
    "moved",
    [
        lambda y, p: (y + 1e13, p + 1e13),
        lambda y, p: (y + 1e12, p * 1e-12),
        lambda y, p: (y * 1e-130, p * 1e130),
        lambda y, p: (1 + y * 1e-14, 1 + p * 1e-14),
        lambda y, p: (np.r_[1e9, y[1:]], np.r_[-1e3, p[1:]]),
    ],
    ids=["far", "far and tiny", "scales apart", "last digits", "an outlier first"],
)
def test_far_from_zero_and_with_tiny_spreads_in_one_call_in_a_stream_and_by_group(on, moved):
    y, p = moved(*sample(400)[:2])
    expected, groups = approx(oracle(y, p), rel=1e-11, abs=0), np.arange(400) % 3
    assert by_functions(on(y), on(p)) == expected
    plain, grouped = (gpueval.Evaluator(list(FUNCTIONS), task="regression") for _ in range(2))
    for rows in np.split(np.argsort(y), [1, 2, 150]):
        plain.update(on(y[rows]), on(p[rows]))
        grouped.update(on(y[rows]), on(p[rows]), groups=on(groups[rows]))
    assert plain.compute() == expected
    assert grouped.compute() == expected
    assert dict(grouped.report().groups[0]) == approx(oracle(y[::3], p[::3]), rel=1e-11, abs=0)


def test_several_outputs_with_missing_cells(on):
    y, p, weight = sample(80, 3)
    mask = np.random.default_rng(1).random(y.shape) < 0.8
    metrics = {name: gpueval.metric(name, multioutput="raw_values") for name in FUNCTIONS}
    stream, loaded = (gpueval.Evaluator(metrics, task="regression") for _ in range(2))
    stream.update(on(np.where(mask, y, np.nan)), on(p), mask=on(mask), sample_weight=on(weight))
    loaded.load_state_dict(stream.state_dict())
    for name, function in FUNCTIONS.items():
        whole = [oracle(y[:, j], p[:, j])[name] for j in range(3)]
        assert on.host(function(on(y), on(p), multioutput="raw_values")) == approx(whole)
        assert function(on(y), on(p)) == approx(np.mean(whole))
        kept = [oracle(*(x[:, j].repeat(weight * mask[:, j]) for x in (y, p)))[name] for j in range(3)]
        assert on.host(stream.compute()[name]) == approx(kept)
        assert loaded.compute()[name] == approx(kept)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_constant_is_undefined(on, name):
    varied, constant = on([0.1, 0.5, 0.2]), on([0.1, 0.1, 0.1])
    for y, p, weight in [(varied, constant, None), (constant, varied, [0.1, 0.7, 0.3]), (varied, varied, [0, 2, 0])]:
        with pytest.warns(gpueval.UndefinedMetricWarning, match="constant"):
            assert math.isnan(FUNCTIONS[name](y, p, sample_weight=weight))


def test_a_light_group_beside_a_heavy_one_and_a_constant_one():
    y, p, weight = sample(90)
    groups, y[60:] = np.arange(90) // 30, 0.3
    options = {"metrics": list(FUNCTIONS), "by": groups, "sample_weight": weight * np.where(groups == 1, 0.1, 1e30)}
    with pytest.warns(gpueval.UndefinedMetricWarning, match="1 of 3 groups"):
        report = gpueval.evaluate(y, p, task="regression", **options)
    assert dict(report.groups[1]) == approx(oracle(*(x[30:60].repeat(weight[30:60]) for x in (y, p))))
    assert np.isnan(list(report.groups[2].values())).all()


def test_values_whose_squares_do_not_fit_are_refused():
    y, p, _ = sample(9)
    for scale in (1e-170, 1e170):
        with pytest.raises(ValueError, match=r"y_pred is so large or so small"):
            m.pearson_corrcoef(y, p * scale)
    with pytest.raises(ValueError, match="infinite"):
        m.spearman_corrcoef([1, 2, math.inf], [1, 2, 3])


def test_a_stream_on_a_gpu_adds_pearson_in_one_launch(on_cupy, cost_of):
    stream, batch = gpueval.Evaluator(["pearson", "concordance", "r2"], task="regression"), sample(99)[:2]
    batch = list(map(on_cupy, batch))
    stream.update(*batch)
    cost = cost_of(lambda: stream.update(*batch))
    assert (cost.launches, cost.waits) == (1, 0)


def test_a_report_of_spearman_alone_counts_rows_with_negative_targets():
    y, p, weight = sample(40)
    report = gpueval.evaluate(y, p, task="regression", metrics="spearman", sample_weight=weight, by=np.arange(40) < 9)
    assert (report.size, report.groups[False].size) == (weight.sum(), weight[9:].sum())
