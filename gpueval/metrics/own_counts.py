"""Metrics that users write as a formula of the four counts."""

from functools import partial
from typing import Any, Literal

from gpueval.backends import Array
from gpueval.backends.interop import to_numpy
from gpueval.checks import require_option
from gpueval.inputs.task import CLASSIFICATION
from gpueval.metrics.class_ratios import averaged, counts_to_average
from gpueval.specs.elementwise import Elementwise, UsersFormula
from gpueval.specs.naming import Metric, key_of
from gpueval.specs.spec import MetricSpec
from gpueval.summaries.source import Summaries
from gpueval.typing import Label


def _of_counts(
    summaries: Summaries, average: str | None = "binary", pos_label: Any = None, *, _function: Elementwise
) -> Array:
    confusion = summaries.confusion()
    xp, (counts, taken) = confusion.xp, counts_to_average(summaries, confusion, average, None, pos_label)
    given = list(counts)
    if average == "micro":
        given = [xp.sum(mass if taken is None else mass * taken, axis=-1, keepdims=True) for mass in counts]
    values = _function(*map(to_numpy, given))
    _function.warn_if_undefined(values if taken is None or average == "micro" else values[to_numpy(taken) > 0])
    return averaged(xp, xp.asarray(values, device=counts.tp.device), counts, taken, average)


def metric_of_counts(
    function: UsersFormula,
    *,
    greater_is_better: bool | None,
    average: Literal["binary", "micro", "macro", "weighted"] | None = "binary",
    pos_label: Label | None = None,
    name: str | None = None,
) -> Metric:
    """A formula of (tp, fp, fn, tn), for wherever a metric's name goes, `best_threshold` included.

    Args:
        function: It takes one class's tp, fp, fn and tn, which are sums of weights, and gives a number.
        greater_is_better: Whether a greater value is a better model, for scorers and verdicts; None if neither is.
        average: "binary" for the positive class alone; "micro" to sum the counts over the classes; "macro" for the mean
            over the classes where it is defined; "weighted" for their mean by true mass; None for a value for each.
        pos_label: The positive class, where the caller has no `pos_label` of its own.
        name: Its key in results. By default, the name of `function`.

    Returns:
        The metric.

    Examples:
        >>> from gpueval import evaluate
        >>> odds = metric_of_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn), greater_is_better=True, name="odds")
        >>> evaluate([1, 1, 1, 0, 0], [1, 1, 0, 1, 0], task="binary", metrics=[odds])["odds"]
        2.0
    """
    require_option("average", average, ("binary", "micro", "macro", "weighted", None))
    key = name or key_of(function, "metric_of_counts")
    checked = Elementwise(function, 4, key)
    formula = partial(_of_counts, _function=checked)
    spec = MetricSpec(f"metric_of_counts:{key}", formula, "labels", CLASSIFICATION, greater_is_better)
    remake = partial(
        metric_of_counts, function, greater_is_better=greater_is_better, average=average, pos_label=pos_label, name=key
    )
    return Metric(key, spec, {"average": average}, pos_label, remake, checked.fingerprint)
