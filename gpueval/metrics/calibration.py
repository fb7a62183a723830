"""How well predicted probabilities match the rates that are observed."""

from typing import Any

import numpy as np

from gpueval.backends.ordered import Ordered, Steps
from gpueval.checks import require_count, require_option
from gpueval.inputs.task import BINARY
from gpueval.specs.calling import BINARY_SCORES, compute
from gpueval.specs.spec import SHARE, declare
from gpueval.summaries.counts import CalibrationBins
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, BinStrategy, Label

_MOST_BINS = 1_000_000


def _quantile_edges(ordered: Ordered, n_bins: int) -> list[Any]:
    """The score at or just below each inner quantile, which splits the rows as an interpolated quantile would."""
    total = ordered.positives + ordered.negatives

    def lightness(xp: Any, steps: Steps) -> Any:
        mass = steps.tp + steps.fp - steps.tp_before - steps.fp_before
        return xp.where(mass > 0, -mass, -1.0)

    row = 1 if ordered.integer_mass else np.minimum(-ordered.max(lightness), 1)  # the mass that stands for a single row
    return [ordered.score_at((total - (total - row) * cut / n_bins) * (1 - 1e-12)) for cut in range(1, n_bins)]


def calibration_bins(summaries: Summaries, n_bins: int = 10, strategy: str = "uniform") -> np.ndarray:
    """Each bin's mass, positive mass and sum of probabilities, along the first axis."""
    require_option("strategy", strategy, ("uniform", "quantile"))
    require_count("n_bins", n_bins, most=_MOST_BINS)
    if strategy == "uniform":
        table = summaries.counts(CalibrationBins(summaries.task, n_bins))
    else:
        table = summaries.bins_between(_quantile_edges(summaries.ranking().only, n_bins))
    return np.moveaxis(table, -2, 0)


@declare("calibration_curve", "probabilities", BINARY, None, result="curve")
def reliability(summaries: Summaries, n_bins: int = 10, strategy: str = "uniform") -> tuple[np.ndarray, np.ndarray]:
    mass, positives, predicted = calibration_bins(summaries, n_bins, strategy)
    return (positives / mass)[mass > 0], (predicted / mass)[mass > 0]


@declare(
    "expected_calibration_error", "probabilities", BINARY, "minimize", SHARE, aliases=("ece",), interval="distance"
)
def calibration_error(summaries: Summaries, n_bins: int = 10, strategy: str = "uniform") -> Any:
    return error_of_bins(calibration_bins(summaries, n_bins, strategy))


def error_of_bins(bins: np.ndarray) -> Any:
    mass, positives, predicted = bins
    return np.abs(positives - predicted).sum(axis=-1) / mass.sum(axis=-1)


def calibration_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: BinStrategy = "uniform",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """(observed rate, mean predicted probability) in each bin that has rows, from the lowest.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's probability of the positive class.
        n_bins: The number of bins. A probability on an edge is in the lower one.
        strategy: "uniform" for bins of equal width, or "quantile" for bins of equal mass.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Two arrays, with an entry for each bin that has rows.

    Examples:
        >>> calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], n_bins=2)
        (array([0.5, 1. ]), array([0.25 , 0.875]))
    """
    return compute(
        reliability, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label, n_bins=n_bins, strategy=strategy
    )


def expected_calibration_error(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: BinStrategy = "uniform",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The gap between the observed rate and the mean probability in `calibration_curve`'s bins, averaged by mass.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's probability of the positive class.
        n_bins: The number of bins. A probability on an edge is in the lower one.
        strategy: "uniform" for bins of equal width, or "quantile" for bins of equal mass.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1], which is 0 at best.

    Examples:
        >>> expected_calibration_error([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], n_bins=2)
        0.1875
    """
    return compute(
        calibration_error,
        BINARY_SCORES,
        y_true,
        y_score,
        sample_weight,
        None,
        pos_label,
        n_bins=n_bins,
        strategy=strategy,
    )
