"""Long vectors of row numbers, written on threads straight into place: their cost is that of fresh memory."""

import numpy as np

from gpueval.backends.numpy.threads import each

_BLOCKS_PER_JOB = 16  # several huge pages, so that two threads seldom wait for the same one to be cleared


def ranges(starts: list[int], counts: list[int], block: int) -> np.ndarray:
    out, steps = np.empty(sum(counts), np.int64), np.arange(block)
    pieces, filled = [], 0
    for start, count in zip(starts, counts, strict=True):
        part, size = out[filled : filled + count], block * _BLOCKS_PER_JOB
        pieces += [(start + offset, part[offset : offset + size]) for offset in range(0, count, size)]
        filled += count

    def fill(job: tuple[int, np.ndarray]) -> None:
        first, piece = job
        for offset in range(0, len(piece), block):
            target = piece[offset : offset + block]
            np.add(steps[: len(target)], first + offset, out=target)

    each(fill, pieces)
    return out


def nonzero(mask: np.ndarray, spans: list[slice]) -> np.ndarray:
    edges = np.cumsum([0] + [np.count_nonzero(mask[span]) for span in spans]).tolist()
    out = np.empty(edges[-1], np.int64)

    def fill(blocks: range) -> None:
        for i in blocks:
            block, count = mask[spans[i]], edges[i + 1] - edges[i]
            # Up to a density of a tenth NumPy branches on each value, which pays only far below it.
            if len(block) // 40 < count <= len(block) // 10:
                block = np.concatenate([block, np.ones(len(block) // 10, bool)])
            np.add(block.nonzero()[0][:count], spans[i].start, out=out[edges[i] : edges[i + 1]])

    blocks = range(len(spans))
    each(fill, [blocks[i : i + _BLOCKS_PER_JOB] for i in blocks[::_BLOCKS_PER_JOB]], least=2)
    return out
