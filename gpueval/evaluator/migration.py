"""Stored states and pickles of earlier format versions, brought up to date."""

import json
import sys
import zlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from gpueval.evaluator import state as stored
from gpueval.evaluator.tally import Part
from gpueval.specs.naming import Metric, metric
from gpueval.specs.own import mean_metric
from gpueval.specs.scorer import Scorer
from gpueval.summaries.counts import GroupCounts

SETTINGS_SINCE_VERSION_1: dict[str, Any] = {
    "raw_scores": False,
    "window": None,
    "means": (),
    "confidence": None,
    "weight_type": None,
}


def current(state: Any) -> Mapping[str, Any]:
    """An intact state of any version, in today's form."""
    if isinstance(state, Mapping) and state.get("version") == 1:
        stored.require_intact(state, _checksum_of_version_1)
        return _from_version_1(state)
    stored.require_intact(state)
    return state


def _checksum_of_version_1(state: Mapping[str, Any]) -> int:
    header = [state["config"], state["width"], [str(name) for name in state["group_names"]]]
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(state["arrays"].items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.ravel().view(np.uint8), checksum)
    return checksum


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 had no raw scores, windows or column names, and its NumPy arrays held every cell of each group."""
    arrays = dict(state["arrays"])
    for name in [name for name in arrays if name.endswith(".grouped") and "moments" not in name]:
        key, table = name.removesuffix(".grouped"), arrays.pop(name)
        counts = GroupCounts.of_table(table.reshape(int(np.prod(table.shape[:-1])), -1 if table.size else 0).T)
        counts = counts._replace(group=arrays[f"{key}.group"][counts.group])
        arrays |= {f"{key}.{field}": array for field, array in counts._asdict().items()}
    part = Part(state["width"], None, state["group_names"], [], arrays)
    return stored.packed(state["config"] | {"raw_scores": False, "window": None}, [part])


class _MetricOfVersion1(Metric):
    def __setstate__(self, fields: dict[str, Any]) -> None:
        if row := fields["own_row"]:
            made = mean_metric(row[0].args[0], greater_is_better=row[4], name=fields["name"])
        else:
            made = metric(fields["name"], pos_label=fields["pos_label"], **fields["options"])
        vars(self).update(vars(made))


class _RowOfVersion1(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> "_RowOfVersion1":
        return super().__new__(cls, fields)


def _stand_in(module: str, **names: Any) -> None:
    vars(sys.modules.setdefault(module, ModuleType(module))).update(names)


# A pickled evaluator of version 1 names these, and pickle looks for them by importing their modules.
_stand_in("gpueval.metrics.naming", Metric=_MetricOfVersion1, _users_function=mean_metric, _users_mean=mean_metric)
_stand_in("gpueval.metrics.table", Row=_RowOfVersion1)
_stand_in("gpueval.metrics.scorer", Scorer=Scorer)  # A saved search holds its scorer beside its fitted model.
