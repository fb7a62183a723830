"""`evaluate`, and the report that it returns."""

from gpueval.report.evaluation import evaluate
from gpueval.report.report import Report

__all__ = ["Report", "evaluate"]
