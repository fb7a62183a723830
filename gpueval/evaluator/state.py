"""The stored form of an evaluator."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gpueval.evaluator.names import restored_name, stored_name
from gpueval.evaluator.tally import Part
from gpueval.inputs.task import Task
from gpueval.specs.naming import Metric

FORMAT = "gpueval.Evaluator"
VERSION = 2
_PIECE = 1 << 28  # bytes


def plain(value: Any) -> Any:
    """An option as JSON, the same however it was held."""
    if isinstance(value, Mapping):
        return {"items": sorted(([plain(key), plain(item)] for key, item in value.items()), key=json.dumps)}
    if isinstance(value, Metric):
        return [value.spec.name, plain(value.options)]
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def described(metric: Metric, task: Task) -> str:
    given = metric.options_for(task.kind)
    options = {name: described(x, task) if isinstance(x, Metric) else plain(x) for name, x in given.items()}
    words = [metric.spec.name, *([json.dumps(options, sort_keys=True)] if options else [])]
    return " ".join([*words, metric.fingerprint(task)] if metric.fingerprint else words)


def _stored_array(array: np.ndarray) -> dict[str, Any]:
    """Bytes, in pieces that any pickle protocol can write. A table that is mostly zeros is compressed."""
    data, compressed = array.ravel().view(np.uint8).data, np.count_nonzero(array) < array.size // 8
    pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    return {
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "compressed": bool(compressed),
        "data": [zlib.compress(piece, 1) if compressed else bytes(piece) for piece in pieces],
    }


def _restored_array(stored: Mapping[str, Any]) -> np.ndarray:
    pieces = map(zlib.decompress, stored["data"]) if stored["compressed"] else stored["data"]
    return np.frombuffer(bytearray().join(pieces), stored["dtype"]).reshape(stored["shape"])


def _checksum(state: Mapping[str, Any]) -> int:
    def summarised(value: Any) -> Any:
        return zlib.crc32(value) if isinstance(value, bytes) else type(value).__name__

    return zlib.crc32(json.dumps([state["config"], state["parts"]], sort_keys=True, default=summarised).encode())


def packed(config: dict[str, Any], parts: Iterable[Part]) -> dict[str, Any]:
    """A state of lists, dicts, numbers, text and bytes alone."""
    stored = [
        {
            "width": part.width,
            "headings": part.headings and list(map(stored_name, part.headings)),
            "group_names": list(map(stored_name, part.group_names)),
            "group_columns": list(map(stored_name, part.group_columns)),
            "arrays": {name: _stored_array(array) for name, array in part.arrays.items()},
        }
        for part in parts
    ]
    state = {"format": FORMAT, "version": VERSION, "config": config, "parts": stored}
    return state | {"checksum": _checksum(state)}


def parts_of(state: Mapping[str, Any]) -> Iterator[Part]:
    for part in state["parts"]:
        headings = part["headings"] and list(map(restored_name, part["headings"]))
        arrays = {name: _restored_array(array) for name, array in part["arrays"].items()}
        names, columns = (list(map(restored_name, part[key])) for key in ("group_names", "group_columns"))
        yield Part(part["width"], headings, names, columns, arrays)


def require_intact(state: Any, checksum: Callable[[Mapping[str, Any]], int] = _checksum) -> None:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise ValueError("This is not the state of a gpueval.Evaluator.")
    if isinstance(version := state.get("version"), int) and version > VERSION:
        raise ValueError(f"The state has format version {version}, but this gpueval reads up to {VERSION}. Upgrade it.")
    try:
        intact = version in range(1, VERSION + 1) and state["checksum"] == checksum(state)
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"The state is damaged: {error!r}.") from error
    if not intact:
        raise ValueError("The state is damaged: its version or checksum does not match.")


def require_same(config: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    for name, value in config.items():
        if other.get(name) != value:
            raise ValueError(f"The configurations differ in {name}: {value!r} here, but {other.get(name)!r} there.")
