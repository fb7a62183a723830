"""Rankings of many columns, merged ties, a stream's capacity, and sums of weights that land on a boundary."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import sklearn.metrics

import gpueval
from gpueval import Evaluator
from gpueval import metrics as m
from gpueval.backends import Rows
from gpueval.inputs.task import Task
from gpueval.summaries.ranking import ranking_of
from gpueval.summaries.ties import merged_ties, sorted_by_label

K, N = 19, 120


@pytest.fixture
def several_sorts(on, monkeypatch):
    """Room for 8 columns in a sort, so that the last sort has fewer."""
    monkeypatch.setattr(type(on.backend), "sort_values", 8 * N)
    monkeypatch.setattr("gpueval.summaries.ranking._FEWEST_TOGETHER", 2)


def class_scores():
    random = np.random.default_rng(0)
    odds = random.integers(1, 5, (N, K))
    return random.permutation(np.arange(N) % K), odds / odds.sum(axis=1, keepdims=True), random.integers(1, 4, N)


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_classes_in_several_sorts(on, several_sorts, multi_class, average):
    y, p, weight = class_scores()
    options = {"multi_class": multi_class, "average": average}
    assert m.roc_auc_score(on(y), on(p), **options) == pytest.approx(sklearn.metrics.roc_auc_score(y, p, **options))
    repeated = sklearn.metrics.roc_auc_score(y.repeat(weight), p.repeat(weight, axis=0), **options)
    assert m.roc_auc_score(on(y), on(p), sample_weight=on(weight), **options) == pytest.approx(repeated)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_stream_of_loaded_half_and_weighted_rows(on, several_sorts, grouped):
    random = np.random.default_rng(1)
    y, p, groups = random.integers(0, 2, (N, K)), random.integers(0, 9, (N, K)) / 8, np.arange(N) % 2 * 10**12
    weight = np.append(np.ones(90), random.random(30))
    metrics = {str(average): gpueval.metric("average_precision", average=average) for average in (None, "micro")}
    evaluator = Evaluator(metrics, task="multilabel", num_classes=K)
    for start, dtype in zip(range(0, N, 30), ["float32", "float16", "float64", "float32"], strict=True):
        part = slice(start, start + 30)
        extra = {"sample_weight": on(weight[part]) if start == 90 else None, "groups": on(groups[part])}
        evaluator.update(on(y[part]), on(p[part], dtype), **(extra if grouped else extra | {"groups": None}))
        if not start:
            evaluator.load_state_dict(evaluator.state_dict())
    found = [(evaluator.compute(), groups >= 0)]
    if grouped:
        found += [(values, groups == group) for group, values in evaluator.report().groups.items()]
    for values, rows in found:
        for average in (None, "micro"):
            expected = sklearn.metrics.average_precision_score(
                y[rows], p[rows], average=average, sample_weight=weight[rows]
            )
            np.testing.assert_allclose(on.host(values[str(average)]), expected, rtol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_merged_ties(on, weighted, grouped):
    random = np.random.default_rng(2)
    y, score = random.integers(0, 2, 200), random.choice(np.float32([-0.0, 0.0, 1e-45, -3, np.inf]), 200)
    weight = random.integers(1, 9, 200) / 8 if weighted else np.ones(200)
    group = random.integers(-1, 2, 200) * 10**12 * grouped
    expected, found = Counter(), {}
    for *key, mass in zip(y.tolist(), group.tolist(), score.tolist(), weight.tolist(), strict=True):
        expected[tuple(key)] += mass
    with on.backend as backend:
        arrays = y, score, weight if weighted else None, None, group if grouped else None
        rows = Rows(*(None if x is None else backend.asarray(x) for x in arrays))
        for label, own in sorted_by_label(backend, rows).items():
            ties = merged_ties(backend, own)
            scores, masses = backend.to_host(ties.y_pred).tolist(), backend.to_host(ties.weight).tolist()
            groups = backend.to_host(ties.group).tolist() if grouped else [0] * len(scores)
            found |= {(label, *key): mass for *key, mass in zip(groups, scores, masses, strict=True)}
    assert list(found.items()) == sorted(expected.items())


@pytest.mark.parametrize("last_dtype", ["float16", "float32", "float64"])
def test_one_capacity_for_batches_of_every_kind(on, last_dtype):
    evaluator = Evaluator(["roc_auc", "accuracy"], task="binary", capacity=100)
    y, score = np.arange(50) % 2, np.arange(50) / 64
    evaluator.update(on(y), on(score, "float32"))
    evaluator.update(on(y[:25]), on(score[:25], "float16"))
    evaluator.update(on(y), on(score, "float64"), sample_weight=on(2.0 * y))  # 25 rows have no weight
    full = evaluator.compute()
    with pytest.raises(ValueError, match="capacity=100"):
        evaluator.update(on(y[:1]), on(score[:1], last_dtype))
        assert on.backend.defers
        evaluator.compute()
    assert on.backend.defers or (evaluator.count, evaluator.compute()) == (100, full)


@pytest.mark.parametrize("weight", [None, 0.1, 0.7, 1 / 3, 1e-300])
def test_a_false_positive_rate_that_is_met_exactly(on, weight):
    y, score = [0, 0, 0, 1] + [0] * 7, np.arange(10.0, -1, -1)
    weights = None if weight is None else on(np.full(11, weight))
    assert m.tpr_at_fpr(on(y), on(score), fpr=0.3, sample_weight=weights) == 1
    assert m.tpr_at_fpr(on(y), on(score), fpr=0.299999, sample_weight=weights) == 0


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 1e-20])
@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve", "det_curve"])
def test_equal_weights_keep_the_same_points_of_a_curve(on, name, weight):
    random = np.random.default_rng(4)
    y, score = random.integers(0, 2, 300), random.integers(0, 900, 300) / 900
    found = getattr(m, name)(on(y), on(score), sample_weight=on(np.full(300, weight)), drop_intermediate=True)
    for ours, theirs in zip(found, getattr(sklearn.metrics, name)(y, score, drop_intermediate=True), strict=True):
        np.testing.assert_allclose(on.host(ours), theirs, atol=1e-12)


@pytest.mark.parametrize("weight", [0.1, 0.7, 1 / 3])
def test_equal_weights_move_no_boundary(on, weight):
    random = np.random.default_rng(3)
    y, score = random.permutation(np.arange(200) % 2), np.arange(200) / 200
    y_, score_, weights = on(y), on(score), {"sample_weight": on(np.full(200, weight))}
    for negatives in range(1, 100, 7):
        fpr = Fraction(negatives, 100)
        expected = y[::-1][(1 - y[::-1]).cumsum() <= negatives].sum() / 100
        assert m.tpr_at_fpr(y_, score_, fpr=float(fpr), **weights) == pytest.approx(expected)
    assert m.median_absolute_error(y_, score_, **weights) == pytest.approx(np.median(np.abs(y - score)))
    for name, column in m.gains_table(y_, score_, **weights).items():
        scale = weight if name in ("count", "positives") else 1
        np.testing.assert_allclose(on.host(column), m.gains_table(y, score)[name] * scale, atol=1e-12)
    found = m.calibration_curve(y_, score_, strategy="quantile", **weights)
    np.testing.assert_allclose([*map(on.host, found)], m.calibration_curve(y, score, strategy="quantile"))


def test_weights_take_no_perfect_score_past_one(on):
    random = np.random.default_rng(4)
    for _ in range(8):
        y, weight = random.permutation(np.arange(60) % 3), on(random.random(60))
        for metric in (m.roc_auc_score, m.average_precision_score, m.ks_score):
            assert 1 - 1e-12 < metric(on(y == 1), on((y == 1) + random.random(60) / 2), sample_weight=weight) <= 1
        assert 1 - 1e-12 < m.roc_auc_score(on(y), on(np.eye(3)[y]), multi_class="ovo", sample_weight=weight) <= 1


def test_narrow_codes_of_many_classes(on, monkeypatch):
    monkeypatch.setattr(type(on.backend), "sort_values", 100 * 20)
    y, p = np.arange(20, dtype=np.uint8) % 10, np.random.default_rng(5).random((20, 300))
    with on.backend as backend:
        rows = Rows(backend.asarray(on(y)), backend.asarray(on(p)))
        ranking = ranking_of(backend, rows, Task("multiclass", 300), range(300), "scores")
        assert ranking.each(lambda ordered: ordered.positives).tolist() == [2] * 10 + [0] * 290


@pytest.mark.parametrize("metric", ["f1", "youden", "accuracy", "mcc", "cost"])
def test_equal_weights_break_no_tie_between_thresholds(on, metric):
    """With alternating labels, every other threshold is as good as the first by most metrics."""
    options = {"metric": metric, "cost_matrix": [[0, 1], [1, 0]] if metric == "cost" else None}
    score = np.arange(200.0)
    for y in (np.arange(200) % 2, 1 - np.arange(200) % 2, np.arange(200) // 50 % 2):
        for weight in (0.1, 0.7):
            found = m.best_threshold(on(y), on(score), sample_weight=on(np.full(200, weight)), **options)
            assert found[0] == m.best_threshold(y, score, **options)[0]
