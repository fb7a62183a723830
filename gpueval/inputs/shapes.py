"""Labels, predictions and per-row values lined up by their shapes. No value is looked at."""

from gpueval.backends import Array, Backend
from gpueval.inputs.arrays import mismatch

Names = tuple[str, str]


def is_vector(x: Array) -> bool:
    return x.ndim == 1 or (x.ndim == 2 and x.shape[1] == 1)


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


def moved_last(backend: Backend, x: Array, class_axis: int | None) -> Array:
    """`x` with its axis of classes, labels or outputs at the end."""
    axis = _class_axis(x, class_axis)
    return x if axis == x.ndim - 1 else backend.xp.moveaxis(x, axis, -1)


def _without(x: Array, axis: int) -> Array:
    """`x` less an axis of length 1; unchanged if that axis is longer, or the only one."""
    return x[(*[slice(None)] * (axis % x.ndim), 0, ...)] if x.ndim > max(axis, 1) and x.shape[axis] == 1 else x


def same_shape(names: Names, y_true: Array, y_pred: Array, class_axis: int | None, hint: str) -> tuple[Array, Array]:
    """The two in one shape. An (n, 1) column is a vector, and a class axis of length 1 may be left out of either."""
    if y_true.shape != y_pred.shape:
        axis = -1 if class_axis is None else class_axis
        pair = (_without(y_true, axis), y_pred) if y_true.ndim > y_pred.ndim else (y_true, _without(y_pred, axis))
        if pair[0].shape != pair[1].shape:
            raise mismatch(names, y_true, y_pred, hint if y_true.ndim != y_pred.ndim else "")
        y_true, y_pred = pair
    return (y_true[:, 0], y_pred[:, 0]) if y_true.ndim == 2 and y_true.shape[1] == 1 else (y_true, y_pred)


def class_scores(
    backend: Backend, names: Names, y_true: Array, y_pred: Array, class_axis: int | None
) -> tuple[Array, Array]:
    """The labels, and scores that have one more axis: the classes, last."""
    if y_pred.ndim < 2:
        raise mismatch(names, y_true, y_pred, "A multiclass task needs a score for each class.")
    labels = _without(y_true, _class_axis(y_pred, class_axis)) if y_true.ndim == y_pred.ndim else y_true
    scores = moved_last(backend, y_pred, class_axis)
    if labels.shape != scores.shape[:-1]:
        one_hot = f"For one-hot labels, pass {names[0]}.argmax({-1 if class_axis is None else class_axis})."
        raise mismatch(names, y_true, y_pred, one_hot if y_true.shape == y_pred.shape else "")
    return labels, scores


def over_rows(backend: Backend, name: str, x: Array, shape: tuple[int, ...]) -> Array:
    """`x`, which covers the leading axes of the rows, as a view that covers them all."""
    if x is None or x.shape == shape:
        return x
    given = tuple(x.shape)
    while x.ndim > 1 and x.shape[-1] == 1 and tuple(x.shape) != shape[: x.ndim]:
        x = x[..., 0]
    if not x.ndim or tuple(x.shape) != shape[: x.ndim]:
        raise ValueError(f"{name} has shape {given}, but the rows of y_true have shape {shape}.")
    return x if x.shape == shape else backend.xp.broadcast_to(x[(..., *[None] * (len(shape) - x.ndim))], shape)
