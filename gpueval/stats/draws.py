"""How often each unit is drawn in each resample. A seed's draws are a stored format, the same on every backend."""

import numpy as np

from gpueval.backends import Array, Backend
from gpueval.backends.random import draw, stream_key, top_bits
from gpueval.stats.multinomial import Multinomial

_MOST_FOR_HALVES = 1 << 20  # up to here, 32 bits choose among the individuals evenly to within 1 part in 4,096
_MOST_EXPANDED = 16  # individuals a row, beyond which it is quicker to draw each row's count than each individual


class Draws:
    """Each resample draws, with replacement, as many individuals as there are: one a unit, or its `frequency`."""

    def __init__(self, backend: Backend, seed: int, units: int, frequency: Array = None) -> None:
        self.backend, self.seed, self.units, self.individuals = backend, seed, units, units
        self.unit_of: Array = None
        self.multinomial: Multinomial | None = None
        if frequency is not None:
            counts = backend.to_host(backend.ops.wide(frequency))
            self.individuals = int(counts.sum())
            if self.individuals > _MOST_EXPANDED * units:
                self.multinomial = Multinomial(counts)
            else:
                self.unit_of = backend.repeat(np.arange(units), counts.astype(np.int64))

    @property
    def cost(self) -> int:
        """The length of the arrays that one resample takes."""
        return self.units if self.multinomial else self.individuals

    def _chosen(self, resamples: range) -> list[Array]:
        """The individuals, in parts that each have an axis of resamples."""
        n, xp, key = self.individuals, self.backend.xp, stream_key(self.seed, 0)
        each = n if n > _MOST_FOR_HALVES else (n + 1) // 2
        counters = slice(resamples.start * each, resamples.stop * each)
        drawn = xp.reshape(draw(self.backend, key, counters, n if n > _MOST_FOR_HALVES else None), (-1, each))
        if n > _MOST_FOR_HALVES:
            return [drawn]
        halves = [top_bits(drawn, 32), drawn[:, : n // 2] & 0xFFFFFFFF]
        for half in halves:
            half *= n
            half >>= 32
        return halves

    def __call__(self, resamples: range) -> Array:
        """int64 counts, with an axis of resamples and then one of units."""
        backend, xp = self.backend, self.backend.xp
        if self.multinomial:
            return backend.asarray(self.multinomial(stream_key(self.seed, np.array(resamples) + 1)))
        chosen = xp.concat(self._chosen(resamples), axis=1)
        if self.unit_of is not None:
            chosen = backend.ops.lookup(self.unit_of, chosen)
        if len(resamples) > 1:
            chosen += backend.asarray(np.arange(len(resamples))[:, None] * self.units)
        return xp.reshape(backend.bincount(xp.reshape(chosen, (-1,)), len(resamples) * self.units), (-1, self.units))
