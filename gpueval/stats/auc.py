"""The AUC, and its mean over classes or labels."""

import math
from collections.abc import Callable

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.ordered import ROUNDING, Mass, Steps
from gpueval.backends.portable.ops import Ops
from gpueval.backends.portable.ranking import end_to_end
from gpueval.inputs.predictions import Predictions
from gpueval.metrics.areas import area_under_roc
from gpueval.once import once
from gpueval.stats.delong import Area
from gpueval.stats.ends import Ends, bisect, on_open_scale, outer, reach
from gpueval.stats.estimate import Estimate
from gpueval.stats.ranks import TwoSamples, class_masses
from gpueval.stats.spread import Spread, welch_df

_MOST_TOGETHER = 1 << 25  # scores whose placements are found by one sort
_ENOUGH_DF = 30


def modelled_variance(sizes: np.ndarray, rarer_varies_more: bool) -> Callable[[float], float]:
    """Hanley and McNeil's (1982) variance of the mean AUC of columns with these `sizes` of positives and negatives.

    In their model one class is the more spread. Newcombe (2006) favours neither, by giving both the mean size. That is
    too little where the rarer class is the more spread one, so there the sizes are kept.
    """
    pairs = sizes.prod(axis=0) * sizes.shape[1] ** 2
    others = np.maximum((np.sort(sizes, axis=0) if rarer_varies_more else [sizes.mean(axis=0)] * 2) - np.ones(1), 0)
    alone, (few, many) = float((1 / pairs).sum()), (others / pairs).sum(axis=1).tolist()

    def variance(x: float) -> float:
        far = max(x, 1 - x)
        return x * (1 - x) * (alone + few * (1 - far) / (2 - far) + many * far / (1 + far))

    return variance


def newcombe(auc: float, variance: Callable[[float], float], z: float) -> Ends:
    """The score interval: the AUCs from which `auc` is within z of their own standard errors."""
    return tuple(bisect(lambda x: (x - auc) ** 2 <= z * z * variance(x), auc, end) for end in (0.0, 1.0))  # type: ignore[return-value]


def _positives_above(xp: Ops, steps: Steps) -> Array:
    return 0.5 * (steps.tp + steps.tp_before)


def _negatives_above(xp: Ops, steps: Steps) -> Array:
    return 0.5 * (steps.fp + steps.fp_before)


class Auc(TwoSamples):
    """The outer ends of DeLong's interval on the logit scale, and of Newcombe's.

    The first is too narrow near a perfect score, and the second where one class's scores are the more spread.
    """

    method = "delong-newcombe"
    paired_method = "delong-welch"

    @property
    def _stretch(self) -> float:
        return self.bounds[1] - self.bounds[0]

    def influences(self, rows: Predictions) -> Array:
        if self.sample.task.kind == "binary":
            return self._area.influences(rows.rows)
        backend, ranking, masses = rows.backend, self.sample.summaries.ranking(), class_masses(self.sample.summaries)
        defined, most = masses.min(axis=0) > 0, max(min(backend.sort_values, _MOST_TOGETHER) // rows.size, 1)
        scales, total = self.corrections * self._stretch * defined / defined.sum(), 0.0
        for start in range(0, len(defined), most):
            if most > 1:
                span = slice(start, min(start + most, len(defined)))
                total = total + self._of_columns(span, masses[:, span], scales[:, span])
            elif defined[start]:
                total = total + Area(ranking.columns[start], scales[:, start]).influences(ranking.rows(start))
        return total

    @once
    def _areas(self) -> np.ndarray:
        return self.sample.summaries.ranking().each(area_under_roc)

    def _of_columns(self, span: slice, masses: np.ndarray, scales: np.ndarray) -> Array:
        """Each row's influences summed over several columns, which one sort ranks one after the other."""
        ranking = self.sample.summaries.ranking()
        backend, xp, width = ranking.backend, ranking.backend.xp, masses.shape[1]
        flat = end_to_end(backend, ranking.rows(span)._replace(group=None))
        place, distinct = backend.factorize(flat.y_pred)
        cells = Rows(flat.y_true, xp.astype(place, xp.int64) - flat.group * distinct.shape[0], flat.weight)
        above = backend.rank(cells).of_rows(cells, _positives_above, _negatives_above)
        # An influence is linear in the mass of the other class above the row, which includes the earlier columns'.
        (p, n), (p_before, n_before), auc = masses, masses.cumsum(axis=1) - masses, self._areas[span]
        lines = [[-(auc + p_before / p) / n, 1 / (p * n)], [(1 - auc + n_before / n) / p, -1 / (p * n)]]
        table = np.nan_to_num(np.array(lines) * scales[::-1, None], posinf=0, neginf=0)
        line = xp.astype(flat.y_true, xp.int64) * width + flat.group
        start, slope = (backend.take(backend.asarray(table[:, part].ravel()), line) for part in (0, 1))
        return xp.sum(xp.reshape(start + slope * above, (-1, width)), axis=1)

    @once
    def _area(self) -> Area:
        return Area(self.ordered, self.corrections[:, 0] * self._stretch)

    @once
    def _variances(self) -> list[float]:
        return self._area.variances()

    @once
    def _rarer_varies_more(self) -> bool:
        """Are the placements of a binary task's rarer class the more spread?"""
        if self.sample.task.kind != "binary":
            return False
        spreads, rarer = self._variances * class_masses(self.sample.summaries)[:, 0], self.sizes.argmin()
        return bool(spreads[rarer] > spreads[1 - rarer] * (1 + ROUNDING) + ROUNDING**2)

    @once
    def _std_error(self) -> float:
        if self.sample.is_plain and self.sample.task.kind == "binary":
            return math.sqrt(sum(self._variances))
        return self.spread.std_error

    @once
    def _modelled(self) -> tuple[float, Callable[[float], float]]:
        """The AUC, and the variance that any AUC would have."""
        variance = modelled_variance(
            self.sizes[:, self.sizes.all(axis=0)] / self.design_effect, self._rarer_varies_more
        )
        return min(float(self.value - self.bounds[0]) / self._stretch, 1.0), variance

    def paired_spread(self, other: Estimate, rows: Predictions, other_rows: Predictions) -> Spread:
        """Where few rows carry DeLong's variance, it may be far too small. Hanley and McNeil's (1983) backs it up."""
        assert isinstance(other, Auc)
        found = super().paired_spread(other, rows, other_rows)
        if found.df >= _ENOUGH_DF or not found.std_error:
            return found
        a, b = self._std_error, other._std_error
        alike = np.clip((a * a + b * b - found.std_error**2) / (2 * a * b), -1, 1) if a * b else 0.0
        auc = (self._modelled[0] + other._modelled[0]) / 2
        variance = self._modelled[1](auc) + other._modelled[1](auc)
        df = 2 * (float(self.sizes.min(axis=0).sum()) - 1)  # both models' rarer classes have told how alike they are
        return found._replace(modelled=(self._stretch * math.sqrt((1 - alike) * variance), df))

    def ends(self) -> tuple[Ends, Mass]:
        sample, low = self.sample, self.bounds[0]
        least, greatest = (low + self._stretch * end for end in newcombe(*self._modelled, reach(self.level)))
        df = sample.df if sample.task.kind == "binary" else self.spread.df
        if self._rarer_varies_more:  # few rows carry the variance
            df = min(df, welch_df(self._variances, self.sizes[:, 0].tolist()))
        by_logit = on_open_scale(self.value, reach(self.level, df) * self._std_error, self.bounds)
        return outer((least, greatest), by_logit), self._std_error
