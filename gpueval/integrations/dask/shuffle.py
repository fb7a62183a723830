"""From each partition's run to ranges of scores: a sample sort, in as many stages as keep the graph small."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpueval.integrations.dask.parts import Parts
from gpueval.integrations.dask.ranges import ranked_range
from gpueval.summaries.ranges.runs import Marks, Run, edges_of, merged

FAN_OUT = 64  # the most pieces that one stage cuts a run into
LEAST_RANGE, MOST_RANGE = 1 << 18, 1 << 25  # rows in the hands of one task
MOST_BLOCK = 1 << 20  # rows ranked at once
_LEAST_RANGES = 8
_MARKS_PER_BLOCK = 64
_WIDE_COST = 8  # how much more memory a row takes to rank when it has a weight or a group


class Sizes(NamedTuple):
    stride: int  # rows for each mark
    blocks: int  # in a range

    @classmethod
    def of(cls, rows: int, wide: bool) -> "Sizes":
        in_range = min(max(rows // _LEAST_RANGES, LEAST_RANGE), MOST_RANGE // (_WIDE_COST if wide else 1))
        blocks = -(-in_range // MOST_BLOCK)
        return cls(-(-in_range // (blocks * _MARKS_PER_BLOCK)), blocks)


class _Bucket(NamedTuple):
    """The runs, by their Dask keys, whose scores all belong to the blocks `start`..`stop`."""

    start: int
    stop: int
    runs: list[tuple[Hashable, Marks]]


def shuffled(runs: Parts, marks: list[Marks], sizes: Sizes, integer_mass: bool) -> Parts:
    """Persisted `Range`s, best scores first. `integer_mass` says that every weight is a count.

    It does not wait for them, since Dask can drop no piece while this function still refers to it.
    """
    held = [(key, own) for key, own in zip(runs.keys, marks, strict=True) if len(own.ends)]
    if not held:
        return Parts({}, [])
    samples = [own.sample for _, own in held]
    edges = np.unique(edges_of(samples, -(-sum(map(len, samples)) // _MARKS_PER_BLOCK)))
    buckets, ranges = [_Bucket(0, len(edges) + 1, held)], -(-(len(edges) + 1) // sizes.blocks)
    width = sizes.blocks
    while width * FAN_OUT < ranges * sizes.blocks:
        width *= FAN_OUT
    while True:
        if ranges > 1:
            runs, buckets = _cut(runs, buckets, edges, width)
        if width == sizes.blocks:
            break
        runs, buckets = _gathered(runs, buckets, sizes.blocks * _MARKS_PER_BLOCK)
        width //= FAN_OUT
    calls = [
        (partial(ranked_range, edges[start : stop - 1], integer_mass), [key for key, _ in own])
        for start, stop, own in buckets[::-1]
    ]
    return runs.derived("rank", calls).persist()


def _pieces(edges: np.ndarray, run: Run) -> list[Run]:
    return [piece.copy() for piece in run.cut(edges)]


def _cut(runs: Parts, buckets: list[_Bucket], edges: np.ndarray, width: int) -> tuple[Parts, list[_Bucket]]:
    """Cut each bucket into those of `width` blocks. A run gives no piece to a bucket beyond its ends."""
    calls, wanted, homes, narrower = [], [], [], []
    for start, stop, own in buckets:
        starts = range(start, stop, width)
        inner, parts = edges[[at - 1 for at in starts[1:]]], [_Bucket(at, min(at + width, stop), []) for at in starts]
        narrower += parts
        for key, (sample, ends) in own:
            first, last = inner.searchsorted(ends, "right").tolist()
            place = inner.searchsorted(sample, "right")
            calls.append((partial(_pieces, inner), key))
            wanted.append(range(first, last + 1))
            homes += [(parts[at], Marks(sample[place == at], ends)) for at in wanted[-1]]
    # Persisted, so that each run is cut and dropped in turn, rather than read back from the disk for every piece.
    pieces = runs.derived("cut", calls).picked("piece", wanted).persist()
    for key, (bucket, own_marks) in zip(pieces.keys, homes, strict=True):
        bucket.runs.append((key, own_marks))
    return pieces, [bucket for bucket in narrower if bucket.runs]


def _gathered(pieces: Parts, buckets: list[_Bucket], most_marks: int) -> tuple[Parts, list[_Bucket]]:
    """Merge each bucket's pieces into runs of about a range's size."""
    batches: list[list[list[tuple[Hashable, Marks]]]] = []
    for bucket in buckets:
        batch_of = np.cumsum([len(own.sample) for _, own in bucket.runs]) // most_marks
        places = np.split(np.arange(len(batch_of)), np.flatnonzero(np.diff(batch_of)) + 1)
        batches.append([[bucket.runs[place] for place in batch] for batch in places])
    runs = pieces.derived("merge", [(merged, [key for key, _ in batch]) for own in batches for batch in own]).persist()
    keys = iter(runs.keys)

    def marks_of(batch: list[tuple[Hashable, Marks]]) -> Marks:
        sample, ends = (np.concatenate(arrays) for arrays in zip(*(own for _, own in batch), strict=True))
        return Marks(sample, np.sort(ends)[[0, -1]])

    pairs = zip(buckets, batches, strict=True)
    return runs, [bucket._replace(runs=[(next(keys), marks_of(batch)) for batch in own]) for bucket, own in pairs]
