"""The per-row terms that users write, and the check that each row's value is that row's alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array
from gpueval.backends.interop import to_numpy
from gpueval.backends.portable.ops import Ops
from gpueval.summaries.reading import Reading

UsersTerm = Callable[[Any, Any, Any], Any]  # of a namespace, and of two of its arrays
_SIZES = np.array([0.3, 0.9, 7.0, 0.02, -2.0, 0.6, 4e3, 40.0, -300.0, 2e6, 1e-4])  # one for each made-up row


class MixesRows(ValueError):
    """A term's value for one row depends on other rows, so its mean would change with how they are split."""


class CheckedTerm:
    """A user's term. It is tried once on made-up rows; if it cannot run on those, on each block of real ones."""

    def __init__(self, function: UsersTerm, name: str) -> None:
        if not callable(function):
            raise ValueError(f"A term must be a function of (xp, y_true, y_pred); got {function!r}.")
        self.function, self.name = function, name
        self.passed: dict[tuple[Any, ...], bool] = {}  # for each layout of rows, did the made-up ones settle it?

    def __call__(self, xp: Any, reading: Reading) -> Array:
        kind = reading.task.kind
        y_true = reading.label if kind == "multiclass" else reading.y_true
        y_pred = reading.y_pred if kind == "regression" else xp.wide(reading.score)
        layout = (kind, reading.task.width, tuple(y_true.shape[1:]), tuple(y_pred.shape[1:]))
        if layout not in self.passed:
            self.passed[layout] = self._passes_on_made_up_rows(*layout)
        values = self._values(xp, y_true, y_pred)
        if not self.passed[layout] and isinstance(xp, Ops):  # What can be traced into a kernel cannot mix rows.
            self._require_alone(xp, y_true, y_pred, values, {0, y_true.shape[0] - 1})
        if values.shape == y_true.shape:
            return values
        if reading.cells is not None:
            raise ValueError(f"A term of {self.name} gives one value a row, so single columns cannot be left out.")
        return (values[:, None] if values.ndim == 1 else values) + xp.zeros_like(y_true)

    def _values(self, xp: Any, y_true: Array, y_pred: Array) -> Array:
        values, shape = xp.call(self.function, y_true, y_pred), tuple(y_true.shape)
        if tuple(getattr(values, "shape", ())) not in (shape, shape[:1], (shape[0], 1)[: len(shape)]):
            raise MixesRows(f"A term of {self.name} must give one value for each row, or for each value of y_true.")
        return xp.wide(values)

    def _require_alone(self, xp: Any, y_true: Array, y_pred: Array, values: Array, rows: set[int]) -> None:
        for row in rows:
            alone = self._values(xp, y_true[row : row + 1, ...], y_pred[row : row + 1, ...])
            if not np.allclose(to_numpy(alone), to_numpy(values[row : row + 1, ...]), 1e-6, 0, equal_nan=True):
                raise MixesRows(
                    f"A term of {self.name} lets one row's value depend on other rows, as a mean or a sort over them "
                    "does, so the result would change with the batches. To divide by a mean, use metric_of_means."
                )

    @np.errstate(all="ignore")
    def _passes_on_made_up_rows(self, kind: str, width: int, *columns: tuple[int, ...]) -> bool:
        """A real batch may have one row, or rows all alike, and then shows nothing."""
        random, n = np.random.default_rng(0), len(_SIZES)
        y_true, y_pred = ((_SIZES * random.uniform(0.5, 1, (*shape, n))).T for shape in columns)
        if kind != "regression":
            y_true = random.integers(0, width, n) if kind == "multiclass" else random.random(y_true.shape).round()
        try:
            values = self._values(HOST.ops, y_true, y_pred)
            self._require_alone(HOST.ops, y_true, y_pred, values, set(range(n)))
        except MixesRows:
            raise
        except Exception:  # It may hold constants on a device, or look values up. A real fault shows on the real rows.
            return False
        return bool(np.isfinite(values).any())
