"""Intervals and paired tests."""

from gpueval.compiling import never_compile
from gpueval.stats.functions import compare, confidence_interval
from gpueval.stats.results import Comparison, Interval

__all__ = ["Comparison", "Interval", "compare", "confidence_interval"]
never_compile(*map(globals().get, __all__))
