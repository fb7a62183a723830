"""A list of values that Dask computes and holds. It is the only part of this package that writes task graphs."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from dask import threaded
from dask.base import DaskMethodsMixin
from dask.task_spec import List, Task, TaskRef

_FAN_IN = 8
_futures: ContextVar[list[weakref.ref[Any]]] = ContextVar("futures")  # weak, so that parts can go once they are used


@contextmanager
def releasing() -> Iterator[None]:
    """Let the workers drop all that was persisted in this block, even if a traceback still refers to it."""
    futures: list[weakref.ref[Any]] = []
    token = _futures.set(futures)
    try:
        yield
    finally:
        _futures.reset(token)
        for reference in futures:
            if (future := reference()) is not None:
                future.release()


class Parts(DaskMethodsMixin):
    """A Dask collection whose `compute` gives a list. `dask.delayed` takes too long to build for a shuffle's tasks."""

    __dask_scheduler__ = staticmethod(threaded.get)

    def __init__(self, graph: dict[Any, Any], keys: Sequence[Any]) -> None:
        self.graph, self.keys = graph, list(keys)

    @staticmethod
    def joined(several: Sequence[Parts]) -> Parts:
        graph = {key: task for parts in several for key, task in parts.graph.items()}
        return Parts(graph, [key for parts in several for key in parts.keys])

    def derived(self, name: str, calls: Iterable[tuple[Any, ...]]) -> Parts:
        """A part for each (function, *keys), where a list of keys arrives as a list of values."""
        name = f"gpueval-{name}-{uuid.uuid4().hex}"
        layer = {
            (name, place): Task((name, place), function, *map(_reference, keys))
            for place, (function, *keys) in enumerate(calls)
        }
        return Parts(self.graph | layer, list(layer))

    def map(self, name: str, function: Callable[[Any], Any]) -> Parts:
        return self.derived(name, [(function, key) for key in self.keys])

    def reduced(self, name: str, merge: Callable[[list[Any]], Any]) -> Any:
        """Compute a tree of merges, whose shape, and so whose rounding, does not depend on the schedule."""
        parts = self
        while len(keys := parts.keys) > 1:
            parts = parts.derived(name, [(merge, keys[at : at + _FAN_IN]) for at in range(0, len(keys), _FAN_IN)])
        return parts.compute()[0]

    def picked(self, name: str, indices: Iterable[Iterable[Any]]) -> Parts:
        """For each part, the items of its value that `indices` lists for it, each as a part of its own."""
        pairs = zip(self.keys, indices, strict=True)
        return self.derived(name, [(partial(_item, index), key) for key, wanted in pairs for index in wanted])

    def only(self, keys: Sequence[Any]) -> Parts:
        """Some persisted parts, with no hold on the others."""
        return Parts({key: self.graph[key] for key in keys}, keys)

    def __dask_graph__(self) -> dict[Any, Any]:
        return self.graph

    def __dask_keys__(self) -> list[Any]:
        return self.keys

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **options: Any) -> Any:
        return graph

    def __dask_postcompute__(self) -> tuple[Any, ...]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.keys,)

    def __dask_tokenize__(self) -> Any:
        return self.keys


def _reference(key: Any) -> Any:
    return List(*map(TaskRef, key)) if isinstance(key, list) else TaskRef(key)


def _item(index: Any, value: Any) -> Any:
    return value[index]


def _rebuilt(graph: Any, keys: list[Any], rename: Any = None) -> Parts:
    _futures.get([]).extend(weakref.ref(graph[key]) for key in keys if hasattr(graph[key], "release"))
    return Parts(dict(graph), keys)
