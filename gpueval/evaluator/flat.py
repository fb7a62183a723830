"""Results as the plain numbers that JSON and loggers take."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.interop import to_numpy

if TYPE_CHECKING:
    from gpueval.evaluator.evaluator import Evaluator

MOST_LOGGED = 1024  # values of one result


def flattened(results: Mapping[str, Any], most: float = np.inf) -> dict[str, float]:
    """An array gives `key_0`, `key_1`, ... or `key_0_0`, ..., unless it has more than `most` values."""
    flat: dict[str, float] = {}
    for key, result in results.items():
        values = np.array([to_numpy(x) for x in result]) if isinstance(result, tuple) else to_numpy(result)
        for index, value in np.ndenumerate(values) if values.size <= most else ():
            if (name := "_".join([key, *map(str, index)])) in flat:
                raise ValueError(f"Two results would both have the flat key {name!r}. Give one metric another key.")
            flat[name] = float(value)
    return flat


def for_logging(evaluator: "Evaluator", results: Mapping[str, Any]) -> dict[str, float]:
    """What a trainer logs of the evaluator's results: no curve, and no array of more than `MOST_LOGGED` values."""
    curves = {key for key, metric in evaluator.metrics.items() if metric.spec.result == "curve"}
    return flattened({key: result for key, result in results.items() if key not in curves}, MOST_LOGGED)
