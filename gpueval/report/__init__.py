"""`evaluate`, and the report that it returns."""

from gpueval.compiling import never_compile
from gpueval.report.evaluation import evaluate
from gpueval.report.report import Report

__all__ = ["Report", "evaluate"]
never_compile(*map(globals().get, __all__))
