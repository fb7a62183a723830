"""A metric of predicted labels at every threshold, from one sort."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpueval.backends import locate
from gpueval.backends.ordered import ROUNDING, Ordered, Steps
from gpueval.checks import quietly, require_number, warn
from gpueval.inputs.arrays import vector
from gpueval.inputs.classes import is_zero_or_one
from gpueval.inputs.labels import read_labels
from gpueval.inputs.predictions import Argument
from gpueval.inputs.reader import read
from gpueval.inputs.task import BINARY, Task, logit, threshold_for_logit
from gpueval.metrics.curves import points
from gpueval.specs.calling import BINARY_SCORES, apply, compute
from gpueval.specs.naming import Metric, resolve
from gpueval.specs.naming import metric as named
from gpueval.specs.spec import SPECS, declare
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, CostMatrix, Label

Floors = Mapping[str, float] | Mapping[Metric, float]


class AtThresholds(Summaries):
    """The binary confusion at each of a run of thresholds, along the first axis."""

    def __init__(self, xp: Any, tp: Array, fp: Array, ordered: Ordered, classes: Sequence[Any]) -> None:
        self.xp, self.task, self.classes, self.integer_mass = xp, Task("binary"), classes, ordered.integer_mass
        self.tp, self.fp, self.fn, self.tn = tp, fp, float(ordered.positives) - tp, float(ordered.negatives) - fp
        self.total = float(ordered.positives + ordered.negatives)

    def confusion(self, matrix: bool = False) -> Confusion:
        xp, tp, fp, fn, tn = self.xp, self.tp, self.fp, self.fn, self.tn
        # Stacked on the first axis and then transposed, so that sums over the two classes run along memory.
        right, wrong = xp.stack([tn, tp]).T, xp.stack([fn, fp]).T
        counts = Counts(right, wrong, xp.flip(wrong, axis=-1), xp.flip(right, axis=-1))
        cells = xp.permute_dims(xp.reshape(xp.stack([tn, fp, fn, tp]), (2, 2, -1)), (2, 0, 1)) if matrix else None
        return Confusion(self.classes, matrix=cells, counts=counts, integer_mass=self.integer_mass, xp=xp)


def _youden(at: AtThresholds) -> Array:
    """Over one denominator, so that whole counts tie exactly; times a power of two, so that it cannot overflow."""
    tp, fp, fn, tn = (mass * 2.0 ** -math.frexp(at.total)[1] for mass in (at.tp, at.fp, at.fn, at.tn))
    return (tp * tn - fp * fn) / ((tp + fn) * (fp + tn))


def _of_counts(
    metric: str | Metric, argument: str, cost_matrix: Any = None
) -> tuple[Callable[[AtThresholds], Array], float]:
    """The value at thresholds, and the sign that makes greater better."""
    if metric == "youden":
        return _youden, 1.0
    chosen = resolve(metric) if cost_matrix is None else named("misclassification_cost", cost_matrix=cost_matrix)
    spec, options = chosen.spec, chosen.options_for("binary")
    is_one_number = spec.greater_is_better is not None and options.get("average", "") is not None
    if spec.reads != "labels" or spec.needs_groups or not is_one_number:
        raise ValueError(f"{argument} must be one number of binary counts, such as 'youden'; {chosen.name} is not.")
    return lambda at: spec.formula(at, **options), 1.0 if spec.greater_is_better else -1.0


def _floors(at_least: Floors | None) -> list[tuple[Callable[[AtThresholds], Array], float]]:
    """Each metric that a threshold must reach, with the least value that counts as reaching it."""
    if at_least is None:
        return []
    if not isinstance(at_least, Mapping):
        raise ValueError(f"at_least maps metrics to values, as {{'recall': 0.9}} does; got {at_least!r}.")
    floors = {key: require_number(f"at_least[{key!r}]", x) for key, x in at_least.items()}
    return [(_of_counts(key, "Each key of at_least")[0], x - ROUNDING * abs(x)) for key, x in floors.items()]


@declare("best_threshold", "scores", BINARY, None, result="threshold")
def best(
    summaries: Summaries, metric: str | Metric = "f1", cost_matrix: Any = None, at_least: Floors | None = None
) -> tuple[float, float]:
    ordered = summaries.ranking().only
    return best_of(ordered, summaries.classes, metric, cost_matrix, at_least, summaries.task.from_logits)


def best_of(
    ordered: Ordered,
    classes: Sequence[Any],
    metric: str | Metric,
    cost_matrix: Any,
    at_least: Floors | None = None,
    from_logits: bool = False,
) -> tuple[float, float]:
    if (metric in ("cost", "misclassification_cost")) != (cost_matrix is not None):
        raise ValueError("cost_matrix and metric='cost' go together: pass both or neither.")
    (objective, sign), floors = _of_counts(metric, "metric", cost_matrix), _floors(at_least)
    tops = ordered.map(lambda xp, steps: float(steps.score[0])) if from_logits else []

    def as_good_as(value: float) -> float:
        """The least that rounding can make of a value that equals this one in exact arithmetic."""
        if math.isinf(value):
            return value
        if ordered.integer_mass:
            return value - 4 * sys.float_info.epsilon * abs(value)
        # A ratio that should be zero keeps the rounding of the masses that cancel in it. Costs are on their own scale.
        near_zero = 0.0 if cost_matrix is not None else min(float(ordered.positives + ordered.negatives), 1.0)
        return value - ROUNDING * max(abs(value), near_zero)

    def best_within(xp: Any, steps: Steps) -> tuple[float, float]:
        score, tp, fp = steps[:3]
        if float(steps.tp_before[0] + steps.fp_before[0]) == 0 and float(score[0]) < np.inf:  # predicting no positive
            firsts = (xp.full_like(score[:1], xp.inf), steps.tp_before[:1], steps.fp_before[:1])
            score, tp, fp = (xp.concat(pair) for pair in zip(firsts, (score, tp, fp), strict=True))
        at = AtThresholds(xp, tp, fp, ordered, classes)
        with quietly():
            values = sign * objective(at)
            for value_at, floor in floors:
                values = xp.where(value_at(at) >= floor, values, xp.nan)
        values = xp.where(xp.isnan(values), -xp.inf, values)
        while (top := float(xp.max(values))) > -np.inf:
            place = int(xp.argmax(xp.astype(values >= as_good_as(top), xp.int8)))
            own = float(score[place])
            if not from_logits:
                return own, float(values[place])
            # Probabilities are coarser than logits. One that takes this step may take some lower ones with it.
            threshold = threshold_for_logit(own)
            taken = score >= logit(threshold)
            last = int(xp.sum(xp.astype(taken, xp.int64))) - 1
            spills = any(logit(threshold) <= lower < float(score[-1]) for lower in tops)
            if last == place and not spills:
                return threshold, float(values[place])
            inseparable = (score <= own) & (taken if spills else score > score[last])
            values = xp.where(inseparable, -xp.inf, values)
        return np.nan, -np.inf

    candidates = ordered.map(best_within)
    top = max((value for _, value in candidates), default=-np.inf)
    if top == -np.inf:
        where = "every threshold that reaches at_least, or none does" if floors else "every threshold"
        warn(f"The metric is undefined at {where}, so the best one is given as NaN.")
        return np.nan, np.nan
    threshold, value = next(candidate for candidate in candidates if candidate[1] >= as_good_as(top))
    return threshold, sign * value + 0.0


def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    metric: str | Metric = "f1",
    cost_matrix: CostMatrix | None = None,
    at_least: Floors | None = None,
    from_logits: bool = False,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[float, float]:
    """The (threshold, value) at which a metric is best, when scores at or above the threshold predict positive.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        metric: Any metric of binary counts, "youden" for tpr - fpr, or "cost".
        cost_matrix: With "cost": [[tn, fp], [fn, tp]]; or a mapping `{(true, predicted): cost}`, which is required when
            the positive label does not sort last.
        at_least: Keeps only the thresholds at which other metrics of counts reach these values, as in
            `{"recall": 0.9}`.
        from_logits: Whether scores are logits. The threshold is then a probability, as `threshold=` takes, and it is
            the best that a float64 probability can express: none separates logits above about 37.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        (threshold, value). Among equals the highest threshold wins. When predicting no positive is best it is infinite,
        or 1 with logits. Both are NaN, with a warning, if no threshold reaches `at_least`.

    Examples:
        >>> best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], metric="cost", cost_matrix=[[0, 1], [5, 0]])
        (0.4, 1.0)
        >>> best_threshold([0, 1, 0, 1, 1], [0.1, 0.4, 0.6, 0.8, 0.9], metric="precision", at_least={"recall": 0.9})
        (0.4, 0.75)
    """
    pos_label = getattr(metric, "pos_label", None) if pos_label is None else pos_label
    expected = BINARY_SCORES._replace(from_logits=True) if from_logits else BINARY_SCORES
    options = {"metric": metric, "cost_matrix": cost_matrix, "at_least": at_least}
    return compute(best, expected, y_true, y_score, sample_weight, None, pos_label, **options)


def _from_one_sort(
    summaries: Summaries, formula: Callable[..., Array], options: dict[str, Any]
) -> tuple[Array, Array] | None:
    """None where the classes that occur, and so the function's behaviour, would change with the threshold."""
    table = summaries.ranking().only.table()
    xp = table.backend.xp
    if not (table.positives and table.negatives):
        return None

    def curve(score: Array, tp: Array, fp: Array) -> tuple[Array, Array]:
        values = formula(AtThresholds(xp, tp, fp, table, [0, 1]), **options)
        return xp.stack(values, axis=-1) if isinstance(values, tuple) else values, score

    values, thresholds = points(table, curve, origin=False)
    return values, thresholds


def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Callable[..., object],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: Mapping[str, object] | None = None,
) -> tuple[Array, Array]:
    """(values, thresholds): `metric_func(y_true, y_score >= threshold)` at each distinct score, from the highest.

    Args:
        y_true: The true labels, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        metric_func: A function of true labels and 0/1 predictions. gpueval's own take one sort in all. Any other is
            called once for each threshold.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        metric_params: Its options.

    Returns:
        Two arrays, with an entry for each distinct score.

    Examples:
        >>> from gpueval.metrics import accuracy_score
        >>> metric_at_thresholds([0, 1], [0.2, 0.7], accuracy_score)
        (array([1. , 0.5]), array([0.7, 0.2]))
    """
    options = dict(metric_params or {})
    ours = getattr(metric_func, "__module__", "").startswith("gpueval.metrics")
    spec = SPECS.get(metric_func.__name__.removesuffix("_score")) if ours else None
    with locate(y_score, y_true, sample_weight) as backend:
        truth, scores = Argument("y_true", *read_labels(backend, "y_true", y_true)), {"y_score": y_score}
        vector("y_true", truth.values)
        if spec and spec.reads == "labels" and options.keys() <= spec.options.keys() and is_zero_or_one(backend, truth):
            (predictions,) = read(backend, BINARY_SCORES, y_true, scores, sample_weight)
            if result := apply(_from_one_sort, predictions, {"formula": spec.formula, "options": options}):
                return result
        (predictions,) = read(backend, BINARY_SCORES, np.ones(truth.values.shape[0], bool), scores, sample_weight)
        xp, score = backend.xp, backend.ops.wide(backend.widen_half(predictions.rows.y_pred))
        thresholds = InMemory(predictions).ranking().only.table().score[1:]
        if sample_weight is not None:
            options["sample_weight"] = sample_weight
        values = [
            _on_host(metric_func(y_true, backend.hand_back(xp.astype(score >= threshold, xp.int32)), **options))
            for threshold in backend.to_host(thresholds).tolist()
        ]
        return backend.hand_back(np.asarray(values)), backend.hand_back(thresholds)


def _on_host(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return [_on_host(part) for part in value]
    with locate(value) as backend:
        return backend.to_host(backend.asarray(value)) if hasattr(value, "shape") else value
