"""Chi-square tests. The seeds are fixed, so each either always passes or always fails."""

from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.stats import chisquare

from gpueval import model_selection as ms


def assert_distributed(outcomes, probabilities):
    seen = Counter(tuple(outcome.tolist()) for outcome in outcomes)
    probabilities = probabilities if isinstance(probabilities, dict) else dict.fromkeys(probabilities, 1)
    assert seen.keys() <= probabilities.keys()
    expected = np.array(list(probabilities.values())) / sum(probabilities.values()) * seen.total()
    assert chisquare([seen[outcome] for outcome in probabilities], expected).pvalue > 1e-3


def samples(n, size, count=2000, **options):
    return (ms.sample_indices(n, size, random_state=seed, **options) for seed in range(count))


@pytest.mark.parametrize(("n", "size"), [(2, 2), (3, 3), (4, 4), (5, 2), (4, 1), (8, 2)])
def test_every_ordered_sample_is_as_likely(n, size):
    assert_distributed(samples(n, size), permutations(range(n), size))


def test_with_replacement():
    assert_distributed(samples(3, 3, replace=True), product(range(3), repeat=3))


@pytest.mark.parametrize("replace", [False, True])
def test_stratified(replace):
    pairs = list(product([0, 2, 3], [1, 4]))
    outcomes = samples(5, 2, stratify=np.array([0, 1, 0, 0, 1]), replace=replace)
    assert_distributed(outcomes, pairs + [pair[::-1] for pair in pairs])


@pytest.mark.parametrize("replace", [False, True])
def test_weighted(replace):
    w = np.array([1, 0, 2, 3, 4])
    pairs = product([0, 2, 3, 4], repeat=2) if replace else permutations([0, 2, 3, 4], 2)
    chances = {(i, j): w[i] * w[j] / (10 if replace else 10 - w[i]) for i, j in pairs}
    assert_distributed(samples(5, 2, weights=w, replace=replace), chances)


@pytest.mark.parametrize("replace", [False, True])
def test_weights_act_within_each_class_whatever_its_scale(replace):
    w, y = np.array([1e200, 1e-200, 3e200, 2e-200]), np.array([0, 1, 0, 1])
    outcomes = map(np.sort, samples(4, 2, 1000, weights=w, stratify=y, replace=replace))
    assert_distributed(outcomes, {(0, 1): 1, (0, 3): 2, (1, 2): 3, (2, 3): 6})


def test_light_rows_keep_their_odds_once_a_huge_one_is_gone():
    assert_distributed(samples(3, 2, 1000, weights=np.array([1e-30, 1e300, 3e-30])), {(1, 0): 1, (1, 2): 3})


def test_repeats_are_independent():
    tests = [test for _, test in ms.RepeatedKFold(n_splits=2, n_repeats=4000, random_state=0).split(range(4))][::2]
    halves = list(combinations(range(4), 2))
    assert_distributed(map(np.append, tests[::2], tests[1::2]), [a + b for a, b in product(halves, halves)])


def test_stratified_folds():
    y = [0, 1, 0, 0, 1, 0]
    tests = [test for _, test in ms.RepeatedStratifiedKFold(n_splits=2, n_repeats=1500, random_state=0).split(y, y)]
    assert_distributed(tests[::2], [rows for rows in combinations(range(6), 3) if sum(y[row] for row in rows) == 1])


@pytest.mark.parametrize(
    ("n", "size", "replace"), [(10**6, 10**6, False), (10**9, 10**5, False), (3 * 2**61, 10**5, True)]
)
def test_large_samples_by_place_by_neighbour_and_by_low_bits(n, size, replace):
    rows = ms.sample_indices(n, size, replace=replace, random_state=0)[:100_000]
    tenth = rows // (n // 10 + 1)
    for cells in tenth * 10 + np.arange(len(rows)) // 10_000, tenth[::2] * 10 + tenth[1::2], rows % 64:
        assert chisquare(np.bincount(cells)).pvalue > 1e-3


def test_large_folds_by_place_and_by_neighbour():
    y, fold = np.arange(400_000) // 100_000 % 2, np.empty(400_000, int)
    for number, (_, test) in enumerate(ms.StratifiedKFold(10, shuffle=True, random_state=0).split(y, y)):
        fold[test] = number
    for cells in fold * 100 + np.arange(400_000) // 4000, fold[::2] * 10 + fold[1::2]:
        assert chisquare(np.bincount(cells)).pvalue > 1e-3


@pytest.mark.parametrize("replace", [False, True])
def test_large_weighted_samples(replace):
    kind = np.arange(10**6) % 4
    rows = ms.sample_indices(10**6, 5000, weights=kind + 1, replace=replace, random_state=0)
    assert chisquare(np.bincount(kind[rows]), [500, 1000, 1500, 2000]).pvalue > 1e-3
