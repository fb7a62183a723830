"""From rows to their sorted keys, on threads."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.backends.keys import Layout, Packing, layouts_for
from gpueval.backends.numpy.ops import NumpyOps, greatest, least
from gpueval.backends.numpy.sorting import sort_in_place
from gpueval.backends.numpy.threads import each
from gpueval.backends.portable.ranking import end_to_end, present_rows
from gpueval.backends.rows import Rows
from gpueval.checks import BINARY, Check

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend


class _Misfit(Exception):
    """Some score has no key in this layout."""


_SIGNED = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}


class _KeyOps(NumpyOps):
    """The namespace that layouts run in. It copies no array whose bits are already right."""

    bits = staticmethod(lambda x: x.view(_SIGNED[x.itemsize]))
    from_bits = staticmethod(np.ndarray.view)

    @staticmethod
    def astype(x: np.ndarray, dtype: np.dtype, copy: bool = False) -> np.ndarray:
        same_bits = x.itemsize == dtype.itemsize and (x.dtype.kind == "f") == (dtype.kind == "f")
        return x.view(dtype) if same_bits else x.astype(dtype, copy=copy)

    def require(self, argument: str, check: Check, x: np.ndarray) -> None:
        if not (least(x) >= check.low and (check.high == math.inf or greatest(x) <= check.high)):
            raise _Misfit


KEY_OPS = _KeyOps()


class SortedKeys(NamedTuple):
    """The present rows' keys, which ascend within each segment. Among equal scores the negatives come first."""

    layout: Layout
    keys: np.ndarray
    weight: np.ndarray | None = None  # beside each key
    edges: np.ndarray | None = None  # where each segment starts, and where the last one stops


def sorted_keys(backend: NumpyBackend, rows: Rows, n_groups: int | None = None) -> SortedKeys | None:
    """One segment; or with `n_groups`, those of `Backend.rank_groups`. None if no row is present or no layout fits."""
    if not rows.y_pred.size:
        return None
    n_segments = None if n_groups is None else n_groups * rows.width
    if rows.y_pred.ndim > rows.axes:
        if rows.weight is None and rows.group is None and rows.mask is None:
            return _of_columns(backend, rows)
        rows = end_to_end(backend, rows)
    if not _all_present(backend, rows):
        rows = present_rows(backend, rows)
    if not (rows.y_pred.size and (found := _keys(backend, rows))):
        return None
    layout, keys = found
    if rows.weight is None and n_segments is None:
        sort_in_place(keys)
        return SortedKeys(layout, keys)
    if n_segments is None and keys.itemsize == rows.weight.itemsize == 4:
        return SortedKeys(layout, keys, _with_short_weights(backend, keys, rows.weight))
    packing = Packing.of(layout, n_segments or 1, 1 if rows.weight is None else len(keys))
    segment = None if n_segments is None else rows.group
    if packing is None:
        keys, weight = _by_argsort(backend, keys, rows.weight, segment)
    else:
        keys, weight = _by_words(backend, packing, keys, rows.weight, segment)
    if segment is None:
        return SortedKeys(layout, keys, weight)
    return SortedKeys(layout, keys, weight, np.append(0, backend.bincount(segment, n_segments or 1).cumsum()))


def _all_present(backend: NumpyBackend, rows: Rows) -> bool:
    if rows.mask is not None or rows.ignore is not None or rows.axes > 1:
        return False
    weight = rows.weight
    return weight is None or (
        weight.dtype in (np.float32, np.float64) and 0 < (extent := backend.extent(weight))[0] <= extent[1] < math.inf
    )


def _keys(backend: NumpyBackend, rows: Rows) -> tuple[Layout, np.ndarray] | None:
    """The first layout that fits every score, and each score's checked key in it. NaN fits none."""
    for layout in layouts_for(rows.y_pred.dtype):
        try:
            return layout, keys_in(backend, rows, layout)
        except _Misfit:
            continue
    return None


def keys_in(backend: NumpyBackend, rows: Rows, layout: Layout) -> np.ndarray:
    """Each score's checked key, in the rows' order."""

    def pack(label: np.ndarray, score: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        # The copy of a strided column pays, because a layout reads its scores more than once.
        unlabelled = layout.encode(KEY_OPS, np.ascontiguousarray(backend.widen_half(score)))
        backend.ops.require(rows.names[0], BINARY, label := backend.widen_half(label))
        return np.bitwise_or(unlabelled, label.astype(layout.key), out=unlabelled if out is None else out)

    if len(rows.y_pred) <= backend.block_rows:
        return pack(rows.y_true, rows.y_pred)
    keys = np.empty(rows.y_pred.shape, layout.key)
    each(lambda span: pack(rows.y_true[span], rows.y_pred[span], keys[span]), backend.spans(len(keys)))
    return keys


def _of_columns(backend: NumpyBackend, rows: Rows) -> SortedKeys | None:
    """Segments of one length need no number in their keys, since NumPy sorts each row of a matrix."""
    n, width = rows.y_pred.shape
    if rows.y_true.ndim == 1:
        rows = rows._replace(y_true=rows.y_true[:, None] == np.arange(width))
    if not (found := _keys(backend, rows)):
        return None
    keys = np.ascontiguousarray(found[1].T)
    keys.sort()
    return SortedKeys(found[0], keys.ravel(), edges=np.arange(width + 1) * n)


def _with_short_weights(backend: NumpyBackend, keys: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Sort `keys` in place, and return their float32 weights as float64. Riding in the words spares a gather."""
    packing, words, spans = Packing(32), np.empty(len(keys), np.uint64), backend.spans(len(keys))

    def join(span: slice) -> None:
        words[span] = packing.join(KEY_OPS, None, keys[span], weight[span].view(np.uint32))

    def split(span: slice) -> None:
        keys[span] = packing.key(KEY_OPS, words[span])
        words[span].view(np.float64)[:] = words[span].astype(np.uint32).view(np.float32)

    each(join, spans)
    sort_in_place(words)
    each(split, spans)
    return words.view(np.float64)


def _by_words(
    backend: NumpyBackend, packing: Packing, keys: np.ndarray, weight: np.ndarray | None, segment: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Sort `keys` in place, and return them with their weights."""
    words, spans = np.empty(len(keys), np.uint64), backend.spans(len(keys))

    def join(span: slice) -> None:
        number = None if weight is None else np.arange(span.start, span.stop)
        words[span] = packing.join(KEY_OPS, None if segment is None else segment[span], keys[span], number)

    def split(span: slice) -> None:
        keys[span] = packing.key(KEY_OPS, words[span])
        if weight is not None:  # each weight takes the place of its word, which spares fresh memory
            weight.take(packing.number(KEY_OPS, words[span]), out=words[span].view(np.float64), mode="wrap")

    weight = None if weight is None else np.ascontiguousarray(weight, np.float64)
    each(join, spans)
    sort_in_place(words)
    each(split, spans)
    return keys, None if weight is None else words.view(np.float64)


def _by_argsort(
    backend: NumpyBackend, keys: np.ndarray, weight: np.ndarray | None, segment: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """As `_by_words`, for keys too long to share a word."""
    order = backend.argsort(keys)
    if segment is None:
        sort_in_place(keys)  # quicker than gathering them
    else:
        order = backend.take(order, backend.argsort(backend.take(segment, order)))
        keys = backend.take(keys, order)
    return keys, None if weight is None else backend.ops.wide(backend.take(weight, order))
