"""DeLong's variances, against R's pROC and against their definition over all pairs."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpueval
from gpueval import UndefinedMetricWarning

compare, confidence_interval = (partial(x, method="delong") for x in (gpueval.compare, gpueval.confidence_interval))


@pytest.fixture(scope="module")
def asah(reference_data):
    values = pd.read_csv(reference_data / "reference_values.csv")
    return pd.read_csv(reference_data / "asah.csv"), values[values.file == "asah.csv"].set_index("metric").value


@pytest.mark.parametrize("marker", ["s100b", "ndka", "wfns"])
def test_intervals_equal_proc(on, asah, marker):
    rows, proc = asah
    found = confidence_interval("roc_auc", rows.outcome, on(rows[marker]), pos_label="Poor")
    expected = [proc[f"{marker} {name}"] for name in ("auc", "ci95_low", "ci95_high", "delong_var")]
    assert [*found[:3], found.std_error**2] == pytest.approx(expected, abs=1e-12)
    assert found.method == "delong"


@pytest.mark.parametrize(("a", "b"), [("wfns", "s100b"), ("wfns", "ndka"), ("ndka", "s100b")])
def test_paired_tests_equal_proc(on, asah, a, b):
    rows, proc = asah
    found = compare("roc_auc", rows.outcome, on(rows[a]), on(rows[b]), pos_label="Poor")
    expected = [proc[f"{a} vs {b} {name}"] for name in ("diff_ci_low", "diff_ci_high", "paired_z", "paired_p")]
    assert found[1:5] == pytest.approx(expected, abs=1e-12)


def wins(y_true, score):
    above, below = score[y_true == 1, None], score[y_true == 0]
    return (above > below) + 0.5 * (above == below)


def std_error(wins):
    return math.sqrt(sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("distinct", [3, 40, 10**6])
def test_variances_equal_their_definition(on, dtype, distinct):
    random = np.random.default_rng(distinct)
    y_true, frequency = random.integers(0, 2, 150), random.integers(0, 4, 150)
    a, b = ((random.integers(-distinct, distinct, 150) + y_true * (distinct // 2)).astype(dtype) for _ in "ab")
    if dtype != "int64":
        a[:6], b[:4] = [np.inf, np.inf, -np.inf, 0.0, -0.0, 1e-40], [1e-40, 2e-40, 0.0, -np.inf]
    for weight in (None, frequency):
        options = {} if weight is None else {"sample_weight": on(weight), "weight_type": "frequency"}
        of_a, of_b = (wins(*(x.repeat(1 if weight is None else weight) for x in (y_true, s))) for s in (a, b))
        gini = confidence_interval("gini", on(y_true), on(a), level=0.5, **options)
        centre, error = 2 * of_a.mean() - 1, 2 * std_error(of_a)
        reach = 0.6744897501960817 * error
        assert gini[:4] == pytest.approx([centre, centre - reach, centre + reach, error], abs=1e-12)
        test, difference = compare("roc_auc", on(y_true), on(a), on(b), **options), (of_a - of_b).mean()
        assert (test.difference, test.statistic) == pytest.approx(
            [difference, difference / std_error(of_a - of_b)], rel=1e-10
        )


def test_too_few_of_a_class_give_nan_and_say_why(on):
    score = on([0.1, 0.5, 0.3, 0.9])
    with pytest.warns(UndefinedMetricWarning, match="one class has a single row"):
        np.testing.assert_equal(confidence_interval("roc_auc", on([0, 0, 0, 1]), score)[:3], (1, np.nan, np.nan))
    with pytest.warns(UndefinedMetricWarning, match="only one class occurs"):
        assert np.isnan(compare("roc_auc", on([1, 1, 1, 1]), score, score)[:5]).all()
