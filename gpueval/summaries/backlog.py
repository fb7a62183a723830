"""Small host batches that are checked at once, but summarised many at a time.

For a few dozen rows, running the row programs costs far more than the rows do. A program does not branch on values, so
the checks that it makes of one batch are those that it makes of any. Where they are all of the arrays as they were
given, a batch that passes them cannot fail later, and a copy of it can wait.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NoReturn

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.backends.numpy.ops import NumpyOps
from gpueval.backends.rows import Program
from gpueval.checks import Check
from gpueval.summaries.score_stream import ScoreStream
from gpueval.summaries.table_stream import TableStream

_MOST_IN_BATCH, _MOST_WAITING = 1 << 13, 1 << 17  # predicted values
_MOST_BATCHES = 1024
Checks = list[tuple[str, Check, int]]  # the argument's name, the check, and the field of the rows that it is of


class _CannotWait(Exception):
    """A program can fail in a way that no check of its input foretells."""


class _Recorder(NumpyOps):
    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.fields = {id(rows.y_true): 0, id(rows.y_pred): 1}
        self.checks: Checks = []

    def require(self, argument: str, check: Check, x: np.ndarray) -> None:
        if id(x) not in self.fields:
            raise _CannotWait
        super().require(argument, check, x)
        self.checks.append((argument, check, self.fields[id(x)]))

    def call(self, term: Callable[..., np.ndarray], *arrays: np.ndarray) -> NoReturn:
        raise _CannotWait  # A user's own term may do anything.

    def __getattr__(self, name: str) -> object:
        if name == "backend":  # The term makes a pass of its own.
            raise _CannotWait
        return super().__getattr__(name)


@np.errstate(all="ignore")
def _checks_of(programs: Iterable[Program], rows: Rows) -> Checks | None:
    """None if batches like this one cannot wait."""
    if HOST.widen_half(rows.y_true) is not rows.y_true or HOST.widen_half(rows.y_pred) is not rows.y_pred:
        return None
    rows = rows._replace(y_pred=rows.y_pred.view())  # The two may be one array.
    recorder = _Recorder(rows)
    try:
        for program in programs:
            program(recorder, rows)
    except _CannotWait:
        return None
    return list(dict.fromkeys(recorder.checks))


class Backlog:
    """The batches that are yet to be added to some `streams`."""

    def __init__(self, streams: Iterable[TableStream | ScoreStream]) -> None:
        self.streams = list(streams)
        self.checks: dict[Hashable, Checks | None] = {}  # by layout
        self.layout: tuple[Any, ...] = ()  # that of the waiting batches
        self.own_checks: Checks = []
        self.clear()

    def clear(self) -> None:
        self.batches: list[tuple[bytes, bytes]] = []
        self.size = 0

    @property
    def is_full(self) -> bool:
        return self.size >= _MOST_WAITING or len(self.batches) >= _MOST_BATCHES

    def takes(self, rows: Rows, hard: bool) -> bool:
        """Check the batch and keep a copy of it, if it can wait."""
        y_true, y_pred, weight, mask, group, cells, ignore, axes, _, _ = rows
        is_plain = weight is mask is group is cells is ignore is None and axes == 1
        if not (is_plain and type(y_pred) is np.ndarray and y_pred.size <= _MOST_IN_BATCH):
            return False
        layout = y_true.dtype, y_pred.dtype, y_true.shape[1:], y_pred.shape[1:], hard
        if layout != self.layout:
            if layout not in self.checks:
                self.checks[layout] = _checks_of([stream.program(hard) for stream in self.streams], rows)
            if self.batches or self.checks[layout] is None:
                return False
            self.layout, self.own_checks = layout, self.checks[layout] or []
        for argument, check, field in self.own_checks:
            HOST.ops.require(argument, check, rows[field])
        self.size += y_pred.size
        self.batches.append((y_true.tobytes(), y_pred.tobytes()))
        return True

    def joined(self) -> tuple[Rows, bool]:
        """The waiting batches as one, and whether its predictions are labels."""
        true_dtype, predicted_dtype, true_tail, predicted_tail, hard = self.layout
        y_true, y_pred = map(b"".join, zip(*self.batches, strict=True))
        return Rows(
            np.frombuffer(y_true, true_dtype).reshape(-1, *true_tail),
            np.frombuffer(y_pred, predicted_dtype).reshape(-1, *predicted_tail),
        ), hard
