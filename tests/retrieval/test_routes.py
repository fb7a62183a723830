"""A ranking task through streams, reports, intervals and Dask, against the oracle's value for each query."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import gpueval
from gpueval import Evaluator
from tests.retrieval.oracles import by_enumeration, matrix, mean_of, queries_of, shuffled

NAMES = ["precision@3", "recall@3", "hit_rate@2", "ndcg@4", "mrr", "map@5", "precision@1", "recall@1"]
GAIN, SCORE = matrix(0, 14, 9, levels=6)
KEPT, WEIGHT, BY = np.random.default_rng(0).random(GAIN.shape) < 0.85, np.arange(14) % 4 + 0.5, np.arange(14) % 2


def of_each_query(name, mask=None, score=SCORE):
    metric, _, k = name.partition("@")
    return by_enumeration(queries_of(GAIN, score, mask), int(k or 0) or None)[metric]


def expected(mask=None, weight=None):
    queries = queries_of(GAIN, SCORE, mask)
    return pytest.approx({name: mean_of(of_each_query(name, mask), queries, weight) for name in NAMES})


def test_a_stream_of_matrices(on):
    evaluator = Evaluator(NAMES, task="ranking")
    evaluator.update(on(GAIN[:5]), on(SCORE[:5]), mask=on(KEPT[:5]), sample_weight=on(WEIGHT[:5]))
    padded = np.pad(KEPT[5:], [(0, 0), (0, 3)])  # A batch may have another number of items.
    gain, score = (np.pad(x[5:], [(0, 0), (0, 3)]) for x in (GAIN, SCORE))
    evaluator.update(sparse.csr_array(gain), on(score, "float32"), mask=on(padded), sample_weight=on(WEIGHT[5:]))
    assert evaluator.compute() == pickle.loads(pickle.dumps(evaluator)).compute() == expected(KEPT, WEIGHT)


def test_flat_rows_in_any_order_across_batches_and_evaluators(on):
    (gain, score, query), first, second = shuffled(GAIN, SCORE), *(Evaluator(NAMES, task="ranking") for _ in range(2))
    names = np.array([f"user {i}" for i in range(14)])[query]
    for evaluator, rows, dtype in (
        (first, slice(30), "float32"),
        (first, slice(30, 70), None),
        (second, slice(70, None), None),
    ):
        evaluator.update(
            on(gain[rows], dtype), on(score[rows], dtype), groups=names[rows], sample_weight=on(WEIGHT[query][rows])
        )
        evaluator.compute()  # which must not close any query
    restored = Evaluator(NAMES, task="ranking")
    restored.load_state_dict(first.merge(second).state_dict())
    assert first.compute() == expected(None, WEIGHT) and restored.compute() == expected(None, WEIGHT)
    assert first.count == restored.count == GAIN.size
    first.reset()
    assert first.count == 0


def test_ignore_index_drops_items(on):
    padded = np.where(KEPT, GAIN, -1)
    matrices, flat = (Evaluator(NAMES, task="ranking", ignore_index=-1) for _ in range(2))
    matrices.update(on(padded), on(SCORE))
    gain, score, query = map(on, shuffled(padded, SCORE))
    flat.update(gain, score, groups=query)
    assert matrices.compute() == expected(KEPT) and flat.compute() == expected(KEPT)


@pytest.mark.parametrize("flat", [False, True])
def test_a_window_and_a_mean(on, flat):
    evaluator = Evaluator(NAMES, task="ranking", window=2, means=["loss"])
    for loss, rows in enumerate((slice(3), slice(7), slice(7, None))):
        gain, score, query = shuffled(GAIN[rows], SCORE[rows]) if flat else (GAIN[rows], SCORE[rows], None)
        evaluator.update(on(gain), on(score), groups=on(query + 7 * loss) if flat else None, means={"loss": loss})
    results = evaluator.compute()
    assert results.pop("loss") == 1.5 and results == expected()


def test_a_refused_batch_changes_nothing():
    evaluator = Evaluator(NAMES, task="ranking", capacity=5)
    evaluator.update(GAIN, SCORE)
    for arguments, groups, message in (
        ((GAIN, SCORE * np.nan), None, "y_pred contains NaN"),
        (([-1], [0.5]), [0], "relevance must be"),
        (([1], [0.5]), None, "groups must say which query"),
        (([1] * 6, [0.5] * 6), [0] * 6, "capacity=5"),
        ((GAIN[None], SCORE[None]), None, "one or two axes"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluator.update(*arguments, groups=groups)
    assert evaluator.compute() == expected()


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        ("mrr", {"num_classes": 9}, "no num_classes"),
        ("mrr", {"bins": 9}, "class_axis or bins"),
        ("roc_auc", {}, "not for ranking"),
        ("recall_at_k", {}, "needs the option k"),
        ("recall@0", {}, "k must be an integer of at least 1"),
        ("accuracy@3", {}, "No metric is named"),
    ],
)
def test_what_a_ranking_task_refuses(metrics, options, message):
    with pytest.raises(ValueError, match=message):
        Evaluator(metrics, task="ranking", **options)


def test_retrieval_beside_other_metrics_of_a_multiclass_task(on):
    label, logits = np.arange(14) % 9, SCORE + np.random.default_rng(0).random(SCORE.shape)
    evaluator = Evaluator(
        ["recall@3", "top3_accuracy", "mrr", "log_loss"], task="multiclass", num_classes=9, from_logits=True
    )
    evaluator.update(on(label), on(logits))
    results, rank = evaluator.compute(), (logits >= logits[np.arange(14), label, None]).sum(axis=1)
    assert results["recall@3"] == pytest.approx(results["top3_accuracy"])
    assert results["mrr"] == pytest.approx(np.mean(1 / rank))


def as_passed(on, flat, **per_query):
    if not flat:
        return {"y_true": on(GAIN), "y_pred": on(SCORE)} | {name: on(x) for name, x in per_query.items()}
    gain, score, query = shuffled(GAIN, SCORE)
    return {"y_true": on(gain), "y_pred": on(score), "groups": on(query)} | {
        name: on(x[query]) for name, x in per_query.items()
    }


@pytest.mark.parametrize("flat", [False, True])
def test_a_report_by_group(on, flat):
    weight = WEIGHT * (np.arange(14) != 3)
    report = gpueval.evaluate(**as_passed(on, flat, by=BY, sample_weight=weight), task="ranking", metrics=NAMES)
    assert dict(report) == expected(None, weight)
    assert dict(report.groups[1]) == expected(None, weight * BY)


def test_a_stream_of_matrices_reports_by_its_groups(on):
    evaluator = Evaluator(NAMES, task="ranking")
    evaluator.update(on(GAIN), on(SCORE), groups=on(BY))
    assert dict(evaluator.report().groups[1]) == expected(None, BY)


def test_the_default_report_counts_queries(tmp_path):
    report = gpueval.evaluate(**(arguments := as_passed(np.asarray, True)), task="ranking")
    evaluator = Evaluator(list(report), task="ranking")
    evaluator.update(**arguments)
    assert list(report) == ["ndcg@10", "recall@10", "precision@10", "hit_rate@10", "mrr", "map@100"]
    assert str(report).startswith("Ranking task, 14 queries") and str(report) == str(evaluator.report())
    report.save(tmp_path / "report.html")
    assert "ndcg@10" in (tmp_path / "report.html").read_text()


def test_by_must_not_split_a_query():
    with pytest.raises(ValueError, match="by is for whole queries"):
        gpueval.evaluate([1, 0], [0.5, 0.2], task="ranking", groups=[0, 0], by=["a", "b"])


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("flat", [False, True])
def test_intervals_are_those_of_a_mean_over_queries(on, flat, method):
    """The same queries, as the rows of a regression whose error is each one's value, give the same interval."""
    options, metric = {"method": method, "random_state": 0, "n_resamples": 50}, gpueval.metric("ndcg@4", empty="zero")
    found = gpueval.confidence_interval(metric, **as_passed(on, flat), **options)
    rows = gpueval.confidence_interval("mae", of_each_query("ndcg@4"), np.zeros(14), **options)
    assert (found.estimate, found.std_error) == pytest.approx((rows.estimate, rows.std_error), abs=1e-9)
    if method == "bootstrap":  # "auto" shapes an interval by the metric's range, and those of these two differ
        assert found[1:3] == pytest.approx(rows[1:3], abs=1e-9)


def test_two_models_are_compared_query_by_query():
    gain, score, query = shuffled(GAIN, SCORE)
    models = {"worse": -score, "better": score}
    report = gpueval.evaluate(gain, models, task="ranking", metrics="mrr", groups=query, confidence=0.9, random_state=0)
    difference = (of_each_query("mrr") - of_each_query("mrr", score=-SCORE))[1:]
    test = report.comparisons["better"]["mrr"]
    assert report.differences["better"]["mrr"] == pytest.approx(difference.mean())
    assert test.high - test.low == pytest.approx(2 * 1.7 * difference.std(ddof=1) / 13**0.5, rel=0.25)


@pytest.mark.parametrize("flat", [False, True])
def test_dask(flat):
    array = pytest.importorskip("dask.array")
    from gpueval.integrations.dask import evaluate

    weight = WEIGHT * (np.arange(14) != 3)
    arguments = as_passed(lambda x: array.from_array(x, chunks=25 if flat else 4), flat, by=BY, sample_weight=weight)
    report = evaluate(**arguments, task="ranking", metrics=NAMES)
    assert dict(report) == expected(None, weight)
    assert dict(report.groups[1]) == expected(None, weight * BY)
