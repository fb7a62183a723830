"""What retrieval asks of a GPU, as the software device counts it."""

import numpy as np
import pytest

from gpueval import Evaluator
from gpueval import metrics as m
from tests.retrieval.oracles import FUNCTIONS, matrix, shuffled

NAMES = ["ndcg@10", "recall@10", "mrr", "map@20"]


def warm(cost_of, work):
    work()
    return cost_of(work)


@pytest.mark.parametrize("shape", [(2, 40), (70, 40), (2, 5000)])
def test_an_update_of_a_matrix_is_two_launches_and_no_wait(on_cupy, cost_of, shape):
    (gain, score), evaluator = map(on_cupy, matrix(0, *shape)), Evaluator(NAMES, task="ranking")
    cost = warm(cost_of, lambda: evaluator.update(gain, score))
    assert (cost.waits, cost.launches) == (0, 2)
    cost = warm(cost_of, lambda: m.ndcg_at_k(gain, score, k=10))
    assert cost.waits == 1 and cost.launches <= 3


def test_a_long_row_is_not_sorted(on_cupy, cost_of):
    gain, score = (on_cupy(x, "float32") for x in matrix(0, 2, 60_000))
    cost = warm(cost_of, lambda: m.recall_at_k(gain, score, k=10))
    assert cost.bytes_moved / score.size < 20 and cost.scratch_bytes / score.size < 1


def test_updates_of_flat_rows_and_of_classes_do_not_wait(on_cupy, cost_of):
    gain, score, query = map(on_cupy, shuffled(*matrix(0, 20, 9)))
    flat, classes = Evaluator(NAMES, task="ranking", capacity=400), Evaluator(NAMES, task="multiclass", num_classes=9)
    label, scores = on_cupy(np.arange(20) % 9), score.reshape(20, 9)
    for update in (lambda: flat.update(gain, score, groups=query), lambda: classes.update(label, scores)):
        cost = warm(cost_of, update)
        assert (cost.waits, cost.launches) == (0, 1)


def test_launches_for_flat_rows_do_not_grow_with_the_queries(on_cupy, cost_of):
    def launches(n):
        gain, score, query = map(on_cupy, shuffled(*matrix(0, n, 9)))
        return warm(cost_of, lambda: m.ndcg_at_k(gain, score, k=3, groups=query)).launches

    assert launches(200) == launches(900)


def test_a_bad_value_is_raised_by_compute(on_cupy):
    evaluator = Evaluator(NAMES, task="ranking")
    evaluator.update(on_cupy([[1, 0]]), on_cupy([[0.5, np.nan]]))
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        evaluator.compute()


def test_matrices_with_any_strides(on_cupy):
    gain, score = matrix(0, 4, 600, 30, levels=50)
    on_gpu = on_cupy(gain.T.copy()).T[:, ::-2], on_cupy(score)[:, ::-2]
    for function in FUNCTIONS.values():
        assert function(*on_gpu, k=20) == pytest.approx(function(gain[:, ::-2], score[:, ::-2], k=20), rel=1e-12)


def test_capturing_a_matrix_is_refused(on_cupy):
    import cupy

    (gain, score), evaluator = map(on_cupy, matrix(0, 2, 9)), Evaluator("mrr", task="ranking")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        evaluator.update(gain, score)
        stream.begin_capture()
        with pytest.raises(ValueError, match="cannot be captured in a CUDA graph"):
            evaluator.update(gain, score)
        stream.end_capture()
