"""Metrics by name, with their options."""

from __future__ import annotations

import copy
import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from gpueval.inputs.arrays import on_host
from gpueval.inputs.task import Task
from gpueval.specs.plain_function import PlainFunction, spec_of
from gpueval.specs.spec import REQUIRED, SPECS, MetricSpec
from gpueval.typing import Label

_MEANS_OVER_CLASSES = ("iou", "dice")  # as these names are used in segmentation
_SUFFIXES: dict[str, dict[str, Any]] = {
    **{average: {"average": average} for average in ("macro", "micro", "weighted", "samples")},
    "per_class": {"average": None},
    "ovr": {"multi_class": "ovr"},
    "ovo": {"multi_class": "ovo"},
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric with chosen options, as `gpueval.metric` and `gpueval.mean_metric` give it."""

    name: str  # its key in results, unless a mapping gives another
    spec: MetricSpec
    options: Mapping[str, Any] = field(default_factory=dict)
    pos_label: Label | None = None
    remake: Callable[[], Metric] | None = None  # of a user's own metric, which no name can look up
    fingerprint: Callable[[Task], str] | None = None  # tells a user's functions apart in stored states
    needs_rows: bool = False  # is it a plain function, which no summary can stand in for?

    @property
    def greater_is_better(self) -> bool | None:
        return self.spec.greater_is_better

    def options_for(self, kind: str) -> dict[str, Any]:
        """The formula's options in a kind of task."""
        if kind not in self.spec.tasks:
            raise ValueError(f"{self.name} is a metric for {' or '.join(self.spec.tasks)} tasks, not for {kind}.")
        by_class = self.name in _MEANS_OVER_CLASSES and kind != "binary" and self.remake is None
        return {"average": "macro", **self.options} if by_class else dict(self.options)

    def option(self, name: str, kind: str) -> Any:
        """The value that an option has, given or by default; `...` if the metric has no such option."""
        return self.options_for(kind).get(name, self.spec.options.get(name, ...))

    @property
    def _all_options(self) -> dict[str, Any]:
        return {**self.options, **({} if self.pos_label is None else {"pos_label": self.pos_label})}

    def __repr__(self) -> str:
        return f"metric({self.spec.name!r}{''.join(f', {name}={x!r}' for name, x in self._all_options.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.remake is None:
            return partial(metric, self.name, **self._all_options), ()
        return _explained(self.remake, self.name), ()


def _explained(remake: Callable[[], Metric], name: str) -> Callable[[], Metric]:
    """`remake`; or, if `pickle` will refuse it, the same under a name that says what to do, which its error quotes.

    Raising here instead would also stop `copy.deepcopy` and cloudpickle, which can take any function.
    """
    try:
        pickle.dumps(remake)
    except (pickle.PicklingError, AttributeError, TypeError):

        def local() -> Metric:
            return remake()

        local.__qualname__ = f"<locals>.{name}: define its functions at the top of a module, or save state_dict()"
        return local
    return remake


MetricLike: TypeAlias = str | Metric | PlainFunction
MetricsLike: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]


def _parse(name: str) -> tuple[MetricSpec, dict[str, Any]] | None:
    if top := re.fullmatch(r"top_?(\d+)_accuracy", name):
        return SPECS["top_k_accuracy"], {"k": int(top[1])}
    if (at := re.fullmatch(r"(\w+)@(\d+)", name)) and (spec := SPECS.get(f"{at[1]}_at_k") or SPECS.get(at[1])):
        return (spec, {"k": int(at[2])}) if "k" in spec.options else None
    if name in SPECS:
        return SPECS[name], {}
    for suffix, options in _SUFFIXES.items():
        stem = _parse(name.removesuffix(f"_{suffix}")) if name.endswith(f"_{suffix}") else None
        if stem and options.keys() <= stem[0].options.keys() - stem[1].keys():
            return stem[0], stem[1] | options
    return None


def _unknown(name: str) -> ValueError:
    from difflib import get_close_matches

    stems = [*SPECS, "top5_accuracy", "precision@10", "recall@10", "hit_rate@10", "ndcg@10"]
    names = stems + [longer for stem in stems for suffix in _SUFFIXES if _parse(longer := f"{stem}_{suffix}")]
    nearest = get_close_matches(name.lower().removesuffix("_score"), names, n=4, cutoff=0.4)
    return ValueError(f"No metric is named {name!r}. The nearest are: {', '.join(nearest or stems[:4])}.")


def _owned(name: str, value: Any) -> Any:
    """A copy of an option, which its owner can no longer change."""
    if isinstance(value, Mapping):
        return {key: _owned(name, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_owned(name, item) for item in value)
    return on_host(name, value).copy()[()] if hasattr(value, "__dlpack__") else copy.deepcopy(value)


def key_of(function: object, otherwise: str) -> str:
    """The key in results of a metric that is made from a user's function."""
    function = function.func if isinstance(function, partial) else function
    return getattr(function, "__name__", "<lambda>").replace("<lambda>", otherwise)


def _of_function(function: PlainFunction, greater_is_better: Any = None, **options: object) -> Metric:
    key, remake = key_of(function, "function"), partial(_of_function, function, greater_is_better, **options)
    return Metric(key, spec_of(partial(function, **options), key, greater_is_better), remake=remake, needs_rows=True)


def metric(name: str | PlainFunction, **options: object) -> Metric:
    """A named metric with options, for wherever a name goes.

    Args:
        name: The name of the metric's function less "_score", such as "roc_auc"; a short name, such as "rmse"; or
            either with an average, such as "f1_macro"; or a retrieval metric with its k, such as "recall@10". Or a
            plain function `f(y_true, y_pred)`, for where all the rows are at hand.
        **options: The options of that function, such as `beta`, and `pos_label`. They are copied. With a plain
            function, `greater_is_better` gives its direction, for scorers and verdicts.

    Returns:
        The metric, for `Evaluator`, `evaluate`, intervals, tests and scorers.

    Examples:
        >>> metric("fbeta_macro", beta=2)
        metric('fbeta', average='macro', beta=2)
    """
    if callable(name):
        return _of_function(name, **{key: _owned(key, value) for key, value in options.items()})
    if not (parsed := _parse(str(name))):
        raise _unknown(str(name))
    spec, implied = parsed
    pos_label = options.pop("pos_label", None)
    for option in options:
        if option in implied and implied[option] != options[option]:
            raise ValueError(f"{name} already means {option}={implied[option]!r}.")
        if option not in spec.options:
            raise ValueError(f"{name} has no option {option!r}; it has: {', '.join(spec.options) or 'none'}.")
    if missing := [
        key for key, default in spec.options.items() if default is REQUIRED and key not in implied | options
    ]:
        raise ValueError(f"{name} needs the option {missing[0]}: write gpueval.metric({name!r}, {missing[0]}=...).")
    return Metric(name, spec, implied | {key: _owned(key, value) for key, value in options.items()}, pos_label)


def resolve(name: MetricLike) -> Metric:
    if isinstance(name, Metric):
        return name
    if not (isinstance(name, str) or callable(name)):
        raise ValueError(f"A metric is a name, gpueval.metric(...) or the like, or a function; got {name!r}.")
    return metric(name)


def resolve_all(metrics: MetricsLike) -> dict[str, Metric]:
    """Each metric under its key in the results."""
    if isinstance(metrics, Mapping):
        resolved = {key: resolve(name) for key, name in metrics.items()}
    else:
        names = metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
        listing = [resolve(name) for name in names]
        resolved = {one.name: one for one in listing}
        if len(resolved) < len(listing):
            raise ValueError("Two metrics have the same name. Pass a mapping, to give each a key of its own.")
    if not resolved or not all(isinstance(key, str) for key in resolved):
        raise ValueError("metrics must hold at least one metric, and its keys must be strings.")
    return resolved
