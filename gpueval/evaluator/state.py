"""The stored form of an evaluator."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.specs.naming import Metric
from gpueval.summaries.in_memory import InMemory

FORMAT = "gpueval.Evaluator"
VERSION = 2


def plain(value: Any) -> Any:
    """An option as JSON, the same however it was held."""
    if isinstance(value, Mapping):
        return {"items": sorted(([plain(key), plain(item)] for key, item in value.items()), key=json.dumps)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fingerprint(metric: Metric, task: Task) -> str:
    """A user's term has no lasting identity, so it is known by its value on a few fixed rows."""
    task = task._replace(width=1, ignored_cell=None) if task.kind == "regression" else task
    y_pred = (np.arange(7 * task.columns) * 0.37 % 0.9 + 0.05).reshape((7, -1) if task.columns > 1 else 7)
    y_true = np.arange(7) % task.width if task.kind == "multiclass" else (y_pred * 13 % 1 > 0.5) * 1.0
    rows = Rows(y_true * 1.5 + y_pred[::-1] if task.kind == "regression" else y_true, y_pred)
    try:
        with np.errstate(all="ignore"):
            return f"{float(metric.spec.formula(InMemory(Predictions(HOST, task, (), rows)))):.6g}"
    except Exception:  # it works only on its own device, or with its own number of outputs
        return "unknown"


def described(metric: Metric, task: Task) -> str:
    if metric.remake:
        return f"{metric.spec.name} {_fingerprint(metric, task)}"
    options = {name: plain(value) for name, value in metric.options_for(task.kind).items()}
    return f"{metric.spec.name} {json.dumps(options, sort_keys=True)}" if options else metric.spec.name


def _checksum(state: Mapping[str, Any]) -> int:
    header = [state["config"], state["width"], [str(name) for name in state["group_names"]]]
    header += [str(state["headings"])] if state["version"] > 1 else []
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(state["arrays"].items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.ravel().view(np.uint8), checksum)
    return checksum


def packed(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    state = {"format": FORMAT, "version": VERSION, **header, "arrays": arrays}
    return state | {"checksum": _checksum(state)}


def require_intact(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise ValueError("This is not the state of a gpueval.Evaluator.")
    if isinstance(version := state.get("version"), int) and version > VERSION:
        raise ValueError(f"The state has format version {version}, but this gpueval reads up to {VERSION}. Upgrade it.")
    try:
        intact = version in range(1, VERSION + 1) and state["checksum"] == _checksum(state)
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"The state is damaged: {error!r}.") from error
    if not intact:
        raise ValueError("The state is damaged: its version or checksum does not match.")


def require_same(config: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    for name, value in config.items():
        if other.get(name) != value:
            raise ValueError(f"The configurations differ in {name}: {value!r} here, but {other.get(name)!r} there.")
