"""The classes of rows that are all at hand: which they are, which is positive, and which each score column is for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.portable.blocks import presence
from gpueval.checks import BadValue, label_range, listed, warn
from gpueval.inputs.arrays import EXACT_INTEGERS, no_rows
from gpueval.inputs.groups import group_order
from gpueval.inputs.headings import classes_named, folded
from gpueval.inputs.labels import (
    Encoded,
    Labels,
    encode_classes,
    encode_two_classes,
    plain_label,
    plain_labels,
    positions,
    renumber,
)
from gpueval.inputs.predictions import Argument, Expected, PositiveRule

FEW_ROWS = 1 << 16  # rows for which a wrong guess at the labels' range costs less than a look at a sample
_SAMPLE = 2048
FEW_CLASSES = 16
_CLASSES_IN_A_BYTE = 15  # the most whose pairs can be numbered, and so counted, in bytes
_WIDEST_MATRIX, _WIDEST_TALLIES = 2048, 1 << 20  # ranges of labels that are counted without being renumbered


class Coded(NamedTuple):
    classes: Sequence[Any]
    codes: list[Array]  # for each argument that holds labels, `y_true` first


def is_zero_or_one(backend: Backend, side: Argument) -> bool:
    """A fraction between the two is left for the pass over the rows to refuse."""
    if side.zero_or_one or side.names is not None:
        return side.zero_or_one
    return backend.kind(side.values) == "b" or {*backend.extent(side.values)} <= {0, 1}


def like_y_true(backend: Backend, y_true: Array, classes: list[Any]) -> list[Any]:
    """Numeric classes in the type of the true labels, whatever the type of the predicted ones."""
    kind = backend.kind(y_true)
    if kind == "f":
        return [float(label) if float(label) == label else label for label in classes]
    return list(map(bool if kind == "b" and set(classes) <= {0, 1} else int, classes))


def declared_order(categories: Sequence[Any], labels: list[Any] | None) -> tuple[Any, ...]:
    """The ordered `categories` of the labels' dtype, unless `labels` states an order other than the ascending one."""
    if not categories or (labels and labels != sorted(labels, key=group_order)):
        return ()
    return tuple(map(plain_label, categories))


def range_of_labels(backend: Backend, rows: Rows, all_pairs: bool, guess: bool) -> range | None:
    """A short range of integers that holds both vectors of labels, or a cheap guess at one; None if there is none.

    Counting over a range needs no sort to discover the classes.
    """
    (y_true, y_pred), n = rows[:2], rows.y_true.shape[0]
    if guess and n <= FEW_ROWS:
        return range(FEW_CLASSES)
    extremes = backend.extent(y_true[:: n // _SAMPLE]) if guess else backend.extent(y_true) + backend.extent(y_pred)
    if not all(abs(x) < EXACT_INTEGERS and x == int(x) for x in extremes):
        return None
    low, high = int(min(extremes)), int(max(extremes))
    low = 0 if 0 < low <= max(high // 2, FEW_CLASSES) else low
    if guess:  # Rare classes get some room, unless the labels look binary.
        high = 1 if 0 <= low <= high <= 1 else max(high + (high - low) // 32, low + _CLASSES_IN_A_BYTE - 1)
    width = high - low + 1
    fits = width <= (_WIDEST_MATRIX if all_pairs else _WIDEST_TALLIES) and width ** (1 + all_pairs) <= 16 * n + 4096
    return range(low, high + 1) if fits else None


class _Found(NamedTuple):
    """One argument's labels. Those of rows with no weight need not be classes, since such rows may be padding."""

    name: str
    codes: Array
    seen: list[Any]  # each code's label
    present: list[Any]  # those of rows that have some weight

    @classmethod
    def of(cls, backend: Backend, side: Argument, weight: Array, encoded: Encoded | None = None) -> "_Found":
        codes, classes = encoded or encode_classes(backend, side.name, Labels(side.values, side.names), weight)
        seen = present = plain_labels(classes)
        if weight is not None and not backend.extent(weight)[0] > 0:
            index = backend.xp.astype(codes, backend.xp.int64, copy=False)
            mass = backend.bincount(index, len(seen) + 1, backend.ops.wide(backend.widen_half(weight)))
            present = [seen[code] for code in np.flatnonzero(backend.to_host(mass)[:-1])]
            if not present:
                raise no_rows()
        return cls(side.name, codes, seen, present)

    def codes_among(self, backend: Backend, classes: list[Any]) -> Array:
        """Each row's place in `classes`. Any other label gets the place after the last."""
        if self.seen == classes:
            return self.codes
        return renumber(backend, self.codes, np.append(positions(self.seen, classes), -1) % (len(classes) + 1))

    def require_among(self, classes: Sequence[Any], given: bool) -> None:
        places = positions(self.present, classes)
        if unlisted := [label for label, place in zip(self.present, places, strict=True) if place < 0]:
            source = "labels does not list" if given else f"is not among the classes {listed(classes)}"
            raise ValueError(f"{self.name} holds {listed(unlisted)}, which {source}.")


def _union(backend: Backend, truth: Argument, found: Sequence[_Found], present: bool) -> list[Any]:
    labels = dict.fromkeys(label for side in found for label in (side.present if present else side.seen))
    try:
        classes = sorted(labels)
    except TypeError as error:
        names = " and ".join(side.name for side in found)
        raise ValueError(f"{names} hold different kinds of label, such as text and numbers.") from error
    return classes if truth.names is not None else like_y_true(backend, truth.values, classes)


def _refuse_other_spellings(found: Sequence[_Found]) -> None:
    truth, *predictions = found
    for side in predictions if isinstance(truth.present[0], (str, bytes)) else ():
        spellings = set(map(folded, truth.present))
        if set(truth.present).isdisjoint(side.present) and not spellings.isdisjoint(map(folded, side.present)):
            raise ValueError(
                f"{truth.name} holds {listed(truth.present)} and {side.name} holds {listed(side.present)}: they share "
                "no label, yet differ only in case or spaces."
            )


def _positive_class(rule: PositiveRule, classes: list[Any], pos_label: Any) -> Any:
    if len(classes) > 2 and (pos_label is None or rule != "against the rest"):
        raise ValueError(f"y_true must have two classes here, but it has {len(classes)}: {listed(classes)}.")
    if pos_label is not None:
        if len(classes) > 1 and pos_label not in classes and rule != "against the rest":
            raise ValueError(f"pos_label={pos_label!r} is not among the labels, which are {listed(classes)}.")
        named = {*classes, pos_label}
        two_real_classes = len(named) == len(classes) == 2
        # Among many classes, "a" and "A" may both be real. Two that differ only in spaces never are.
        is_padded = isinstance(pos_label, str) and [str(x).strip() for x in named].count(pos_label.strip()) > 1
        if not two_real_classes and (is_padded or len(set(map(folded, named))) <= min(len(named) - 1, 2)):
            raise ValueError(
                f"Among {listed(classes)} and pos_label={pos_label!r}, some differ only in case or spaces."
            )
        return pos_label
    if len(classes) == 1 and rule == "greater of both":
        raise ValueError("y_true has one class only. Pass labels to say whether it is the positive one.")
    if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
        return 1
    if rule.startswith("greater") and not (rule == "greater number" and isinstance(classes[0], (str, bytes))):
        return classes[-1]
    raise ValueError(f"Pass pos_label to say which of the labels {listed(classes)} is the positive class.")


def binary_classes(
    backend: Backend, expected: Expected, sides: list[Argument], weight: Array, labels: list[Any] | None, pos_label: Any
) -> Coded:
    """[negative, positive], and which rows of each side are positive. The first is None if it is no one label."""
    truth, rule = sides[0], expected.positive
    if not labels and pos_label in (None, 1) and truth.names is None:
        needs_both = rule == "greater of both" and pos_label is None
        if backend.extent(truth.values) == (0, 1) if needs_both else all(is_zero_or_one(backend, x) for x in sides):
            return Coded(like_y_true(backend, truth.values, [0, 1]), [side.values for side in sides])
    found = [_Found.of(backend, x, weight, encode_two_classes(backend, Labels(x.values, x.names))) for x in sides]
    if labels:
        if len(labels) != 2:
            raise ValueError(f"One prediction a row is for two classes, but labels lists {len(labels)}.")
        for side in found:
            side.require_among(labels, given=True)
        classes = sorted(labels)
        if pos_label is None and rule.startswith("greater") and classes != labels:
            warn(
                f"One score a row is taken to be for the greater label, {labels[0]!r}, not the last listed.",
                UserWarning,
            )
        rule = "greater" if rule.startswith("greater") else rule
    else:
        _refuse_other_spellings(found)
        classes = _union(backend, truth, found, present=True)
        if len(classes) == 1 and len(seen := _union(backend, truth, found, present=False)) == 2:
            classes = seen if rule.startswith("greater") or pos_label in seen else classes
        if len(classes) > 2 and len(sides) > 1:
            advice = "A multiclass task takes an average, as in 'f1_macro'."
            advice = advice if len(found[0].present) > 2 else "Integers and text are labels. Pass scores as floats."
            raise ValueError(f"A binary task has two classes, but the labels are {listed(classes)}. {advice}")
    positive = _positive_class(rule, classes, plain_label(pos_label))
    others = [label for label in classes if label != positive]
    return Coded([others[0] if len(others) == 1 else None, positive], [_is(backend, x, positive) for x in found])


def _is(backend: Backend, side: _Found, label: Any) -> Array:
    code = side.seen.index(label) if label in side.seen else -1
    if backend.kind(side.codes) == "b" and code >= 0:
        return side.codes if code else ~side.codes
    return backend.xp.astype(side.codes, backend.xp.int64, copy=False) == code


def floats_are_labels(backend: Backend, side: Argument, classes: Sequence[Any]) -> bool:
    """Are these binary predictions the classes' own labels, held as floats? If it matters and is unclear, refuse."""
    negative, positive = int(classes[1] == 0) if classes[0] is None else classes[0], classes[1]
    if (negative, positive) == (0, 1) or not all(isinstance(x, (int, float)) for x in (negative, positive)):
        return False
    low, high = backend.extent(side.values)
    if not {low, high} <= {negative, positive}:
        return False
    if low != high and not encode_two_classes(backend, Labels(side.values)):
        return False
    if low < 0 or high > 1:
        return True
    if (low == 0 and positive == 0) or (high == 1 and negative == 1):
        raise ValueError(
            f"{side.name} could be labels or scores. Pass predicted labels as integers; or, with scores, "
            f"pass y_true == {positive!r} and no pos_label."
        )
    return False


@dataclass(frozen=True)
class _Codes:
    width: int

    def __call__(self, xp: Any, rows: Rows) -> list[tuple[Array, None]]:
        return [(xp.codes("", label_range(0, self.width - 1), rows.y_true), None)]


def _has_every_code(backend: Backend, y_true: Array, width: int) -> bool:
    counter = backend.counter(width)
    try:
        counter.stage(_Codes(width), Rows(y_true))()
        return bool(counter.read().all())
    except BadValue:
        return False


def _classes_of_columns(expected: Expected, scores: list[Argument], seen: list[Any], present: list[Any]) -> list[Any]:
    """With no `labels`, columns are for the classes that name them; or else for all the classes, in ascending order."""
    for side in scores:
        if named := classes_named(side.name, side.headings, present):
            return named
    width = scores[0].values.shape[1]
    if len(present) >= width:
        return present
    codes = list(range(width))
    are_codes = 0 in present and set(present) <= set(codes)
    if len(seen) == width:
        return present if are_codes and seen != codes else seen  # they could be read both ways, which is refused
    return codes if are_codes and not expected.every_class else present


def multiclass_classes(
    backend: Backend, expected: Expected, sides: list[Argument], scores: list[Argument], weight: Array, labels: Any
) -> Coded:
    """The classes, and the codes of each of the `sides`. `scores` are the arguments with a column for each class."""
    truth, width = sides[0], scores[0].values.shape[1] if scores else 0
    plain = len(sides) == 1 and truth.names is None and (not labels or labels == list(range(width)))
    if plain and _has_every_code(backend, truth.values, width):
        coded = Coded(like_y_true(backend, truth.values, list(range(width))), [truth.values])
    else:
        found = [_Found.of(backend, side, weight) for side in sides]
        classes = labels or _union(backend, truth, found, present=False)
        if not labels:
            _refuse_other_spellings(found)
            if scores:
                classes = _classes_of_columns(expected, scores, classes, _union(backend, truth, found, present=True))
        for side in found if scores or (labels and not expected.all_pairs) else ():
            side.require_among(classes, given=bool(labels))
        codes = [side.codes_among(backend, classes) for side in found]
        coded = Coded([*classes, None] if labels and expected.all_pairs else classes, codes)
    for model in scores:
        if model.values.shape[1] != len(coded.classes):
            source, hint = ("labels", "") if labels else (truth.name, " Pass labels to name each column.")
            columns = f"{model.name} has {model.values.shape[1]} columns"
            raise ValueError(f"{columns}, but {source} has {len(coded.classes)} classes.{hint}")
    return coded


def one_hot_codes(backend: Backend, y_true: Array, weight: Array) -> Array | None:
    """Each row's column that holds 1; None unless the rest hold 0, in every row that has some weight."""
    xp, values = backend.xp, backend.ops.comparable(backend.widen_half(y_true))
    hot = xp.astype(values == 1, xp.int8)
    valid = (xp.sum(hot, axis=1) == 1) & (xp.sum(xp.astype(values != 0, xp.int8), axis=1) == 1)
    if weight is not None:
        valid = valid | ~presence(backend.ops, weight=backend.widen_half(weight))
    return xp.argmax(hot, axis=1) if xp.all(valid) else None
