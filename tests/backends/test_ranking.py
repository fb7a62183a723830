"""Every backend's rankings against their definition, one segment at a time in plain Python."""

import math
from collections import defaultdict

import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import Rows
from gpueval.backends.ordered import Marks

N = 4000  # a GPU's blocks take 1,792 keys at a time
EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf]
SCORES = {
    "distinct": lambda random, n: random.normal(size=n).astype(np.float32),
    "long ties": lambda random, n: random.choice(np.float32([0.25, 0.5]), n),
    "short ties": lambda random, n: random.integers(-300, 300, n).astype(np.float32),
    "subnormal": lambda random, n: random.choice(np.float32([*EDGES, 1e-45, 3e-45, 1e-40]), n),
    "signed subnormal": lambda random, n: random.choice(np.float32([*EDGES, -1e-45, 1e-45, 3e38]), n),
    "float64": lambda random, n: random.choice(np.append(1 + np.arange(500) * 2.0**-52, [*EDGES, 5e-324]), n),
    "beyond every key": lambda random, n: random.choice([-5e-324, 0, 1e-300, 1e300], n),
}


def steps_of(labels, scores, weights):
    """(score, tp, fp, tp_before, fp_before) for each distinct score, from the best."""
    masses = defaultdict(lambda: ([], []))
    for label, score, weight in zip(labels.tolist(), scores.tolist(), weights.tolist(), strict=True):
        if weight:
            masses[score][label].append(weight)
    steps, tp, fp = [], 0.0, 0.0
    for score, (negative, positive) in sorted(masses.items(), reverse=True):
        steps.append((score, tp + math.fsum(positive), fp + math.fsum(negative), tp, fp))
        _, tp, fp, _, _ = steps[-1]
    return steps


def unaligned(on, values):
    """A view that starts one item into its memory, and then takes every other."""
    if values is None:
        return None
    padded = np.concatenate([values[:1], values.repeat(2, axis=0)])
    array = on.backend.asarray(on(padded))
    return (array if values.dtype.name in str(array.dtype) else on.backend.asarray(padded))[1::2, ...]


def assert_ranks(ordered, segments):
    """`segments` has the steps that each segment should have."""
    shift = np.arange(len(segments), dtype=float) if np.ndim(ordered.positives) else 0
    shifts = np.arange(len(segments)).tolist()

    def check(found, expected):
        np.testing.assert_allclose(np.atleast_1d(found), expected, rtol=1e-11)

    check(ordered.positives, [steps[-1][1] if steps else 0 for steps in segments])
    check(ordered.negatives, [steps[-1][2] if steps else 0 for steps in segments])
    check(ordered.twice_wins(), [sum((fp - f) * (tp + t) for _, tp, fp, t, f in steps) for steps in segments])
    check(
        ordered.sum(lambda xp, steps: steps.tp * steps.fp_before + steps.tp_before * steps.beside(shift)),
        [sum(tp * f + t * own for _, tp, _, t, f in steps) for steps, own in zip(segments, shifts, strict=True)],
    )
    check(ordered.max(lambda xp, steps: -steps.fp), [-steps[0][2] if steps else -np.inf for steps in segments])
    wanted = 0.3001 * (ordered.positives + ordered.negatives)
    np.testing.assert_array_equal(
        np.atleast_1d(ordered.score_at(wanted)),
        [
            next((score for score, tp, fp, _, _ in steps if tp + fp >= mass), -np.inf)
            for steps, mass in zip(segments, np.atleast_1d(wanted), strict=True)
        ],
    )


def weights_or_none(random, shape, weighted):
    """Eighths add up exactly. A fifth of them are zero, so those rows are absent."""
    return random.integers(0, 5, shape) / 8 if weighted else None


def ones_unless(weights, shape):
    return np.ones(shape) if weights is None else weights


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", SCORES)
def test_one_ranking(on, kind, weighted):
    random = np.random.default_rng(0)
    labels, scores, weights = random.integers(0, 2, N), SCORES[kind](random, N), weights_or_none(random, N, weighted)
    if weighted:
        scores[weights == 0] = np.nan
    steps = steps_of(labels, scores, ones_unless(weights, N))
    with on.backend as backend:
        ordered = backend.rank(Rows(*(unaligned(on, x) for x in (labels, scores, weights))))
        assert_ranks(ordered, [steps])
        table = ordered.table()
        found = [backend.to_host(column) for column in (table.score, table.tp, table.fp)]
    np.testing.assert_array_equal(np.transpose(found), [(np.inf, 0, 0), *(step[:3] for step in steps)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", SCORES)
def test_groups_that_are_long_short_and_empty(on, kind, weighted):
    random = np.random.default_rng(1)
    labels, scores, weights = random.integers(0, 2, N), SCORES[kind](random, N), weights_or_none(random, N, weighted)
    groups = np.where(random.random(N) < 0.9, 101, 1 + 2 * random.integers(0, 100, N))
    with on.backend as backend:
        labels_, scores_, weights_, groups_ = (unaligned(on, x) for x in (labels, scores, weights, groups))
        ordered = backend.rank_groups(Rows(labels_, scores_, weights_, group=groups_), 203)
        columns = labels, scores, ones_unless(weights, N)
        assert_ranks(ordered, [steps_of(*(x[groups == group] for x in columns)) for group in range(203)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize("codes", [False, True])
@pytest.mark.parametrize(("weight_shape", "n_groups"), [(None, 1), (None, 4), ((60,), 1), ((60, 37), 4)])
def test_columns(on, dtype, codes, weight_shape, n_groups):
    random, shape = np.random.default_rng(2), (60, 37)
    labels = random.integers(-1, 38, 60) if codes else random.integers(0, 2, shape)
    scores, weights = random.integers(-9, 9, shape).astype(dtype), weights_or_none(random, weight_shape, weight_shape)
    groups = random.integers(0, 3, 60) if n_groups > 1 else None
    positive = (labels[:, None] == np.arange(37)).astype(int) if codes else labels
    cells = positive, scores.astype(float), np.broadcast_to(ones_unless(weights, 60).reshape(60, -1), shape)
    members = [np.arange(60)] if groups is None else [groups == group for group in range(n_groups)]
    with on.backend as backend:
        labels_, scores_, weights_, groups_ = (unaligned(on, x) for x in (labels, scores, weights, groups))
        ordered = backend.rank_groups(Rows(labels_, scores_, weights_, group=groups_), n_groups)
        assert_ranks(ordered, [steps_of(*(x[rows, j] for x in cells)) for rows in members for j in range(37)])


def test_a_heavy_group_does_not_round_away_a_light_one(on):
    random = np.random.default_rng(3)
    labels, scores, groups = random.integers(0, 2, 300), random.random(300, np.float32), random.integers(0, 3, 300)
    weights = (random.random(300) + 0.5) * np.array([1e100, 1e-100, 1e100])[groups]
    with on.backend as backend:
        rows = Rows(*(unaligned(on, x) for x in (labels, scores, weights)), group=unaligned(on, groups))
        segments = [steps_of(*(x[groups == group] for x in (labels, scores, weights))) for group in range(3)]
        assert_ranks(backend.rank_groups(rows, 3), segments)


def test_each_group_s_last_step_reaches_its_total(on):
    random = np.random.default_rng(6)
    labels, scores, groups = random.integers(0, 2, N), random.random(N, np.float32), np.arange(N) % 40
    with on.backend as backend:
        rows = Rows(*(unaligned(on, x) for x in (labels, scores, random.random(N))), group=unaligned(on, groups))
        ordered = backend.rank_groups(rows, 40)
        found = ordered.score_at(ordered.positives + ordered.negatives)
    np.testing.assert_array_equal(found, scores.reshape(-1, 40).min(axis=0))


def test_a_class_s_mass_changes_only_at_its_own_rows(on):
    random = np.random.default_rng(4)
    labels, weights = random.integers(0, 2, N), random.lognormal(0, 3, N)
    with on.backend as backend:
        ordered = backend.rank(Rows(*(unaligned(on, x) for x in (labels, -np.arange(N, dtype=np.float32), weights))))
        tp, fp = backend.to_host(ordered.table().tp), backend.to_host(ordered.table().fp)
    assert ((np.diff(tp) > 0) == labels).all() and ((np.diff(fp) > 0) != labels).all()
    assert (tp[-1], fp[-1]) == (ordered.positives, ordered.negatives)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["distinct", "long ties", "short ties"])
def test_cut_and_of_rows(on, kind, weighted):
    random = np.random.default_rng(5)
    labels, scores = random.integers(0, 2, N), SCORES[kind](random, N)
    weights = random.integers(1, 5, N) / 8 if weighted else None
    steps = np.array(steps_of(labels, scores, ones_unless(weights, N)))
    masses = steps[:, 1], steps[:, 2], steps[:, 1] + steps[:, 2]
    marks = Marks(*(np.sort([1e-9, mass[0] + 0.125, *random.integers(1, mass[-1], 40), mass[-1]]) for mass in masses))
    reaching = np.unique([mass.searchsorted(own) for mass, own in zip(masses, marks, strict=True)])
    step_of_row = (-steps[:, 0]).searchsorted(-scores)
    with on.backend as backend:
        ordered = backend.rank(rows := Rows(*(unaligned(on, x) for x in (labels, scores, weights))))
        found, running = ordered.cut(marks, lambda xp, steps: steps.tp)
        of_rows = backend.to_host(ordered.of_rows(rows, lambda xp, steps: steps.tp, lambda xp, steps: -steps.fp_before))
    np.testing.assert_array_equal(np.transpose(found[:5]), steps[reaching])
    np.testing.assert_array_equal(running, steps[:, 1].cumsum()[reaching])
    np.testing.assert_array_equal(of_rows, np.where(labels, -steps[step_of_row, 4], steps[step_of_row, 1]))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_scores_at_the_limits_of_the_keys(on, real):
    """Each neighbour of a limit, of each sign, is ranked among plain scores: it may or may not fit their layout."""
    limits = np.array([2.0**-63, 2.0**33] if real is np.float32 else [2.0**-511, 2.0**257], real)
    near = limits.view(f"i{limits.itemsize}")[:, None] + np.arange(-2, 2, dtype=f"i{limits.itemsize}")
    labels = np.arange(len(EDGES) + 1) % 2
    for score in np.append(near.view(real), -near.view(real)):
        scores = np.array([score, *EDGES], real)
        with on.backend as backend:
            table = backend.rank(Rows(unaligned(on, labels), unaligned(on, scores))).table()
            assert backend.to_host(table.score)[1:].tolist() == sorted(set(scores.tolist()), reverse=True)
