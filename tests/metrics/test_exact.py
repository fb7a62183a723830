"""The metrics that scikit-learn lacks, and the hard arithmetic of those it has, against rational arithmetic."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

import gpueval
from gpueval import metrics as m
from tests.metrics.differential import Draw


def examples(name, count=8):
    """(labels, scores, weights or None, weights as fractions), with both classes."""
    for seed in range(count):
        draw = Draw(name, seed)
        draw.n += 2
        y, weight = draw.labels(np.arange(2), every=True), draw.weights(zeros=False)
        yield (
            y,
            draw.scores(),
            weight,
            np.array([Fraction(w) for w in (np.ones(draw.n) if weight is None else weight).tolist()]),
        )


def counts(y, score, exact):
    """(threshold, tp, fp) from the point where nothing is positive."""
    thresholds = [math.inf, *sorted(set(score.tolist()), reverse=True)]
    return [
        (t, sum(exact[(score >= t) & (y == 1)], Fraction()), sum(exact[(score >= t) & (y == 0)], Fraction()))
        for t in thresholds
    ]


def pair_auc(y, score, exact):
    halves = np.sign(np.subtract.outer(score[y == 1], score[y == 0])).astype(int) + 1
    return (exact[y == 1] @ halves @ exact[y == 0]) / (2 * exact[y == 1].sum() * exact[y == 0].sum())


def test_auc_counts_pairs(on):
    for y, score, weight, exact in examples("auc"):
        found = m.roc_auc_score(on(y), on(score), sample_weight=on(weight))
        assert found == (float(pair_auc(y, score, exact)) if weight is None else approx(pair_auc(y, score, exact)))


@pytest.mark.parametrize("distinct", [1, 3, 5000, 10**9])
@pytest.mark.parametrize("shift", [0, -0.5])
def test_ties_across_blocks_and_threads(on, distinct, shift):
    n = 300_000 if type(on).__name__ == "Placement" else 9000
    random = np.random.default_rng(distinct)
    y, score = random.integers(0, 2, n), (random.integers(0, distinct, n) / distinct + shift).astype(np.float32)
    values, step = np.unique(score, return_inverse=True)
    positive, negative = (np.bincount(step[y == label], minlength=len(values))[::-1] for label in (1, 0))
    twice_wins = int(negative @ (2 * positive.cumsum() - positive))
    assert m.roc_auc_score(on(y), on(score)) == twice_wins / (2 * int(positive.sum()) * int(negative.sum()))
    for weight in (None, on(np.ones(n))):
        _, fp, _, tp, thresholds = map(
            on.host, m.confusion_matrix_at_thresholds(on(y), on(score), sample_weight=weight)
        )
        np.testing.assert_array_equal([tp, fp, thresholds], [positive.cumsum(), negative.cumsum(), values[::-1]])


def test_scores_that_differ_in_their_last_bits(on):
    random = np.random.default_rng(0)
    score = np.append(1 + random.permutation(4000) * 2.0**-52, [-1e300, 1e300])
    y, weight = random.integers(0, 2, len(score)), random.integers(1, 4, len(score))
    expected = m.roc_auc_score(y.repeat(weight), score.argsort().argsort().repeat(weight))
    assert m.roc_auc_score(on(y), on(score), sample_weight=on(weight)) == approx(expected, rel=1e-13)


def test_curves_and_their_extremes(on):
    costs = [[0.5, 2], [7, -1]]
    for y, score, weight, exact in examples("curves"):
        threshold, tp, fp = (np.array(column) for column in zip(*counts(y, score, exact), strict=True))
        p, n, arguments, options = tp[-1], fp[-1], (on(y), on(score)), {"sample_weight": on(weight)}
        cost = Fraction(1, 2) * (n - fp) + 2 * fp + 7 * (p - tp) - tp
        expected = {
            m.gain_curve: [(tp + fp) / (p + n), tp / p, threshold],
            m.lift_curve: [(tp + fp)[1:] / (p + n), tp[1:] / (tp + fp)[1:] / (p / (p + n)), threshold[1:]],
            m.ks_curve: [tp / p, fp / n, threshold],
            lambda *a, **k: m.cost_curve(*a, cost_matrix=costs, **k): [cost, threshold],
        }
        for function, columns in expected.items():
            found = [on.host(column) for column in function(*arguments, **options)]
            np.testing.assert_allclose(found, np.array(columns, float), rtol=1e-12, atol=1e-12)
        assert m.ks_score(*arguments, **options) == approx(max(abs(tp / p - fp / n)))
        for limit in (0, 0.25, 1):
            assert m.tpr_at_fpr(*arguments, fpr=limit, **options) == approx(max(tp[fp / n <= limit]) / p)
        objectives = {
            "f1": 2 * tp / (tp + fp + p),
            "youden": tp / p - fp / n,
            "accuracy": (tp + n - fp) / (p + n),
            gpueval.metric("fbeta", beta=2): 5 * tp / (tp + fp + 4 * p),
        }
        for metric, values in objectives.items():
            best = m.best_threshold(*arguments, metric=metric, **options)
            assert best == (threshold[values.argmax()], approx(values.max()))
        best = m.best_threshold(*arguments, metric="cost", cost_matrix=costs, **options)
        assert best == (threshold[cost.argmin()], approx(cost.min()))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_weights(on, scale):
    arguments, weight = (on([0, 1, 0, 1]), on([0.1, 0.4, 0.6, 0.9])), on(np.array([1, 1, 1, 2]) * scale)
    assert m.best_threshold(*arguments, metric="youden", sample_weight=weight) == (0.9, approx(2 / 3))
    assert on.host(m.lift_curve(*arguments, sample_weight=weight)[1]).tolist() == approx([5 / 3, 10 / 9, 1.25, 1])
    assert m.group_auc_score(*arguments, groups=[7] * 4, sample_weight=weight) == approx(5 / 6)


def test_a_cost_matrix_is_refused_where_its_order_is_ambiguous(on):
    y, bad = ["bad", "good", "good", "bad"], on([0.9, 0.2, 0.5, 0.4])
    with pytest.raises(ValueError, match="mapping"):
        m.cost_curve(y, bad, pos_label="bad", cost_matrix=[[0, 1], [5, 0]])
    with pytest.raises(ValueError, match="'god'"):
        m.cost_curve(y, bad, pos_label="bad", cost_matrix={("bad", "god"): 5})
    costs = {("bad", "good"): 5, ("good", "bad"): 1}
    assert m.best_threshold(y, bad, pos_label="bad", metric="cost", cost_matrix=costs) == (0.4, 1)


@pytest.mark.parametrize("bins", [1, 4, 10])
def test_gains_table(on, bins):
    for y, score, weight, exact in examples("gains", 5):
        steps = counts(y, score, exact)
        _, p, n = steps[-1]
        table = m.gains_table(on(y), on(score), bins=bins, sample_weight=on(weight))
        found = 0
        for index in range(bins):
            low, high = (p + n) * index / bins, (p + n) * (index + 1) / bins
            shares = [
                (Fraction(t), overlap, overlap * (tp - tp0) / (tp + fp - tp0 - fp0))
                for (_, tp0, fp0), (t, tp, fp) in pairwise(steps)
                if (overlap := min(high, tp + fp) - max(low, tp0 + fp0)) > 0
            ]
            positives, count = sum(share[2] for share in shares), high - low
            found += positives
            expected = {
                "min_score": shares[-1][0],
                "max_score": shares[0][0],
                "mean_score": sum(share[0] * share[1] for share in shares) / count,
                "count": count,
                "positives": positives,
                "event_rate": positives / count,
                "lift": positives / count * (p + n) / p,
                "cumulative_gain": found / p,
                "cumulative_lift": found / high * (p + n) / p,
                "ks": abs(found / p - (high - found) / n),
            }
            assert list(table) == list(expected)
            assert [on.host(column)[index] for column in table.values()] == approx(list(expected.values()), abs=1e-11)


def test_gains_table_with_infinite_scores(on):
    table = m.gains_table(on([1, 0, 1, 0, 0, 0]), on([np.inf, 3, 2, 1, 0, -np.inf]), bins=3)
    assert on.host(table["mean_score"]).tolist() == [np.inf, 1.5, -np.inf]


@pytest.mark.parametrize("group_weight", ["rows", "uniform", "positives"])
def test_group_auc(on, group_weight):
    for y, score, weight, exact in examples("groups"):
        groups = np.arange(len(y)) % 5 * 1000
        groups[[y.argmin(), y.argmax()]] = 0
        total = mass = 0
        for rows in (groups == group for group in set(groups)):
            if len(set(y[rows])) == 2:
                share = {"rows": exact[rows].sum(), "uniform": 1, "positives": exact[rows] @ y[rows]}[group_weight]
                total, mass = total + share * pair_auc(y[rows], score[rows], exact[rows]), mass + share
        found = m.group_auc_score(
            on(y), on(score), groups=on(groups), group_weight=group_weight, sample_weight=on(weight)
        )
        assert found == approx(total / mass)


def test_a_light_group_after_a_heavy_one_keeps_its_accuracy(on):
    y, score, groups = on([0, 1, 0, 1, 0, 1]), on([0.0, 1, 1, 2, 3, 4]), on([0, 0, 1, 1, 1, 1])
    weight = on([1e15, 1e15, 0.1, 0.2, 0.3, 0.4])
    found = m.group_auc_score(y, score, groups=groups, group_weight="uniform", sample_weight=weight)
    assert found == approx((1 + 0.75) / 2, rel=1e-12)


def test_calibration_numbers(on):
    y, p, weight = np.array([0, 1, 1, 0, 1]), np.array([0.1, 0.2, 0.75, 0.8, 1.0]), np.array([1, 2, 1, 3, 1])
    arguments, options = (on(y), on(p)), {"sample_weight": on(weight)}
    gaps = abs(2 - 0.5) + abs(1 - 3.15) + 0
    assert m.expected_calibration_error(*arguments, n_bins=5, **options) == approx(gaps / 8)
    assert m.calibration_ratio(*arguments, **options) == approx(4.65 / 4)
    loss = -math.log(0.9 * 0.2**2 * 0.75 * 0.2**3) / 8
    assert m.normalized_entropy(*arguments, **options) == approx(loss / math.log(2))
    assert m.perplexity_score(*arguments, **options) == approx(math.exp(loss))


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_r2_far_from_zero(on, outlier):
    random = np.random.default_rng(1)
    y = 1e12 + random.normal(size=(400, 2))
    p, weight = y + random.normal(size=y.shape), random.random(400)
    y[0], p[0], weight[0] = y[0] + outlier, y[0] + outlier, 1e-20
    exact = np.vectorize(Fraction)
    t, w = exact(y), exact(weight)
    expected = 1 - w @ (t - exact(p)) ** 2 / (w @ (t - w @ t / w.sum()) ** 2)
    found = m.r2_score(on(y), on(p), sample_weight=on(weight), multioutput="raw_values")
    assert on.host(found).tolist() == approx(expected.tolist(), rel=1e-10)


def test_any_function_can_be_taken_at_thresholds(on):
    def selected(y_true, y_pred, sample_weight, scale):
        return scale * float(on.host(y_pred) @ on.host(sample_weight))

    values, thresholds = m.metric_at_thresholds(
        list("abab"), on([0.1, 0.7, 0.7, 0.9]), selected, sample_weight=on([1, 2, 3, 0]), metric_params={"scale": 2}
    )
    assert (on.host(values).tolist(), on.host(thresholds).tolist()) == ([10, 12], [0.7, 0.1])
