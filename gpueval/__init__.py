"""Evaluate models where their outputs already are."""

from gpueval.backends.numpy.threads import get_num_threads, set_num_threads
from gpueval.checks import UndefinedMetricWarning

__all__ = ["UndefinedMetricWarning", "get_num_threads", "set_num_threads"]
