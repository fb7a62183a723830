"""Plots of one model, or of `{name: y_pred}` side by side. Each returns its matplotlib Axes.

The rows are reduced where they are, to a few thousand points at most. matplotlib comes with the `plot` extra.
"""

from gpueval.compiling import never_compile
from gpueval.plot.functions import calibration, confusion_matrix, cost, gain, ks, lift, precision_recall, residuals, roc

__all__ = ["calibration", "confusion_matrix", "cost", "gain", "ks", "lift", "precision_recall", "residuals", "roc"]
never_compile(*map(globals().get, __all__))
