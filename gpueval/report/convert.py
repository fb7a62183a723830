"""A report as plain values, and as a frame."""

from itertools import islice, product
from typing import Any

import numpy as np

from gpueval.inputs.labels import as_objects, plain_labels
from gpueval.report.contents import Contents
from gpueval.report.findings import Findings

_OF_INTERVALS = ("low", "high", "std_error", "method")
_ORDER = ("value", *_OF_INTERVALS, "difference", "difference_low", "difference_high", "p_value", "verdict")


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist()


def _results(contents: Contents) -> dict[str, Any]:
    def per_model(values: dict[Any, Any]) -> Any:
        return values.get(None, values)

    models, first = contents.models.items(), contents.first
    found = {
        "size": contents.size,
        "metrics": {key: per_model({name: _plain(one.values[key]) for name, one in models}) for key in first.values},
        "intervals": {
            key: per_model({name: one.intervals[key]._asdict() for name, one in models}) for key in first.intervals
        },
        "differences": contents.differences(),
        "comparisons": {
            name: {key: test._asdict() for key, test in one.comparisons.items()}
            for name, one in models
            if one.comparisons
        },
        "verdicts": {name: dict(one.verdicts) for name, one in models if one.verdicts},
    }
    if "gains" in first.details:
        found["gains"] = per_model(
            {name: {key: column.tolist() for key, column in one.details["gains"].items()} for name, one in models}
        )
    return {name: part for name, part in found.items() if part}


def to_dict(contents: Contents) -> dict[str, Any]:
    found = {"task": contents.task.kind, **_results(contents)}
    if contents.level is not None:
        found["confidence"] = contents.level
    if grouping := contents.grouping:
        found["groups"] = {name: _results(contents.of_group(i)) for i, name in enumerate(plain_labels(grouping.names))}
    return found


def _uncertainty(findings: Findings, key: str) -> dict[str, float | str]:
    found: dict[str, float | str] = {}
    if interval := findings.intervals.get(key):
        found |= {name: getattr(interval, name) for name in _OF_INTERVALS}
    if test := findings.comparisons.get(key):
        found |= {"difference_low": test.low, "difference_high": test.high, "p_value": test.p_value}
        found["verdict"] = findings.verdicts[key]
    return found


def _columns(contents: Contents, name: Any, key: str) -> dict[str, np.ndarray]:
    """One model's value for all rows and then for each group, with an axis of groups first and one of elements."""
    grouping, groups = contents.grouping, contents.grouping.values[name] if contents.grouping else {}
    parts = [np.reshape(contents.models[name].values[key], (1, -1))]
    if grouping and key in groups:
        values = np.stack(groups[key], axis=-1) if isinstance(groups[key], tuple) else groups[key]
        parts.append(values.reshape(len(values), -1))
    columns = {"value": np.concatenate(parts).astype(np.float64)}
    uncertain = {-1: contents.models} | (grouping.uncertain if grouping else {})
    for place, models in uncertain.items():
        for column, entry in _uncertainty(models[name], key).items():
            if column not in columns:
                columns[column] = np.full_like(columns["value"], np.nan, object if isinstance(entry, str) else None)
            columns[column][place + 1] = entry
    return columns


def element_names(contents: Contents, key: str, most: int | None = None) -> list[str]:
    """What each number of a result is called: "f1", "f1_per_class[cat]" or "confusion_matrix[cat, dog]"."""
    value = contents.first.values[key]
    shape, by_class = np.shape(value), not isinstance(value, tuple) and key not in contents.own_order
    axes = [contents.classes if by_class and n == len(contents.classes) and len(shape) < 3 else range(n) for n in shape]
    return [f"{key}[{', '.join(map(str, names))}]" if shape else key for names in islice(product(*axes), most)]


def to_pandas(contents: Contents) -> Any:
    import pandas

    grouping, baseline, frames = contents.grouping, next(iter(contents.models)), []
    if grouping:
        names, sizes = (
            as_objects([None, *plain_labels(grouping.names)]),
            np.append(contents.size, grouping.sizes),
        )
    for name in contents.models:
        for key in contents.keys:
            columns = _columns(contents, name, key)
            if name != baseline:
                columns["difference"] = columns["value"] - _columns(contents, baseline, key)["value"]
            length, width = columns["value"].shape
            place = np.arange(length).repeat(width)
            labels: dict[str, Any] = {} if name is None else {"model": np.fromiter([name], object).repeat(len(place))}
            if grouping:
                labels |= {
                    "overall": place == 0,
                    "group": pandas.Series(names[place], dtype=object),
                    "size": sizes[place],
                }
            labels["metric"] = np.tile(np.array(element_names(contents, key), object), length)
            frames.append(pandas.DataFrame(labels | {column: x.ravel() for column, x in columns.items()}))
    frame = pandas.concat(frames, ignore_index=True)
    frame = frame[[*labels, *(column for column in _ORDER if column in frame)]]
    return frame.sort_values("overall", ascending=False, kind="stable", ignore_index=True) if grouping else frame
