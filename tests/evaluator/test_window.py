"""A window's results are those of its latest updates, in the memory of their batches."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sk

from gpueval import Evaluator
from tests.evaluator.test_streaming import assert_equal_to_functions, evaluator, streamable
from tests.metrics.examples import WIDTHS, data


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("grouped", [False, True])
def test_every_metric_is_that_of_the_latest_updates(on, task, grouped):
    rows, metrics = data(task), streamable(task, grouped=grouped)
    y_true, scores, _, weight, groups = rows
    latest = evaluator(task, metrics, window=2)
    for span in (slice(0, 5), slice(5, 20), slice(20, 50), slice(50, 90)):
        group = on(groups[span]) if grouped else None
        latest.update(on(y_true[span]), on(scores[span]), sample_weight=on(weight[span]), groups=group)
        if span.stop == 50:
            latest = pickle.loads(pickle.dumps(latest))
    assert latest.count == 70
    results = latest.compute()
    assert_equal_to_functions(on, results, task, metrics, [x[20:] for x in rows])


@pytest.mark.parametrize("grouped", [False, True])
def test_large_tables_hold_small_and_large_batches(on, grouped):
    random, k = np.random.default_rng(0), 40
    latest, batches = Evaluator("confusion_matrix", task="multiclass", num_classes=k, window=3), []
    for size in (7, 900, 12, 5, 700, 3):
        batches.append(batch := (*random.integers(0, k, (2, size)), random.integers(0, 3, size) + (size < 9)))
        latest.update(on(batch[0]), on(batch[1]), sample_weight=on(batch[2]), groups=batch[0] % 2 if grouped else None)
        y_true, y_pred, weight = map(np.concatenate, zip(*batches[-3:], strict=True))
        expected = sk.confusion_matrix(y_true, y_pred, labels=range(k), sample_weight=weight)
        np.testing.assert_array_equal(on.host(latest.compute()["confusion_matrix"]), expected)
        assert latest.count == np.count_nonzero(weight)
        if size == 5:
            latest.load_state_dict(latest.state_dict())


def test_bins_give_what_they_give_without_a_window(on):
    y_true, scores = data("binary")[:2]
    latest, plain = (Evaluator("roc_auc", task="binary", bins=40, window=window) for window in (2, None))
    latest.update(on([1]), on([0.0]))
    for each in (latest, plain):
        for span in (slice(0, 10), slice(10, None)):
            each.update(on(y_true[span]), on(scores[span]))
    assert latest.compute() == pytest.approx(plain.compute())


def test_an_empty_batch_moves_the_window_and_a_refused_one_does_not():
    latest = Evaluator("mae", task="regression", window=2)
    latest.update([[0, 0]], [[8, 8]])
    latest.update([[0, 0]], [[2, 2]])
    for bad, message in [({"y_pred": [[np.nan, 0]]}, "NaN|finite"), ({"groups": [1]}, "all rows or for none")]:
        with pytest.raises(ValueError, match=message):
            latest.update(**{"y_true": [[0, 0]], "y_pred": [[1, 1]]} | bad)
    with pytest.raises(ValueError, match="earlier ones had 2"):
        latest.update([0], [1])
    assert latest.compute() == {"mae": 5}
    latest.update([], [])
    assert latest.compute(reset=True) == {"mae": 2}
    assert latest.count == 0


def test_a_bad_value_on_a_gpu_leaves_with_its_batch(on_cupy):
    latest = Evaluator("mae", task="regression", window=2)
    for value in (np.nan, 1.0):
        latest.update(on_cupy([0.0]), on_cupy([value]))
    with pytest.raises(ValueError, match="y_pred"):
        latest.compute()
    latest.update(on_cupy([0.0]), on_cupy([3.0]))
    assert latest.compute() == {"mae": 2}


def test_what_has_no_meaning_is_refused():
    latest, plain = (Evaluator("f1", task="binary", window=window) for window in (2, None))
    for first, second in ((latest, latest), (latest, plain), (plain, latest)):
        with pytest.raises(ValueError, match="window cannot be merged"):
            first.merge(second)
    with pytest.raises(ValueError, match="differ in window"):
        plain.load_state_dict(latest.state_dict())
    with pytest.raises(ValueError, match="capacity"):
        Evaluator("roc_auc", task="binary", window=2, capacity=9)
    with pytest.raises(ValueError, match="window"):
        Evaluator("f1", task="binary", window=0)


@pytest.mark.parametrize(
    ("metric", "options"),
    [("confusion_matrix", {"task": "multiclass", "num_classes": 300}), ("roc_auc", {"task": "binary", "bins": 65536})],
)
def test_memory_is_that_of_the_batches(metric, options):
    """Each table has about 1 MB."""
    y_true = np.arange(32) % 2
    y_pred = y_true if metric == "confusion_matrix" else y_true / 2
    latest = Evaluator(metric, window=30, **options)
    tracemalloc.start()
    try:
        for _ in range(120):
            latest.update(y_true, y_pred)
        latest.compute()
        latest.load_state_dict(state := latest.state_dict())
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 800_000
    finally:
        tracemalloc.stop()
    assert len(pickle.dumps(state)) < 200_000


def test_group_names_leave_with_their_batches():
    latest = Evaluator("accuracy", task="binary", window=2)
    for step in range(9):
        latest.update([0, 1], [0, step % 2], groups=["always", f"only {step}"])
    assert {name: x["accuracy"] for name, x in latest.report().groups.items()} == {
        "always": 1,
        "only 7": 1,
        "only 8": 0,
    }
    assert b"only 6" not in pickle.dumps(latest)


@pytest.mark.parametrize("bins", [None, 1000])
def test_an_update_never_waits_and_costs_the_same_whatever_the_length(on_cupy, cost_of, bins):
    y_true, scores = map(on_cupy, data("binary")[:2])
    loss, costs = scores[0], []
    for window in (1, 12):
        latest = Evaluator(["roc_auc", "f1"], task="binary", bins=bins, window=window, means=["loss", "rate"])

        def update(latest=latest):
            latest.update(y_true, scores, means={"loss": loss, "rate": 0.1})

        assert not cost_of(lambda update=update: [update() for _ in range(14)]).waits
        costs.append(cost_of(update))
    assert (costs[0].launches, costs[0].waits) == (costs[1].launches, 0)


def test_a_cuda_graph_is_refused(on_cupy):
    import cupy

    latest, y = Evaluator("f1", task="binary", window=2), on_cupy([0, 1])
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match="window cannot be captured"):
            latest.update(y, y)
        stream.end_capture()


@pytest.mark.parametrize("flat_rows", [False, True])
def test_queries_have_windows_and_means(on, flat_rows):
    random = np.random.default_rng(0)
    relevance, scores, loss = np.eye(6, 5, dtype=int)[:, ::-1].copy(), random.random((6, 5)), np.arange(6.0)
    relevance[5, 0] = 1
    latest = Evaluator("ndcg@3", task="ranking", window=2, means=["loss"])
    for span in (slice(0, 1), slice(1, 3), slice(3, 6)):
        batch, groups, each = (relevance[span], scores[span]), None, loss[span]
        if flat_rows:
            batch, groups, each = [x.ravel() for x in batch], on(np.arange(6)[span].repeat(5)), each.repeat(5)
        latest.update(*map(on, batch), groups=groups, means={"loss": on(each)})
        latest.load_state_dict(latest.state_dict())
    assert latest.compute() == pytest.approx({"ndcg@3": sk.ndcg_score(relevance[1:], scores[1:], k=3), "loss": 3})


def test_reading_a_window_waits_for_the_new_batch_alone(on_cupy, cost_of):
    def waits(length):
        evaluator = Evaluator(["accuracy", "log_loss"], task="binary", window=length)
        batch = on_cupy(np.array([0, 1, 1])), on_cupy(np.array([0.2, 0.4, 0.9]))
        for _ in range(length):
            evaluator.update(*batch)
        evaluator.compute()
        return cost_of(lambda: (evaluator.update(*batch), evaluator.compute())).waits

    assert waits(3) == waits(20)


def test_a_batch_of_no_weight_does_not_make_a_windows_counts_fractional():
    evaluator = Evaluator(["confusion_matrix"], task="binary", window=3)
    evaluator.update([0, 1], [0, 0])
    evaluator.update([0, 1], [1, 1], sample_weight=[0.0, 0.0])
    found = evaluator.compute()["confusion_matrix"]
    assert found.dtype == np.int64 and found.tolist() == [[1, 0], [1, 0]]
    found += 5
    assert evaluator.compute()["confusion_matrix"].tolist() == [[1, 0], [1, 0]]
