"""Group names and headings in the types that `torch.load` reads by default. No code is run to restore them."""

import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    **{kind.__name__: (kind, str, kind) for kind in (Decimal, Fraction, UUID, Path, complex)},
}


def stored_name(name: Any) -> Any:
    """A plain value as it is, and any other as a list of its kind and its fields. An unknown kind stays an object."""
    pandas = sys.modules.get("pandas")
    if isinstance(name, Enum):
        return ["enum", type(name).__module__, type(name).__qualname__, stored_name(name.value)]
    if isinstance(name, (np.datetime64, np.timedelta64)):
        return ["numpy", name.dtype.str, int(name.view(np.int64))]
    if isinstance(name, np.generic):
        name = name.item()
    if name is None or type(name) in (bool, int, float, str):
        return name
    if isinstance(name, (tuple, frozenset)):
        return ["tuple" if isinstance(name, tuple) else "frozenset", *map(stored_name, name)]
    if pandas and isinstance(name, pandas.Timestamp):
        return ["Timestamp", name.isoformat()]
    if pandas and isinstance(name, pandas.Period):
        return ["Period", str(name.start_time), name.freqstr]
    if pandas and isinstance(name, pandas.Interval):
        return ["Interval", stored_name(name.left), stored_name(name.right), name.closed]
    if isinstance(name, timedelta):
        return ["timedelta", name.days, name.seconds, name.microseconds]
    for kind, (of_type, to_text, _) in _AS_TEXT.items():
        if isinstance(name, of_type):
            return [kind, to_text(name)]
    return str.__str__(name) if isinstance(name, str) else name


def restored_name(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, fields = stored[0], tuple(map(restored_name, stored[1:]))
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][2](*fields)
    if kind in ("Timestamp", "Period", "Interval"):
        return getattr(import_module("pandas"), kind)(*fields)
    return _FROM_FIELDS[kind](*fields)


def _member(module: str, name: str, value: Any) -> Enum:
    found: Any = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    if not (isinstance(found, type) and issubclass(found, Enum)):
        raise ValueError(f"The state holds members of {module}.{name}. Import that enum before loading it.")
    return found(value)


_FROM_FIELDS: dict[str, Callable[..., Any]] = {
    "enum": _member,
    "numpy": lambda dtype, ticks: np.int64(ticks).view(dtype),
    "tuple": lambda *items: items,
    "frozenset": lambda *items: frozenset(items),
    "timedelta": timedelta,
}
