"""The quick part of the seeded simulation in bench/coverage: intervals hold the truth, and tests keep their size."""

import numpy as np
import pytest

import gpueval
from bench.coverage import established
from bench.coverage.cases import CASES
from bench.coverage.populations import classes, clustered, labels, scores
from bench.coverage.simulation import Case

QUICK = [case for cases in CASES.values() for case in cases if case.quick]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case.name)
def test_an_interval_holds_the_truth_or_says_that_it_may_not(case):
    found = case.simulate(100 if "classes" in case.name else 300, truth_from=200_000)
    assert found.silent_misses <= (0.065 if case.paired else 0.08)
    if "lognormal" in case.name or "clusters" in case.name:
        assert found.flagged > 0.5
    else:
        assert found.flagged < 0.05


@pytest.mark.parametrize(
    "case",
    [
        Case("F1 near 1", "f1", labels(0.04, 0.99, 0.9995), 500, beside=established.dirichlet("f1")),
        Case("spread positives", "roc_auc", scores(0.04, 0.9, 2.5), 500, beside=established.delong_and_newcombe),
        Case("a long tail", "f1_macro", classes(100, 0.8, 1), 1000, beside=established.bootstrap_less_bias),
    ],
    ids=lambda case: case.name,
)
def test_an_interval_holds_where_the_established_one_does_not_and_is_little_wider(case):
    found = case.simulate(120 if case.metric == "f1_macro" else 500, truth_from=500_000)
    coverage, width = found.established
    assert coverage < 0.92 <= found.coverage and found.width <= 1.25 * width


@pytest.mark.parametrize(("method", "paired"), [("delong", False), ("delong", True), ("bootstrap", False)])
def test_the_named_methods_hold_in_the_middle_of_the_range(method, paired):
    case = Case("", "roc_auc", scores(0.5, 0.75), 240, paired, truth=0.0 if paired else 0.75)
    assert 0.925 <= case.simulate(300, method).coverage <= 0.975


def test_intervals_hold_only_if_they_are_told_of_the_clusters():
    population = clustered(scores(0.5, 0.75), 8, 0.9)

    def unaware(random, n):
        return population(random, n)._replace(options={})

    told, not_told = (Case("", "roc_auc", x, 240, truth=0.75).simulate(200).coverage for x in (population, unaware))
    assert not_told < 0.75 and told >= 0.92


def test_equal_models_rarely_get_any_verdict_in_a_report_by_group():
    random, population, judged, unadjusted = np.random.default_rng(0), scores(0.5, 0.75), 0, 0
    for _ in range(40):
        y_true, a, b, options = population(random, 1200)
        options |= {"task": "binary", "metrics": ["roc_auc", "accuracy"], "threshold": 0.5, "confidence": 0.95}
        report = gpueval.evaluate(y_true, {"a": a, "b": b}, by=np.arange(1200) % 12, **options)
        parts = [report, *report.groups.values()]
        judged += any(verdict != "unclear" for x in parts for verdict in x.verdicts["b"].values())
        unadjusted += any(test.p_value < 0.05 for x in parts for test in x.comparisons["b"].values())
    assert judged <= 3 and unadjusted >= 20
