"""Results as the plain numbers that trainers log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpueval.backends.interop import to_numpy

MOST_LOGGED = 1024  # values of one result


def scalars(results: Mapping[str, Any]) -> dict[str, float]:
    """An array gives `key_0`, `key_1`, ... or `key_0_0`, ..., unless it has more than `MOST_LOGGED` values."""
    flat: dict[str, float] = {}
    for key, result in results.items():
        values = np.array(result) if isinstance(result, tuple) else to_numpy(result)
        if values.size <= MOST_LOGGED:
            flat |= {"_".join([key, *map(str, index)]): float(value) for index, value in np.ndenumerate(values)}
    return flat
