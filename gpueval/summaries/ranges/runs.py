"""Scores on their way through the shuffle: sorted, with the label left out and heavy ties merged."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.summaries.ties import merged_ties, sorted_by_label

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

    @property
    def size(self) -> int:
        return sum(len(stretch.key) for stretch in self.stretches)

    def copy(self) -> Run:
        """The same, with no hold on the arrays that it was cut from."""
        return Run([Stretch(one.positive, *(x.copy() for x in one[1:] if x is not None)) for one in self.stretches])

    def marks(self, stride: int) -> Marks:
        """Sample every `stride`-th key. The start is a hash, so that similar runs do not all give the same keys."""
        keys = [stretch.key for stretch in self.stretches]
        if not keys:
            return Marks(np.empty(0), np.empty(0))
        sample = np.concatenate(
            [key[zlib.crc32(key[:: -(-len(key) // 8)].tobytes()) % stride :: stride] for key in keys]
        )
        return Marks(sample, np.sort(np.concatenate([key[[0, -1]] for key in keys]))[[0, -1]])

    def cut(self, edges: np.ndarray) -> list[Run]:
        """The runs before, between and after the edges. Keys equal to an edge all go after it."""
        pieces = [Run([]) for _ in range(len(edges) + 1)]
        for positive, key, weight in self.stretches:
            stops = [*key.searchsorted(edges).tolist(), len(key)]
            for piece, start, stop in zip(pieces, [0, *stops], stops, strict=False):
                if stop > start:
                    arrays = (x[start:stop] for x in (key, weight) if x is not None)
                    piece.stretches.append(Stretch(positive, *arrays))
        return pieces


class Marks(NamedTuple):
    """What others know of a run: a sample, and its least and greatest key. An empty run has neither."""

    sample: np.ndarray
    ends: np.ndarray


def edges_of(samples: Sequence[np.ndarray], blocks: int) -> np.ndarray:
    """The keys that part the sampled runs into blocks of about equal size. Block i ends before edge i."""
    sample = np.sort(np.concatenate(samples))
    return sample[len(sample) * np.arange(1, blocks) // blocks]


def run_of(rows: Rows) -> Run:
    """Sort one column's checked rows, which are on the host and have boolean labels."""
    return Run([one for label, own in sorted_by_label(HOST, rows).items() for one in _stretches(label, own)])


def _keys(rows: Rows) -> np.ndarray:
    if rows.group is None:
        return rows.y_pred
    is_narrow = rows.group[0] >= -(2**31) and rows.group[-1] < 2**31
    key = np.empty(len(rows.y_pred), [("group", np.int32 if is_narrow else np.int64), ("score", rows.y_pred.dtype)])
    key["group"], key["score"] = rows.group, rows.y_pred
    return key


def _stretches(positive: bool, rows: Rows) -> list[Stretch]:
    """One label's sorted rows. A tie cannot be split between ranges, so each long one becomes a single weighted row."""
    key = _keys(rows)
    marks = key[::_TIE_STRIDE]
    if not (marks[1:] == marks[:-1]).any():
        return [Stretch(positive, key, rows.weight)]
    ties = merged_ties(HOST, rows)
    if rows.weight is not None:
        return [Stretch(positive, _keys(ties), ties.weight)]
    long = ties.weight > _TIE_STRIDE  # the other rows are quicker to rank if they stay without a weight
    merged = Stretch(positive, _keys(ties)[long], ties.weight[long])
    return [merged] if long.all() else [merged, Stretch(positive, key[(~long).repeat(ties.weight.astype(np.int64))])]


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
