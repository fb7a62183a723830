"""The public plots: from users' arguments to a chart's data, and then to its drawing."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.ordered import Ordered
from gpueval.checks import require_option
from gpueval.metrics import areas
from gpueval.metrics.calibration import calibration_bins
from gpueval.metrics.matrices import binary_costs
from gpueval.metrics.thresholds import best_of
from gpueval.plot import drawing
from gpueval.plot.canvas import axes_for, require_matplotlib
from gpueval.plot.formatting import plain
from gpueval.plot.thinning import residual_grid, thinned
from gpueval.specs.metric_set import MetricSet
from gpueval.specs.models import Arguments, named_models, read_models
from gpueval.specs.naming import resolve_all
from gpueval.summaries.in_memory import InMemory
from gpueval.typing import ArrayLike, BinStrategy, CostMatrix, Label, Models, Normalize, Threshold

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 20
_MOST_CLASSES = 2000


@contextmanager
def _models(like: str, y_true: Any, y_pred: Any, **options: Any) -> Iterator[dict[Any, InMemory]]:
    """Each model's rows, read as they are for the metric `like`."""
    require_matplotlib()
    metrics, given = resolve_all([like]), Arguments(y_true, named_models(y_pred), **options)
    with given.backend as backend, np.errstate(all="ignore"):
        models = read_models(backend, metrics, given)
        for model in models.values():
            MetricSet.of(metrics, model)
        yield {name: InMemory(model) for name, model in models.items()}


def _curves(like: str, area: Callable[[Ordered], Any] | None, y_true: Any, y_pred: Any, **inputs: Any) -> Any:
    """A curve for each model; or for each class against the rest, where there is a score for each."""
    named = {}
    with _models(like, y_true, y_pred, **inputs) as models:
        for model, rows in models.items():
            binary = rows.task.kind == "binary"
            if not binary and rows.task.width * len(models) > _MOST_CURVES:
                raise ValueError(f"y_pred would give more than {_MOST_CURVES} curves. Pass the columns that you want.")
            for label, ordered in zip(rows.classes, rows.ranking().columns, strict=False):
                name = model if binary else label if model is None else f"{plain(model, 13)}: {plain(label, 13)}"
                named[name] = thinned(ordered), float(area(ordered)) if area else None
    return named


def roc(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
) -> "Axes":
    """The true against the false positive rate, with the AUC. A score column per class gives a curve for each.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label.
        y_pred: The positive class's scores, or a column for each class or label; or `{name: scores}` for several
            models.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own, rather than probabilities.

    Returns:
        The Axes.

    Examples:
        >>> roc([0, 1, 0, 1], {"old": [1, 2, 3, 4], "new": [1, 3, 2, 4]}).get_xlabel()
        'False positive rate'
    """
    inputs = {"pos_label": pos_label, "sample_weight": sample_weight, "labels": labels, "from_logits": from_logits}
    named = _curves("roc_auc", areas.area_under_roc, y_true, y_pred, raw_scores=raw_scores, **inputs)
    return drawing.roc(axes_for(ax)[0], named)


def precision_recall(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
) -> "Axes":
    """Precision against recall, with the average precision. A score column per class gives a curve for each.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label.
        y_pred: The positive class's scores, or a column for each class or label; or `{name: scores}` for several
            models.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own, rather than probabilities.

    Returns:
        The Axes.

    Examples:
        >>> precision_recall([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).get_xlabel()
        'Recall'
    """
    inputs = {"pos_label": pos_label, "sample_weight": sample_weight, "labels": labels, "from_logits": from_logits}
    named = _curves("average_precision", areas.area_under_precision, y_true, y_pred, raw_scores=raw_scores, **inputs)
    return drawing.precision_recall(axes_for(ax)[0], named)


def gain(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> "Axes":
    """The share of the positives that is found among the best-scored share of the rows.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_pred: The positive class's scores, or `{name: scores}` for several models.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The Axes.

    Examples:
        >>> gain([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).get_title()
        'Cumulative gain'
    """
    named = _curves("ks", None, y_true, y_pred, pos_label=pos_label, sample_weight=sample_weight)
    return drawing.gain(axes_for(ax)[0], named)


def lift(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> "Axes":
    """The rate of positives among the best-scored share of the rows, over the overall rate.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_pred: The positive class's scores, or `{name: scores}` for several models.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The Axes.

    Examples:
        >>> lift([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).get_ylabel()
        'Lift'
    """
    named = _curves("ks", None, y_true, y_pred, pos_label=pos_label, sample_weight=sample_weight)
    return drawing.lift(axes_for(ax)[0], named)


def ks(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> "Axes":
    """The shares of the positives and of the negatives that reach each threshold, with their widest gap marked.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_pred: The positive class's scores, or `{name: scores}` for several models.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The Axes.

    Examples:
        >>> ks([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).get_xlabel()
        'Threshold'
    """
    named = _curves("ks", areas.widest_gap, y_true, y_pred, pos_label=pos_label, sample_weight=sample_weight)
    return drawing.ks(axes_for(ax)[0], named)


def cost(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    cost_matrix: CostMatrix,
    ax: "Axes | None" = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> "Axes":
    """The total cost at each threshold, with the least marked. `cost_matrix` is as in `metrics.cost_curve`.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_pred: The positive class's scores, or `{name: scores}` for several models.
        cost_matrix: [[tn, fp], [fn, tp]]; or a mapping `{(true, predicted): cost}`, which is required when the positive
            label does not sort last.
        ax: Where to draw. By default, a new figure.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The Axes.

    Examples:
        >>> cost([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], cost_matrix=[[0, 1], [5, 0]]).lines[0].get_label()
        'least 1 at 0.4'
    """
    named = {}
    with _models("ks", y_true, y_pred, pos_label=pos_label, sample_weight=sample_weight) as models:
        for name, rows in models.items():
            costs, ordered = binary_costs(cost_matrix, rows.classes), rows.ranking().only
            named[name] = thinned(ordered), best_of(ordered, rows.classes, "cost", cost_matrix)
    return drawing.cost(axes_for(ax)[0], named, costs)


def calibration(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | None" = None,
    n_bins: int = 10,
    strategy: BinStrategy = "uniform",
    bin_edges: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    from_logits: bool = False,
) -> "Axes":
    """The observed rate against the mean probability in each bin. For rare events, use `strategy="quantile"`.

    Args:
        y_true: The true labels, shape (n,).
        y_pred: The positive class's scores; or a column for each class, to chart the top class; or `{name: scores}`
            for several models.
        ax: Where to draw. By default, a new figure.
        n_bins: The number of bins. A probability on an edge is in the lower one.
        strategy: "uniform" for bins of equal width, or, with one score a row, "quantile" for bins of equal mass.
        bin_edges: In place of those two: the edges, ascending from 0 to 1.
        labels: The classes. Score columns follow their order, unless a frame names them. By default, they ascend.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.

    Returns:
        The Axes.

    Examples:
        >>> calibration([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], n_bins=2).lines[0].get_ydata()
        array([0.5, 1. ])
    """
    with _models(
        "ece", y_true, y_pred, labels=labels, pos_label=pos_label, sample_weight=sample_weight, from_logits=from_logits
    ) as models:
        named = {name: calibration_bins(rows, n_bins, strategy, bin_edges) for name, rows in models.items()}
        of_top_class = any(rows.task.kind == "multiclass" for rows in models.values())
    return drawing.calibration(axes_for(ax)[0], named, of_top_class)


def _side_by_side(ax: Any, named: dict[Any, Any], draw: Callable[..., Any], *options: Any) -> Any:
    axes = [draw(one, *item, *options) for one, item in zip(axes_for(ax, len(named)), named.items(), strict=True)]
    return axes[0] if len(axes) == 1 else np.array(axes)


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | Collection[Axes] | None" = None,
    labels: ArrayLike | None = None,
    normalize: Normalize | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    threshold: Threshold | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
) -> "Axes | Any":
    """The true (rows) against the predicted classes, from labels or scores. Several models get an Axes each.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: Predicted labels or scores, or `{name: predictions}` for several models.
        ax: Where to draw, with one Axes for each model. By default, a new figure.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        normalize: Show shares of each "true" class, of each "pred" class or of "all" rows, in place of counts.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        threshold: From where a binary or multilabel score is positive: one number, one for each label, or `{model:
            threshold}`. It is a probability, also with logits, and 0.5 by default. Raw scores have no default.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own, rather than probabilities.

    Returns:
        The Axes, or an array of them for several models.

    Examples:
        >>> ax = confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
        >>> [text.get_text() for text in ax.texts]
        ['1', '1', '0', '1']
    """
    require_option("normalize", normalize, ("true", "pred", "all", None))
    inputs = {"pos_label": pos_label, "sample_weight": sample_weight, "labels": labels, "raw_scores": raw_scores}
    with _models("balanced_accuracy", y_true, y_pred, from_logits=from_logits, threshold=threshold, **inputs) as models:
        if len(classes := next(iter(models.values())).classes) > _MOST_CLASSES:
            raise ValueError(f"A chart holds at most {_MOST_CLASSES:,} classes, but there are {len(classes):,}.")
        named = {name: rows.confusion(matrix=True).matrix for name, rows in models.items()}
    return _side_by_side(ax, named, drawing.confusion_matrix, classes, normalize)


def residuals(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    ax: "Axes | Collection[Axes] | None" = None,
    sample_weight: ArrayLike | None = None,
) -> "Axes | Any":
    """The density of true minus predicted against predicted, and its mean. Several models get an Axes each.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, or `{name: values}` for several models.
        ax: Where to draw, with one Axes for each model. By default, a new figure.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The Axes, or an array of them for several models.

    Examples:
        >>> residuals([1.0, 2.0, 3.0], [1.5, 2.0, 2.5]).get_ylabel()
        'True minus predicted'
    """
    with _models("mae", y_true, y_pred, sample_weight=sample_weight) as models:
        if (outputs := len(next(iter(models.values())).classes)) > 1:
            raise ValueError(f"A plot of residuals is for one output, but y_pred has {outputs}.")
        named = {name: residual_grid(rows) for name, rows in models.items()}
    return _side_by_side(ax, named, drawing.residuals, list(named.values()))
