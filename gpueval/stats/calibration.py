"""The expected calibration error, which noise inflates."""

import math
from typing import NamedTuple

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Mass
from gpueval.inputs.predictions import Predictions
from gpueval.metrics.calibration import calibration_bins, quantile_edges
from gpueval.once import once
from gpueval.stats.ends import Bounds, Ends, reach, wilson
from gpueval.stats.estimate import Estimate
from gpueval.stats.linear import influences
from gpueval.summaries.counts import CalibrationBins
from gpueval.summaries.scores import sigmoid

_FOLDED_MEAN = math.sqrt(2 / math.pi)  # of the size of a standard normal value


class _Noise(NamedTuple):
    variance: np.ndarray  # of each bin's gap, at the observed or the predicted rate, whichever gives more
    is_small: np.ndarray  # may the bin's gap be 0?
    between: float  # the variance that the bins' own sizes add
    observed: float  # the whole variance, at the observed rates


class Calibration(Estimate):
    """The sum of the sizes of the bins' gaps, by Andrews and Soares' (2010) moment selection.

    A gap within sqrt(log n) standard errors of 0 is taken to be 0, which is where noise inflates its size the most.
    """

    method = "moment selection"
    paired_method = "bias-aware t"

    @once
    def _table(self) -> np.ndarray:
        return calibration_bins(self.sample.summaries, **self.metric.options)

    @once
    def _bins(self) -> CalibrationBins:
        """Quantiles are taken as fixed edges: to first order, moving an edge changes nothing."""
        sample, n_bins = self.sample, self._table.shape[1]
        for recipe in sample.metrics.plan_of(self.key).recipes.values():
            if isinstance(recipe, CalibrationBins):
                return recipe
        edges = np.array(quantile_edges(sample.summaries.ranking().only, n_bins), np.float64)
        edges = sigmoid(np, edges) if sample.task.from_logits else edges
        return CalibrationBins(sample.task, n_bins, tuple(edges.tolist()) or None)

    def influences(self, rows: Predictions) -> Array:
        sign = np.where(self._table[1] < self._table[2], -1.0, 1.0)
        return influences(
            self._bins, self._table, np.array([0 * sign - self.value, sign, -sign]) / self.sample.mass, rows
        )

    @once
    def _noise(self) -> _Noise:
        sample, filled = self.sample, self._table[0] > 0
        mass, hits, predicted = self._table[:, filled]
        squares = sample.squared.table(self._bins)[0, filled] if sample.sampling else mass
        of_share = squares * self.design_effect / sample.mass**2
        observed, expected = np.clip([hits / mass, predicted / mass], 0, 1)
        variance = of_share * np.maximum(observed * (1 - observed), expected * (1 - expected))
        is_small = np.square((hits - predicted) / sample.mass) <= math.log(max(sample.size, 1)) * variance
        between = float((of_share * np.square(np.abs(observed - expected) - self.value)).sum())
        return _Noise(variance, is_small, between, float((of_share * observed * (1 - observed)).sum()) + between)

    @property
    def bias(self) -> Bounds:
        variance, is_small, *_ = self._noise
        return 0.0, _FOLDED_MEAN * float(np.sqrt(variance[is_small]).sum())

    def ends(self) -> tuple[Ends, Mass]:
        (variance, is_small, between, observed), z = self._noise, reach(self.level)
        folded = (variance * np.where(is_small, 1 - _FOLDED_MEAN**2, 1)).sum() + between * (not is_small.all())
        low = self.value - self.bias[1] - z * math.sqrt(folded)
        # Above, the noise in the estimate makes up for what small bins hide of their variance. But rare events may not
        # have shown at all, so there is room for the share of rows that a sample can miss.
        std_error = math.sqrt(observed)
        unseen = wilson(0.0, self.sample.size / self.design_effect, z)[1] * (1 - self.value)
        return (low, self.value + max(z * std_error, unseen)), std_error
