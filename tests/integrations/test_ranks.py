"""What the ranks of `ranks_job` saw."""

import ml_dtypes
import numpy as np
import pytest
from sklearn import metrics as sk

pytest.importorskip("torch")

from torch import distributed

from gpueval import Evaluator
from gpueval.checks import quietly
from tests.integrations import ranks_job
from tests.integrations.processes import LOOPBACK, outcomes_of, raised


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return outcomes_of(ranks_job, tmp_path_factory.mktemp("ranks"))


def assert_close(found, expected, tolerance, where=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(found[key], value, tolerance, f"{where} {key}")
    elif isinstance(expected, tuple):
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, tolerance, where)
    else:
        np.testing.assert_allclose(found, expected, tolerance, tolerance / 100, err_msg=where, strict=True)


@pytest.mark.parametrize("name", ranks_job.LIKE_ONE_PROCESS)
def test_ranks_give_what_one_process_does_and_agree_to_the_bit(ranks, name):
    first, *others = ranks[name]
    assert not isinstance(first, Exception), first
    with quietly():
        assert_close(first, ranks_job.LIKE_ONE_PROCESS[name](None), 1e-11)
    for results in others:
        assert_close(results, first, 0)


@pytest.mark.parametrize("kind", ["distinct", "sorted", "one tie", "all tied", "one group"])
def test_no_rank_gets_much_more_than_its_share(ranks, kind):
    y_true, scores, groups = ranks_job.spread_rows(kind)
    members = [np.ones(len(scores), bool)] if groups is None else [groups == group for group in range(50)]
    expected = np.average([sk.roc_auc_score(y_true[x], scores[x]) for x in members], weights=np.sum(members, axis=1))
    values, held, received = zip(*ranks[kind], strict=True)
    assert values == pytest.approx([expected] * ranks_job.RANKS, rel=1e-12)
    share, row_size = ranks_job.MANY / ranks_job.RANKS, 4 if groups is None else 8
    assert max(held) < 1.2 * {"one tie": 0.1, "all tied": 0.01}.get(kind, 1) * share
    assert max(received) < 2 * share * row_size


def test_fixed_summaries_are_reduced(ranks):
    for reduced, largest_gathered in ranks["fixed summaries"]:
        assert reduced == [50 * 50, 50 * 100 * 2]
        assert largest_gathered < 1000


@pytest.mark.parametrize("words", ranks_job.ALL_RAISE)
def test_every_rank_raises(ranks, words):
    assert all(raised(outcome, words) for outcome in ranks[words]), ranks[words]


@pytest.mark.parametrize("step", ["run_of", "edges_of", "OnRanks", "tensor"])
def test_a_failure_in_the_middle_of_the_exchange_reaches_every_rank(ranks, step):
    *others, failed = ranks[step]
    assert isinstance(failed, MemoryError)
    assert all(raised(outcome, "On rank 3: No room.") for outcome in others)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_rows_on_every_backend_go_through_the_collectives(on, dtype, monkeypatch):
    """The group has one rank, which is made to run them all the same."""
    y_true, scores, _ = (x if x is None else x[:2000] for x in ranks_job.spread_rows("distinct"))
    scores, evaluator = scores.astype(dtype), Evaluator(["roc_auc", "confusion_matrix"], task="binary", sync=True)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        evaluator.update(on(y_true), on(scores))
        monkeypatch.setattr("gpueval.evaluator.evaluator.world_size", lambda sync: 2)
        found = evaluator.compute()
    finally:
        distributed.destroy_process_group()
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(y_true, scores.astype(float)), rel=1e-12)
    np.testing.assert_array_equal(on.host(found["confusion_matrix"]), sk.confusion_matrix(y_true, scores >= 0.5))
