"""True labels lined up with predictions: which class is positive, and which class each column is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.checks import BINARY, BadValue, Check, listed, warn
from gpueval.inputs.arrays import is_sparse, mismatch, numbers, per_row, squeezed, vector
from gpueval.inputs.labels import (
    Encoded,
    Labels,
    encode_classes,
    label_list,
    positions,
    read_label_pair,
    read_labels,
    renumber,
)

Result = TypeVar("Result")
Choice = Callable[[list[Any]], Any]  # picks the positive label from the ascending classes, or raises
_EITHER = Check("there are more than two labels", 1, 1)


def _sparse_indicator(name: str, x: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(x if is_sparse(x) else np.asarray(x))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if (bad := matrix.data[(matrix.data != 0) & (matrix.data != 1)]).size:
        raise BadValue(name, BINARY, bad[0])
    return matrix


def read_predicted(
    backend: Backend, y_true: Any, y_pred: Any, sample_weight: Any, names: tuple[str, str]
) -> tuple[Rows, np.ndarray | None]:
    """Rows of true and predicted labels in one shape; and for text, the names that their codes index."""
    if (is_sparse(y_true) or is_sparse(y_pred)) and np.shape(y_true)[1:] not in ((), (1,)):
        y_true, y_pred, text = _sparse_indicator(names[0], y_true), _sparse_indicator(names[1], y_pred), None
    else:
        (y_true, text), (y_pred, _) = read_label_pair(backend, names, y_true, y_pred)
    y_true, y_pred = squeezed(names[0], y_true), squeezed(names[1], y_pred)
    if y_true.shape != y_pred.shape:
        hint = " Pass predicted labels, not scores." if y_true.ndim < y_pred.ndim else ""
        raise ValueError(f"{mismatch(names, y_true, y_pred)}{hint}")
    if y_true.ndim == 2 and text is not None:
        raise _text_in_columns(names[0])
    return Rows(y_true, y_pred, per_row(backend, "sample_weight", sample_weight, y_true), names=names), text


def _text_in_columns(name: str) -> ValueError:
    return ValueError(f"{name} has several columns, so it must hold 0 and 1, but it holds text.")


def read_scored(
    backend: Backend, y_true: Any, y_score: Any, sample_weight: Any, name: str = "y_score", columns: Any = None
) -> tuple[Labels, Rows]:
    """The labels, and the rows with those labels' raw values. `columns` is the caller's `labels`."""
    labels = read_labels(backend, "y_true", y_true)
    truth, score = squeezed("y_true", labels.values), squeezed(name, numbers(backend, name, y_score))
    if truth.shape[0] != score.shape[0] or (truth.ndim == 2 and truth.shape != score.shape):
        raise mismatch(("y_true", name), truth, score)
    if truth.ndim == 2 and labels.names is not None:
        raise _text_in_columns("y_true")
    weight = per_row(backend, "sample_weight", sample_weight, truth)
    if score.ndim > truth.ndim and hasattr(y_score, "columns"):
        order = encode_classes(backend, "y_true", labels, weight).classes if columns is None else columns
        order, headings = label_list("labels", order), list(y_score.columns)
        if headings != order and set(headings) == set(order) and headings != list(range(len(headings))):
            raise ValueError(
                f"The columns of {name} are named {listed(headings)}, but would be read as {listed(order)}. "
                "Reorder them, or give their order as labels."
            )
    return labels, Rows(truth, score, weight, names=("y_true", name))


def declared(pos_label: Any, *, many: bool = True, absent: bool = False) -> Choice:
    """`pos_label`, which may be left out only for the labels {0, 1} and {-1, 1}.

    `many` allows further classes, which are all negative. `absent` allows a label that is not among several classes.
    """

    def choose(classes: list[Any]) -> Any:
        if len(classes) > 2 and (pos_label is None or not many):
            raise ValueError(f"y_true must have two classes here, but it has {len(classes)}: {listed(classes)}.")
        if pos_label is None:
            if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
                return 1
            raise ValueError(f"Pass pos_label to say which of the labels {listed(classes)} is the positive class.")
        if len(classes) > 1 and pos_label not in classes and not absent:
            raise ValueError(f"pos_label={pos_label!r} is not among the labels, which are {listed(classes)}.")
        return pos_label

    return choose


def declared_or_greatest(pos_label: Any) -> Choice:
    """scikit-learn's rule for AUC and log loss: with no `pos_label`, the greater of two labels is positive."""
    return lambda classes: declared(classes[-1] if pos_label is None else pos_label, many=False)(classes)


def two_of(backend: Backend, truth: Labels, rows: Rows, labels: list[Any], pos_label: Any) -> tuple[Any, Choice]:
    """The positive label and its choice, when `labels` lists the two classes behind one score a row."""
    if len(labels) != 2:
        raise ValueError(f"{rows.names[1]} has one column, for two classes, but labels lists {len(labels)}.")
    if unlisted := set(encode_classes(backend, "y_true", truth, rows.weight).classes.tolist()) - set(labels):
        raise ValueError(f"y_true holds {listed(list(unlisted))}, which labels does not list.")
    if pos_label is None and labels[0] > labels[1]:
        warn(f"One score a row is taken to be for the greater label, {labels[0]!r}, not the last listed.", UserWarning)
    positive = declared_or_greatest(pos_label)(sorted(labels))
    return positive, declared(positive)


@dataclass(frozen=True)
class _IsHigher:
    low: float
    high: float

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        higher = rows.y_true == self.high
        xp.require("y_true", _EITHER, higher | (rows.y_true == self.low))
        return (higher,)


def _two_classes(backend: Backend, labels: Labels) -> Encoded | None:
    """Exactly two whole labels, found without sorting or widening."""
    values = vector("y_true", labels.values)
    low, high = backend.extent(values)
    if backend.kind(values) == "b" or not (low < high and float(low).is_integer() and float(high).is_integer()):
        return None
    try:
        (higher,) = backend.map(_IsHigher(low, high), Rows(values))
    except BadValue:
        return None
    return Encoded(higher, np.array([low, high]) if labels.names is None else labels.names[[int(low), int(high)]])


def positives(backend: Backend, labels: Labels, weight: Array, choose: Choice) -> tuple[Array, list[Any]]:
    """Which rows are positive; and [negative label, positive label], with None where there is no one such label."""
    found = _two_classes(backend, labels)
    codes, classes = found or encode_classes(backend, "y_true", labels, weight)
    positive = choose(listing := classes.tolist())
    positive = positive.item() if hasattr(positive, "item") else positive
    others = [label for label in listing if label != positive]
    place = listing.index(positive) if positive in listing else -1
    if found and place >= 0:
        is_positive = codes if place else ~codes
    else:
        is_positive = backend.xp.astype(codes, backend.xp.int64, copy=False) == place
    return is_positive, [others[0] if len(others) == 1 else None, positive]


def with_binary_labels(
    backend: Backend, labels: Labels, rows: Rows, pos_label: Any, choose: Choice, run: Callable[[Rows, Any], Result]
) -> Result:
    """`run` on the rows with 0/1 labels, and on [negative label, positive label].

    Most labels are 0 and 1 already, so they are tried as they are: `run` checks them in its own pass.
    """
    if rows.y_true.ndim != 1 or rows.y_pred.ndim != 1:
        hint = "Pass one label a row, and the positive class's score alone."
        raise ValueError(f"{mismatch(rows.names, rows.y_true, rows.y_pred)} {hint}")
    if labels.names is None and (pos_label is None or pos_label == 1):
        try:
            return run(rows, [0, 1])
        except BadValue as error:
            if error.check != BINARY:
                raise
    is_positive, classes = positives(backend, labels, rows.weight, choose)
    return run(rows._replace(y_true=is_positive), classes)


def column_codes(backend: Backend, truth: Labels, rows: Rows, labels: Any) -> tuple[Rows, list[Any]]:
    """The rows with each label as the number of its score column, and each column's class."""
    codes, classes = encode_classes(backend, "y_true", truth, rows.weight)
    wanted, (_, name), width = classes.tolist(), rows.names, rows.y_pred.shape[1]
    if labels is not None:
        wanted = label_list("labels", labels)
        places = positions(classes.tolist(), wanted)
        if (places < 0).any():
            raise ValueError(f"y_true holds {listed(classes[places < 0])}, which labels does not list.")
        codes = renumber(backend, codes, np.append(places, len(places)))
    if len(wanted) != width:
        source, hint = ("y_true", " Pass labels to name each column.") if labels is None else ("labels", "")
        raise ValueError(f"{name} has {width} columns, but {source} has {len(wanted)} classes.{hint}")
    return rows._replace(y_true=codes), wanted


def resolution(x: Array) -> float:
    """The spacing near 1 of the dtype of `x`."""
    spacings = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23}
    return next((spacing for name, spacing in spacings.items() if name in str(x.dtype)), 2.0**-52)
