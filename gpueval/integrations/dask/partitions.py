"""Dask collections, however each is cut, as partitions that hold the same rows of all."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from dask.core import flatten

from gpueval.inputs.arrays import library_of
from gpueval.integrations.dask.allocator import reusing_memory
from gpueval.integrations.dask.parts import Parts

Partition = dict[str, Any]  # each argument's rows by its name
KEYS = ("by", "groups")
_COLUMN = "'s column "


class _Source(NamedTuple):
    """Blocks that each hold one array; or a tuple of a dataframe's columns."""

    names: list[str]
    keys: list[Any]
    lengths: Any = None


class Partitions:
    """Rows are matched by position, as in memory."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        arguments = dict(_columns_apart(arguments))
        for name, x in arguments.items():
            if not (isinstance(x, dask.array.Array) or (dask.is_dask_collection(x) and hasattr(x, "map_partitions"))):
                raise ValueError(
                    f"{name} must be a Dask array, column or dataframe; got {type(x).__name__}. "
                    "Wrap it in dask.array.from_array, or use gpueval.evaluate if everything is in memory."
                )
            if getattr(x, "ndim", 0) not in (1, 2):
                raise ValueError(f"{name} must have one or two axes.")
        arrays = {name: x for name, x in arguments.items() if isinstance(x, dask.array.Array)}
        self.blocks = Parts({}, [])
        sources = self._of_arrays(arrays) + self._of_frames({n: x for n, x in arguments.items() if n not in arrays})
        if len(sources) == 1:
            self.cuts = [[(key, slice(None))] for key in sources[0].keys]
        else:
            self.cuts = _common_cuts([self._measured(source) for source in sources])
        self.order, self.names = list(arguments), [source.names for source in sources]

    def _of_arrays(self, arrays: dict[str, Any]) -> list[_Source]:
        whole_rows = [x.rechunk({1: -1}) if x.ndim == 2 and x.numblocks[1] > 1 else x for x in arrays.values()]
        sources = []
        for name, x in zip(arrays, dask.optimize(*whole_rows) if arrays else (), strict=True):
            self.blocks.graph.update(x.__dask_graph__())
            lengths = None if np.isnan(x.shape[0]) else x.chunks[0]
            sources.append(_Source([name], list(flatten(x.__dask_keys__())), lengths))
        return sources

    def _of_frames(self, frames: dict[str, Any]) -> list[_Source]:
        """Columns of one frame are computed together. Apart, the optimiser would partition each in its own way, and a
        shuffle upstream would run once for each, and put their rows in different orders.
        """
        if not frames:
            return []
        from dask.dataframe import map_partitions
        from dask.dataframe.dask_expr._expr import are_co_aligned

        sources = []
        while frames:
            first = next(iter(frames.values()))
            kin = {name: x for name, x in frames.items() if are_co_aligned(first.expr, x.expr)}
            frames = {name: x for name, x in frames.items() if name not in kin}
            options = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
            blocks = map_partitions(_together, *kin.values(), meta=(None, object), **options).to_delayed()
            self.blocks.graph.update(blocks[0].__dask_graph__())
            sources.append(_Source(list(kin), [block.key for block in blocks]))
        return sources

    def _measured(self, source: _Source) -> _Source:
        if source.lengths is not None:
            return source
        return source._replace(lengths=self.blocks.derived("length", [(_length, key) for key in source.keys]).compute())

    def map(self, name: str, function: Callable[[Partition], Any]) -> Parts:
        calls = [
            (partial(_applied, function, self.order, self.names, [span for _, span in cut]), *(key for key, _ in cut))
            for cut in self.cuts
        ]
        return self.blocks.derived(name, calls)


def _columns_apart(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each column of an argument that is a mapping travels under a name of its own."""
    for name, x in arguments.items():
        if isinstance(x, Mapping) and name in KEYS:
            yield from ((f"{name}{_COLUMN}{key!r}", column) for key, column in x.items())
        else:
            yield name, x


def _common_cuts(sources: list[_Source]) -> list[list[tuple[Any, slice]]]:
    """Each source's block and span, between every two neighbouring boundaries of any source."""
    starts = [np.cumsum([0, *source.lengths]) for source in sources]
    for source, own in zip(sources, starts, strict=True):
        if own[-1] != starts[0][-1]:
            raise ValueError(f"{sources[0].names[0]} has {starts[0][-1]} rows, but {source.names[0]} has {own[-1]}.")
    edges = np.unique(np.concatenate(starts))

    def spans(source: _Source, own: np.ndarray) -> list[tuple[Any, slice]]:
        blocks = own.searchsorted(edges[:-1], "right") - 1
        bounds = zip(blocks, (edges[:-1] - own[blocks]).tolist(), (edges[1:] - own[blocks]).tolist(), strict=True)
        return [(source.keys[block], slice(start, stop)) for block, start, stop in bounds]

    return [list(cut) for cut in zip(*map(spans, sources, starts), strict=True)]


def _together(*columns: Any) -> tuple[Any, ...]:
    return columns


def _columns(block: Any) -> tuple[Any, ...]:
    columns = block if isinstance(block, tuple) else (block,)
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"The columns differ in length: one partition has {[len(x) for x in columns]} rows of them.")
    return columns


def _length(block: Any) -> int:
    return len(_columns(block)[0])


@reusing_memory()
def _applied(
    function: Callable[[Partition], Any], order: list[str], names: list[list[str]], spans: list[slice], *blocks: Any
) -> Any:
    partition: Partition = {}
    for own_names, span, block in zip(names, spans, blocks, strict=True):
        for name, x in zip(own_names, _columns(block), strict=True):
            x = x.to_pandas() if library_of(x) == "cudf" else x
            partition[name] = x.iloc[span] if hasattr(x, "iloc") else x[span]
    for name in order:  # so that the columns of a mapping keep their order
        argument, is_column, key = name.partition(_COLUMN)
        if is_column and argument in KEYS:
            partition.setdefault(argument, {})[key] = partition.pop(name)
    return function(partition)
