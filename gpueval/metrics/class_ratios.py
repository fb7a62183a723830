"""Formulas that are a ratio of one class's counts, and their averages. `class_scores` has their functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpueval.backends import Array
from gpueval.checks import listed, require_number, require_option, warn
from gpueval.metrics.averaging import counts_of, ratio, weighted_mean
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


class Ratio(NamedTuple):
    """A numerator and a denominator, each a linear combination of (tp, fp, fn, tn)."""

    name: str
    lacking: str  # what there is none of when the denominator is zero
    above: tuple[float, ...]
    below: tuple[float, ...]

    def parts(self, counts: tuple[Array, ...]) -> tuple[Array, Array]:
        above, below = (
            [mass if factor == 1 else factor * mass for factor, mass in zip(factors, counts, strict=True) if factor]
            for factors in (self.above, self.below)
        )
        return above[0], sum(below[1:], below[0])


PRECISION = Ratio("precision", "predicted positives", (1, 0, 0, 0), (1, 1, 0, 0))
RECALL = Ratio("recall", "actual positives", (1, 0, 0, 0), (1, 0, 1, 0))
SPECIFICITY = Ratio("specificity", "actual negatives", (0, 0, 0, 1), (0, 1, 0, 1))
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


def _chosen(confusion: Confusion, average: str | None, labels: Any, pos_label: Any) -> tuple[Counts, Array]:
    """The counts of the classes to average, and a mask of those that a macro average takes (None for all)."""
    xp, classes = confusion.xp, confusion.classes
    if average == "binary":
        if confusion.multilabel or len(classes) > 2:
            kind = "multilabel" if confusion.multilabel else f"multiclass ({len(classes)} classes)"
            raise ValueError(f"The labels are {kind}, so choose an average, such as average='macro' or 'f1_macro'.")
        positive = classes[-1] if pos_label is None and not confusion.listed else pos_label
        if len(classes) == 2 and positive not in classes:
            raise ValueError(f"pos_label={pos_label!r} is not among the labels, which are {listed(classes)}.")
        return counts_of(confusion, [positive]), None
    if labels is not None:
        return counts_of(confusion, labels), None
    if average == "micro" or average is None or confusion.multilabel or confusion.listed:
        return confusion.counts, None
    taken = (confusion.counts.tp > 0) | (confusion.counts.fn > 0) | (confusion.counts.fp > 0)
    if confusion.ignored is not None:
        taken[..., confusion.ignored] = False
    if taken.ndim > 1:
        return confusion.counts, xp.astype(taken, xp.float64)
    (places,) = xp.nonzero(taken)  # with many classes, most may be absent
    return Counts(*(xp.take(mass, places) for mass in confusion.counts)), None


def _over_classes(of: Ratio, xp: Any, counts: Counts, taken: Array, average: str | None, zero_division: Any) -> Array:
    above, below = of.parts(counts)
    if average == "micro":
        above, below = xp.sum(above, axis=-1, keepdims=True), xp.sum(below, axis=-1, keepdims=True)
    if taken is not None:
        below = below + (1 - taken)
    values = ratio(above, below, _undefined(of, "class", zero_division), _fill(zero_division), xp)
    if average is None:
        return values
    if average in ("binary", "micro"):
        return values[..., 0]
    evenly = weighted_mean(xp, values, xp.ones_like(values) if taken is None else taken)
    if average == "macro":
        return evenly
    by_mass = weighted_mean(xp, values, counts.tp + counts.fn)
    return xp.where(xp.isnan(by_mass), evenly, by_mass)


def row_ratio(xp: Any, reading: Reading, of: Ratio) -> Array:
    above, below = of.parts(reading.row_counts)
    return above / (below + xp.wide(below == 0))


def row_ratio_defined(xp: Any, reading: Reading, of: Ratio, defined: bool) -> Array:
    below = of.parts(reading.row_counts)[1]
    return xp.wide(below != 0 if defined else below == 0)


def _over_rows(of: Ratio, summaries: Summaries, zero_division: Any) -> Array:
    if summaries.task.kind != "multilabel":
        raise ValueError("average='samples' is for multilabel input only.")
    terms = [Term(row_ratio, (of,)), Term(row_ratio_defined, (of, True)), Term(row_ratio_defined, (of, False))]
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
        rows = summaries if labels is None else summaries.with_columns(labels)
        return (*(_over_rows(of, rows, zero_division) for of, zero_division in ratios), None)
    confusion = summaries.confusion()
    counts, taken = _chosen(confusion, average, labels, pos_label)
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


precision, recall, specificity, f1, jaccard = map(_formula, (PRECISION, RECALL, SPECIFICITY, f_ratio(1), JACCARD))


def fbeta(
    summaries: Summaries,
    beta: float,
    average: str | None = "binary",
    labels: Any = None,
    pos_label: Any = None,
    zero_division: Any = "warn",
) -> Array:
    return _formula(f_ratio(beta))(summaries, average, labels, pos_label, zero_division)
