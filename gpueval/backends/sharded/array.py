"""An array whose rows are divided among devices."""

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from gpueval.backends.portable.backend import Backend
from gpueval.backends.rows import ROW_ARRAYS, Array, Rows
from gpueval.once import once


class Shard(NamedTuple):
    backend: Backend
    array: Array


class Sharded:
    """Runs of rows, in order, each on a backend of its own.

    Its shape and its views need no copy. Any other use gathers it, once, on the `home` backend.
    """

    __array_ufunc__ = None  # So NumPy's and CuPy's operators leave the work to this class's.

    def __init__(self, home: Backend, shards: Sequence[Shard]) -> None:
        self.home, self.shards, first = home, shards, shards[0].array
        self.starts = [0, *accumulate(shard.array.shape[0] for shard in shards)]
        self.shape, self.ndim, self.dtype = (self.starts[-1], *first.shape[1:]), first.ndim, first.dtype

    def each(self, function: Callable[[Backend, Array], Array]) -> "Sharded":
        """Apply a function that treats each row by itself."""
        shards = []
        for backend, array in self.shards:
            with backend:
                shards.append(Shard(backend, function(backend, array)))
        return Sharded(self.home, shards)

    def spans(self) -> Iterator[tuple[Shard, int, int]]:
        """Each shard, with the number of its first row and of the row after its last."""
        return zip(self.shards, self.starts, self.starts[1:], strict=False)

    def rows(self, start: int, stop: int, backend: Backend) -> Array:
        """Those rows as one array of `backend`: a view, if they lie there in one piece."""
        pieces = [
            (slice(max(first, start) - start, last - start), shard.array[max(start - first, 0) : stop - first])
            for shard, first, last in self.spans()
            if first < stop and start < last
        ]
        return assembled(backend, (stop - start, *self.shape[1:]), pieces)

    @once
    def gathered(self) -> Array:
        return self.rows(0, self.shape[0], self.home)

    def __getitem__(self, key: Any) -> Array:
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or isinstance(part, (int, slice)) for part in parts):
            return self.gathered[gather(key)]
        if parts[0] is ... and sum(part is not None for part in parts) <= self.ndim:
            parts = (slice(None), *parts)
        if not isinstance(parts[0], slice) or (wanted := range(self.shape[0])[parts[0]]).step < 0 or not wanted:
            return self.gathered[key]
        shards = []
        for (backend, array), first, last in self.spans():
            skipped = len(range(wanted.start, first, wanted.step))
            if own := range(wanted.start, min(wanted.stop, last), wanted.step)[skipped:]:
                shards.append(Shard(backend, array[(slice(own[0] - first, own[-1] - first + 1, own.step), *parts[1:])]))
        return Sharded(self.home, shards)

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.gathered, name)


def _add_operator(method: str, function: Callable[..., Any], order: int = 1) -> None:
    setattr(Sharded, method, lambda *operands: function(*gather(operands[::order])))


for _name in ("abs", "neg", "invert", "eq", "ne", "lt", "le", "gt", "ge"):
    _add_operator(f"__{_name}__", getattr(operator, f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    _add_operator(f"__{_name}__", getattr(operator, f"__{_name}__"))
    _add_operator(f"__r{_name}__", getattr(operator, f"__{_name}__"), order=-1)


def gather(x: Any) -> Any:
    """`x` with every sharded array in it gathered. It may be a list or a tuple, such as `Rows`."""
    if isinstance(x, Sharded):
        return x.gathered
    if isinstance(x, Rows):
        return Rows(*map(gather, x))
    return type(x)(map(gather, x)) if type(x) in (list, tuple) else x


def assembled(backend: Backend, shape: tuple[int, ...], pieces: Sequence[tuple[Any, Array]]) -> Array:
    """One array of `backend`, from pieces on any device that cover it. Each comes after its index."""
    with backend:
        if len(pieces) == 1:
            return backend.asarray(pieces[0][1])
        whole = backend.xp.empty(shape, dtype=pieces[0][1].dtype)
        for index, piece in pieces:
            whole[index] = backend.asarray(piece)
        return whole


def split(rows: Rows, home: Backend) -> Iterator[tuple[Backend, Rows]]:
    """The rows in runs, each where its predictions lie. The other arrays' rows are copied there if need be."""
    fields = rows[:ROW_ARRAYS]
    leader = next((x for x in (rows.y_pred, *fields) if isinstance(x, Sharded)), None)
    if leader is None:
        yield home, rows
        return

    def cut(x: Array, start: int, stop: int, backend: Backend) -> Array:
        return x.rows(start, stop, backend) if isinstance(x, Sharded) else backend.asarray(x[start:stop])

    for (backend, _), start, stop in leader.spans():
        arrays = {
            name: cut(x, start, stop, backend) for name, x in zip(rows._fields, fields, strict=False) if x is not None
        }
        table = None if rows.table is None else backend.asarray(gather(rows.table))
        yield backend, rows._replace(**arrays, table=table)
