"""Scores on their way through the shuffle: sorted, with the label left out and heavy ties merged."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpueval.backends import HOST, Rows

_TIE_STRIDE = 64  # a tie of twice this many rows is always merged


class Stretch(NamedTuple):
    """Rows of one label, on the host. `key` ascends: it is the scores, or records of (group, score)."""

    positive: bool
    key: np.ndarray
    weight: np.ndarray | None = None


@dataclass
class Run:
    stretches: list[Stretch]

    def __sizeof__(self) -> int:
        """What Dask goes by when it spills."""
        return sum(x.nbytes for stretch in self.stretches for x in stretch[1:] if x is not None)

    def marks(self, stride: int) -> Marks:
        """Every `stride`-th key. Starts that vary with the run keep the marks of similar runs from bunching."""
        keys = [stretch.key for stretch in self.stretches]
        if not keys:
            return Marks(np.empty(0), np.empty(0))
        sample = np.concatenate(
            [key[zlib.crc32(key[:: -(-len(key) // 8)].tobytes()) % stride :: stride] for key in keys]
        )
        return Marks(sample, np.sort(np.concatenate([key[[0, -1]] for key in keys]))[[0, -1]])

    def cut(self, edges: np.ndarray, copy: bool = False) -> list[Run]:
        """The runs before, between and after the edges. Keys equal to an edge all go after it."""
        pieces = [Run([]) for _ in range(len(edges) + 1)]
        for positive, key, weight in self.stretches:
            stops = [*key.searchsorted(edges).tolist(), len(key)]
            for piece, start, stop in zip(pieces, [0, *stops], stops, strict=False):
                if stop > start:
                    arrays = (x[start:stop].copy() if copy else x[start:stop] for x in (key, weight) if x is not None)
                    piece.stretches.append(Stretch(positive, *arrays))
        return pieces


class Marks(NamedTuple):
    """What the client knows of a run: a sample, and its least and greatest key. An empty run has neither."""

    sample: np.ndarray
    ends: np.ndarray


def run_of(rows: Rows) -> Run:
    """Sort one column's checked rows, which are on the host and have boolean labels."""
    score, stretches = HOST.widen_half(rows.y_pred), []
    for positive in (False, True):
        index = HOST.nonzero(rows.y_true if positive else ~rows.y_true)
        if not len(index):
            continue
        own = HOST.ops.comparable(HOST.take(score, index))
        if rows.weight is None and rows.group is None:
            stretches += _merging_ties(Stretch(positive, HOST.sort(own)))
            continue
        order = HOST.argsort(own)
        if rows.group is not None:
            order = order.take(HOST.argsort(rows.group.take(index).take(order)))
        weight, group = (None if x is None else x.take(index).take(order) for x in (rows.weight, rows.group))
        stretches += _merging_ties(Stretch(positive, _keys(own.take(order), group), weight))
    return Run(stretches)


def _keys(score: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    if group is None:
        return score
    key = np.empty(len(score), [("group", np.int32), ("score", score.dtype)])
    key["group"], key["score"] = group, score
    return key


def _merging_ties(stretch: Stretch) -> list[Stretch]:
    """A tie cannot be split between ranges, so each long one becomes a single weighted row."""
    positive, key, weight = stretch
    if weight is not None:
        starts = np.flatnonzero(np.append(True, key[1:] != key[:-1]))
        return [stretch if len(starts) == len(key) else Stretch(positive, key[starts], np.add.reduceat(weight, starts))]
    marks = key[::_TIE_STRIDE]
    repeated = marks[1:] == marks[:-1]
    if not len(tied := marks[1:][repeated & ~np.append(False, repeated[:-1])]):
        return [stretch]
    starts, stops = key.searchsorted(tied), key.searchsorted(tied, "right")
    lengths = np.diff(np.stack([starts, stops], axis=1).ravel(), prepend=0, append=len(key))
    rest = key[np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)]
    merged = Stretch(positive, tied, (stops - starts).astype(np.float64))
    return [merged, Stretch(positive, rest)] if len(rest) else [merged]


def rows_of(stretches: Sequence[Stretch]) -> Rows:
    """The stretches end to end, with weights if any has them."""
    label = np.repeat([stretch.positive for stretch in stretches], [len(stretch.key) for stretch in stretches])
    key, weight = np.concatenate([stretch.key for stretch in stretches]), None
    if any(stretch.weight is not None for stretch in stretches):
        weight = np.concatenate([np.ones(len(one.key)) if one.weight is None else one.weight for one in stretches])
    if key.dtype.names:
        return Rows(label, key["score"].copy(), weight, group=key["group"].astype(np.int64))
    return Rows(label, key, weight)


def stretches_of(runs: Iterable[Run]) -> list[Stretch]:
    return [stretch for run in runs for stretch in run.stretches]


def merged(runs: list[Run]) -> Run:
    """One run. Rows with no weight are sorted apart, so that they stay without one."""
    kinds = [[one for one in stretches_of(runs) if (one.weight is None) == plain] for plain in (True, False)]
    return Run(stretches_of(run_of(rows_of(kind)) for kind in kinds if kind))
