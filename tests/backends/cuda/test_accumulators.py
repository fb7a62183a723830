"""Counts, totals and logs, against the NumPy backend, at sizes where every block loops."""

from fractions import Fraction

import numpy as np
import pytest

from gpueval.backends import HOST, Rows
from gpueval.checks import FINITE, BadValue, label_range
from tests.backends.cuda.compare import added, assert_same_counts, assert_same_totals, placed

N = 7001
KINDS = ("sum", "max", "spread")


def cells_below(size):
    return lambda xp, rows: [(xp.codes("y_true", label_range(0, size - 1), rows.y_true), rows.weight)]


def error_terms(xp, rows):
    xp.require("y_pred", FINITE, rows.y_pred)
    error = xp.wide(rows.y_true) - xp.wide(rows.y_pred)
    return [error**2, -xp.abs(error), xp.wide(rows.y_true)], rows.weight


def labelled_scores(xp, rows):
    return xp.astype(xp.codes("y_true", label_range(0, 2**31 - 1), rows.y_true), xp.int32), rows.y_pred


def some_zero_weights(rng, shape):
    return rng.random(shape) * (rng.random(shape) < 0.8)


@pytest.mark.parametrize("size", [1, 4, 100, 4096, 8192, 50_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_in_shared_and_global_memory(cuda, size, weighted):
    rng = np.random.default_rng(size)
    weight = some_zero_weights(rng, N) if weighted else None
    spread, all_last = Rows(rng.integers(0, size, N), weight=weight), Rows(np.full(N, size - 1), weight=weight)
    assert_same_counts(cuda, size, cells_below(size), spread, all_last, Rows(np.zeros(0, int)))


@pytest.mark.parametrize(("n", "columns"), [(900, 3), (40, 70), (5, 4100)])
def test_counts_per_row_and_per_column_together(cuda, n, columns):
    def program(xp, rows):
        cell = 2 * xp.columns(rows.y_pred) + xp.astype(rows.y_pred > 0, xp.int64)
        return [(cell, xp.wide(rows.cells)), (2 * columns + xp.best("y_pred", rows.y_pred), None)]

    rng = np.random.default_rng(0)
    scores = rng.normal(size=(n, columns))
    rows = Rows(np.arange(n) % 3 - 1, scores, cells=rng.random(scores.shape) < 0.7, ignore=-1)
    assert_same_counts(cuda, 3 * columns, program, rows)


@pytest.mark.parametrize("weighted", [False, True])
def test_totals(cuda, weighted):
    rng = np.random.default_rng(0)
    batches = [
        Rows(
            rng.normal(1e3, 1, n),
            rng.normal(1e3, 1, n).astype(np.float32),
            some_zero_weights(rng, n) if weighted else None,
        )
        for n in (N, 1, 300)
    ]
    assert_same_totals(cuda, KINDS, (), error_terms, *batches)


@pytest.mark.parametrize(("n", "columns"), [(2000, 1), (2000, 3), (50, 40), (9, 1100)])
def test_totals_per_column_with_absent_cells(cuda, n, columns):
    def program(xp, rows):
        return error_terms(xp, rows)[0], rows.weight[:, None] * xp.wide(rows.cells)

    rng = np.random.default_rng(0)
    cells = rng.random((n, columns)) < 0.7
    cells[:, 1:2] = False
    cells |= columns == 1
    rows = Rows(*rng.normal(size=(2, n, columns)), some_zero_weights(rng, n), cells=cells)
    assert_same_totals(cuda, KINDS, (columns,), program, rows, rows)


@pytest.mark.parametrize(("n", "columns"), [(900, 3), (40, 70), (5, 4100)])
def test_totals_of_a_reduction_count_each_row_once(cuda, n, columns):
    rows = Rows(np.random.default_rng(0).normal(size=(n, columns)))
    assert_same_totals(cuda, KINDS, (), lambda xp, rows: ([xp.sum(rows.y_true, axis=-1)] * 3, None), rows)


def test_a_row_whose_program_gives_it_no_weight_is_still_counted(cuda):
    def program(xp, rows):
        return [xp.wide(rows.y_true)], xp.wide(rows.y_true > 2000)

    assert_same_totals(cuda, ("sum",), (), program, Rows(np.arange(3000)))


def test_a_mask_of_numbers_is_checked_in_every_row(cuda):
    rows = Rows(np.arange(3), mask=np.array([1, 0, 1]), ignore=2)
    assert_same_counts(cuda, 3, cells_below(3), rows)
    with cuda.backend as backend, pytest.raises(BadValue, match="mask contains 2"):
        added(backend.counter(3), cells_below(3), [placed(cuda, rows._replace(mask=np.array([1, 0, 2])))])


def test_a_spread_survives_an_offset_and_a_light_outlier(cuda):
    y = np.concatenate([np.full(300, -1e15), 1e9 + np.arange(3000) % 7 / 8])
    weight = np.where(y < 0, 1e-40, 1.0)
    exact_y, exact_weight = (np.array([Fraction(value) for value in values]) for values in (y, weight))
    mean = (exact_y * exact_weight).sum() / exact_weight.sum()
    with cuda.backend as backend:
        rows, constant = (placed(cuda, Rows(x, x.astype(np.float32), weight)) for x in (y, np.full(3300, 0.1)))
        spread = added(backend.totals(KINDS), error_terms, [rows])[-1]
        assert spread == pytest.approx(float(((exact_y - mean) ** 2 * exact_weight).sum()), rel=1e-12)
        assert added(backend.totals(KINDS), error_terms, [constant])[-1] == 0


@pytest.mark.parametrize("row_shape", [(), (3,), (40,)])
def test_a_log_grows_and_keeps_only_present_rows(cuda, row_shape):
    rng, n = np.random.default_rng(0), 4000 // max(row_shape, default=1)
    labels, scores, mask = np.arange(n), rng.random((n, *row_shape), np.float32), rng.random(n) < 0.6
    with cuda.backend as backend:
        log = backend.log()
        assert log.read() == ()
        for part in (slice(0, 5), slice(5, 7), slice(7, 7), slice(7, n)):
            log.stage(labelled_scores, placed(cuda, Rows(labels[part], scores[part], mask=mask[part])))()
        assert log.size == n
        found_labels, found_scores = map(backend.to_host, log.read())
    assert log.size == mask.sum()
    np.testing.assert_array_equal(np.sort(found_labels), labels[mask])
    np.testing.assert_array_equal(found_scores, scores[found_labels], strict=True)


def test_a_log_refuses_rows_past_its_capacity_until_it_is_cleared(cuda):
    with cuda.backend as backend:
        log, rows = backend.log(6), placed(cuda, Rows(np.arange(6), np.ones(6, np.float32), mask=np.arange(6) < 3))
        assert added(log, labelled_scores, [rows, rows])[0].shape == (6,)
        with pytest.raises(ValueError, match="capacity=6"):
            added(log, labelled_scores, [rows])
        log.clear()
        assert added(log, labelled_scores, [rows])[0].shape == (3,)


@pytest.mark.parametrize("bad", [-1, 4, 2**62, -(2**63)])
def test_a_bad_value_is_raised_by_every_read_until_clear(cuda, bad):
    with cuda.backend as backend:
        counter, program = backend.counter(4), cells_below(4)
        counter.stage(program, placed(cuda, Rows(np.append(np.zeros(N, int), bad))))()
        for _ in range(2):
            with pytest.raises(BadValue) as raised:
                counter.read()
            assert raised.value.args == ("y_true", label_range(0, 3), bad)
        counter.clear()
        assert added(counter, program, [placed(cuda, Rows(np.array([2])))]).tolist() == [0, 0, 1, 0]


def test_the_earliest_check_is_reported_and_absent_rows_are_not_checked(cuda):
    y, scores = np.zeros(3), np.float32([np.nan, np.inf, 0])
    with cuda.backend as backend:
        for weight, message in (([1, 1, -2], "sample_weight contains -2"), ([1, 1, 1], "y_pred contains NaN")):
            with pytest.raises(BadValue, match=message):
                added(backend.totals(KINDS), error_terms, [placed(cuda, Rows(y, scores, np.array(weight, float)))])
        assert added(backend.totals(KINDS), error_terms, [placed(cuda, Rows(y, scores, np.array([0, 0, 1.0])))])[1] == 1


def test_a_bad_index_reads_nothing_out_of_bounds(cuda):
    def program(xp, rows):
        label = xp.codes("y_true", label_range(0, 1), rows.y_true)
        return (xp.pick(rows.y_pred, label) + xp.lookup(rows.table, label),)

    rows = Rows(np.array([0, 1e15, -3, np.nan]), np.ones((4, 2)), table=np.ones(2))
    with cuda.backend as backend, pytest.raises(BadValue, match="y_true contains NaN"):
        backend.map(program, placed(cuda, rows))


def test_a_stage_without_its_commit_changes_nothing(cuda):
    with cuda.backend as backend:
        counter, log, rows = backend.counter(4), backend.log(), placed(cuda, Rows(np.arange(9), np.ones(9, np.float32)))
        counter.stage(cells_below(4), rows)
        log.stage(labelled_scores, rows)
        assert not counter.read().any() and log.size == 0 and log.read() == ()


def test_fused_and_unfused_batches_share_their_state(cuda):
    def untraceable(program):
        return lambda xp, rows: program(xp, rows._replace(y_true=xp.take(rows.y_true, xp.arange(rows.y_true.shape[0]))))

    def after_both(backend, rows):
        states = {
            cells_below(5): backend.counter(5),
            error_terms: backend.totals(KINDS),
            labelled_scores: backend.log(),
        }
        for program, state in states.items():
            for version in (program, untraceable(program), program):
                state.stage(version, rows)()
        counts, totals, (labels, _) = (state.read() for state in states.values())
        return counts.tolist(), totals[:4].tolist(), sorted(backend.to_host(labels))

    rows = Rows(np.arange(5), np.ones(5, np.float32))
    with cuda.backend as backend:
        assert after_both(backend, placed(cuda, rows)) == after_both(HOST, rows)


def test_each_batch_is_read_by_its_own_size_layout_and_program(cuda):
    """An accumulator remembers its latest launch, which must serve no batch that differs from it."""
    codes = np.random.default_rng(0).integers(0, 4, 3000)
    forward, backward = cells_below(4), lambda xp, rows: [(3 - xp.astype(rows.y_true, xp.int64), None)]
    views = [slice(900), slice(900), slice(1, 901), slice(5), slice(1), slice(None, 1800, 2), slice(None)]
    steps = [(forward, codes, view) for view in views]
    steps += [(backward, codes, views[-1]), (backward, codes.astype(np.int8), views[-1]), (forward, codes, views[0])]
    with cuda.backend as backend:
        counter, expected = backend.counter(4), HOST.counter(4)
        for program, values, view in steps:
            found = added(counter, program, [Rows(placed(cuda, Rows(values)).y_true[view])])
            assert found.tolist() == added(expected, program, [Rows(values[view])]).tolist()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64, np.int8, np.float32])
def test_a_negative_label_to_ignore_suits_every_dtype(cuda, dtype):
    assert_same_counts(cuda, 200, cells_below(200), Rows(np.array([0, 156, 1, 1]).astype(dtype), ignore=-100))
