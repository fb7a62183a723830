"""A batch of a known task, in any of the shapes that models give, as `Rows`. Only shapes and dtypes are checked."""

from typing import Any

from gpueval.backends import Array, Backend, Rows
from gpueval.inputs.arrays import mismatch, numbers

_NAMES = ("y_true", "y_pred")


def _class_axis(y_pred: Array, class_axis: int | None) -> int:
    if class_axis is None:
        if y_pred.ndim > 2:
            raise ValueError(
                f"y_pred has shape {tuple(y_pred.shape)}, so class_axis must say which axis holds the classes: "
                "1 for segmentation, -1 for tokens."
            )
        class_axis = -1
    if not -y_pred.ndim <= class_axis < y_pred.ndim:
        raise ValueError(f"class_axis={class_axis} is not an axis of y_pred, which has shape {tuple(y_pred.shape)}.")
    return class_axis % y_pred.ndim


def _moved_last(backend: Backend, x: Array, axis: int) -> Array:
    return x if axis == x.ndim - 1 else backend.xp.moveaxis(x, axis, -1)


def _without(x: Array, axis: int) -> Array:
    """`x` less an axis of length 1; unchanged if that axis is longer, or the only one."""
    return x[(*[slice(None)] * (axis % x.ndim), 0, ...)] if x.ndim > max(axis, 1) and x.shape[axis] == 1 else x


def _one_value_a_row(y_true: Array, y_pred: Array, class_axis: int | None, hint: str) -> tuple[Array, Array]:
    if y_true.shape != y_pred.shape:
        axis = -1 if class_axis is None else class_axis
        pair = (_without(y_true, axis), y_pred) if y_true.ndim > y_pred.ndim else (y_true, _without(y_pred, axis))
        if pair[0].shape != pair[1].shape:
            raise ValueError(f"{mismatch(_NAMES, y_true, y_pred)} {hint}".strip())
        y_true, y_pred = pair
    return (y_true[:, 0], y_pred[:, 0]) if y_true.ndim == 2 and y_true.shape[1] == 1 else (y_true, y_pred)


def _class_scores(backend: Backend, y_true: Array, y_pred: Array, class_axis: int | None) -> tuple[Array, Array]:
    if y_pred.ndim < 2:
        raise ValueError(
            f"A float y_pred is scores, and needs one for each class, but its shape is {tuple(y_pred.shape)}. "
            "Pass predicted labels as integers."
        )
    axis = _class_axis(y_pred, class_axis)
    labels, scores = (
        _without(y_true, axis) if y_true.ndim == y_pred.ndim else y_true,
        _moved_last(backend, y_pred, axis),
    )
    if labels.shape != scores.shape[:-1]:
        raise mismatch(_NAMES, y_true, y_pred)
    return labels, scores


def _over_rows(backend: Backend, name: str, x: Array, shape: tuple[int, ...]) -> Array:
    """`x`, which covers the leading axes of the rows, as a view that covers them all."""
    if x is None or x.shape == shape:
        return x
    given = tuple(x.shape)
    while x.ndim > 1 and x.shape[-1] == 1 and tuple(x.shape) != shape[: x.ndim]:
        x = x[..., 0]
    if not x.ndim or tuple(x.shape) != shape[: x.ndim]:
        raise ValueError(f"{name} has shape {given}, but the rows of y_true have shape {shape}.")
    return backend.xp.broadcast_to(x[(..., *[None] * (len(shape) - x.ndim))], shape)


def read_batch(
    backend: Backend,
    task: str,
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    mask: Any = None,
    group: Array = None,
    class_axis: int | None = None,
    ignore: int | None = None,
    integer_scores: bool = False,
) -> tuple[Rows | None, bool]:
    """The rows, or None if there are none; and whether the predictions are labels rather than scores or values."""
    y_true, y_pred = numbers(backend, "y_true", y_true), numbers(backend, "y_pred", y_pred)
    if not (y_true.ndim and y_pred.ndim):
        raise ValueError(f"{mismatch(_NAMES, y_true, y_pred)} Both need an axis of rows.")
    if 0 in y_true.shape and 0 in y_pred.shape:
        return None, False
    hard = backend.kind(y_pred) != "f" and task != "regression" and not integer_scores
    if mask is not None:
        mask = numbers(backend, "mask", mask)
    cells, axes = None, None
    if task == "multiclass" and not hard:
        y_true, y_pred = _class_scores(backend, y_true, y_pred, class_axis)
    elif task == "multiclass":
        y_true, y_pred = _one_value_a_row(y_true, y_pred, class_axis, "An integer y_pred is predicted labels.")
    elif task == "binary":
        y_true, y_pred = _one_value_a_row(y_true, y_pred, class_axis, "Pass the positive class's score alone.")
    else:
        if task == "regression":
            y_true, y_pred = _one_value_a_row(y_true, y_pred, class_axis, "")
        elif y_true.shape != y_pred.shape or y_true.ndim < 2:
            raise ValueError(f"{mismatch(_NAMES, y_true, y_pred)} Both need a column for each label.")
        if task == "multilabel" or y_true.ndim == 2 or (y_true.ndim > 2 and class_axis is not None):
            axis, axes, ignore = _class_axis(y_pred, class_axis), y_true.ndim - 1, None  # `Task` ignores single cells
            if mask is not None and mask.shape == y_true.shape:
                cells, mask = _moved_last(backend, mask, axis), None
            y_true, y_pred = _moved_last(backend, y_true, axis), _moved_last(backend, y_pred, axis)
            if task == "regression" and y_true.shape[-1] == 1:
                y_true, y_pred, cells, mask = (
                    y_true[..., 0],
                    y_pred[..., 0],
                    None,
                    mask if cells is None else cells[..., 0],
                )
    axes = axes or y_true.ndim
    if sample_weight is not None or mask is not None or group is not None:
        shape = tuple(y_true.shape[:axes])
        weight = None if sample_weight is None else numbers(backend, "sample_weight", sample_weight)
        sample_weight = _over_rows(backend, "sample_weight", weight, shape)
        mask, group = _over_rows(backend, "mask", mask, shape), _over_rows(backend, "groups", group, shape)
    return Rows(y_true, y_pred, sample_weight, mask, group, cells, ignore, axes), hard
