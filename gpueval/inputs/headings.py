"""The names of a frame's columns, matched to classes, labels or outputs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from numbers import Number
from typing import Any, NamedTuple

from gpueval.checks import listed
from gpueval.inputs.arrays import library_of

_UNNAMED = ("RangeIndex", "NoneType")


class Headings(NamedTuple):
    names: list[Any]
    automatic: bool  # are they the numbering that a frame gets when it is given no names?


def headings_of(x: Any) -> Headings | None:
    """None unless `x` is a frame of several columns, or a polars column of structs."""
    if type(x).__module__.startswith("polars") and hasattr(getattr(x, "dtype", None), "fields"):
        x = x.struct.unnest()
    if getattr(x, "ndim", None) == 1 or not hasattr(x, "columns"):  # pandas is slow to find an attribute missing
        return None
    names = list(x.column_names if library_of(x) == "pyarrow" else x.columns)
    numbered = type(x.columns).__name__ == "RangeIndex" and names == list(range(len(names)))
    automatic = numbered or names == [f"column_{place}" for place in range(len(names))]
    return Headings(names, automatic) if len(names) > 1 else None


def folded(name: Any) -> Any:
    """What is left of a name without its case and outer spaces."""
    return name.strip().lower() if isinstance(name, (str, bytes)) else name


def _as_read_back(name: Any) -> Any:
    """A number or a boolean for text that spells one, since a file keeps every heading as text."""
    if not isinstance(name := folded(name), str):
        return name
    for number in (int, float):
        with suppress(ValueError):
            return number(name) if name != "nan" else name
    return {"true": True, "false": False}.get(name, name)


def _exact_places(names: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """Where each wanted name is, or -1: as it is written, or else in another spelling that is not ambiguous."""
    best = [-1] * len(wanted)
    for spelling in (lambda name: name, _as_read_back):
        place_of, keys = {spelling(name): place for place, name in enumerate(names)}, list(map(spelling, wanted))
        places = [place_of.get(key, -1) for key in keys]
        if len(place_of) == len(names) and len(set(keys)) == len(keys) and places.count(-1) < best.count(-1):
            best = places
        if -1 not in best:
            break
    return best


def _patterned_places(names: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where the wanted names are among headings such as "p_cat" and "p_dog"; None if they follow no such pattern."""
    place_of, first = {str(name): place for place, name in enumerate(names)}, str(wanted[0])
    for heading in place_of if first and len(names) == len(wanted) else ():
        for before, found, after in (heading.partition(first), heading.rpartition(first)):
            if found and all(f"{before}{name}{after}" in place_of for name in wanted):
                return [place_of[f"{before}{name}{after}"] for name in wanted]
    return None


def _stems(names: Sequence[Any]) -> list[str]:
    """The names less the words that all begin or end with: "cat" and "dog" of "true_cat" and "true_dog"."""
    words = [re.findall(r"[0-9]+|[A-Z]?[a-z]+|.", str(name)) for name in names]
    for _ in range(2):  # once from each end
        leading = zip(*(own[:-1] for own in words), strict=False)
        shared = len(list(takewhile(lambda place: len(set(place)) == 1, leading)))
        words = [own[shared:][::-1] for own in words]
    return ["".join(own) for own in words]


def _is_numbering(stems: Sequence[str]) -> bool:
    """Are these consecutive numbers, in any order?"""
    numbers = {int(stem) for stem in stems if stem.isdecimal()}
    return len(numbers) == len(stems) and max(numbers) - min(numbers) < len(stems)


def column_order(argument: str, names: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """The column of each wanted name; None if the headings name none of them. Naming only some is refused."""
    if list(names) == list(wanted):
        return list(range(len(names)))
    places = _exact_places(names, wanted)
    if -1 not in places:
        return places
    if patterned := _patterned_places(names, wanted):
        return patterned
    in_part = max(places) >= 0 and not _count_up(names)
    in_part |= len(set(names)) < len(names) and not set(names).isdisjoint(wanted)
    problem = f"match only some of {listed(wanted)}" if in_part else None
    if len(names) == len(wanted) > 1:
        stems = _stems(names)
        if -1 not in (places := _exact_places(stems, _stems(wanted))):
            return places
        if _is_numbering(stems) and stems != sorted(stems, key=int):
            problem = problem or f"are numbered out of order, and do not name {listed(wanted)}"
        elif max(places) >= 0 and not _is_numbering(stems):
            problem = f"match only some of {listed(wanted)}"
    if problem:
        raise ValueError(
            f"The columns of {argument} are named {listed(names)}, which {problem}. "
            "Rename them; or, to have them read by position, pass an array."
        )
    return None


def has_names(x: Any) -> bool:
    """Is `x` a pandas column with an index of its own?"""
    return library_of(x) == "pandas" and x.ndim == 1 and type(getattr(x, "index", None)).__name__ not in _UNNAMED


def in_column_order(options: Mapping[str, Any], outputs: Sequence[Any]) -> dict[str, Any]:
    """A metric's options. One that names a value for each of the `outputs`, as weights may, is put in their order."""
    ordered = dict(options)
    for name, x in options.items():
        if has_names(x) and len(x) == len(outputs) and (order := column_order(name, list(x.index), outputs)):
            ordered[name] = x.iloc[order]
    return ordered


def _count_up(names: Sequence[Any]) -> bool:
    return all(_as_read_back(name) == place for place, name in enumerate(names))


def class_columns(argument: str, headings: Headings | None, classes: Sequence[Any]) -> list[int] | None:
    """The score column of each class; None if the columns are not named by class."""
    if headings is None or headings.automatic:
        return None
    order = column_order(argument, headings.names, classes)
    if order and order != sorted(order) and _count_up(headings.names):
        raise ValueError(
            f"The columns of {argument} are numbered {listed(headings.names)}, but labels lists {listed(classes)}, "
            "so either could give their classes. Name the columns by class, or pass an array."
        )
    return order


def classes_named(argument: str, headings: Headings | None, found: list[Any]) -> list[Any] | None:
    """Every column's class in ascending order, if the columns name the classes `found`, and perhaps more."""
    if headings is None or (order := class_columns(argument, headings, found)) is None:
        return None
    others = [headings.names[place] for place in set(range(len(headings.names))) - set(order)]
    if isinstance(found[0], Number):
        others = list(map(_as_read_back, others))
    try:
        return sorted(found + others)
    except TypeError as error:
        raise ValueError(f"{argument} has columns that do not name a class: {listed(others)}.") from error


def one_hot_classes(headings: Headings | None, *, as_numbers: bool) -> list[Any] | None:
    """The class that heads each column of a one-hot frame; None if there are none, or not of the wanted kind."""
    if headings is None or headings.automatic or len(set(headings.names)) < len(headings.names):
        return None
    if not as_numbers:
        return headings.names
    for names in (headings.names, _stems(headings.names)):
        if all(isinstance(x, Number) for x in map(_as_read_back, names)):
            return list(map(_as_read_back, names))
    return None


def label_columns(
    named: dict[str, Headings | None], labels: list[Any] | None, earlier: list[Any] | None
) -> tuple[dict[str, list[int] | None], list[Any] | None]:
    """The order in which to take each argument's label or output columns, and the names that they then have.

    `named` has the headings of `y_true` first. An argument with no names is in the order of `y_true`. `earlier` are
    the names that a stream's earlier batches had.
    """
    truth_name = next(iter(named))
    frames = {name: own.names for name, own in named.items() if own and not own.automatic}
    if not frames:
        return {}, earlier
    if any(own.automatic if own else not labels for own in named.values()):  # Unnamed columns have numbers too.
        for name, names in frames.items():
            places = list(range(len(names)))
            if set(map(_as_read_back, names)) == set(places) and not _count_up(names):
                raise _unclear(name, names, places)
    first = next(iter(frames.values()))
    wanted = labels or earlier or first
    if truth_name not in frames:  # so nothing says which order it is in, unless `labels` does
        orders = {name: column_order(name, names, wanted) for name, names in frames.items()}
        for name, order in orders.items():
            if not labels and order and order != sorted(order):
                raise _unclear(name, frames[name], wanted)
        return orders, wanted
    own = column_order(truth_name, first, wanted) or list(range(len(first)))
    if labels and own != sorted(own) and len(frames) < len(named):
        raise _unclear(truth_name, first, labels)
    in_order = [first[place] for place in own]
    orders = {name: column_order(name, names, in_order) for name, names in frames.items()}
    return {name: orders.get(name) or own for name in named}, wanted


def _unclear(argument: str, names: list[Any], other: list[Any]) -> ValueError:
    return ValueError(
        f"The columns of {argument} are named {listed(names)}, and elsewhere {listed(other)}, so the order of those "
        "with no names is unclear. Put them all in one order."
    )
