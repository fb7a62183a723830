"""One or several models' predictions of the same rows, with labels of any kind, as `Rows` of codes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from gpueval.backends import Array, Backend, Rows
from gpueval.checks import WEIGHT, BadValue, listed
from gpueval.inputs.arrays import library_of, mismatch, no_rows, numbers, per_row, squeezed
from gpueval.inputs.labels import (
    Encoded,
    Labels,
    encode_classes,
    encode_groups,
    label_list,
    positions,
    read_labels,
    renumber,
)
from gpueval.inputs.targets import declared, positives


class Study(NamedTuple):
    """Every row is present: those of zero weight have been taken out, so all the arrays line up."""

    backend: Backend
    task: str
    classes: list[Any]  # [negative, positive]; each code's class; or the numbers of the columns
    models: dict[Any, Rows]
    hard: dict[Any, bool]  # for each model, are its predictions labels?
    keys: dict[str, Encoded]  # discrete variables, such as "by" and "clusters"

    @property
    def first(self) -> Rows:
        return next(iter(self.models.values()))

    @property
    def size(self) -> int:
        return int(self.first.y_true.shape[0])

    def subset(self, index: Array) -> "Study":
        backend = self.backend

        def taken(rows: Rows) -> Rows:
            y_true, y_pred, weight = (None if x is None else backend.take(x, index) for x in rows[:3])
            return rows._replace(y_true=y_true, y_pred=y_pred, weight=weight)

        keys = {name: _among(backend, key, index) for name, key in self.keys.items()}
        return self._replace(models={name: taken(rows) for name, rows in self.models.items()}, keys=keys)


def named_models(y_pred: Any) -> dict[Any, tuple[str, Any]]:
    """Each model's (argument, predictions) by its name. A lone model's name is None."""
    if not isinstance(y_pred, Mapping):
        return {None: ("y_pred", y_pred)}
    if not y_pred or None in y_pred:
        raise ValueError("A mapping y_pred must hold at least one model, and None is not a name.")
    return {name: (f"y_pred[{name!r}]", values) for name, values in y_pred.items()}


def read_study(
    backend: Backend,
    y_true: Any,
    models: Mapping[Any, tuple[str, Any]],
    *,
    tasks: Collection[str],
    ranked_only: bool = False,
    pos_label: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
    keys: Mapping[str, Any] | None = None,
) -> Study:
    """The task is whichever of `tasks` the data fit. Integer predictions are labels, unless they are `ranked_only`."""

    def read(name: str, x: Any) -> Labels:
        found = Labels(numbers(backend, name, x)) if set(tasks) == {"regression"} else read_labels(backend, name, x)
        return found._replace(values=squeezed(name, found.values))

    sides = {"y_true": read("y_true", y_true)} | {name: read(name, x) for name, x in models.values()}
    encoded = {
        name: encode_groups(backend, name, x, allow_missing=name == "by")
        for name, x in (keys or {}).items()
        if x is not None
    }
    truth = sides["y_true"].values
    for name, (values, _) in (sides | encoded).items():
        if values.shape[0] != truth.shape[0]:
            raise mismatch(("y_true", name), truth, values)
    weight = per_row(backend, "sample_weight", sample_weight, truth)
    if (kept := _present(backend, weight)) is not None:
        sides = {name: side._replace(values=backend.take(side.values, kept)) for name, side in sides.items()}
        weight, encoded = backend.take(weight, kept), {name: _among(backend, x, kept) for name, x in encoded.items()}

    labels = None if labels is None else label_list("labels", labels)
    task = next(iter(tasks)) if len(tasks) == 1 else _task(backend, tasks, sides, ranked_only, pos_label, labels)
    if pos_label is not None and task != "binary":
        raise ValueError(f"pos_label is for a binary task, with one prediction a row, but this task is {task}.")
    hard = [name for name in list(sides)[1:] if _is_labels(backend, task, sides[name], ranked_only)]
    _require_shapes(task, sides)
    if task == "binary":
        codes, classes = _binary(backend, sides, hard, pos_label, labels, ranked_only)
    elif task == "multiclass":
        frames = [x for _, x in models.values() if hasattr(x, "columns")]
        headings = [list(x.column_names if library_of(x) == "pyarrow" else x.columns) for x in frames]
        codes, classes = _multiclass(backend, sides, hard, labels, headings)
    else:
        codes, classes = {}, _column_names(task, truth, labels)
    arrays = {name: side.values for name, side in sides.items()} | codes
    rows = {
        model: Rows(arrays["y_true"], arrays[name], weight, names=("y_true", name))
        for model, (name, _) in models.items()
    }
    return Study(backend, task, classes, rows, {model: name in hard for model, (name, _) in models.items()}, encoded)


def _present(backend: Backend, weight: Array) -> Array:
    """The rows that have some weight; None if all have."""
    if weight is None:
        return None
    least, greatest = backend.extent(weight)
    if not (least >= WEIGHT.low and greatest <= WEIGHT.high):
        raise BadValue("sample_weight", WEIGHT, least if least < 0 else greatest)
    if not greatest:
        raise no_rows()
    return None if least else backend.nonzero(backend.ops.comparable(backend.widen_half(weight)) != 0)


def _among(backend: Backend, key: Encoded, index: Array) -> Encoded:
    codes, used = backend.factorize(backend.take(key.codes, index))
    return Encoded(codes, key.classes[backend.to_host(used)])


def _zero_or_one(backend: Backend, side: Labels) -> bool:
    """A fraction between the two is left for the pass over the rows to refuse."""
    return side.names is None and (backend.kind(side.values) == "b" or {*backend.extent(side.values)} <= {0, 1})


def _task(
    backend: Backend, tasks: Collection[str], sides: dict[str, Labels], ranked_only: bool, pos_label: Any, labels: Any
) -> str:
    truth, *predictions = sides.values()
    if any(side.values.ndim > truth.values.ndim for side in predictions):
        return "multiclass"
    if "regression" in tasks:
        return "regression" if pos_label is None else "binary"
    if truth.values.ndim == 2:
        return "multilabel"
    if ranked_only or pos_label is not None or "multiclass" not in tasks:
        return "binary"
    if any(side.names is None and backend.kind(side.values) == "f" for side in predictions):
        many = not _zero_or_one(backend, truth) and len(encode_classes(backend, "y_true", truth).classes) > 2
        return "multiclass" if many else "binary"
    return "binary" if not labels and all(_zero_or_one(backend, side) for side in sides.values()) else "multiclass"


def _is_labels(backend: Backend, task: str, side: Labels, ranked_only: bool) -> bool:
    if task in ("regression", "multiclass"):
        return task == "multiclass" and side.values.ndim == 1
    return side.names is not None or (backend.kind(side.values) != "f" and not ranked_only)


def _require_shapes(task: str, sides: dict[str, Labels]) -> None:
    truth = sides["y_true"].values
    for name, (values, text) in sides.items():
        if text is not None and (values.ndim == 2 or task == "regression"):
            raise ValueError(f"{name} must hold numbers here, but it holds text.")
        if name == "y_true":
            continue
        if task == "binary":
            fits, hint = truth.ndim == values.ndim == 1, "Pass one label a row, and the positive class's score alone."
        elif task == "multiclass":
            fits, hint = truth.ndim == 1, "A multiclass y_true has one label a row."
        else:
            fits = truth.shape == values.shape and (task == "regression" or truth.ndim == 2)
            hint = "Both need a column for each label." if task == "multilabel" else ""
        if not fits:
            raise ValueError(f"{mismatch(('y_true', name), truth, values)} {hint}".strip())


def _column_names(task: str, truth: Array, labels: list[Any] | None) -> list[Any]:
    width = truth.shape[1] if truth.ndim == 2 else 1
    if labels is not None and (task == "regression" or len(labels) != width):
        raise ValueError(f"labels names classes or label columns, and does not fit this {task} task of width {width}.")
    return labels or list(range(width))


def _union(found: Mapping[str, Encoded]) -> list[Any]:
    try:
        return sorted({label for side in found.values() for label in side.classes.tolist()})
    except TypeError as error:
        raise ValueError(f"{' and '.join(found)} hold different kinds of label, such as text and numbers.") from error


def _coded(backend: Backend, found: Mapping[str, Encoded], classes: list[Any]) -> dict[str, Array]:
    coded = {}
    for name, side in found.items():
        places = positions(side.classes.tolist(), classes)
        if (places < 0).any():
            raise ValueError(f"{name} holds {listed(side.classes[places < 0])}, but the labels are {listed(classes)}.")
        coded[name] = renumber(backend, side.codes, places)
    return coded


def _binary(
    backend: Backend, sides: dict[str, Labels], hard: list[str], pos_label: Any, labels: Any, ranked_only: bool
) -> tuple[dict[str, Array], list[Any]]:
    truth, choose, names = sides["y_true"], declared(pos_label, many=False), ["y_true", *hard]
    if not labels and pos_label in (None, 1) and all(_zero_or_one(backend, sides[name]) for name in names):
        return {}, [0, 1]
    if hard or labels:
        found = {name: encode_classes(backend, name, sides[name]) for name in names}
        known = labels or _union(found)
        if len(found["y_true"].classes) > 2:
            raise ValueError(
                f"A binary task has two classes, but y_true has {listed(found['y_true'].classes)}. "
                "A multiclass task takes an average, as in 'f1_macro'."
            )
        if len(known) > 2 and not labels:
            raise ValueError(
                f"An integer or text y_pred is predicted labels, but then the labels are {listed(known)}, not two. "
                "Pass scores as floats."
            )
        positive = choose(known)
        negative = next((label for label in known if label != positive), None)
    else:
        is_positive, (negative, positive) = positives(backend, truth, None, choose)
    if negative is None:
        negative = f"not {positive}" if isinstance(positive, str) else int(positive == 0)
    classes = [negative, positive]
    if truth.names is None and backend.kind(truth.values) == "f" and positive != 1 and not ranked_only:
        _refuse_float_labels(backend, {name: side for name, side in sides.items() if name not in names}, classes)
    return _coded(backend, found, classes) if hard or labels else {"y_true": is_positive}, classes


def _refuse_float_labels(backend: Backend, scores: dict[str, Labels], classes: list[Any]) -> None:
    """Predicted labels of a float `y_true` are floats too, and read as scores they would mean the other class."""
    for name, (values, _) in scores.items():
        wide = backend.ops.wide(values)
        if backend.xp.all((wide == float(classes[0])) | (wide == float(classes[1]))):
            raise ValueError(f"{name} could be labels or scores. Pass y_true, and any predicted labels, as integers.")


def _multiclass(
    backend: Backend, sides: dict[str, Labels], hard: list[str], labels: Any, headings: list[list[Any]]
) -> tuple[dict[str, Array], list[Any]]:
    found = {name: encode_classes(backend, name, sides[name]) for name in ("y_true", *hard)}
    widths = {name: side.values.shape[1] for name, side in sides.items() if name not in found}
    classes, width = _union(found), max(widths.values(), default=0)
    # Frames whose columns are named by class. The numbers that a frame gets by default name nothing.
    orders = [order for order in headings if set(classes) <= set(order) and order != list(range(width))]
    if any(order != (labels or orders[0]) for order in orders):
        raise ValueError("The columns of y_pred are named by class, but not in one order that agrees with labels.")
    if labels or orders:
        classes = labels or orders[0]
    elif 0 in classes and set(classes) < set(range(width)):
        classes = list(range(width))
    for name, columns in widths.items():
        if columns != len(classes):
            hint = "" if labels else " Pass labels to name each column."
            raise ValueError(f"{name} has {columns} columns, but there are {len(classes)} classes.{hint}")
    return _coded(backend, found, classes), classes
