"""An `Evaluator` as the `compute_metrics` of the Hugging Face `Trainer`."""

import weakref
from collections.abc import Callable
from typing import Any

from gpueval.backends import locate
from gpueval.compiling import never_compile
from gpueval.evaluator import Evaluator
from gpueval.evaluator.flat import for_logging
from gpueval.inputs.arrays import numbers
from gpueval.integrations.extras import installed

with installed("transformers[torch]>=4.46"):
    from accelerate.state import GradientState
    from transformers import EvalPrediction

__all__ = ["compute_metrics"]

_PADDING = -100  # what the Trainer pads with, and what its collators mark as not to be predicted


def compute_metrics(evaluator: Evaluator, shift: bool = False) -> Callable[..., dict[str, float]]:
    """A function for `Trainer(compute_metrics=...)`, with or without `batch_eval_metrics`.

    Labels of -100 are left out. Of several model outputs the first is used. Two logits a row, in a binary task, become
    the positive class's log odds. `evaluator` gives the configuration and is left as it is. Nothing is synchronised,
    because the Trainer has gathered the ranks' rows already.

    Args:
        evaluator: The metrics and the task.
        shift: Score position t of the predictions against label t + 1, as a causal language model needs.

    Returns:
        The function, which gives a float for each metric, or for each value of one that has several.

    Examples:
        >>> import numpy as np
        >>> function = compute_metrics(Evaluator(["accuracy"], task="binary", from_logits=True))
        >>> function(EvalPrediction(np.array([[2.0, 1.0], [0.0, 3.0], [1.0, 0.0]]), np.array([0, 1, -100])))
        {'accuracy': 1.0}
    """
    if not isinstance(evaluator, Evaluator):
        raise ValueError(f"evaluator must be a gpueval.Evaluator; got {type(evaluator).__name__}.")
    if evaluator.window or evaluator.means:
        raise ValueError(
            "The Trainer scores a whole evaluation and supplies no values, so window and means are refused."
        )
    return _ComputeMetrics(evaluator, shift)


class _ComputeMetrics:
    def __init__(self, evaluator: Evaluator, shift: bool) -> None:
        class_axis = -1 if shift and evaluator.class_axis is None else evaluator.class_axis
        self.evaluator, self.shift = evaluator._like(sync=False, class_axis=class_axis), shift
        self.loader: weakref.ref[Any] | None = None  # of the evaluation under way

    def __call__(self, prediction: EvalPrediction, compute_result: bool = True) -> dict[str, float]:
        active = GradientState().active_dataloader
        if self.loader is not None and self.loader() is not active:  # an evaluation was interrupted
            self.evaluator.reset()
        self.loader = None if active is None or compute_result else weakref.ref(active)
        labels, outputs = prediction.label_ids, prediction.predictions
        try:
            # With eval_do_concat_batches=False, both are lists of batches.
            for batch in zip(labels, outputs, strict=True) if isinstance(labels, list) else [(labels, outputs)]:
                self._update(*batch)
            return for_logging(self.evaluator, self.evaluator.compute(reset=True)) if compute_result else {}
        except BaseException:
            self.evaluator.reset()
            raise

    def _update(self, labels: Any, outputs: Any) -> None:
        if isinstance(labels, tuple):
            raise ValueError(f"The model has {len(labels)} kinds of label. Pass an EvalPrediction of one of them.")
        evaluator, y_pred = self.evaluator, outputs[0] if isinstance(outputs, (tuple, list)) else outputs
        if self.shift:
            if min(labels.ndim, y_pred.ndim) < 2:
                raise ValueError(f"shift=True needs an axis of tokens, but the labels' shape is {tuple(labels.shape)}.")
            labels, y_pred = labels[:, 1:], y_pred[:, :-1]
        two_logits = evaluator.from_logits and y_pred.shape[-1] == 2 and y_pred.shape != labels.shape
        if evaluator.task == "binary" and two_logits and evaluator.class_axis in (None, -1):
            y_pred = _log_odds(y_pred)
        if evaluator.task != "regression":
            mask = None if "uint" in str(labels.dtype) else labels != _PADDING  # torch would wrap -100 round to 156
        elif labels.ndim > 1 and labels.shape == y_pred.shape and labels.shape[1] > 1:
            mask = (labels != _PADDING) | (y_pred != _PADDING)  # -100 may be a real target; padding is in both
        else:
            mask = None
        evaluator.update(labels, y_pred, mask=mask)


def _log_odds(logits: Any) -> Any:
    with locate(logits) as backend:
        wide = backend.ops.wide(backend.widen_half(numbers(backend, "y_pred", logits)))
        return backend.hand_back(wide[..., 1] - wide[..., 0])


never_compile(compute_metrics, _ComputeMetrics)
