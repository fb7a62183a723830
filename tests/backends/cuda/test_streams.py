"""State that is used from several streams, or from a graph."""

import gc

import numpy as np
import pytest

from gpueval.backends import Rows
from tests import device
from tests.backends.cuda.compare import placed
from tests.backends.cuda.test_accumulators import KINDS, cells_below, error_terms, labelled_scores


def batch(on, n=3):
    return placed(on, Rows(np.arange(n), np.ones(n, np.float32)))


def add(state, program, rows):
    with state.backend:
        state.stage(program, rows)()


def test_state_that_was_filled_on_several_streams_is_read_whole_on_another(caller):
    log = caller.backend.log()
    for n in (3, 50, 700):  # The log grows, so each stream also copies what the one before it wrote.
        with caller.side_stream():
            add(log, labelled_scores, batch(caller, n))
    with caller.side_stream(), caller.backend as backend:
        assert sorted(backend.to_host(log.read()[0])) == sorted([*range(3), *range(50), *range(700)])


@device.software_required
def test_freed_state_is_not_reused_while_another_stream_still_adds_to_it(on_cupy):
    import cupy

    counter = on_cupy.backend.counter(3)
    address = counter.mass.data.mem.ptr, counter.mass.data.mem.size
    with on_cupy.side_stream() as stream:
        add(counter, cells_below(3), rows := batch(on_cupy))
    del counter
    gc.collect()
    reused = [cupy.zeros(address[1], np.uint8) for _ in range(100)]
    cupy.cuda.Stream.null.synchronize()
    stream.synchronize()
    assert rows and not any(array.get().any() for array in reused)


def test_a_graph_replays_into_the_same_state_after_clear(caller):
    backend, rows = caller.backend, batch(caller, 2000)
    states = {
        cells_below(2000): backend.counter(2000),
        error_terms: backend.totals(KINDS),
        labelled_scores: backend.log(4000),
    }

    def update():
        for program, state in states.items():
            add(state, program, rows)

    update()
    replay = caller.captured(update)
    for state in states.values():
        state.clear()
    replay()
    rows.y_true.fill(7)
    replay()
    counts, totals, (labels, _) = (state.read() for state in states.values())
    assert (counts.sum(), counts[7], totals[1], labels.shape[0]) == (4000, 2001, 4000, 4000)
    replay()
    with pytest.raises(ValueError, match="capacity=4000"):
        states[labelled_scores].read()


def test_state_cannot_be_made_inside_a_capture(caller):
    backend = caller.backend
    with pytest.raises(ValueError, match="update once"):
        caller.captured(lambda: backend.counter(3))


def test_a_log_that_may_grow_cannot_be_captured(caller):
    log, rows = caller.backend.log(), batch(caller)
    with pytest.raises(ValueError, match="capacity="):
        caller.captured(lambda: add(log, labelled_scores, rows))
