"""The thread pool. NumPy releases the GIL inside its loops."""

import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from gpueval.checks import require_count

_MOST_BY_DEFAULT = 8  # the threads take turns at the GIL between NumPy calls, which bounds the gain
_LEAST_ITEMS_TO_SHARE = 3
_limit: int | None = None


def set_num_threads(n: int | None) -> None:
    """Limit the threads used on host arrays.

    Args:
        n: The most threads; or None for the default, which is `GPUEVAL_NUM_THREADS`, else `OMP_NUM_THREADS`, else the
            usable cores up to 8.

    Examples:
        >>> set_num_threads(1)
        >>> get_num_threads()
        1
        >>> set_num_threads(None)
    """
    global _limit
    _limit = None if n is None else require_count("n", n)


def get_num_threads() -> int:
    """The number of threads used on large host arrays.

    Returns:
        The limit that was set, or else the default.

    Examples:
        >>> get_num_threads() >= 1
        True
    """
    if _limit is not None:
        return _limit
    for variable in ("GPUEVAL_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdigit() and int(value):
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT)


@cache
def _pool(process: int, workers: int) -> Any:
    """Keyed by process, because a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(workers, "gpueval")


@cache
def keep_freed_blocks() -> None:
    """Stop glibc from returning each block's temporaries to the system, only to fault them in again (5x slower).

    Freeing one large allocation raises its threshold for doing so. The memory is never touched.
    """
    np.empty(30 << 20, np.uint8)


@np.errstate(all="ignore")
def _in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


def _do(offered: list[Callable[[], None]]) -> None:
    offered[0]()


def each(function: Callable[[Any], Any], items: Sequence[Any], least: int = _LEAST_ITEMS_TO_SHARE) -> list[Any]:
    """`function` of each item, with floating-point warnings off. The earliest item's error is the one raised."""
    keep_freed_blocks()
    if len(items) < least or (threads := get_num_threads()) == 1:
        return _in_turn(function, items)
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    tickets = itertools.count()

    def work() -> None:
        with np.errstate(all="ignore"):
            while not errors and (turn := next(tickets)) < len(items):
                try:
                    results[turn] = function(items[turn])
                except BaseException as error:
                    errors[turn] = error

    # A job stays in the pool until one of its threads has got round to it, even if it was cancelled. So the pool
    # reaches `work`, and with it the caller's arrays, only through this list, which is emptied on the way out.
    offered, helpers = [work], list[Any]()
    with suppress(RuntimeError):  # once the main thread has ended, no pool takes work, and this thread does it all
        helpers += (_pool(os.getpid(), threads - 1).submit(_do, offered) for _ in range(min(threads, len(items)) - 1))
    work()
    for helper in helpers:
        if not helper.cancel():  # never wait for one that has not started: nested calls would deadlock
            helper.result()
    offered.clear()
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # a cycle through the traceback would keep the caller's arrays alive
    return results
