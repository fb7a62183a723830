"""Everything that streams, groups, intervals and scorers know of a metric. Each is declared beside its formula."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict, TypeVar, Unpack

from gpueval.once import once
from gpueval.summaries.plan import Formula

Reads = Literal["labels", "scores", "probabilities", "values"]
# The families that have an interval method of their own. A metric that names none gets the method for the summaries
# that its formula reads: that of counts, that of means, or else the bootstrap.
IntervalKind = Literal[
    "accuracy",  # the share of the rows that are right, or wrong
    "proportion",  # for each class, the share that some of its four counts are of some more of them
    "auc",  # the area under the ROC curve, stretched over the metric's bounds
    "average precision",
    "ks",
    "calibration",  # the sum over bins of the gaps between the observed and the predicted rate
    "median",  # of the absolute errors
    "extreme",  # it depends on the most extreme row, so no method works
]
ResultKind = Literal["values", "curve", "threshold"]
AnyFormula = TypeVar("AnyFormula", bound=Formula)
REQUIRED = inspect.Parameter.empty
SHARE, NOT_NEGATIVE, AT_MOST_ONE, CORRELATION = (0.0, 1.0), (0.0, math.inf), (-math.inf, 1.0), (-1.0, 1.0)


def share_or_total(mass: float, task: object, normalize: bool = True, **others: object) -> tuple[float, float]:
    return SHARE if normalize else (0.0, mass)


@dataclass(frozen=True, eq=False)
class MetricSpec:
    name: str  # that of its function, less "_score"
    formula: Formula  # of `Summaries`; its other parameters are the metric's options
    reads: Reads  # what `y_pred` must be
    tasks: tuple[str, ...]
    greater_is_better: bool | None  # None where neither is, or the result is not one number
    bounds: tuple[float, float] = (-math.inf, math.inf)  # its range, which also sets the scale of its intervals
    aliases: tuple[str, ...] = ()
    # Its range from the rows' total weight, the task and the formula's options, where one of those changes it.
    bounds_given: Callable[..., tuple[float, float]] | None = None
    error_bound: Formula | None = None  # the most that `bins` can change it, with the formula's options
    interval: IntervalKind | None = None  # the family whose method gives its intervals
    result: ResultKind = "values"  # Only "values" can be broken down by group, resampled or shown in a report.
    needs_groups: bool = False
    needs_class_probabilities: bool = False  # would a classifier's decision values give another multiclass result?
    one_is_positive: bool = False  # does its function take the label 1 as positive, also beside a greater one?
    # A run is a stretch of the ranking that holds one class alone. Tying the runs of these classes changes nothing.
    ignores_runs_of: tuple[Literal["negatives", "positives"], ...] = ()

    @once
    def options(self) -> dict[str, object]:
        """Each option's default, or `REQUIRED`."""
        parameters = list(inspect.signature(self.formula).parameters.values())[1:]
        return {each.name: each.default for each in parameters if not each.name.startswith("_")}


class _Details(TypedDict, total=False):
    aliases: tuple[str, ...]
    bounds_given: Callable[..., tuple[float, float]]
    error_bound: Formula
    interval: IntervalKind
    result: ResultKind
    needs_groups: bool
    needs_class_probabilities: bool
    one_is_positive: bool
    ignores_runs_of: tuple[Literal["negatives", "positives"], ...]


SPECS: dict[str, MetricSpec] = {}  # by name, and by alias


def declare(
    name: str,
    reads: Reads,
    tasks: tuple[str, ...],
    direction: Literal["maximize", "minimize"] | None,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    **details: Unpack[_Details],
) -> Callable[[AnyFormula], AnyFormula]:
    """A decorator that makes a formula a metric with a name. The formula is returned as it is."""

    def register(formula: AnyFormula) -> AnyFormula:
        greater_is_better = None if direction is None else direction == "maximize"
        spec = MetricSpec(name, formula, reads, tasks, greater_is_better, bounds, **details)
        SPECS.update(dict.fromkeys((name, *spec.aliases), spec))
        return formula

    return register
