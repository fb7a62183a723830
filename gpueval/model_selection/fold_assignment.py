"""Give each row a fold: within each class, the rows are put in order and cut into runs, one for each fold."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gpueval.backends import Array, Backend
from gpueval.backends.random import draw, random_bits, top_bits
from gpueval.model_selection.shuffling import class_keys, permutation_by_class, permutations
from gpueval.model_selection.splitter import fold_numbers
from gpueval.model_selection.strata import Strata, count_codes

_ROWS_PER_BUCKET = 16  # at least
_BUCKETS_PER_RUN = 16  # at least; with fewer, too many rows are in doubt for buckets to beat a sort
_BUCKETS = 1 << 13  # enough where there are few runs, and small enough for the nearest cache
_FEW_ROWS = 1 << 14
_MOST_RUNS = 1 << 27


def run_lengths(starts: np.ndarray, counts: np.ndarray, k: int) -> np.ndarray:
    """Rows per class and fold: what dealing all the classes' rows round the folds, in one go, would give."""
    if len(counts) * k > _MOST_RUNS:
        raise ValueError(
            f"{len(counts):,} classes times {k:,} folds is over the limit of {_MOST_RUNS:,}. Use fewer folds."
        )
    each, left_over = np.divmod(counts, k)
    return each[:, None] + ((np.arange(k) - starts[:, None]) % k < left_over[:, None])


def fold_at_each_place(backend: Backend, lengths: np.ndarray) -> Array:
    n_classes, k = lengths.shape
    return backend.repeat(np.tile(fold_numbers(k), n_classes), lengths.ravel())


def random_folds(
    backend: Backend, keys: Iterator[int], n: int, k: int, strata: Strata | None = None
) -> Iterator[Array]:
    """For each key, the fold of each of `n` rows."""
    if strata is None:
        lengths, codes = (n // k + (np.arange(k) < n % k))[None], None
    else:
        lengths, codes = run_lengths(strata.starts, strata.counts, k), strata.codes
    buckets = min(max(_BUCKETS, 4 * _BUCKETS_PER_RUN * lengths.size), n // _ROWS_PER_BUCKET)
    if n > _FEW_ROWS and buckets >= _BUCKETS_PER_RUN * lengths.size:
        width = (buckets // len(lengths)).bit_length() - 1
        return (_folds_by_buckets(backend, key, n, codes, lengths, width) for key in keys)
    orders = (
        permutations(backend, keys, n) if codes is None else (permutation_by_class(backend, key, codes) for key in keys)
    )
    return map(partial(backend.unsort, fold_at_each_place(backend, lengths)), orders)


def _folds_by_buckets(backend: Backend, key: int, n: int, codes: Array, lengths: np.ndarray, width: int) -> Array:
    """The same folds with almost no sorting.

    Rows are counted in buckets by class and by the first `width` of their random bits. Nearly every bucket then lies
    within one run, and only the rows of the others need to be put in order.
    """
    xp, (n_classes, k) = backend.xp, lengths.shape
    n_buckets = n_classes << width
    dtype = xp.int16 if n_buckets <= 1 << 15 else xp.int64

    def bucket_of(span: slice) -> tuple[Array]:
        bucket = xp.astype(top_bits(draw(backend, key, span), width), dtype, copy=False)
        if codes is not None:
            bucket |= xp.astype(codes[span], dtype, copy=False) << width
        return (bucket,)

    (buckets,) = backend.collect(bucket_of, backend.spans(n), n)
    counts = count_codes(backend, buckets, n_buckets)
    starts, run_ends = counts.cumsum() - counts, lengths.cumsum()
    first_run = run_ends.searchsorted(starts, "right")
    in_doubt = first_run < run_ends.searchsorted(starts + counts - 1, "right")
    numbers = fold_numbers(k)
    table = backend.asarray(np.where(in_doubt, -1, numbers[first_run % k]))
    (folds,) = backend.collect(
        lambda span: (backend.take(table, xp.astype(buckets[span], xp.int64, copy=False)),), backend.spans(n), n
    )
    if in_doubt.any():
        rows = backend.nonzero(is_open := folds < 0)
        order = backend.argsort(
            class_keys(backend, random_bits(key, rows), None if codes is None else backend.take(codes, rows), n)
        )
        places = backend.ranges(starts[in_doubt], counts[in_doubt])
        runs = xp.searchsorted(backend.asarray(run_ends), places, side="right")
        folds[is_open] = backend.unsort(xp.astype(runs % k, folds.dtype), order)
    return folds
