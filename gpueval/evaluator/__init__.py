"""Metrics accumulated over the batches of a training loop."""

from gpueval.evaluator.evaluator import Evaluator

__all__ = ["Evaluator"]
