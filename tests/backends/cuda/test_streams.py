"""State that is used from several streams, or from a graph. The emulator only records how streams were ordered."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

from gpueval.backends import Rows
from gpueval.backends.cuda.backend import CudaBackend
from tests.backends.cuda.compare import added
from tests.backends.cuda.emulator.driver import HostDriver
from tests.backends.cuda.test_accumulators import KINDS, cells_below, error_terms, labelled_scores


@pytest.fixture
def backend(emulated):
    return CudaBackend(HostDriver())


def batch(backend, n=3):
    return Rows(backend.asarray(np.arange(n)), backend.asarray(np.ones(n, np.float32)))


def test_one_stream_needs_no_ordering(backend):
    added(backend.counter(3), cells_below(3), [batch(backend)] * 2)
    assert backend.driver.orders == []


def test_each_stream_waits_for_the_one_before_and_the_first_for_the_last(backend):
    driver, counter = backend.driver, backend.counter(3)
    for pointer in (1, 1, 2):
        driver.current_stream = SimpleNamespace(ptr=pointer)
        counter.stage(cells_below(3), batch(backend))()
    assert driver.orders == [(0, 1), (1, 2)]
    driver.current_stream = SimpleNamespace(ptr=3)
    counter.read()
    assert driver.orders[2:] == [(2, 3), "device"]
    del counter
    gc.collect()
    assert driver.orders[4:] == [(3, 0), (3, 1), (3, 2)]  # the memory goes back to stream 0


def test_a_graph_replays_into_the_same_state_after_clear(backend):
    states = {
        cells_below(2000): backend.counter(2000),
        error_terms: backend.totals(KINDS),
        labelled_scores: backend.log(4000),
    }
    rows = batch(backend, 2000)
    for program, state in states.items():
        state.stage(program, rows)()
    with backend.driver.capture() as replay:
        for program, state in states.items():
            state.stage(program, rows)()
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


def test_state_cannot_be_made_inside_a_capture(backend):
    with backend.driver.capture(), pytest.raises(ValueError, match="update once"):
        backend.counter(3)


def test_a_log_that_may_grow_cannot_be_captured(backend):
    log, rows = backend.log(), batch(backend)
    with backend.driver.capture(), pytest.raises(ValueError, match="capacity="):
        log.stage(labelled_scores, rows)
