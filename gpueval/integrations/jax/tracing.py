"""Row programs on `jax.numpy`. A trace cannot drop rows or raise, so absent rows stay and bad values are noted."""

import json
from collections.abc import Callable, Hashable
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpueval.backends import Rows
from gpueval.backends.portable.backend import Backend
from gpueval.backends.portable.blocks import flattened, presence
from gpueval.backends.portable.ops import Ops, exp_sum_in_two_passes
from gpueval.checks import NOT_NAN, WEIGHT, BadValue, Check
from gpueval.integrations.jax.words import host_from_words, to_words

Axes = tuple[Hashable, ...]  # the named axes whose devices each hold other rows

# A fault is a bad value's two words, and then its argument and check as text, so that any process can report it.
_TEXT_WORDS = 62
NO_FAULT = np.zeros(2 + _TEXT_WORDS, np.uint32)
# A failure's key has its check's rank above its value's bits, so that one maximum finds both. The last few bits go.
_RANK_BITS = 8


class TracedOps(Ops):
    """For one batch."""

    def __init__(self) -> None:
        super().__init__(jnp, None)
        self.present: jax.Array | None = None
        self.checks: dict[tuple[str, Check], int] = {}  # the rank of each, which is highest for the first
        self.failures: dict[tuple[int, ...], jax.Array] = {}  # for each shape of checked values, their keys or 0

    def require(self, argument: str, check: Check, x: jax.Array) -> None:
        x = self.wide(x)
        bad = ~self.passes(check, x)
        if self.present is not None:
            bad &= beside(self.present, x)
        rank = self.checks.setdefault((argument, check), 2**_RANK_BITS - 1 - len(self.checks))
        key = lax.bitcast_convert_type(x, jnp.uint64) >> _RANK_BITS | np.uint64(rank << 64 - _RANK_BITS)
        self.failures[x.shape] = jnp.maximum(jnp.where(bad, key, 0), self.failures.get(x.shape, 0))

    def known_all(self, holds: jax.Array) -> bool:
        return False

    def exp_sum(self, scores: jax.Array, left_out: jax.Array) -> tuple[jax.Array, jax.Array]:
        """XLA adds up in a tree, so float32 is precise enough for the sum too, and takes less than half the time."""
        scores = scores if scores.dtype == jnp.float32 else self.wide(scores)
        return exp_sum_in_two_passes(self, scores, left_out, scores.dtype)

    def max(self, x: jax.Array, axis: int | None = None, keepdims: bool = False) -> jax.Array:
        return _keeping_nan(jnp.max, x, axis, keepdims)

    def min(self, x: jax.Array, axis: int | None = None, keepdims: bool = False) -> jax.Array:
        return _keeping_nan(jnp.min, x, axis, keepdims)

    def best(self, argument: str, scores: jax.Array) -> jax.Array:
        self.require(argument, NOT_NAN, self.max(scores, axis=-1))  # A row's greatest score is NaN if any is.
        return self.argmax(scores, axis=-1)

    def argmax(self, x: jax.Array, axis: int = 0, keepdims: bool = False) -> jax.Array:
        """JAX's own is traced again when it is compiled, and by then 64-bit types are off."""
        places = lax.broadcasted_iota(jnp.int32, x.shape, axis % x.ndim)
        places = jnp.where(x == jnp.max(x, axis, keepdims=True), places, x.shape[axis] - 1)
        return jnp.min(places, axis, keepdims=keepdims).astype(jnp.int64)

    def first_fault(self, earlier: jax.Array, axes: Axes) -> jax.Array:
        """The `earlier` fault if there is one, or else this batch's first."""
        key = lax.pmax(reduce(jnp.maximum, map(jnp.max, self.failures.values())), axes)
        texts = jnp.asarray(np.stack([_as_text(*pair) for pair in self.checks]))
        text = texts.at[(~key >> 64 - _RANK_BITS).astype(jnp.int32)].get(mode="clip")
        return jnp.where((earlier[2] == 0) & (key > 0), jnp.concat([to_words(key << _RANK_BITS), text]), earlier)


def _keeping_nan(extreme: Callable[..., jax.Array], x: jax.Array, axis: int | None, keepdims: bool) -> jax.Array:
    """On a CPU, XLA's own maximum and minimum of a large array pass over NaN."""
    found = extreme(x, axis, keepdims=keepdims)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return found
    return jnp.where(jnp.any(jnp.isnan(x), axis, keepdims=keepdims), jnp.nan, found)


def _as_text(argument: str, check: Check) -> np.ndarray:
    text = json.dumps([argument, *check], ensure_ascii=False).encode()
    if len(text) > 4 * _TEXT_WORDS:
        raise ValueError(f"The name {argument} is too long for a MetricState.")
    return np.frombuffer(text.ljust(4 * _TEXT_WORDS), np.uint32)


@np.errstate(over="ignore")
def require_no_fault(fault: np.ndarray) -> None:
    if fault.any():
        (argument, *check), value = json.loads(fault[2:].tobytes()), float(host_from_words(fault[:2]))
        raise BadValue(argument, Check(*check), value if float(np.float32(value)) == value else float(f"{value:.12g}"))


def beside(per_row: jax.Array, x: jax.Array) -> jax.Array:
    """Values with a first axis of rows, to broadcast against `x`."""
    return per_row[:, None] if per_row.ndim < x.ndim else per_row


class TracedBackend(Backend):
    """What the reader needs to line up one batch, and its rows as programs take them. Use it with 64-bit types on."""

    name = "traced"
    defers = True
    ops: TracedOps

    def __init__(self) -> None:
        super().__init__(jnp, None, TracedOps())

    def asarray(self, x: jax.Array) -> jax.Array:
        return x

    def kind(self, x: jax.Array) -> str:
        return "f" if jnp.issubdtype(x.dtype, jnp.floating) else super().kind(x)

    def block(self, rows: Rows) -> tuple[Rows, jax.Array]:
        """All the rows along one axis, and which are present. From here on, only those are checked."""
        xp = self.ops
        y_true, y_pred, weight, mask, group, cells = flattened(xp, self, rows, None)
        xp.present = presence(xp, mask=mask, weight=weight, y_true=y_true, ignore=rows.ignore)
        if weight is not None:
            xp.require("sample_weight", WEIGHT, weight)
        present = jnp.ones(len(y_true), bool) if xp.present is None else xp.present
        return Rows(y_true, y_pred, weight, None, group, cells, None, 1, rows.table, rows.names), present
