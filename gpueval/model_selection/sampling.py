"""Random samples of rows."""

from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, locate
from gpueval.backends.random import draw, seed_of, stream_key
from gpueval.checks import listed, require_count
from gpueval.inputs.groups import encode_groups
from gpueval.inputs.tables import count_rows, deliver, shared_row_count, take_rows
from gpueval.model_selection.options import require_flag, sample_size
from gpueval.model_selection.shuffling import (
    CHOOSE,
    MIX_TEST,
    distinct_rows,
    draws_in_runs,
    permutation_by_class,
    shuffled,
)
from gpueval.model_selection.strata import Strata, quotas
from gpueval.model_selection.weighted import draw_by_weight, race, read_weights
from gpueval.typing import ArrayLike, Seed


def sample_indices(
    n: int,
    size: int | float,
    *,
    replace: bool = False,
    stratify: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    min_per_class: int = 0,
    random_state: Seed = None,
    like: ArrayLike | None = None,
) -> Array:
    """The numbers of randomly chosen rows, in random order.

    Args:
        n: The number of rows to choose from. A plain sample costs time and memory in proportion to `size` alone.
        size: An integer count, or a float fraction of `n` in (0, 1], rounded to the nearest row.
        replace: Whether a row may be chosen more than once.
        stratify: A discrete value for each row, or several columns of them. Each class gets its share of `size`, to
            within one row. A class that gets none is named in a warning.
        weights: Each draw takes a row with probability in proportion to its weight, among the rows that are left (and
            in its class). Rows of zero weight are absent, and do not count towards their class's share.
        min_per_class: The fewest rows for any class of `stratify`. The others give up rows, so `size` holds.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.
        like: An array whose library and device the result takes. By default, those of `stratify` or `weights`.

    Returns:
        An int64 vector of `size` row numbers.

    Examples:
        >>> sample_indices(10**9, 3, random_state=0)
        array([138709410, 971102082, 277832872])
        >>> y = np.array([0] * 98 + [1] * 2)
        >>> np.bincount(y[sample_indices(100, 0.1, stratify=y, min_per_class=1)])
        array([9, 1])
    """
    n, min_per_class = require_count("n", n), require_count("min_per_class", min_per_class, 0)
    if n >= 1 << 63:
        raise ValueError(f"n must be under 2**63; got {n}.")
    size, replace = sample_size(size, n), require_flag("replace", replace)
    if min_per_class and stratify is None:
        raise ValueError("min_per_class needs stratify, which gives the classes.")
    for name, x in ("stratify", stratify), ("weights", weights):
        if x is not None and count_rows(name, x) != n:
            raise ValueError(f"{name} has {count_rows(name, x)} rows, but there are {n} to sample from.")
    with locate(like, stratify, weights) as backend:
        present = None
        if weights is not None:
            weights, present = read_weights(backend, weights)
            n = weights.shape[0]
        if size > n and not replace:
            rows = "rows" if present is None else "rows whose weights are not zero"
            raise ValueError(f"size asks for {size} of {n} {rows}, which needs replace=True.")
        if stratify is None:
            chosen = _sample(backend, stream_key(seed_of(random_state), CHOOSE), n, size, replace, weights)
        else:
            if present is not None:
                stratify = take_rows(stratify, backend.hand_back(present))
            strata = Strata.of(backend, "stratify", encode_groups(backend, "stratify", stratify))
            sizes = _class_sizes(strata, size, min_per_class, replace)
            seed = seed_of(random_state)
            by_class = _sample_by_class(backend, stream_key(seed, CHOOSE), strata, sizes, replace, weights)
            chosen = shuffled(backend, stream_key(seed, MIX_TEST), by_class)
        chosen = chosen if present is None else backend.take(present, chosen)
        return deliver(chosen, backend, backend if like is None else locate(like))


def sample(
    *arrays: ArrayLike,
    size: int | float,
    replace: bool = False,
    stratify: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    min_per_class: int = 0,
    random_state: Seed = None,
) -> Any:
    """The same random rows of each array, list, frame or sparse matrix: one result for one, otherwise a list.

    Args:
        *arrays: Data with equal numbers of rows.
        size: An integer count, or a float fraction of the rows in (0, 1], rounded to the nearest row.
        replace: Whether a row may be chosen more than once.
        stratify: A discrete value for each row, or several columns of them. Each class gets its share of `size`, to
            within one row. A class that gets none is named in a warning.
        weights: Each draw takes a row with probability in proportion to its weight, among the rows that are left (and
            in its class). Rows of zero weight are absent.
        min_per_class: The fewest rows for any class of `stratify`. The others give up rows, so `size` holds.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.

    Returns:
        The chosen rows in the same kind of container, dtype and device; or a list of those, for several arrays.

    Examples:
        >>> sample(["a", "b", "c", "d"], np.arange(4), size=2, random_state=0)
        [['a', 'c'], array([0, 2])]
    """
    n = shared_row_count({f"arrays[{place}]": x for place, x in enumerate(arrays)})
    index = sample_indices(
        n,
        size,
        replace=replace,
        stratify=stratify,
        weights=weights,
        min_per_class=min_per_class,
        random_state=random_state,
        like=arrays[0],
    )
    taken = [take_rows(x, index) for x in arrays]
    return taken[0] if len(taken) == 1 else taken


def _class_sizes(strata: Strata, size: int, least: int, replace: bool) -> np.ndarray:
    if least * len(strata.counts) > size:
        raise ValueError(f"min_per_class={least} for {len(strata.counts)} classes is more than the size, {size}.")
    if not replace and (short := strata.counts < least).any():
        raise ValueError(
            f"min_per_class={least} needs replace=True, as these classes have fewer rows: "
            f"{listed(strata.classes[short])}."
        )
    sizes = quotas(strata.counts, size, least)
    strata.warn_of_absent(sizes == 0, "the sample", "Raise size, or set min_per_class.")
    return sizes


def _sample(backend: Backend, key: int, n: int, size: int, replace: bool, weights: Array) -> Array:
    if weights is None:
        return draw(backend, key, slice(0, size), n) if replace else distinct_rows(backend, key, n, size)
    if replace:
        return draw_by_weight(backend, key, weights, np.array([n]), np.array([size]))
    return backend.xp.asarray(race(backend, key, weights)[:size], copy=True)  # a view would keep all n alive


def _sample_by_class(
    backend: Backend, key: int, strata: Strata, sizes: np.ndarray, replace: bool, weights: Array
) -> Array:
    if replace:
        order = backend.argsort(strata.codes)
        if weights is not None:
            return backend.take(order, draw_by_weight(backend, key, backend.take(weights, order), strata.counts, sizes))
        return backend.take(order, draws_in_runs(backend, key, strata.counts, sizes))
    if weights is None:
        order = permutation_by_class(backend, key, strata.codes)
    else:
        order = race(backend, key, weights)
        order = backend.take(order, backend.argsort(backend.take(strata.codes, order)))
    return backend.take(order, backend.ranges(strata.starts, sizes))
