"""How well predicted probabilities match the rates that are observed."""

from typing import Any

import numpy as np

from gpueval.backends.ordered import Ordered, Steps
from gpueval.checks import listed, require_count, require_option
from gpueval.inputs.arrays import option_array
from gpueval.inputs.task import SINGLE_LABEL
from gpueval.specs.calling import BINARY_SCORES, compute
from gpueval.specs.spec import SHARE, declare
from gpueval.summaries.counts import CalibrationBins
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, BinStrategy, Label

_MOST_BINS = 1_000_000
_SCORES = {logits: BINARY_SCORES._replace(tasks=SINGLE_LABEL, from_logits=logits) for logits in (False, True)}


def quantile_edges(ordered: Ordered, n_bins: int) -> list[Any]:
    """The score at or just below each inner quantile, which splits the rows as an interpolated quantile would."""
    total = ordered.positives + ordered.negatives

    def lightness(xp: Any, steps: Steps) -> Any:
        mass = steps.tp + steps.fp - steps.tp_before - steps.fp_before
        return xp.where(mass > 0, -mass, -1.0)

    row = 1 if ordered.integer_mass else np.minimum(-ordered.max(lightness), 1)  # the mass that stands for a single row
    return [ordered.score_at((total - (total - row) * cut / n_bins) * (1 - 1e-12)) for cut in range(1, n_bins)]


def _inner_edges(bin_edges: ArrayLike) -> tuple[float, ...]:
    edges = option_array("bin_edges", bin_edges)
    if edges.ndim != 1 or len(edges) < 2 or (edges[0], edges[-1]) != (0, 1) or not (np.diff(edges) > 0).all():
        raise ValueError(f"bin_edges must ascend from 0 to 1; got {listed(edges.ravel())}.")
    return tuple(map(float, edges[1:-1]))


def calibration_bins(
    summaries: Summaries, n_bins: int = 10, strategy: str = "uniform", bin_edges: ArrayLike | None = None
) -> np.ndarray:
    """Each bin's mass, positive mass and sum of probabilities, along the first axis."""
    require_option("strategy", strategy, ("uniform", "quantile"))
    require_count("n_bins", n_bins, most=_MOST_BINS)
    if bin_edges is not None:
        if (n_bins, strategy) != (10, "uniform"):
            raise ValueError("bin_edges takes the place of n_bins and strategy, so give it alone.")
        inner = _inner_edges(bin_edges)
        table = summaries.counts(CalibrationBins(summaries.task, len(inner) + 1, inner))
    elif strategy == "uniform":
        table = summaries.counts(CalibrationBins(summaries.task, n_bins))
    elif summaries.task.kind == "multiclass":
        raise ValueError("strategy='quantile' is for a binary task. For the top class, give n_bins or bin_edges.")
    else:
        table = summaries.bins_between(quantile_edges(summaries.ranking().only, n_bins))
    return np.moveaxis(table, -2, 0)


@declare("calibration_curve", "probabilities", SINGLE_LABEL, None, result="curve")
def reliability(
    summaries: Summaries, n_bins: int = 10, strategy: str = "uniform", bin_edges: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    mass, positives, predicted = calibration_bins(summaries, n_bins, strategy, bin_edges)
    return (positives / mass)[mass > 0], (predicted / mass)[mass > 0]


@declare(
    "expected_calibration_error",
    "probabilities",
    SINGLE_LABEL,
    "minimize",
    SHARE,
    aliases=("ece",),
    interval="calibration",
)
def calibration_error(
    summaries: Summaries, n_bins: int = 10, strategy: str = "uniform", bin_edges: ArrayLike | None = None
) -> Any:
    return error_of_bins(calibration_bins(summaries, n_bins, strategy, bin_edges))


def error_of_bins(bins: np.ndarray) -> Any:
    mass, positives, predicted = bins
    return np.abs(positives - predicted).sum(axis=-1) / mass.sum(axis=-1)


def calibration_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: BinStrategy = "uniform",
    bin_edges: ArrayLike | None = None,
    from_logits: bool = False,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """(observed rate, mean predicted probability) in each bin that has rows, from the lowest.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_score: The positive class's probability, shape (n,). Or each class's, shape (n, k): then the probability is
            the top class's, and the observed rate is how often that class is right.
        n_bins: The number of bins. A probability on an edge is in the lower one.
        strategy: "uniform" for bins of equal width, or, with one probability a row, "quantile" for bins of equal mass.
        bin_edges: In place of those two: the edges, ascending from 0 to 1.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Two arrays, with an entry for each bin that has rows.

    Examples:
        >>> calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], n_bins=2)
        (array([0.5, 1. ]), array([0.25 , 0.875]))
    """
    options = {"n_bins": n_bins, "strategy": strategy, "bin_edges": bin_edges}
    return compute(
        reliability, _SCORES[bool(from_logits)], y_true, y_score, sample_weight, labels, pos_label, **options
    )


def expected_calibration_error(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: BinStrategy = "uniform",
    bin_edges: ArrayLike | None = None,
    from_logits: bool = False,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The gap between the observed rate and the mean probability in `calibration_curve`'s bins, averaged by mass.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_score: The positive class's probability, shape (n,). Or each class's, shape (n, k): then the probability is
            the top class's, and the observed rate is how often that class is right.
        n_bins: The number of bins. A probability on an edge is in the lower one.
        strategy: "uniform" for bins of equal width, or, with one probability a row, "quantile" for bins of equal mass.
        bin_edges: In place of those two: the edges, ascending from 0 to 1.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1], which is 0 at best.

    Examples:
        >>> expected_calibration_error([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], n_bins=2)
        0.1875
    """
    options = {"n_bins": n_bins, "strategy": strategy, "bin_edges": bin_edges}
    expected = _SCORES[bool(from_logits)]
    return compute(calibration_error, expected, y_true, y_score, sample_weight, labels, pos_label, **options)
