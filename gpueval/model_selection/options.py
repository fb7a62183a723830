"""Checks on the options that samplers and splitters share."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpueval.checks import require_count


def require_flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def _is_fraction(size: Any) -> bool:
    return isinstance(size, Real) and not hasattr(size, "__index__")


def sample_size(size: Any, n: int) -> int:
    if not _is_fraction(size):
        return require_count("size", size)
    if not 0 < size <= 1:
        raise ValueError(f"size must be an integer count, or a float fraction in (0, 1]; got {size!r}.")
    if not (count := min(round(float(size) * n), n)):
        raise ValueError(f"size={size!r} of {n} rows is no row at all.")
    return count


def holdout_sizes(n: int, train_size: Any, test_size: Any, default: float, unit: str = "rows") -> tuple[int, int]:
    """How many of `n` go to training and to testing. A test fraction rounds up and a training fraction down."""

    def count(name: str, size: Any, rounded: Any) -> int:
        if not _is_fraction(size):
            return require_count(name, size)
        if not 0 < size < 1:
            raise ValueError(f"{name} must be an integer count, or a float fraction in (0, 1); got {size!r}.")
        return rounded(size * n)

    if train_size is None:
        test_size = default if test_size is None else test_size
        n_test = count("test_size", test_size, math.ceil)
        n_train = n - n_test
    else:
        n_train = count("train_size", train_size, math.floor)
        n_test = n - n_train if test_size is None else count("test_size", test_size, math.ceil)
    asked = f"train_size={train_size!r} and test_size={test_size!r}"
    if _is_fraction(train_size) and _is_fraction(test_size):
        if train_size + test_size > 1:
            raise ValueError(f"{asked} add up to more than 1.")
        n_test = min(n_test, n - n_train)  # 0.07 * 100 is just over 7, and would round up to 8
    if n_train < 1 or n_test < 1:
        raise ValueError(f"With {n} {unit}, {asked} leave the {'training' if n_train < 1 else 'test'} set empty.")
    if n_train + n_test > n:
        raise ValueError(f"{asked} ask for {n_train + n_test} {unit}, but there are {n}.")
    return n_train, n_test
