"""A user's formula of a few numbers, applied to arrays of them: one entry for each class, group or resample."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gpueval.checks import warn
from gpueval.once import once

UsersFormula = Callable[..., Any]


class Elementwise:
    """The function is given whole arrays if that gives the same, and is otherwise called for each entry."""

    def __init__(self, function: UsersFormula, arguments: int, name: str) -> None:
        if not callable(function):
            raise ValueError(f"{name} needs a function; got {function!r}.")
        self.function, self.name = function, name
        self.examples = np.arange(1.0, 6 * arguments + 1).reshape(arguments, 2, 3) * 7 % 23 + 1

    def _one_by_one(self, *arrays: np.ndarray) -> np.ndarray:
        def value(*numbers: np.float64) -> float:
            try:
                return float(self.function(*numbers))
            except (ArithmeticError, ValueError):  # such as the logarithm of a count of zero
                return np.nan

        return np.reshape([value(*numbers) for numbers in zip(*(x.flat for x in arrays), strict=True)], arrays[0].shape)

    @once
    def _takes_arrays(self) -> bool:
        expected = self._one_by_one(*self.examples)
        with suppress(Exception):  # It may branch on a value, or use `math`.
            found = self.function(*self.examples)
            return found.shape == expected.shape and np.allclose(found, expected, 1e-12, 0, equal_nan=True)
        return False

    @np.errstate(all="ignore")
    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        arrays = tuple(map(np.asarray, arrays))
        return np.asarray((self.function if self._takes_arrays else self._one_by_one)(*arrays), np.float64)

    def warn_if_undefined(self, values: np.ndarray) -> None:
        if np.isnan(values).any():
            warn(f"{self.name} is undefined on some of this data, where it is given as NaN or left out of an average.")

    def fingerprint(self, *_: object) -> str:
        """A function has no lasting identity, so stored states know it by its values."""
        return " ".join(f"{value:.6g}" for value in self(*self.examples).flat)
