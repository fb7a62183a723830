"""Evaluate models where their outputs already are."""

from gpueval import metrics
from gpueval.backends.numpy.threads import get_num_threads, set_num_threads
from gpueval.checks import UndefinedMetricWarning
from gpueval.evaluator import Evaluator
from gpueval.metrics.naming import mean_metric, metric
from gpueval.metrics.scorer import scorer
from gpueval.report import Report, evaluate

__all__ = [
    "Evaluator",
    "Report",
    "UndefinedMetricWarning",
    "evaluate",
    "get_num_threads",
    "mean_metric",
    "metric",
    "metrics",
    "scorer",
    "set_num_threads",
]
