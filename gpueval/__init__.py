"""Evaluate models where their outputs already are."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpueval import metrics
from gpueval.backends.numpy.threads import get_num_threads, set_num_threads
from gpueval.checks import UndefinedMetricWarning
from gpueval.compiling import never_compile
from gpueval.evaluator import Evaluator
from gpueval.metrics.own_counts import metric_of_counts
from gpueval.specs.naming import Metric, metric
from gpueval.specs.over_groups import mean_over_groups
from gpueval.specs.own import mean_metric, metric_of_means
from gpueval.specs.scorer import Scorer, scorer

if TYPE_CHECKING:
    from gpueval import model_selection, plot
    from gpueval.report import Report, evaluate
    from gpueval.stats import Comparison, Interval, compare, confidence_interval

__all__ = [
    "Comparison",
    "Evaluator",
    "Interval",
    "Metric",
    "Report",
    "UndefinedMetricWarning",
    "compare",
    "confidence_interval",
    "evaluate",
    "get_num_threads",
    "mean_metric",
    "mean_over_groups",
    "metric",
    "metric_of_counts",
    "metric_of_means",
    "metrics",
    "model_selection",
    "plot",
    "scorer",
    "set_num_threads",
]


# Loaded on first use, which keeps `import gpueval` light.
_LATE_MODULES = ("model_selection", "plot")
_LATE_NAMES = {"Report": "report", "evaluate": "report"}
_LATE_NAMES |= dict.fromkeys(["Comparison", "Interval", "compare", "confidence_interval"], "stats")


def __getattr__(name: str) -> Any:
    if name in _LATE_MODULES:
        return import_module(f"gpueval.{name}")
    if name in _LATE_NAMES:
        return globals().setdefault(name, getattr(import_module(f"gpueval.{_LATE_NAMES[name]}"), name))
    raise AttributeError(f"module 'gpueval' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


never_compile(__getattr__, Scorer, *map(globals().get, __all__))
