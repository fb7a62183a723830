"""Device memory that kernels add to: a record of failed checks, a cursor, and float64 values."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.rows import Array
from gpueval.checks import BadValue, Check

if TYPE_CHECKING:
    from gpueval.backends.cuda.driver import Driver
    from gpueval.backends.cuda.streams import Stream

Checks = tuple[tuple[str, Check], ...]
_MOST_CHECKS = 255
_HEADER = _MOST_CHECKS + 1


class State:
    """One allocation, so that one copy reads it all. It never moves, so that a captured graph stays valid."""

    def __init__(self, driver: Driver, size: int) -> None:
        self.driver = driver
        with driver:
            if driver.is_capturing():  # each replay would clear the state
                raise ValueError("Call update once, with a batch like this one, before capturing it in a CUDA graph.")
            self._memory = driver.xp.zeros(_HEADER + size, dtype=np.float64)
            self._latest = driver.stream_identity()
            self._streams = {self._latest: driver.shared_stream()}  # Each that has been used, by its identity.
        self._words = self._memory[:_HEADER].view(np.uint64)
        self.cursor, self.values = self._words[_MOST_CHECKS:], self._memory[_HEADER:]
        self._checks: list[tuple[str, Check]] = []
        self._faults: dict[Checks, Array] = {}

    def faults(self, checks: Checks) -> Array:
        """Where a kernel reports on these checks; None if there is no room for them."""
        faults = self._faults.get(checks)
        if faults is None and len(self._checks) + len(checks) <= _MOST_CHECKS:
            faults = self._faults[checks] = self._words[len(self._checks) :]
            self._checks += checks
        return faults

    def join(self) -> None:
        """Order what comes next on the current stream after all earlier work on this state. Does not wait."""
        identity, streams = self.driver.stream_identity(), self._streams
        if identity == self._latest:
            return
        if len(streams) == 1:
            weakref.finalize(self, _release, self.driver, streams).atexit = False
        self.driver.order(streams[self._latest], self.driver.stream())
        streams.pop(identity, None)  # So that the latest comes last.
        self._latest, streams[identity] = identity, self.driver.shared_stream()

    def release(self) -> None:
        """Call before freeing memory that was used with this state."""
        _release(self.driver, self._streams)

    def clear(self) -> None:
        with self.driver:
            self.join()
            self._memory.fill(0)
            self.driver.release_batches()

    def read(self, size: int = 0) -> tuple[int, np.ndarray]:
        """The cursor and the first `size` values, on the host. Raises `BadValue` if a check has failed."""
        with self.driver:
            self.join()
            if len(self._streams) > 1:  # a graph may have been replayed on a stream that was never seen here
                self.driver.wait_for_device()
            host = self.driver.download(self._memory[: _HEADER + size])
        words = host[:_HEADER].view(np.uint64)
        for failed in words[:_MOST_CHECKS].nonzero()[0]:
            raise BadValue(*self._checks[failed], _from_order_key(int(words[failed])))
        return int(words[_MOST_CHECKS]), host[_HEADER:]


def _release(driver: Driver, streams: dict[Hashable, Stream]) -> None:
    """A pool hands freed memory straight back to the stream that allocated it, so that one must wait for the last."""
    *earlier, latest = streams.values()
    for stream in earlier:
        driver.order(latest, stream)


def _from_order_key(key: int) -> float:
    return float(np.uint64(key ^ (2**63 if key >> 63 else 2**64 - 1)).view(np.float64))
