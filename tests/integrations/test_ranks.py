"""What the ranks of `ranks_job` saw."""

import numpy as np
import pytest
from sklearn import metrics as sk

pytest.importorskip("torch")

from gpueval.checks import quietly
from tests.integrations import ranks_job
from tests.integrations.processes import outcomes_of, raised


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


@pytest.mark.parametrize("step", ["run_of", "edges_of", "OnRanks"])
def test_a_failure_in_the_middle_of_the_exchange_reaches_every_rank(ranks, step):
    *others, failed = ranks[step]
    assert isinstance(failed, MemoryError)
    assert all(raised(outcome, "On rank 3: No room.") for outcome in others)
