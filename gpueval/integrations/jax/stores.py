"""Each of an evaluator's streams in arrays of a fixed shape: counts, totals, or a log of scores."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpueval.backends import Rows
from gpueval.backends.portable.accumulators import over_capacity
from gpueval.backends.portable.reduction import OfBlock, OfCells
from gpueval.backends.rows import Program
from gpueval.backends.totals import merge_totals
from gpueval.integrations.jax.tracing import Axes, TracedBackend, beside
from gpueval.integrations.jax.words import exactly_wide, from_words, host_from_words, host_to_words, to_words
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.histogram import Histogram, grid_edges
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.ranking import RankingRecipe, column_of
from gpueval.summaries.score_stream import ScoreStream, state_of_columns
from gpueval.summaries.table_stream import State, TableStream

Leaves = tuple[jax.Array, ...]
HostLeaves = tuple[np.ndarray, ...]
_MOST_PACKED_WORDS = 2


class Batch(NamedTuple):
    backend: TracedBackend
    rows: Rows
    present: jax.Array
    hard: bool  # are the predictions labels?
    axes: Axes
    earlier: jax.Array  # how many rows came before it, as float64

    def run(self, recipe: CountRecipe | MomentsRecipe | RankingRecipe, table: np.ndarray | None = None) -> tuple:
        program: Program = replace(recipe, task=recipe.task._replace(hard=self.hard))
        return program(self.backend.ops, self.rows._replace(table=None if table is None else jnp.asarray(table)))

    def weight_of(self, values: jax.Array, weight: jax.Array | None) -> jax.Array:
        """A program's weight for some values, which is 0 in absent rows."""
        return jnp.where(beside(self.present, values), jnp.float64(1) if weight is None else weight, 0.0)


class Counts:
    """A table of masses. The other stores have the same methods."""

    def __init__(self, recipe: CountRecipe, edges: np.ndarray | None = None) -> None:
        self.recipe, self.edges = recipe, edges

    def empty(self) -> HostLeaves:
        return (host_to_words(self.recipe.empty().ravel()),)

    def added(self, leaves: Leaves, batch: Batch) -> Leaves:
        mass = jnp.zeros(self.recipe.size, jnp.float64)
        for cell, weight in batch.run(self.recipe, self.edges):
            if weight is None and len(mass) * cell.size.bit_length() <= 64 * _MOST_PACKED_WORDS:
                mass += _counted_in_words(cell, beside(batch.present, cell), len(mass))
            else:
                mass = mass.at[cell].add(batch.weight_of(cell, weight), mode="drop")
        return (to_words(from_words(leaves[0]) + lax.psum(mass, batch.axes)),)

    def exported(self, leaves: HostLeaves, rows: int) -> State:
        """What the stream's own `export` would give, less the arrays of groups."""
        table = host_from_words(leaves[0]).reshape(self.recipe.shape)
        if isinstance(self.recipe, Histogram) and self.edges is not None:
            return state_of_columns([[piece] for piece in self.recipe.pieces(table, self.edges)], rows)
        return {"rows": np.array(rows), "table": table}


def _counted_in_words(cell: jax.Array, present: jax.Array, size: int) -> jax.Array:
    """A few counts, side by side in the bits of plain sums. A scatter into so few cells would wait for itself."""
    bits = cell.size.bit_length()
    per_word, cell = 64 // bits, cell.astype(jnp.uint64)
    counts = []
    for start in range(0, size, per_word):
        place, places = cell - start, np.arange(min(per_word, size - start), dtype=np.uint64)
        word = jnp.sum(jnp.where(present & (place < per_word), np.uint64(1) << place * bits, 0))
        counts.append(word >> places * bits & 2**bits - 1)
    return jnp.concat(counts).astype(jnp.float64)


class _OverDevices(OfCells):
    """The totals of the rows of every device."""

    def __init__(self, backend: TracedBackend, weight: jax.Array, axes: Axes) -> None:
        super().__init__(backend, weight)
        self.axes = axes
        self.mass, self.rows = lax.psum((self.mass, self.rows), axes)

    def total(self, x: jax.Array) -> jax.Array:
        return lax.psum(super().total(x), self.axes)

    def greatest(self, x: jax.Array) -> jax.Array:
        return lax.pmax(super().greatest(x), self.axes)


class Totals:
    """A table of sums, maxima and spreads."""

    def __init__(self, recipe: MomentsRecipe) -> None:
        self.recipe = recipe

    def empty(self) -> HostLeaves:
        return (host_to_words(self.recipe.empty()),)

    def added(self, leaves: Leaves, batch: Batch) -> Leaves:
        kinds, (terms, weight) = self.recipe.kinds, batch.run(self.recipe)
        if weight is None and batch.backend.ops.present is None and not batch.axes:
            slots = OfBlock(batch.backend, len(batch.present), None).slots(kinds, terms)
        else:
            slots = _OverDevices(batch.backend, batch.weight_of(terms[0], weight), batch.axes).slots(kinds, terms)
        table = jnp.stack([jnp.broadcast_to(slot, self.recipe.columns) for slot in slots])
        return (to_words(merge_totals(kinds, [from_words(leaves[0]), table], batch.backend.ops)),)

    def exported(self, leaves: HostLeaves, rows: int) -> State:
        table = host_from_words(leaves[0])
        return {"rows": np.array(int(table[1].max())), "table": table}


class Scores:
    """The labels, scores and weights of up to `capacity` present rows."""

    def __init__(self, recipe: RankingRecipe, capacity: int) -> None:
        self.recipe, self.capacity = recipe, capacity
        self.has_targets = recipe.task.kind == "regression" and recipe.source == "pairs"  # as its labels

    def empty(self) -> HostLeaves:
        task = self.recipe.task
        has_columns = task.kind == "multilabel" or task.columns > 1
        scores = (self.capacity, task.columns) if has_columns else (self.capacity,)
        labels, dtype = (scores[:1], np.int32) if task.kind == "multiclass" else (scores, np.bool_)
        score, weight = (np.zeros((*shape, 2), np.uint32) for shape in (scores, labels))
        return score if self.has_targets else np.zeros(labels, dtype), score, weight

    def added(self, leaves: Leaves, batch: Batch) -> Leaves:
        label, score, *weight = batch.run(self.recipe)
        weight = jnp.broadcast_to(beside(weight[0], label) if weight else jnp.float64(1), label.shape)
        values = [to_words(label) if self.has_targets else label, to_words(exactly_wide(score)), to_words(weight)]
        present, *values = (_of_all_devices(x, batch.axes) for x in (batch.present, *values))
        places = jnp.where(
            present, batch.earlier.astype(jnp.int64) + jnp.cumsum(present, dtype=jnp.int32) - 1, self.capacity
        )
        return tuple(
            log.at[places].set(x.astype(log.dtype), mode="drop") for log, x in zip(leaves, values, strict=True)
        )

    def exported(self, leaves: HostLeaves, rows: int) -> State:
        if rows > self.capacity:
            raise over_capacity(self.capacity)
        label, score, weight = (host_from_words(x[:rows]) if x.dtype == np.uint32 else x[:rows] for x in leaves)
        label = label.astype(np.int64) if label.dtype == np.int32 else label
        kept, codes = Rows(label, score, None if (weight == 1).all() else weight), self.recipe.source == "pairs"
        return state_of_columns([[column_of(kept, j, codes=codes)] for j in range(self.recipe.task.columns)], rows)


def _of_all_devices(x: jax.Array, axes: Axes) -> jax.Array:
    in_shard_map = jax.sharding.get_abstract_mesh().manual_axes  # The axes of a `vmap` have no notion of varying.
    return lax.all_gather(x, axes, tiled=True, to="invarying" if in_shard_map else "varying") if axes else x


Store = Counts | Totals | Scores


def store_for(stream: object) -> Store | None:
    """None if the stream's memory has no bound."""
    if type(stream) is TableStream:
        return Counts(stream.recipe) if isinstance(stream.recipe, CountRecipe) else Totals(stream.recipe)
    if type(stream) is not ScoreStream:
        return None
    if stream.bins:
        return Counts(Histogram(stream.task, stream.bins), grid_edges(stream.task, stream.bins))
    return Scores(stream.recipe, stream.capacity) if stream.capacity else None
