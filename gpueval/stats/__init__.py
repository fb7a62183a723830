"""Intervals and paired tests."""

from gpueval.stats.functions import compare, confidence_interval
from gpueval.stats.results import Comparison, Interval

__all__ = ["Comparison", "Interval", "compare", "confidence_interval"]
