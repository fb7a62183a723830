"""Threads and Ctrl-C never leave an evaluator's metrics disagreeing about its rows."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gpueval
from gpueval import Evaluator

PACKAGE = Path(gpueval.__file__).parent
# The code that holds a stream's state. An interrupt in anything that it calls arrives at one of its lines.
STATEFUL = tuple(str(PACKAGE / name) for name in ("evaluator/tally", "evaluator/window", "evaluator/evaluator"))
STATEFUL += tuple(str(x) for pattern in ("summaries/*_stream.py", "**/accumulat*.py") for x in PACKAGE.glob(pattern))
STATEFUL += (str(PACKAGE / "summaries/backlog"),)


def stream(**options):
    return Evaluator(["confusion_matrix", "roc_auc", "log_loss"], task="binary", means=["loss"], **options)


def add(evaluator, on, seed, grouped):
    random = np.random.default_rng(seed)
    y_true, groups = np.arange(64) % 2, ["ab"[row % 3 == 0] + str(seed % 2) for row in range(64)] if grouped else None
    scores = np.where(random.random(64) < 0.3 + y_true / 3, 0.75, 0.25)  # so tied that they are merged
    evaluator.update(on(y_true), on(scores), groups=groups, means={"loss": seed})
    return evaluator


def outcome(evaluator):
    if not evaluator.count:
        return {}
    return {"count": evaluator.count} | {key: round(x, 9) for key, x in evaluator.compute(flat=True).items()}


def interrupted(call, place):
    """Call it with Ctrl-C at that line of the stateful code. False if it has fewer lines."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == place:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(STATEFUL) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


CALLS = {
    "update": lambda evaluator, other, grouped: add(evaluator, np.asarray, 3, grouped),
    "merge": lambda evaluator, other, grouped: evaluator.merge(other),
    "load_state_dict": lambda evaluator, other, grouped: evaluator.load_state_dict(other.state_dict()),
    "state_dict": lambda evaluator, other, grouped: evaluator.state_dict(),
    "compute": lambda evaluator, other, grouped: evaluator.compute(reset=True),
}


@pytest.mark.parametrize(
    ("name", "grouped", "window"),
    [*((name, True, None) for name in CALLS), ("update", False, None), ("update", False, 1), ("compute", True, 2)],
)
def test_an_interrupt_leaves_all_or_nothing_or_else_later_calls_raise(name, grouped, window):
    def made(seed):
        return add(stream(window=window), np.asarray, seed, grouped)

    finished, other = made(1), made(2)
    before, state = outcome(finished), finished.state_dict()
    CALLS[name](finished, other, grouped)
    after, kept = outcome(finished), 0
    for place in itertools.count():
        evaluator, other = made(1), made(2)
        if not interrupted(partial(CALLS[name], evaluator, other, grouped), place):
            break
        try:
            assert outcome(evaluator) in (before, after), place
            kept += 1
        except RuntimeError:
            # A window takes further batches, and recovers when the spoiled one leaves.
            update = [] if window else [partial(add, evaluator, np.asarray, 1, grouped)]
            for later in (evaluator.compute, evaluator.state_dict, *update):
                with pytest.raises(RuntimeError, match="interrupted"):
                    later()
            evaluator.load_state_dict(state)
            assert outcome(evaluator) == before
    assert kept > 10


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize(("grouped", "window"), [(False, None), (True, None), (True, 40)])
def test_threads_share_an_evaluator(on, grouped, window):
    shared, alone = stream(window=window), stream()

    def work(seed):
        add(shared, on, seed, grouped)
        if seed % 9 == 0:
            shared.state_dict()
            assert on.host(shared.compute()["confusion_matrix"]).sum() % 64 == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    for seed in range(40):
        add(alone, np.asarray, seed, grouped)
    assert outcome(shared) == pytest.approx(outcome(alone))


@pytest.mark.usefixtures("eager_switching")
def test_compute_with_reset_loses_no_row_of_another_thread():
    shared = Evaluator("confusion_matrix", task="binary")

    def work(_):
        shared.update([0, 1], [1, 1])
        with suppress(ValueError):  # Another thread has taken the rows.
            return shared.compute(reset=True)["confusion_matrix"].sum()
        return 0

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(300))) == 600


@pytest.mark.parametrize("reads", [False, True])
def test_an_interrupt_neither_loses_nor_repeats_the_batches_that_wait(reads):
    def fed(batches):
        evaluator = Evaluator(["accuracy", "roc_auc"], task="binary")
        for step in range(batches):
            evaluator.update([0, 1, step % 2], [0.2, 0.7, 0.1 * step])
        return evaluator

    allowed, sound = [outcome(fed(3))] + [outcome(fed(4))] * (not reads), 0
    for place in itertools.count():
        evaluator = fed(3)
        update = partial(evaluator.update, [0, 1, 1], [0.2, 0.7, 0.1 * 3])
        if not interrupted(evaluator.state_dict if reads else update, place):
            break
        with suppress(RuntimeError):  # which says that a change was cut short
            assert outcome(evaluator) in allowed
            sound += 1
    assert sound > place / 2 > 10
