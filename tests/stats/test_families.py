"""The methods of "auto", against independent oracles; and what every interval must do."""

import math
import warnings

import numpy as np
import pytest
from scipy import sparse, stats

import gpueval
from gpueval import compare, confidence_interval
from tests.metrics.examples import WIDTHS, data, one_shot, variants
from tests.placements import Placement

Y, SCORE, _, WEIGHT, _ = data("binary", n=200)
Z = stats.norm.ppf(0.975)


def quiet(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


@pytest.mark.parametrize(
    ("name", "successes", "trials"),
    [("accuracy", 57, 62), ("recall", 12, 12), ("precision", 12, 17), ("specificity", 45, 50), ("jaccard", 12, 17)],
)
def test_a_proportion_gets_the_exact_interval(on, name, successes, trials):
    found = confidence_interval(name, on([1] * 12 + [0] * 50), on([1] * 17 + [0] * 45), level=0.9)
    assert found[1:3] == pytest.approx(stats.binomtest(successes, trials).proportion_ci(0.9))
    assert found.method == "clopper-pearson"


def test_each_class_gets_its_own_interval():
    y_true, y_pred = np.repeat([0, 1, 2], [10, 20, 5]), np.repeat([0, 1, 2], [14, 16, 5])
    found = confidence_interval("recall_per_class", y_true, y_pred)
    expected = [stats.binomtest(x, n).proportion_ci() for x, n in [(10, 10), (16, 20), (5, 5)]]
    np.testing.assert_allclose(np.transpose(found[1:3]), expected)
    low = confidence_interval("f1_per_class", y_true, y_pred).low
    assert low[2] == pytest.approx(confidence_interval("f1", y_true == 2, y_pred == 2).low, abs=0.03)


def test_f1_follows_from_the_beta_distribution():
    found = confidence_interval("f1", [1] * 20 + [0] * 80, [1] * 18 + [0] * 77 + [1] * 5)
    jaccard = np.array([stats.beta(18.5, 8).ppf(0.025), stats.beta(18, 7).ppf(0.975)])  # with and without half rows
    assert found[1:3] == pytest.approx(2 * jaccard / (1 + jaccard), abs=0.006)


def test_the_median_lies_between_order_statistics(on):
    errors = np.random.default_rng(0).permutation(100) + 1.0
    assert confidence_interval("median_absolute_error", on(errors), on(0 * errors))[:3] == (50.5, 40, 61)


@pytest.mark.parametrize("spread", [0.3, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_auc_takes_the_outer_ends(on, spread, mirrored):
    y_true, p, n = np.arange(200) < 25, 25, 175
    score = np.random.default_rng(0).normal(2 * y_true, np.where(y_true, spread, 1))
    rows = (on(~y_true), on(-score)) if mirrored else (on(y_true), on(score))
    found, delong = (confidence_interval("roc_auc", *rows, method=x, raw_scores=True) for x in ("auto", "delong"))
    auc, x = delong.estimate, np.linspace(0, 1, 1_000_001)
    wins = score[y_true, None] > score[~y_true]
    t = stats.t.ppf(0.975, stats.ttest_ind(wins.mean(1), wins.mean(0), equal_var=False).df) if spread > 1 else Z
    logit = math.log(auc / (1 - auc)) + np.array([-t, t]) * delong.std_error / (auc * (1 - auc))
    p_less_1, n_less_1 = (p - 1, n - 1) if spread > 1 else [(p + n) / 2 - 1] * 2  # Hanley and McNeil's; Newcombe's
    variance = x * (1 - x) * (1 + p_less_1 * (1 - x) / (2 - x) + n_less_1 * x / (1 + x)) / (p * n)
    inside = [*x[(x - auc) ** 2 <= Z * Z * variance][[0, -1]], *1 / (1 + np.exp(-logit))]
    assert found[1:4] == pytest.approx((min(inside), max(inside), delong.std_error), abs=2e-6)


SMOOTH = {
    "binary": ["roc_auc", "average_precision", "log_loss", "normalized_entropy", "f1", "mcc", "recall"],
    "multiclass": ["roc_auc", "log_loss", "f1_macro", gpueval.metric("cohen_kappa", weights="linear")],
    "multilabel": ["roc_auc", "f1_macro", "log_loss", "accuracy"],
    "regression": ["rmse", "r2", "explained_variance", "pearson", "concordance"],
}


@pytest.mark.parametrize("task", SMOOTH)
def test_clustered_standard_errors_are_the_jackknifes(on, task):
    """The oracle leaves out each cluster in turn, and calls the metric's own function."""
    y_true, a, labels, _, _ = data(task, n=1200)
    weight, clusters = np.random.default_rng(0).uniform(0.5, 2, 1200), np.arange(1200) % 40
    order = np.argsort(np.random.default_rng(1).random(1200) + np.arange(1200) % 2 * np.arange(1200))
    b, labels_b = a[order], labels[order]
    options = {"task": task, "sample_weight": on(weight), "weight_type": "sampling", "clusters": on(clusters)}
    for metric in gpueval.specs.naming.resolve_all(SMOOTH[task]).values():
        left = [
            [one_shot(Placement(None), metric, task, *(x[clusters != c] for x in rows), None) for c in range(40)]
            for rows in ((y_true, a, labels, weight), (y_true, b, labels_b, weight))
        ]
        test = quiet(compare, metric, on(y_true), on(a), on(b), **options)
        expected = np.std(np.subtract(*left)) * math.sqrt(39)
        assert test.difference / test.statistic == pytest.approx(expected, rel=0.06), metric


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("design", ["rows", "weights and clusters", "perfect"])
def test_every_interval_holds_its_estimate_within_its_range(task, design):
    y_true, scores, _, weight, groups = data(task)
    options = {"task": task, "n_resamples": 30}
    if design == "perfect" and task != "regression":
        scores = np.eye(WIDTHS[task])[y_true] if task == "multiclass" else y_true * 1.0
    elif design != "rows":
        options |= {"sample_weight": weight, "weight_type": "sampling", "clusters": np.arange(len(y_true)) % 30}
    for key, metric in variants(task).items():
        own = options | ({"groups": groups} if metric.spec.needs_groups else {})
        found = quiet(confidence_interval, metric, y_true, scores, **own)
        estimate, low, high = (np.asarray(x)[np.isfinite(found.estimate)] for x in found[:3])
        assert ((low <= estimate) & (estimate <= high)).all(), key
        assert (low < high).any() or not found.reliable or not estimate.size, key
        if not metric.spec.bounds_given:
            assert (low >= metric.spec.bounds[0]).all() and (high <= metric.spec.bounds[1]).all(), key
        same = quiet(compare, metric, y_true, scores, scores, **own)
        assert (np.asarray(same.p_value)[np.isfinite(found.estimate)] == 1).all(), key


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_perfect_model_gets_intervals_with_width(task):
    y_true = data(task)[0]
    scores = np.eye(WIDTHS[task])[y_true] if task == "multiclass" else y_true * 1.0
    for key, found in gpueval.evaluate(y_true, scores, task=task, confidence=0.95).intervals.items():
        assert found.high - found.low > 0.005 and found.reliable, key


@pytest.mark.parametrize("task", WIDTHS)
def test_a_report_is_the_same_on_every_backend_and_every_time(on, task):
    y_true, a, b = *data(task)[:2], data(task, seed=1)[1]
    here, there = (
        quiet(gpueval.evaluate, put(y_true), {"a": put(a), "b": put(b)}, task=task, confidence=0.95)
        for put in (np.asarray, on)
    )
    for key in here:
        assert there.intervals[key]["b"][:4] == pytest.approx(here.intervals[key]["b"][:4], rel=1e-6), key
        assert there.comparisons["b"][key][:5] == pytest.approx(here.comparisons["b"][key][:5], rel=1e-5), key


def test_a_perfect_ratio_of_means_gets_wilsons_bound():
    relevant = np.eye(50, 4)
    found = confidence_interval("hit_rate@1", relevant[np.arange(50) % 4], relevant[np.arange(50) % 4])
    assert found[:3] == pytest.approx((1, *stats.binomtest(50, 50).proportion_ci(method="wilson")))


@pytest.mark.parametrize("name", ["accuracy", "f1_macro"])
def test_sparse_labels_are_compared_as_dense_ones_are(name):
    arrays = data("multilabel")[0], data("multilabel")[2], data("multilabel", seed=1)[2]
    assert quiet(compare, name, *map(sparse.csr_array, arrays))[:5] == pytest.approx(quiet(compare, name, *arrays)[:5])


def test_the_bootstrap_needs_no_seed_to_repeat_itself():
    first, second = (compare("brier", Y, SCORE, SCORE**2, method="bootstrap", n_resamples=50) for _ in "12")
    assert first == second


def test_an_average_of_a_thousand_classes_is_held_by_its_interval():
    random, y_true = np.random.default_rng(0), np.arange(10_000) % 1000
    found = confidence_interval("f1_macro", y_true, np.where(random.random(10_000) < 0.8, y_true, y_true[::-1]))
    assert found.low <= found.estimate < found.high < found.low + 0.025


def test_few_rows_prove_nothing():
    assert compare("roc_auc", [1, 1, 0, 0], [0.9, 0.8, 0.1, 0.2], [0.5] * 4).p_value > 0.2
    assert compare("accuracy", [1, 0] * 100, [1, 0] * 100, [0, 1] * 2 + [1, 0] * 98).p_value == pytest.approx(0.125)


def test_where_no_method_works_the_result_and_the_report_say_so():
    errors = np.random.default_rng(0).lognormal(size=300)
    with pytest.warns(UserWarning, match="rmse is unreliable.*heavy tails"):
        assert not confidence_interval("rmse", errors, 0 * errors).reliable
    with pytest.warns(UserWarning, match="'rmse', 'max_error' are unreliable"):
        names = ["rmse", "max_error", "median_absolute_error"]
        report = gpueval.evaluate(errors, 0 * errors, task="regression", metrics=names, confidence=0.95)
    assert [x.reliable for x in report.intervals.values()] == [False, False, True]
    assert "Unreliable for rmse: heavy tails" in " ".join(repr(report).split())
    assert report.to_pandas().method[0] == "delta, unreliable: heavy tails"


def test_too_few_errors_to_show_their_tails_are_marked():
    errors = np.linspace(-1, 1, 28)
    assert confidence_interval("rmse", errors, 0 * errors).reliable
    with pytest.warns(UserWarning, match="rmse is unreliable.*too few rows"):
        assert not confidence_interval("rmse", errors[1:], 0 * errors[1:]).reliable


@pytest.mark.parametrize("multilabel", [False, True])
def test_an_average_that_rests_on_classes_of_one_row_says_so(multilabel):
    y_true = np.concatenate([np.arange(1000) % 20, np.arange(20, 40)])
    y_pred = np.where(np.arange(1020) % 7, y_true, y_true // 2)
    rows = [np.eye(40, dtype=int)[x] if multilabel else x for x in (y_true, y_pred)]
    with pytest.warns(UserWarning, match="f1_macro is unreliable.*many classes have one row or none"):
        assert not confidence_interval("f1_macro", *rows).reliable
    assert all(confidence_interval(name, *rows).reliable for name in ("f1_micro", "f1_weighted"))
    assert confidence_interval("f1_macro", *(x[:1002] for x in rows)).reliable


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("name", ["roc_auc", "f1", "brier"])
def test_a_one_sided_test_takes_one_tail(name, method):
    other = np.where(np.arange(200) % 9, SCORE, 0.4)
    both = compare(name, Y, SCORE, other, method=method, level=0.9)
    greater, less = (compare(name, Y, SCORE, other, method=method, alternative=x) for x in ("greater", "less"))
    assert (greater if both.difference > 0 else less).p_value == pytest.approx(both.p_value / 2)
    assert greater.p_value + less.p_value == pytest.approx(1)
    assert (greater.low, greater.high, less.low, less.high) == pytest.approx((both.low, 1, -1, both.high))


@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_one_sided_mcnemar_is_exact(alternative):
    found = compare("accuracy", [1] * 30, [1] * 27 + [0] * 3, [0] * 9 + [1] * 21, alternative=alternative)
    assert found.p_value == pytest.approx(stats.binomtest(9, 12, alternative=alternative).pvalue)


def test_verdicts_follow_holm_over_the_whole_report():
    y_true, by = np.ones(300, int), np.arange(300) // 100
    old = (np.arange(300) % 100 >= np.repeat([12, 7, 0], 100)).astype(int)
    options = {"task": "binary", "metrics": ["accuracy", "zero_one_loss"], "by": by, "confidence": 0.95}
    report = gpueval.evaluate(y_true, {"old": old, "new": y_true}, **options)
    # Of eight tests, the fifth least p is 2 / 2**7, which is above 0.05 / 4.
    assert report.groups[1].comparisons["new"]["accuracy"].p_value == pytest.approx(2 / 2**7)
    verdicts = [x.verdicts["new"] for x in (report, *report.groups.values())]
    assert verdicts == [dict.fromkeys(options["metrics"], x) for x in ("better", "better", "unclear", "unclear")]
    assert gpueval.evaluate(y_true, {"new": y_true, "old": old}, **options).verdicts["old"]["accuracy"] == "worse"
    assert report.to_dict()["groups"][1]["verdicts"] == {"new": verdicts[2]}


@pytest.mark.parametrize(
    ("progress", "is_terminal", "shown"), [(None, True, True), (None, False, False), (False, True, False)]
)
def test_a_long_call_shows_its_progress_in_a_terminal(monkeypatch, capsys, progress, is_terminal, shown):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    confidence_interval("brier", Y, SCORE, method="bootstrap", n_resamples=20, progress=progress)
    assert not capsys.readouterr().err
    monkeypatch.setattr("gpueval.stats.progress._PATIENCE", 0)
    confidence_interval("brier", Y, SCORE, method="bootstrap", n_resamples=20, progress=progress)
    assert ("resample" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_gpu_does_no_more_steps_for_more_rows_or_classes(on_cupy, cost_of, task):
    def cost(n, k):
        random = np.random.default_rng(0)
        y_true = (
            random.normal(size=n) if task == "regression" else random.permutation(n) % (2 if task == "binary" else k)
        )
        y_true, a, b = map(on_cupy, (y_true, *random.normal(size=(2, n, k) if task == "multiclass" else (2, n))))
        options = {"task": task, "from_logits": task != "regression", "confidence": 0.95}
        quiet(gpueval.evaluate, y_true, {"a": a, "b": b}, **options)
        found = cost_of(lambda: quiet(gpueval.evaluate, y_true, {"a": a, "b": b}, **options))
        return found.launches, found.waits

    # Both are past 512 values, from where a cumulative sum in CuPy takes more than one kernel.
    assert all(np.less_equal(cost(1800, 24), cost(600, 18)))
