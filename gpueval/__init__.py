"""Evaluate models where their outputs already are."""

from importlib import import_module
from typing import Any

from gpueval import metrics, plot
from gpueval.backends.numpy.threads import get_num_threads, set_num_threads
from gpueval.checks import UndefinedMetricWarning
from gpueval.evaluator import Evaluator
from gpueval.metrics.naming import mean_metric, metric
from gpueval.metrics.scorer import scorer
from gpueval.report import Report, evaluate
from gpueval.stats import Comparison, Interval, compare, confidence_interval

__all__ = [
    "Comparison",
    "Evaluator",
    "Interval",
    "Report",
    "UndefinedMetricWarning",
    "compare",
    "confidence_interval",
    "evaluate",
    "get_num_threads",
    "mean_metric",
    "metric",
    "metrics",
    "model_selection",
    "plot",
    "scorer",
    "set_num_threads",
]


def __getattr__(name: str) -> Any:
    if name == "model_selection":  # on first use, which keeps `import gpueval` light
        return import_module("gpueval.model_selection")
    raise AttributeError(f"module 'gpueval' has no attribute {name!r}")
