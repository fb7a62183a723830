"""One seed gives the same rows everywhere, and always: by the written definition, and by golden vectors."""

import hashlib
import math

import numpy as np
import pytest

import gpueval
from gpueval import model_selection as ms
from gpueval.backends.random import draw
from gpueval.model_selection import fold_assignment, shuffling
from gpueval.model_selection.weighted import exponential_waits
from tests.model_selection import definition

Y = [0, 1, 1, 2, 0, 1, 1, 2, 1, 0, 2, 1]
GROUPS = [5, 5, 3, 3, 8, 8, 1, 1, 9, 9, 2, 2]
WEIGHTS = [0.1, 2, 0, 1, 3, 0.5, 0.25, 7, 1e-3, 4, 1, 2]

# These are a stored format. If one of them fails, the code is wrong.
GOLDEN_SAMPLES = {
    (3, ""): [4, 11, 0],
    (6, ""): [6, 2, 5, 11, 7, 0],
    (6, "replace"): [4, 11, 0, 7, 5, 2],
    (6, "stratify"): [0, 2, 7, 6, 9, 5],
    (6, "stratify replace"): [4, 6, 3, 1, 9, 5],
    (6, "weights"): [1, 9, 11, 4, 7, 10],
    (6, "weights replace"): [7, 11, 1, 7, 7, 4],
    (6, "weights stratify"): [9, 11, 7, 1, 4, 5],
    (6, "weights stratify replace"): [4, 11, 7, 1, 9, 5],
}
GOLDEN_TESTS = {
    "KFold": [1, 3, 8, 10],
    "StratifiedKFold": [1, 4, 8, 10],
    "GroupKFold": [0, 1, 10, 11],
    "StratifiedGroupKFold": [0, 1, 6, 7],
    "RepeatedKFold": [1, 4, 9, 10],
    "RepeatedStratifiedKFold": [1, 8, 9, 10],
    "ShuffleSplit": [5, 8, 11, 3],
    "StratifiedShuffleSplit": [9, 5, 3, 8],
    "GroupShuffleSplit": [0, 1, 8, 9],
}
GOLDEN_DIGEST = "4754456ed22f53ecd875dde0c274cdcb"


def sample_of(on, size, options):
    arrays = {"stratify": on(Y), "weights": on(WEIGHTS)}
    options = {name: arrays.get(name, True) for name in options.split()}
    return on.host(ms.sample_indices(12, size, random_state=42, like=on([0]), **options)).tolist()


def last_test_of(on, name):
    options = {"n_repeats": 2} if "Repeated" in name else {"shuffle": True} if "KFold" in name else {"test_size": 0.3}
    cv = getattr(ms, name)(n_splits=3, random_state=42, **options)
    return on.host(list(cv.split(on(Y), on(Y), on(GROUPS) if "Group" in name else None))[-1][1]).tolist()


def digest_of_large_draws():
    n = 300_000
    y, weights = np.arange(n) ** 2 % 7, 1 / (1 + np.arange(n) % 1000)
    results = [
        ms.sample_indices(10**12, 1000, random_state=1),
        *ms.train_test_split(np.arange(n), stratify=y, random_state=1),
    ]
    results += next(ms.StratifiedKFold(10, shuffle=True, random_state=1).split(y, y))
    results += [
        ms.sample_indices(n, 0.5, weights=weights, replace=replace, random_state=1) for replace in (False, True)
    ]
    return hashlib.sha256(np.concatenate(results).astype("<i8").tobytes()).hexdigest()[:32]


@pytest.mark.parametrize(("size", "options"), GOLDEN_SAMPLES)
def test_golden_samples(on, size, options):
    assert sample_of(on, size, options) == GOLDEN_SAMPLES[size, options]


@pytest.mark.filterwarnings("ignore:These classes")
@pytest.mark.parametrize("name", GOLDEN_TESTS)
def test_golden_splits(on, name):
    assert last_test_of(on, name) == GOLDEN_TESTS[name]


@pytest.mark.parametrize("threads", [1, 3])
def test_golden_large_draws_on_any_number_of_threads(threads, monkeypatch):
    monkeypatch.setenv("GPUEVAL_NUM_THREADS", str(threads))
    assert gpueval.get_num_threads() == threads
    assert digest_of_large_draws() == GOLDEN_DIGEST


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_samples_follow_the_definition(on, replace, stratified, weighted):
    rng = np.random.default_rng(0)
    for seed, (n, size) in enumerate([(1, 1), (128, 32), (129, 33), (200, 200), (240, 60)]):
        y = rng.integers(-3, 9, n).tolist() if stratified else None
        weights = rng.lognormal(0, 3, n).tolist() if weighted else None
        got = ms.sample_indices(
            n, size, replace=replace, stratify=on(y), weights=on(weights), random_state=seed, like=on([0])
        )
        assert on.host(got).tolist() == definition.sample(seed, n, size, replace, y, weights)


def test_a_sparse_sample_draws_on_after_many_repeats():
    for seed in range(300):
        assert ms.sample_indices(12, 3, random_state=seed).tolist() == definition.sample(seed, 12, 3)


@pytest.mark.parametrize("by_buckets", [False, True])
@pytest.mark.parametrize(("n_classes", "k"), [(1, 2), (1, 7), (3, 4), (5, 3)])
def test_folds_follow_the_definition(on, monkeypatch, by_buckets, n_classes, k):
    if by_buckets:
        monkeypatch.setattr(fold_assignment, "_FEW_ROWS", 0)
        monkeypatch.setattr(fold_assignment, "_BUCKETS_PER_RUN", 2)
        monkeypatch.setattr(fold_assignment, "_ROWS_PER_BUCKET", k - 1)
        monkeypatch.setattr(fold_assignment, "_BUCKETS", 64 * k)
    y = (np.random.default_rng(k).random(301) ** 2 * n_classes).astype(int).tolist()
    kind = ms.RepeatedKFold if n_classes == 1 else ms.RepeatedStratifiedKFold
    tests = [on.host(test).tolist() for _, test in kind(n_splits=k, n_repeats=2, random_state=9).split(on(y), on(y))]
    assert tests == definition.folds(9, y, k) + definition.folds(9, y, k, repeat=1)


@pytest.mark.filterwarnings("ignore:These classes")
@pytest.mark.parametrize(("n_classes", "k"), [(2, 10), (40, 5), (2, 200)])
def test_buckets_give_the_folds_of_a_full_sort(monkeypatch, n_classes, k):
    y = (np.random.default_rng(0).random(150_000) ** 8 * n_classes).astype(int)
    y[77] = n_classes  # a class of one row, most of whose runs are empty
    cv = ms.StratifiedKFold(k, shuffle=True, random_state=3)
    by_buckets = np.concatenate([test for _, test in cv.split(y, y)])
    monkeypatch.setattr(fold_assignment, "_FEW_ROWS", math.inf)
    np.testing.assert_array_equal(by_buckets, np.concatenate([test for _, test in cv.split(y, y)]))


@pytest.mark.parametrize("batch_rows", [0, 400])
def test_holdouts_follow_the_definition(on, monkeypatch, batch_rows):
    monkeypatch.setattr(shuffling, "_BATCH_ROWS", batch_rows)
    y = np.random.default_rng(0).integers(0, 11, 150).tolist()
    for turn, split in enumerate(ms.ShuffleSplit(3, test_size=20, train_size=99, random_state=5).split(on(y))):
        order = definition.shuffle(definition.key(5, 3 * turn), range(150))
        assert [on.host(rows).tolist() for rows in split] == [order[20:119], order[:20]]
    for turn, split in enumerate(ms.StratifiedShuffleSplit(2, test_size=40, random_state=5).split(on(y), on(y))):
        assert tuple(on.host(rows).tolist() for rows in split) == definition.stratified_holdout(5, y, 40, turn)


def test_the_series_is_the_logarithm_to_the_same_bits_everywhere(on):
    bits = np.concatenate([[0, -1, -(2**63), 2**63 - 1, 2**62], draw(gpueval.backends.HOST, 1, slice(0, 500))])
    with on.backend as backend:
        waits = backend.to_host(exponential_waits(backend, backend.asarray(bits)))
    exact = [-math.log((value % 2**64 >> 11 | 1) / 2**53) for value in bits.tolist()]
    np.testing.assert_allclose(waits, exact, rtol=1e-12)
    np.testing.assert_array_equal(waits, exponential_waits(gpueval.backends.HOST, bits))


def test_an_integer_repeats_and_a_generator_moves_on():
    def first_test(cv):
        return next(cv.split(range(100)))[1].tolist()

    fixed = ms.KFold(shuffle=True, random_state=np.int64(1))
    assert first_test(fixed) == first_test(fixed)
    for random_state in None, np.random.default_rng(1), np.random.RandomState(1):
        moving = ms.KFold(shuffle=True, random_state=random_state)
        assert first_test(moving) != first_test(moving)
