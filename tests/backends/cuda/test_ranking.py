"""Ranking by keys, and the passes over plain vectors, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import HOST, Rows
from gpueval.backends.cuda.ranking import Keyed
from gpueval.checks import BadValue
from tests.backends.cuda.compare import device_array, placed

N = 5003
RNG = np.random.default_rng(0)
EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf]

# name: the scores, and the bytes in a key; None where no key can hold them
SCORES = {
    "distinct": (RNG.normal(size=N).astype(np.float32), 4),
    "ties across blocks": (RNG.integers(0, 4, N).astype(np.float32), 4),
    "short ties": (RNG.integers(-900, 900, N).astype(np.float32), 4),
    "one score": (np.ones(N, np.float32), 4),
    "one row": (np.ones(1, np.float32), 4),
    "zeros and infinities": (RNG.choice(np.float32(EDGES), N), 4),
    "subnormal": (RNG.choice(np.float32([0, -0.0, 1e-45, 1e-40, 3e38, np.inf]), N), 4),
    "signed subnormal": (RNG.choice(np.float32([*EDGES, -1e-40, 1e-45, 3e38]), N), 8),
    "bfloat16": (RNG.normal(size=N).astype(ml_dtypes.bfloat16), 4),
    "float64": (np.append(RNG.normal(size=N).round(2), EDGES), 8),
    "tiny float64": (RNG.choice([0, 5e-324, 1e-300, 1e300, np.inf], N), 8),
    "signed tiny float64": (RNG.choice([-5e-324, 0, 1e-300, 1e300], N), None),
    "integers": (RNG.integers(-50, 50, N), 8),
    "huge integers": (2**53 + RNG.integers(0, 4, N), None),
}


def assert_same_ranking(on, rows):
    expected = HOST.rank(rows)
    with on.backend as backend:
        found = backend.rank(placed(on, rows))
        assert (found.positives, found.negatives) == (expected.positives, expected.negatives)
        assert found.twice_wins() == expected.twice_wins()
        for name in ("score", "tp", "fp"):
            np.testing.assert_array_equal(
                backend.to_host(getattr(found.table(), name)), getattr(expected.table(), name)
            )
        assert found.sum(lambda xp, steps: steps.tp * steps.fp) == expected.sum(lambda xp, steps: steps.tp * steps.fp)
    return found


@pytest.mark.parametrize("name", SCORES)
def test_rank(cuda, name):
    scores, key_bytes = SCORES[name]
    labels = np.random.default_rng(1).integers(0, 2, len(scores))
    found = assert_same_ranking(cuda, Rows(labels, scores))
    assert (found.sorted.keys.itemsize if isinstance(found, Keyed) else None) == key_bytes


def test_rank_with_absent_rows_and_with_weights(cuda):
    rng, scores = np.random.default_rng(1), SCORES["signed subnormal"][0]
    labels, mask = rng.integers(0, 2, N), rng.random(N) < 0.5
    assert isinstance(assert_same_ranking(cuda, Rows(labels, np.where(mask, scores, np.nan), mask=mask)), Keyed)
    assert_same_ranking(cuda, Rows(labels, scores, mask=np.zeros(N, bool)))
    assert_same_ranking(cuda, Rows(labels, scores, weight=rng.integers(0, 4, N) / 4))


def test_more_blocks_than_a_block_has_threads(on_cupy, monkeypatch):
    """As on a large GPU, where a block needs two rounds to add up the shares before its own."""
    monkeypatch.setattr(on_cupy.backend.driver, "most_blocks", 528)
    rng, n = np.random.default_rng(2), 1792 * 260
    rows = Rows(rng.integers(0, 2, n), rng.integers(0, 200, n).astype(np.float32), group=(rng.random(n) > 0.002) * 1)
    expected = HOST.rank_groups(rows, 2)
    with on_cupy.backend as backend:
        found = backend.rank_groups(placed(on_cupy, rows), 2)
    assert found.blocks == 260
    np.testing.assert_array_equal(found.twice_wins(), expected.twice_wins())


@pytest.mark.parametrize(
    ("label", "score", "message"), [(2, 1e-40, "y_true contains 2"), (1, np.nan, "y_pred contains NaN")]
)
def test_rank_raises_at_once(cuda, label, score, message):
    with cuda.backend as backend, pytest.raises(BadValue, match=message):
        backend.rank(placed(cuda, Rows(np.array([0, label]), np.float32([-1e-40, score]))))


@pytest.mark.parametrize(
    "name", ["signed subnormal", "bfloat16", "float64", "integers", "huge integers", "bool", "sparse"]
)
def test_extent_argsort_and_factorize(cuda, name):
    others = {"bool": np.arange(9) % 3 == 0, "sparse": np.array([2**64 - 1, 7, 2**40, 7], np.uint64)}
    x = others[name] if name in others else SCORES[name][0][:1500]
    exact = HOST.widen_half(x)
    with cuda.backend as backend:
        on_device = device_array(cuda, x)
        assert backend.extent(on_device) == (exact.min().item(), exact.max().item())
        np.testing.assert_array_equal(backend.to_host(backend.argsort(on_device)), exact.argsort(kind="stable"))
        codes, values = map(backend.to_host, backend.factorize(on_device))
    np.testing.assert_array_equal(values, np.unique(exact))
    np.testing.assert_array_equal(values[codes], exact)


def test_the_extent_of_nan_is_nan(cuda):
    with cuda.backend as backend:
        assert np.isnan(backend.extent(device_array(cuda, np.array([1.0, np.nan, 2.0])))).all()


@pytest.mark.parametrize("n", [0, N])
def test_bincount_binmax_and_cumulative(cuda, n):
    rng = np.random.default_rng(0)
    index, values = np.sort(rng.integers(0, 20, n)) * 2, rng.integers(-99, 9, n) / 8
    with cuda.backend as backend:
        on_index, on_values = device_array(cuda, index), device_array(cuda, values)
        for found, expected in (
            (backend.bincount(on_index, 41), HOST.bincount(index, 41)),
            (backend.bincount(on_index, 41, on_values), HOST.bincount(index, 41, values)),
            (backend.binmax(on_index, 41, on_values), HOST.binmax(index, 41, values)),
            (backend.cumulative(on_index), index.cumsum()),
            (backend.cumulative(on_values), values.cumsum()),
        ):
            np.testing.assert_array_equal(backend.to_host(found), expected, strict=True)
