"""From a model's summaries to everything that a report says of it. No row is read here."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.ordered import ROUNDING
from gpueval.checks import listed, quietly, warn
from gpueval.inputs.labels import plain_labels
from gpueval.metrics.areas import area_under_roc
from gpueval.metrics.class_ratios import PRECISION, RECALL, f_ratio, several_ratios
from gpueval.metrics.gains import gains_and_steps
from gpueval.plot.thinning import curve_marks, thinned
from gpueval.specs.metric_set import MetricSet
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.by_group import ByGroup
from gpueval.summaries.counts import CalibrationBins
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.plan import Formula, Plan, Planned
from gpueval.summaries.source import Summaries

MOST_CURVES = 10  # classes that get a curve each
MOST_MATRIX = 128  # classes whose confusion matrix is kept
MOST_SHOWN = 20  # groups, classes or confusions in a table
MOST_PAIRED = 1024  # classes whose pairs are counted for a default report, which costs a few milliseconds
_ERROR_QUANTILES = (0.75, 0.9, 0.95, 0.99, 1.0)


class Summarised(NamedTuple):
    """One model's summaries, which `metrics.plan` describes: of all rows, and of each group if there are groups."""

    metrics: MetricSet
    summaries: Planned
    grouped: ByGroup | None = None


@dataclass
class Findings:
    """One model's results on one set of rows, all on the host."""

    values: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)  # what the tables and charts show
    intervals: dict[str, Interval] = field(default_factory=dict)
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # this model minus the first
    verdicts: dict[str, str] = field(default_factory=dict)


def overall(model: Summarised) -> Findings:
    values = model.metrics.results(model.summaries)
    with quietly(), np.errstate(all="ignore"):
        return Findings(values, _details(model.metrics.plan, model.summaries))


def _details(plan: Plan, summaries: Summaries) -> dict[str, Any]:
    """Whatever the metrics' own summaries can also show, so that a stream reports as rows in memory do."""
    task, recipes, details = plan.task, plan.recipes, dict[str, Any]()
    if "scores" in recipes and task.kind == "binary":
        ordered = summaries.ranking().only
        details["gains"], steps = gains_and_steps(summaries, curve_marks(ordered))
        details["curve"] = thinned(ordered, task.from_logits, steps)
    elif "scores" in recipes and task.width <= MOST_CURVES:
        details["class_curves"] = [(thinned(one), float(area_under_roc(one))) for one in summaries.ranking().columns]
    if "confusion" in recipes:
        confusion = summaries.confusion()
        if confusion.matrix is not None and task.width <= MOST_MATRIX:
            details["matrix"] = np.array(confusion.matrix)
        if confusion.matrix is not None and task.width > MOST_SHOWN:
            details["confusions"] = _commonest_confusions(confusion.matrix)
        if task.kind != "binary":
            ratios = [(ratio, np.nan) for ratio in (PRECISION, RECALL, f_ratio(1))]
            columns = several_ratios(summaries, ratios, None, None, None)
            details["classes"] = dict(zip(("precision", "recall", "f1", "support"), columns, strict=True))
    if bins := [recipe for recipe in recipes.values() if isinstance(recipe, CalibrationBins)]:
        details["calibration"] = np.array(summaries.counts(min(bins, key=lambda recipe: recipe.n_bins)))
    if "errors" in recipes and task.width == 1:
        errors = summaries.ranking("errors").only
        details["error_curve"] = thinned(errors)
        above = {share: errors.positives * (1 - share) * (1 + ROUNDING) for share in _ERROR_QUANTILES}
        details["errors"] = {share: float(errors.score_at(mass)) for share, mass in above.items()}
    return details


def _commonest_confusions(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """The true and the predicted class of the largest wrong cells, their mass, and its share of the true class."""
    true, predicted = np.nonzero(matrix)
    mass = np.where(true != predicted, matrix[true, predicted], 0)
    top = np.argsort(-mass, kind="stable")[: min(MOST_SHOWN, np.count_nonzero(mass))]
    return {
        "true": true[top],
        "predicted": predicted[top],
        "mass": mass[top],
        "share": mass[top] / matrix[true[top]].sum(axis=1),
    }


def worst_classes(f1: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The classes that have true rows and the lowest F1, of which the largest come first."""
    return np.lexsort((-support, np.where(support > 0, f1, np.inf)))[: min(MOST_SHOWN, np.count_nonzero(support))]


def with_confusions(metrics: MetricSet, *, default: bool) -> MetricSet:
    """Also count each pair of classes, for the table of confusions. A stream keeps that only for a few classes."""
    if "confusion" in metrics.plan.recipes and metrics.task.width <= (MOST_PAIRED if default else MOST_MATRIX):
        metrics.plan.confusion(matrix=True)
    return metrics


def positives_of(plan: Plan) -> Formula | None:
    """The formula of a binary task's positive mass, if one of the plan's summaries holds it."""
    if plan.task.kind != "binary" or not {"confusion", "scores"} & plan.recipes.keys():
        return None
    if "confusion" in plan.recipes:
        return lambda summaries: summaries.confusion().actual[..., 1]
    return lambda summaries: summaries.ranking().only.positives


def by_group(model: Summarised, names: np.ndarray) -> dict[str, Any]:
    """Each metric's values, with a first axis of groups. One warning a metric says where it is undefined."""
    assert model.grouped is not None
    chosen, values = model.metrics, {}
    formulas = chosen.formulas | {f"{key}_error": bound for key, bound in chosen.error_bounds.items()}
    for key, formula in formulas.items():
        metric = chosen.metrics.get(key)
        if metric and metric.spec.needs_groups:  # its groups are its own, so it has no breakdown
            continue
        counts_as_zero = metric and "zero_division" in metric.spec.options  # only its own warning tells
        with nullcontext() if counts_as_zero else quietly(), np.errstate(all="ignore"):
            values[key] = found = model.grouped.apply(formula)
        undefined = np.isnan(np.stack(found, axis=-1) if isinstance(found, tuple) else found)
        if metric and len(where := names[undefined.reshape(len(names), -1).any(axis=1)]):
            which = listed(plain_labels(where[:8]), total=len(where))
            warn(f"{key} is undefined, and given as NaN, in {len(where):,} of {len(names):,} groups: {which}.")
    return values


def mass_of(plan: Plan, summaries: Summaries) -> Any:
    """The number of rows, or their weight, from whichever summary the plan has."""
    for recipe in plan.recipes.values():
        if isinstance(recipe, MomentsRecipe):
            return summaries.moments(recipe.terms[0])[0].weight.max(axis=-1)
        if isinstance(recipe, CalibrationBins):
            return summaries.counts(recipe)[..., 0, :].sum(axis=-1)
    if "confusion" in plan.recipes:
        return np.sum(summaries.confusion().counts, axis=0).max(axis=-1)
    source = min(plan.recipes, key=lambda key: key == "pairs")
    ranking = summaries.ranking(source)
    if source != "pairs":
        return ranking.each(lambda ordered: ordered.positives + ordered.negatives).max(axis=-1)
    rows = ranking.rows(0)
    return ranking.order(rows._replace(y_true=rows.y_true == rows.y_true)).positives
