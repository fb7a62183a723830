"""Formulas that are a ratio of one class's counts, and their averages. `class_scores` has their functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array
from gpueval.checks import listed, require_number, require_option, warn
from gpueval.inputs.task import CLASSIFICATION
from gpueval.metrics.averaging import chosen_columns, counts_of, ratio, two_classes, weighted_mean
from gpueval.specs.spec import SHARE, declare
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)
Chosen = tuple[bool, ...] | None  # which of a multilabel task's columns count; None for all


class Ratio(NamedTuple):
    """A numerator and a denominator, each a linear combination of (tp, fp, fn, tn)."""

    name: str
    lacking: str  # what there is none of when the denominator is zero
    above: tuple[float, ...]
    below: tuple[float, ...]

    def parts(self, counts: tuple[Array, ...]) -> tuple[Array, Array]:
        return _combined(self.above, counts), _combined(self.below, counts)


def _combined(factors: tuple[float, ...], counts: tuple[Array, ...]) -> Array:
    parts = [mass if factor == 1 else factor * mass for factor, mass in zip(factors, counts, strict=True) if factor]
    return sum(parts[1:], parts[0])


PRECISION = Ratio("precision", "predicted positives", (1, 0, 0, 0), (1, 1, 0, 0))
RECALL = Ratio("recall", "actual positives", (1, 0, 0, 0), (1, 0, 1, 0))
SPECIFICITY = Ratio("specificity", "actual negatives", (0, 0, 0, 1), (0, 1, 0, 1))
NPV = Ratio("negative predictive value", "predicted negatives", (0, 0, 0, 1), (0, 0, 1, 1))
JACCARD = Ratio("jaccard", "actual or predicted positives", (1, 0, 0, 0), (1, 1, 1, 0))


def f_ratio(beta: float) -> Ratio:
    square = require_number("beta", beta, 0) ** 2
    if square in (0, math.inf):
        return (RECALL if square else PRECISION)._replace(name="f-score")
    return Ratio("f-score", JACCARD.lacking, (1 + square, 0, 0, 0), (1 + square, 1, square, 0))


def _fill(zero_division: Any) -> float:
    if isinstance(zero_division, str):
        require_option("zero_division", zero_division, ("warn",))
        return 0.0
    if zero_division not in (0, 1) and zero_division == zero_division:
        raise ValueError(f"zero_division must be 'warn', 0, 1 or NaN; got {zero_division!r}.")
    return float(zero_division)


def _undefined(of: Ratio, where: str, zero_division: Any) -> str | None:
    if zero_division != "warn":
        return None
    return (
        f"The {of.name} is undefined for a {where} with no {of.lacking}, and counts as 0. Set zero_division to choose."
    )


def _positive(summaries: Summaries, confusion: Confusion, pos_label: Any) -> Any:
    classes = two_classes(summaries, confusion)
    if confusion.multilabel or len(classes) > 2:
        kind = "multilabel" if confusion.multilabel else f"multiclass ({len(classes)} classes)"
        raise ValueError(f"The labels are {kind}, so choose an average, such as average='macro' or 'f1_macro'.")
    if pos_label is not None:
        if len(classes) == 2 and pos_label not in classes:
            raise ValueError(f"pos_label={pos_label!r} is not among the labels, which are {listed(classes)}.")
        return pos_label
    if summaries.task.kind == "binary":
        return classes[1]
    if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
        raise ValueError(f"With the labels {listed(classes)}, this metric needs an average or a pos_label.")
    return 1


def counts_to_average(
    summaries: Summaries, confusion: Confusion, average: str | None, labels: Any, pos_label: Any
) -> tuple[Counts, Array]:
    """The counts of the classes, and a 0/1 mask of those that the average takes (None for all).

    With "binary" they are the positive class's, with no axis of classes. Unless `labels` lists it, a class that has no
    mass in the truth or the predictions is left out.
    """
    if average == "binary":
        positive, classes = _positive(summaries, confusion, pos_label), confusion.classes
        occurs = positive in classes
        counts, place = (confusion.counts, classes.index(positive)) if occurs else (counts_of(confusion, [positive]), 0)
        return Counts._make([mass[place] if mass.ndim == 1 else mass[..., place] for mass in counts]), None
    if labels is not None:
        return counts_of(confusion, labels), None
    if average is None or confusion.all_occur:
        return confusion.counts, None
    xp, taken = confusion.xp, confusion.occurs
    if confusion.ignored is not None and average != "micro":
        taken = taken & (np.arange(taken.shape[-1]) != confusion.ignored)
    if taken.ndim == 1 and xp.count_nonzero(taken) == taken.shape[0]:
        return confusion.counts, None
    taken = taken | ~xp.any(taken, axis=-1, keepdims=True)  # if none has any, all are 0/0
    if taken.ndim > 1:
        return confusion.counts, xp.astype(taken, xp.float64)
    (places,) = xp.nonzero(taken)  # with many classes, most may be absent
    return Counts(*(xp.take(mass, places) for mass in confusion.counts)), None


def _over_classes(of: Ratio, xp: Any, counts: Counts, taken: Array, average: str | None, zero_division: Any) -> Array:
    above, below = of.parts(counts)
    if average == "micro":
        above, below = (xp.sum(x if taken is None else x * taken, axis=-1, keepdims=True) for x in (above, below))
    elif taken is not None:
        below = below + (1 - taken)
    values = ratio(above, below, _undefined(of, "class", zero_division), _fill(zero_division), xp)
    return averaged(xp, values, counts, taken, average)


def averaged(xp: Any, values: Array, counts: Counts, taken: Array, average: str | None) -> Array:
    """From a value for each class; or with "binary" and "micro", from the only one."""
    if average in (None, "binary"):
        return values
    if average == "micro":
        return values[..., 0]
    if average == "macro" and taken is None and values.ndim == 1 and not math.isnan(total := values.sum()):
        return total / values.shape[0]
    evenly = weighted_mean(xp, values, xp.ones_like(values) if taken is None else taken)
    if average == "macro":
        return evenly
    by_mass = weighted_mean(xp, values, counts.tp + counts.fn)
    return xp.where(xp.isnan(by_mass), evenly, by_mass)


def row_ratio(xp: Any, reading: Reading, of: Ratio, chosen: Chosen) -> Array:
    above, below = of.parts(reading.row_counts(chosen))
    return above / (below + xp.wide(below == 0))


def row_ratio_defined(xp: Any, reading: Reading, of: Ratio, chosen: Chosen, defined: bool) -> Array:
    below = of.parts(reading.row_counts(chosen))[1]
    return xp.wide(below != 0 if defined else below == 0)


def _over_rows(of: Ratio, summaries: Summaries, labels: Any, zero_division: Any) -> Array:
    if summaries.task.kind != "multilabel":
        raise ValueError("average='samples' is for multilabel input only.")
    chosen = chosen_columns(summaries, labels)
    terms = [Term(row_ratio, (of, chosen)), *(Term(row_ratio_defined, (of, chosen, x)) for x in (True, False))]
    moments = summaries.moments(*(term._replace(per_row=True) for term in terms))
    (total, defined, undefined), fill = (moment.value[..., 0] for moment in moments), _fill(zero_division)
    if undefined.any() and (message := _undefined(of, "row", zero_division)):
        warn(message)
    return total / defined if math.isnan(fill) else (total + fill * undefined) / (defined + undefined)


def several_ratios(
    summaries: Summaries, ratios: list[tuple[Ratio, Any]], average: str | None, labels: Any, pos_label: Any
) -> tuple[Any, ...]:
    """Each (ratio, zero_division), from one summary; then each class's true mass, if they are not averaged."""
    require_option("average", average, AVERAGES)
    if average != "binary" and pos_label not in (None, 1) and summaries.task.kind != "binary":
        warn(f"pos_label={pos_label!r} has no effect unless average='binary'. Did you mean labels=?", UserWarning)
    if average == "samples":
        return (*(_over_rows(of, summaries, labels, zero_division) for of, zero_division in ratios), None)
    confusion = summaries.confusion()
    counts, taken = counts_to_average(summaries, confusion, average, labels, pos_label)
    values = [_over_classes(of, confusion.xp, counts, taken, average, zero_division) for of, zero_division in ratios]
    return (*values, confusion.as_counted(counts.tp + counts.fn) if average is None else None)


def _formula(of: Ratio) -> Callable[..., Any]:
    def formula(
        summaries: Summaries,
        average: str | None = "binary",
        labels: Any = None,
        pos_label: Any = None,
        zero_division: Any = "warn",
    ) -> Array:
        return several_ratios(summaries, [(of, zero_division)], average, labels, pos_label)[0]

    return formula


_share = partial(declare, reads="labels", tasks=CLASSIFICATION, direction="maximize", bounds=SHARE)
_proportion = partial(_share, interval="proportion")

precision = _proportion("precision", aliases=("ppv",), one_is_positive=True)(_formula(PRECISION))
recall = _proportion("recall", aliases=("sensitivity",), one_is_positive=True)(_formula(RECALL))
specificity = _proportion("specificity")(_formula(SPECIFICITY))
npv = _proportion("npv")(_formula(NPV))
f1 = _share("f1", aliases=("dice",), one_is_positive=True)(_formula(f_ratio(1)))
jaccard = _proportion("jaccard", aliases=("iou",), one_is_positive=True)(_formula(JACCARD))


@declare("fbeta", "labels", CLASSIFICATION, "maximize", SHARE, one_is_positive=True)
def fbeta(
    summaries: Summaries,
    beta: float,
    average: str | None = "binary",
    labels: Any = None,
    pos_label: Any = None,
    zero_division: Any = "warn",
) -> Array:
    return _formula(f_ratio(beta))(summaries, average, labels, pos_label, zero_division)
