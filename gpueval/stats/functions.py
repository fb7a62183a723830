"""`confidence_interval` and `compare`."""

from typing import Literal

import numpy as np

from gpueval.backends import Backend
from gpueval.checks import require_option, warn
from gpueval.specs.calling import presented
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import Arguments, ByModel, first_of, read_models
from gpueval.specs.naming import Metric, resolve_all
from gpueval.stats.design import Design
from gpueval.stats.inference import Study
from gpueval.stats.paired import two_sided_level
from gpueval.stats.results import Comparison, Interval, split_caveat
from gpueval.typing import Alternative, ArrayLike, GroupsLike, Label, Seed, TaskKind, Threshold, WeightType


def _read(backend: Backend, metrics: Metrics, given: Arguments, design: Design) -> ByModel:
    models = read_models(backend, metrics, given)
    for model in models.values():
        MetricSet.of(metrics, model)
    design.require_fit(first_of(models))
    return models


def _warn_if_unreliable(key: str, method: str) -> None:
    if caveat := split_caveat(method)[1]:
        warn(f"The interval of {key} is unreliable, and may well be too narrow: {caveat}.", UserWarning)


def confidence_interval(
    metric: str | Metric,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    level: float = 0.95,
    method: Literal["auto", "delong", "bootstrap"] = "auto",
    n_resamples: int = 1000,
    pos_label: Label | None = None,
    clusters: GroupsLike | None = None,
    sample_weight: ArrayLike | None = None,
    weight_type: WeightType | None = None,
    random_state: Seed = None,
    progress: bool | None = None,
    task: TaskKind | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
    threshold: Threshold | None = None,
    groups: GroupsLike | None = None,
) -> Interval:
    """A metric, with how far it could move on another sample of the same size.

    Args:
        metric: A name, `gpueval.metric(...)` or `gpueval.mean_metric(...)`. One with several values gives arrays.
        y_true: Labels of any kind, shape (n,); 0 and 1 with a column for each label; or target values.
        y_pred: Floats are scores or values. Integers and text are labels, but integers are scores if the metric reads
            scores.
        level: The share of such intervals that hold the true value.
        method: "auto" for the method of each metric's family. Or "delong" for a binary AUC or Gini, or "bootstrap" for
            plain percentiles.
        n_resamples: How many resamples a method that needs them draws. Those on which a metric is undefined are
            dropped, with a warning.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        clusters: Each row's user, patient or the like, where rows are not independent.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        weight_type: With weights, intervals need "frequency" if a row stands for that many observations, or "sampling"
            if it is one that counts for more.
        random_state: An integer gives the same resamples on every backend, and in every release. By default it is 0.
        progress: Whether to show a progress bar. By default, a terminal or a notebook gets one after two seconds.
        task: "binary", "multiclass", "multilabel" or "regression". By default the metric and the arguments decide.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own. They are then ranked as they are, `threshold` is on that
            scale, and metrics that need probabilities are refused.
        threshold: From where a binary or multilabel score is positive: one number, or one for each label. It is a
            probability, also with logits, and 0.5 by default. Raw scores have no default.
        groups: The groups of a metric that has its own, such as "group_auc".

    Returns:
        The metric's value, the interval's two ends, a standard error and the method's name.

    Examples:
        >>> found = confidence_interval("roc_auc", [0, 0, 0, 1, 1, 1], [0.1, 0.3, 0.6, 0.4, 0.7, 0.9])
        >>> round(found.estimate, 3), round(found.low, 3), round(found.high, 3), found.method
        (0.889, 0.261, 0.995, 'delong-newcombe')
    """
    require_option("method", method, ("auto", "delong", "bootstrap"))
    design = Design(level, method, n_resamples, weight_type, random_state, progress)
    metrics, named = resolve_all([metric]), {None: ("y_pred", y_pred)}
    given = Arguments(
        y_true,
        named,
        task,
        pos_label,
        labels,
        from_logits,
        raw_scores,
        threshold,
        sample_weight,
        None,
        groups,
        clusters,
    )
    with given.backend as backend:
        models = _read(backend, metrics, given, design)
        ((key, found),) = Study(metrics, models, design).infer().intervals[None].items()
        _warn_if_unreliable(key, found.method)
        if found.reliable and np.all(found.low == found.high):
            warn(f"{key} does not vary within these rows, so its interval has no width: it is too narrow.", UserWarning)
        return Interval._make(presented(backend, tuple(found)))


def compare(
    metric: str | Metric,
    y_true: ArrayLike,
    y_pred_a: ArrayLike,
    y_pred_b: ArrayLike,
    *,
    level: float = 0.95,
    alternative: Alternative = "two-sided",
    method: Literal["auto", "delong", "bootstrap", "mcnemar"] = "auto",
    n_resamples: int = 1000,
    pos_label: Label | None = None,
    clusters: GroupsLike | None = None,
    sample_weight: ArrayLike | None = None,
    weight_type: WeightType | None = None,
    random_state: Seed = None,
    progress: bool | None = None,
    task: TaskKind | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
    threshold: Threshold | None = None,
    groups: GroupsLike | None = None,
) -> Comparison:
    """Model a's metric minus model b's on the same rows, with an interval and a paired test.

    Args:
        metric: A name, `gpueval.metric(...)` or `gpueval.mean_metric(...)`. One with several values gives arrays.
        y_true: Labels of any kind, shape (n,); 0 and 1 with a column for each label; or target values.
        y_pred_a: Model a's predictions. Floats are scores or values. Integers and text are labels, but integers are
            scores if the metric reads scores.
        y_pred_b: Model b's.
        level: The share of such intervals that hold the true value.
        alternative: What the test looks for: "two-sided" for any difference, "greater" for a's value above b's, or
            "less". A one-sided test's interval reaches the end of the range on that side.
        method: "auto" for the test of the metric's family. Or "delong" for a binary AUC or Gini, "mcnemar" for
            accuracy, or "bootstrap" for plain percentiles.
        n_resamples: How many resamples a method that needs them draws. Those on which a metric is undefined are
            dropped, with a warning.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        clusters: Each row's user, patient or the like, where rows are not independent.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        weight_type: With weights, intervals need "frequency" if a row stands for that many observations, or "sampling"
            if it is one that counts for more.
        random_state: An integer gives the same resamples on every backend, and in every release. By default it is 0.
        progress: Whether to show a progress bar. By default, a terminal or a notebook gets one after two seconds.
        task: "binary", "multiclass", "multilabel" or "regression". By default the metric and the arguments decide.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own. They are then ranked as they are, `threshold` is on that
            scale, and metrics that need probabilities are refused.
        threshold: From where a binary or multilabel score is positive: one number, one for each label, or `{"a":
            threshold, "b": threshold}`. It is a probability, also with logits, and 0.5 by default. Raw scores have no
            default.
        groups: The groups of a metric that has its own, such as "group_auc".

    Returns:
        The difference, its interval, the test's statistic and p-value, and the method's name. The statistic is the
        difference over its standard error, which for McNemar is taken under the null hypothesis.

    Examples:
        >>> found = compare("accuracy", [1] * 8 + [0] * 2, [1] * 8 + [0] * 2, [0] * 7 + [1, 0, 0], method="mcnemar")
        >>> found.difference, round(found.p_value, 4)
        (0.7, 0.0156)
    """
    require_option("method", method, ("auto", "delong", "bootstrap", "mcnemar"))
    design = Design(level, method, n_resamples, weight_type, random_state, progress)
    design.level = two_sided_level(design.level, alternative)
    metrics, named = resolve_all([metric]), {"b": ("y_pred_b", y_pred_b), "a": ("y_pred_a", y_pred_a)}
    given = Arguments(
        y_true,
        named,
        task,
        pos_label,
        labels,
        from_logits,
        raw_scores,
        threshold,
        sample_weight,
        None,
        groups,
        clusters,
    )
    with given.backend as backend:
        models = _read(backend, metrics, given, design)
        ((key, found),) = (
            Study(metrics, models, design).infer(intervals=False, alternative=alternative).comparisons["a"].items()
        )
        _warn_if_unreliable(key, found.method)
        return Comparison._make(presented(backend, tuple(found)))
