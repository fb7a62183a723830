"""The one reader: from the arguments of any entry point to `Predictions`.

It converts each argument, settles the task, lines up the shapes and the named columns, and then finds the classes.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.inputs import classes as finding
from gpueval.inputs import shapes
from gpueval.inputs.arrays import (
    canonical_csr,
    is_sparse,
    mismatch,
    numbers,
    reordered,
    require_countable,
    sparse_indicator,
    squeezed,
)
from gpueval.inputs.calls import Call, with_classes
from gpueval.inputs.groups import ordered_categories
from gpueval.inputs.headings import headings_of, label_columns, one_hot_classes
from gpueval.inputs.labels import as_objects, label_list, read_labels
from gpueval.inputs.predictions import Argument, Expected, Predictions
from gpueval.inputs.task import MULTILABEL, REGRESSION


def read(
    backend: Backend,
    expected: Expected,
    y_true: Any,
    y_preds: Mapping[str, Any],
    sample_weight: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    *,
    mask: Any = None,
    group: Array = None,
    headings: list[Any] | None = None,
    guess: bool = True,
) -> list[Predictions]:
    """Each model's predictions, with the same classes; none for an empty batch.

    `y_preds` has each model under the name that errors give it. `group` is each row's group as an integer. `mask`, and
    the `headings` of earlier batches, are for a batch of a stream.
    """
    call = lined_up(backend, expected, y_true, y_preds, sample_weight, labels, pos_label, mask, group, headings)
    return [] if call is None else with_classes(call, guess)


def lined_up(
    backend: Backend,
    expected: Expected,
    y_true: Any,
    y_preds: Mapping[str, Any],
    sample_weight: Any,
    labels: Any,
    pos_label: Any,
    mask: Any,
    group: Array,
    headings: list[Any] | None,
) -> Call | None:
    """All of `read` but finding the classes. An empty batch gives None."""
    tasks, truth = expected.tasks, convert(backend, expected, expected.names[0], y_true, is_truth=True)
    models = [convert(backend, expected, name, x) for name, x in y_preds.items()]
    if 0 in truth.values.shape and 0 in models[0].values.shape:
        return None
    if "ranking" in tasks and (len(tasks) == 1 or shapes.is_vector(truth.values) == shapes.is_vector(models[0].values)):
        if labels is not None or pos_label is not None:
            raise ValueError("A ranking task has no classes, so it takes neither labels nor pos_label.")
        rows = _ranking(backend, truth, models, sample_weight, mask, group, expected.ignore)
        return Call(backend, expected, "ranking", truth, models, rows, [False] * len(rows), None, None, None, True)
    if is_sparse(y_true) or any(map(is_sparse, y_preds.values())):
        truth, *models = _sparse_or_dense(backend, expected, [truth, *models], stay=mask is None)
    weight = None if sample_weight is None else numbers(backend, "sample_weight", sample_weight)
    labels = None if labels is None else label_list("labels", labels)

    kind = tasks[0] if len(tasks) == 1 else _kind(backend, expected, truth, models, weight, pos_label)
    if kind is None:
        kind = "multiclass"
        if not labels and all(finding.is_zero_or_one(backend, x) for x in (truth, *models)):
            kind, (truth, *models) = "binary", (x._replace(zero_or_one=True) for x in (truth, *models))
    if pos_label is not None and kind != "binary" and (pos_label != 1 or kind == "regression"):
        raise ValueError(f"pos_label is for a binary task, with one prediction a row, but this task is {kind}.")
    if kind == "multiclass" and truth.values.ndim == 2 and not expected.is_batch and expected.y_pred != "labels":
        (truth, *models), _ = _in_one_order(backend, [truth, *models], labels, None)
        truth, models, labels = _from_one_hot(backend, truth, models, weight, labels)

    masks = [] if mask is None else [Argument("mask", numbers(backend, "mask", mask), None, headings_of(mask))]
    if kind in ("multilabel", "regression") and truth.values.ndim == 2:
        sides, headings = _in_one_order(backend, [truth, *models, *masks], labels, headings)
        truth, models, masks = sides[0], sides[1 : len(models) + 1], sides[len(models) + 1 :]
    mask = masks[0].values if masks else None
    hard = [_holds_labels(backend, expected, kind, truth, model) for model in models]
    rows = [
        _line_up(backend, expected, kind, truth, *pair, weight, mask, group) for pair in zip(models, hard, strict=True)
    ]
    counts = weight is not None and backend.kind(weight) == "i"
    if counts and not (expected.is_batch and backend.defers):
        require_countable(backend, rows[0].weight)

    by_layout = not counts and (len(tasks) == 1 or (expected.y_pred != "either" and not expected.one_hot))
    return Call(backend, expected, kind, truth, models, rows, hard, labels, pos_label, headings, by_layout)


# Arguments


def convert(backend: Backend, expected: Expected, name: str, x: Any, is_truth: bool = False) -> Argument:
    """`y_true` or a model's predictions on the backend. They may have been converted for the host already."""
    if type(x) is Argument:
        return x._replace(values=backend.asarray(x.values))
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        values, names, headings, order = numbers(backend, name, x), None, None, list[Any]()
    elif is_sparse(x) and x.shape[1:] not in ((), (1,)):
        return Argument(name, x)
    else:
        numeric = expected.is_batch or expected.tasks == REGRESSION or (expected.y_pred == "scores" and not is_truth)
        values, names = (numbers(backend, name, x), None) if numeric else read_labels(backend, name, x)
        headings, order = (None, []) if type(x) is list else (headings_of(x), [] if numeric else ordered_categories(x))
    if expected.is_batch:
        if not values.ndim:
            raise ValueError(f"{name} needs an axis of rows, but it is a single value.")
    elif values.ndim != 1 or not values.shape[0]:
        squeezed_values = squeezed(name, values)
        values = values if expected.tasks == MULTILABEL else squeezed_values
        if names is not None and values.ndim == 2:
            raise ValueError(f"{name} has several columns, so it must hold numbers, but it holds text.")
    return Argument(name, values, names, headings, order)


def _sparse_or_dense(backend: Backend, expected: Expected, sides: list[Argument], stay: bool) -> list[Argument]:
    """All the sides as CSR matrices, if they are multilabel labels; otherwise all as arrays."""
    if stay and expected.sparse and backend.place == HOST.place and all(side.values.ndim == 2 for side in sides):
        scores = [x for x in sides[1:] if not is_sparse(x.values) and backend.kind(x.values) == "f"]
        if expected.y_pred == "labels" or not scores:
            matrices = [sparse_indicator(side.values) for side in sides]
            if all(matrix is not None for matrix in matrices):
                return [side._replace(values=matrix) for side, matrix in zip(sides, matrices, strict=True)]
    return [x._replace(values=numbers(backend, x.name, x.values)) if is_sparse(x.values) else x for x in sides]


def _in_one_order(
    backend: Backend, sides: list[Argument], labels: list[Any] | None, earlier: list[Any] | None
) -> tuple[list[Argument], list[Any] | None]:
    """The sides with their label or output columns matched by name, and those names."""
    if not any(side.headings for side in sides):
        return sides, earlier
    like_y_true = {side.name: side.headings for side in sides if side.values.shape == sides[0].values.shape}
    orders, names = label_columns(like_y_true, labels, earlier)
    return [side._replace(values=reordered(backend, side.values, orders.get(side.name))) for side in sides], names


def _from_one_hot(
    backend: Backend, truth: Argument, models: list[Argument], weight: Array, labels: list[Any] | None
) -> tuple[Argument, list[Argument], list[Any]]:
    """The arguments with `y_true` as class labels, and the class of each of its columns."""
    n, width = truth.values.shape
    codes = finding.one_hot_codes(backend, truth.values, shapes.over_rows(backend, "sample_weight", weight, (n,)))
    if codes is None:
        advice = "Labels come first, and then scores." if models[0].values.ndim == 1 else "Is the task multilabel?"
        raise ValueError(f"A multiclass {truth.name} has one label a row, or a single 1 in each row of zeros. {advice}")
    if labels and len(labels) != width:
        raise ValueError(f"{truth.name} has {width} columns, but labels has {len(labels)} classes.")
    if not labels:
        as_numbers = any(x.names is None and x.values.ndim == 1 for x in models)
        labels = one_hot_classes(truth.headings, as_numbers=as_numbers)
    names = None if not labels else as_objects(labels)
    return Argument(truth.name, codes, names), [x._replace(headings=None) for x in models], labels or list(range(width))


def _ranking(
    backend: Backend, truth: Argument, models: list[Argument], weight: Any, mask: Any, group: Array, ignore: int | None
) -> list[Rows]:
    """A matrix has a row for each query, and its relevances stay sparse. A vector or a column has one for each item."""
    if truth.names is not None:
        raise ValueError(f"{truth.name} is each item's relevance, so it must hold numbers, but it holds text.")
    masks = [] if mask is None else [Argument("mask", numbers(backend, "mask", mask), None, headings_of(mask))]
    others = [
        x._replace(values=numbers(backend, x.name, x.values)) if is_sparse(x.values) else x for x in models
    ] + masks
    truth = truth._replace(values=canonical_csr(truth.values)) if is_sparse(truth.values) else truth
    sides = [x._replace(values=squeezed(x.name, x.values)) for x in (truth, *others)]
    if sides[0].values.ndim == 2:
        sides, _ = _in_one_order(backend, sides, None, None)
    y_true, mask, cells = sides[0].values, sides.pop().values if masks else None, None
    if masks and mask.ndim == 2 and mask.shape == y_true.shape:
        mask, cells = None, mask
    weight = None if weight is None else numbers(backend, "sample_weight", weight)
    per_row = {"sample_weight": weight, "mask": mask, "groups": group}
    weight, mask, group = (shapes.over_rows(backend, name, x, tuple(y_true.shape[:1])) for name, x in per_row.items())
    found = []
    for model in sides[1:]:
        if model.values.shape != y_true.shape:
            raise mismatch((truth.name, model.name), y_true, model.values)
        found.append(Rows(y_true, model.values, weight, mask, group, cells, ignore, names=(truth.name, model.name)))
    return found


# The task


def _kind(
    backend: Backend,
    expected: Expected,
    truth: Argument,
    models: list[Argument],
    weight: Array,
    pos_label: Any,
) -> str | None:
    """Whichever of the expected tasks the arguments fit. None if they are labels, whose classes must decide."""
    tasks = expected.tasks
    if "ranking" in tasks:  # whose arguments are alike in shape, as these are not
        return "multiclass"
    if truth.values.ndim == 2 and "regression" not in tasks:
        if "multilabel" not in tasks:
            return tasks[-1]
        if expected.one_hot and "multiclass" in tasks:
            weight = shapes.over_rows(backend, "sample_weight", weight, truth.values.shape[:1])
            return "multilabel" if finding.one_hot_codes(backend, truth.values, weight) is None else "multiclass"
        return "multilabel"
    if "multiclass" not in tasks or expected.y_pred == "labels":
        return tasks[0]
    if any(model.values.ndim > truth.values.ndim for model in models):
        return "multiclass"
    if pos_label is not None or expected.y_pred == "scores":
        return "binary"
    if "regression" in tasks and all(side.names is None for side in (truth, *models)):
        return "regression"
    declared = expected.from_logits or expected.raw_scores
    for model in models:
        if model.names is None and backend.kind(model.values) == "f" and (declared or _has_fractions(backend, model)):
            return "binary"
    return None


def _has_fractions(backend: Backend, side: Argument) -> bool:
    values = backend.widen_half(side.values)
    return bool(backend.xp.any(backend.xp.floor(values) < values))


def _holds_labels(backend: Backend, expected: Expected, kind: str, truth: Argument, model: Argument) -> bool:
    if expected.y_pred != "either" or kind == "regression":
        return expected.y_pred == "labels"
    values = model.values
    if model.names is not None or is_sparse(values):
        return True
    if kind != "multiclass":
        return backend.kind(values) == "b" or (backend.kind(values) != "f" and not expected.raw_scores)
    has_no_class_axis = math.prod(values.shape) <= math.prod(truth.values.shape)
    return shapes.is_vector(values) or (has_no_class_axis and backend.kind(values) != "f")


# Shapes


def _line_up(
    backend: Backend,
    expected: Expected,
    kind: str,
    truth: Argument,
    model: Argument,
    hard: bool,
    weight: Array,
    mask: Array,
    group: Array,
) -> Rows:
    """The rows, with any axis of classes, labels or outputs last."""
    y_true, y_pred, names = truth.values, model.values, (truth.name, model.name)
    class_axis, ignore, cells = expected.class_axis, expected.ignore, None
    if kind == "multiclass" and not hard:
        y_true, y_pred = shapes.class_scores(backend, names, y_true, y_pred, class_axis)
    elif kind == "multilabel":
        if y_true.shape != y_pred.shape or y_true.ndim < 2:
            hint = "Pass predicted labels, not scores." if hard and y_true.ndim < y_pred.ndim else ""
            raise mismatch(names, y_true, y_pred, hint or "Both need a column for each label.")
    elif y_true.ndim != 1 or y_true.shape != y_pred.shape:
        y_true, y_pred = shapes.same_shape(names, y_true, y_pred, class_axis, _advice(expected, kind, y_true, y_pred))
    axes = y_true.ndim
    if kind == "multilabel" or (kind == "regression" and (axes == 2 or (axes > 2 and class_axis is not None))):
        axes, ignore = axes - 1, None  # the task ignores single cells instead
        if mask is not None and mask.shape == y_true.shape:
            cells, mask = shapes.moved_last(backend, mask, class_axis), None
        y_true, y_pred = (shapes.moved_last(backend, x, class_axis) for x in (y_true, y_pred))
        if kind == "regression" and y_true.shape[-1] == 1:
            mask = mask if cells is None else cells[..., 0]
            y_true, y_pred, cells, ignore = y_true[..., 0], y_pred[..., 0], None, expected.ignore
    if axes > 1 and not expected.is_batch:
        raise mismatch(names, y_true, y_pred, f"This metric or task takes one label a row. {expected.advice}")
    if weight is not None or mask is not None or group is not None:
        shape = tuple(y_true.shape[:axes])
        weight = shapes.over_rows(backend, "sample_weight", weight, shape)
        mask, group = shapes.over_rows(backend, "mask", mask, shape), shapes.over_rows(backend, "groups", group, shape)
    return Rows(y_true, y_pred, weight, mask, group, cells, ignore, axes, None, names)


def _advice(expected: Expected, kind: str, y_true: Array, y_pred: Array) -> str:
    if kind == "regression":
        return ""
    if y_true.ndim > y_pred.ndim:
        return f"Labels come first, with one label a row: for one-hot labels, pass {expected.names[0]}.argmax(-1)."
    if kind == "binary" and expected.y_pred != "labels":
        return f"Pass the positive class's score alone. {expected.advice}"
    return "Pass predicted labels, not scores."
