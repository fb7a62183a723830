"""The reader's last step: from a call whose arguments are lined up to `Predictions`, by finding the classes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from gpueval.backends import Array, Backend, Rows
from gpueval.inputs import classes as finding
from gpueval.inputs.arrays import reordered
from gpueval.inputs.headings import class_columns, label_columns
from gpueval.inputs.predictions import Argument, Expected, Predictions
from gpueval.inputs.task import Task


class Call(NamedTuple):
    """The converted arguments of one call."""

    backend: Backend
    expected: Expected
    kind: str
    truth: Argument
    models: list[Argument]
    rows: list[Rows]  # for each model, with the labels as they were given
    hard: list[bool]  # for each model, are its predictions labels?
    labels: list[Any] | None
    pos_label: Any
    headings: list[Any] | None
    by_layout: bool  # has no value been looked at so far?


def with_classes(call: Call, guess: bool = True) -> list[Predictions]:
    """Each model's predictions."""
    if call.kind == "binary":
        return _binary(call, guess and call.expected.guess)
    if call.kind == "multiclass":
        return _multiclass(call, guess and call.expected.guess)
    if call.kind == "ranking":
        return [Predictions(call.backend, Task("ranking", 1), range(1), rows, by_layout=True) for rows in call.rows]
    return _columns(call)


def _predictions(
    call: Call, classes: Sequence[Any], rows: list[Rows], observed: bool = False, first: int = 0, **more: Any
) -> list[Predictions]:
    expected, width = call.expected, len(classes)
    return [
        Predictions(
            call.backend,
            Task(call.kind, width, expected.from_logits, 0.5, hard, first, None, expected.raw_scores, observed),
            classes,
            own,
            **more,
        )
        for own, hard in zip(rows, call.hard, strict=True)
    ]


def _exactly(find: Callable[[Call, bool], list[Predictions]], call: Call) -> Predictions:
    return find(call, False)[0]


def _with_codes(call: Call, rows: list[Rows], codes: list[Array]) -> list[Rows]:
    """The rows with the codes of `y_true`, and then of each model that holds labels."""
    predicted = iter(codes[1:])
    return [
        Rows._make((codes[0], next(predicted) if hard else own.y_pred, *own[2:]))
        for own, hard in zip(rows, call.hard, strict=True)
    ]


def _sides_with_labels(call: Call) -> list[Argument]:
    return [call.truth, *(model for model, hard in zip(call.models, call.hard, strict=True) if hard)]


def _binary(call: Call, guess: bool) -> list[Predictions]:
    backend, expected, _, truth, models, rows, hard, labels, pos_label, _, _ = call
    if expected.is_batch:
        return _predictions(call, (0, 1), rows, by_layout=call.by_layout)
    if guess and truth.names is None and labels is None and pos_label in (None, 1):
        return _predictions(
            call, (0, 1), rows, without_guess=partial(_exactly, _binary, call), by_layout=call.by_layout
        )
    weight = rows[0].weight
    classes, codes = finding.binary_classes(backend, expected, _sides_with_labels(call), weight, labels, pos_label)
    if expected.y_pred == "either" and not (expected.from_logits or expected.raw_scores):
        now_hard = [own or finding.floats_are_labels(backend, x, classes) for x, own in zip(models, hard, strict=True)]
        if now_hard != hard:
            return _binary(call._replace(hard=now_hard), guess)
    return _predictions(call, classes, _with_codes(call, rows, codes))


def _multiclass(call: Call, guess: bool) -> list[Predictions]:
    backend, expected, _, truth, models, rows, hard, labels, _, headings, _ = call
    order = finding.declared_order(truth.order or models[0].order, labels)
    classes: Sequence[Any]
    if expected.is_batch:
        classes = range(rows[0].width)  # of predicted labels, only the stream knows how many classes there are
    elif span := expected.guess and hard[0] and not order and _range(call, guess):
        unseen = call.by_layout and guess and rows[0].weight is None and rows[0].shape[0] <= finding.FEW_ROWS
        retry = partial(_exactly, _multiclass, call) if guess else None
        return _predictions(call, span, rows, True, span.start, is_range=True, without_guess=retry, by_layout=unseen)
    else:
        scores = [model for model, own in zip(models, hard, strict=True) if not own]
        classes, codes = finding.multiclass_classes(
            backend, expected, _sides_with_labels(call), scores, rows[0].weight, labels
        )
        rows = _with_codes(call, rows, codes)
    unmatched = {}
    for place, model in enumerate(models):
        if model.headings and not hard[place]:
            if columns := class_columns(model.name, model.headings, classes):
                rows[place] = rows[place]._replace(y_pred=reordered(backend, rows[place].y_pred, columns))
            else:
                unmatched[model.name] = model.headings
    if unmatched:  # Columns that name no class are read by position, so every model and batch must have one order.
        _, headings = label_columns({truth.name: None, **unmatched}, None, headings)
    observed = not expected.is_batch and all(hard) and (not labels or expected.all_pairs)
    found = _predictions(
        call, classes, rows, observed, headings=headings, by_layout=call.by_layout and expected.is_batch
    )
    return [one._replace(task=one.task._replace(order=order)) for one in found] if order else found


def _range(call: Call, guess: bool) -> range | None:
    backend, (rows,) = call.backend, call.rows
    if (
        call.truth.names is not None
        or call.models[0].names is not None
        or (call.labels and not call.expected.all_pairs)
    ):
        return None
    if rows.weight is not None and not backend.extent(rows.weight)[0] > 0:
        return None  # counting skips rows of zero weight, but their labels are classes all the same
    return finding.range_of_labels(backend, rows, call.expected.all_pairs, guess)


def _columns(call: Call) -> list[Predictions]:
    kind, labels, width = call.kind, call.labels, call.rows[0].width
    if labels is not None and (kind == "regression" or len(labels) != width):
        raise ValueError(f"labels names classes or label columns, and does not fit this {kind} task of width {width}.")
    found = _predictions(call, labels or range(width), call.rows, headings=call.headings, by_layout=call.by_layout)
    if kind == "regression" and call.headings and not call.expected.is_batch:
        return [one._replace(task=one.task._replace(outputs=tuple(call.headings))) for one in found]
    return found
