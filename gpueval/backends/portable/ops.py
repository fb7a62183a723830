"""The namespace that row programs are written in."""

from collections.abc import Callable
from typing import Any

from gpueval.backends.portable.mixing import Mixing
from gpueval.backends.rows import Array
from gpueval.checks import NOT_NAN, BadValue, Check


class Ops:
    """An Array API namespace, with the few operations that row programs need beyond it."""

    backend: Any  # for a term that needs a whole pass of its own. Using it keeps a program from being traced.

    def __init__(self, namespace: Any, device: Any) -> None:
        self.namespace, self.device = namespace, device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "namespace":
            raise AttributeError(name)
        found = getattr(self.namespace, name)
        setattr(self, name, found)
        return found

    def call(self, term: Callable[..., Array], *arrays: Array) -> Array:
        """A user's `term(xp, *arrays)`, which may use NumPy arrays as constants whatever the namespace is."""
        xp = Mixing(self, self.namespace, self.device)
        return xp.unwrap(term(xp, *map(xp.wrap, arrays)))

    def require(self, argument: str, check: Check, x: Array) -> None:
        """Refuse the batch unless every value of `x` passes `check`."""
        x = self.wide(x)
        if not self.all(good := self.passes(check, x)):
            raise BadValue(argument, check, float(x[~good][0]))

    def passes(self, check: Check, x: Array) -> Array:
        """Whether each float64 value passes `check`. This one is for `require`, not for row programs."""
        good = (x >= float(check.low)) & (x <= float(check.high))
        return good & (self.floor(x) == x) if check.integer else good

    def codes(self, argument: str, check: Check, x: Array, most: int | None = None) -> Array:
        """`x` as int64, once it has passed `check`. With `most`, a narrower dtype that holds 0..most may be chosen."""
        self.require(argument, check, x)
        return self.astype(x, self.int64, copy=False)

    def known_all(self, holds: Array) -> bool:
        """Is every value known to be true? While JAX traces, none is. This one is for accumulators."""
        return self.all(holds)

    def wide(self, x: Array) -> Array:
        """`x` as float64."""
        return self.astype(x, self.float64, copy=False)

    def comparable(self, x: Array) -> Array:
        """`x` in the cheapest dtype that the namespace orders exactly. It is for comparisons, not for arithmetic."""
        return x if self.isdtype(x.dtype, "real floating") else self.astype(x, self.int64, copy=False)

    def sum_of_products(self, a: Array, b: Array) -> Array:
        """The sum of `a * b` over the rows. This one is for accumulators, not for row programs."""
        return self.sum(a * b, axis=0)

    def best(self, argument: str, scores: Array) -> Array:
        """Each row's highest-scoring column, the lowest among equals. NaN is refused."""
        self.require(argument, NOT_NAN, scores)
        return self.argmax(scores, axis=-1)

    def exp_sum(self, scores: Array, left_out: Array) -> tuple[Array, Array]:
        """For each row, a float64 offset and the float64 sum of exp(score - offset) over all columns but `left_out`.

        The offset keeps the sum in range. Where the greatest of those scores is NaN or infinite, so is the offset. From
        16- and 32-bit scores the exponentials are taken in float32, and the sum is right to 1e-6 relative.
        """
        return exp_sum_in_two_passes(self, scores if scores.dtype == self.float32 else self.wide(scores), left_out)

    def pick(self, x: Array, column: Array) -> Array:
        """One column of each row."""
        return self.take_along_axis(x, column[:, None], axis=1)[:, 0]

    def columns(self, x: Array) -> Array:
        """The int64 column numbers of `x`, to broadcast against it."""
        return self.arange(x.shape[-1], dtype=self.int64, device=self.device)

    def lookup(self, table: Array, index: Array) -> Array:
        """`table[index]`, for an index known to be in range."""
        return self.reshape(self.take(table, self.reshape(index, (-1,))), index.shape)


def exp_sum_in_two_passes(xp: Any, scores: Array, left_out: Array, dtype: Any = None) -> tuple[Array, Array]:
    """`Ops.exp_sum` in the dtype of `scores`, with the greatest as the offset. It adds up in `dtype`, or in float64."""
    others = xp.where(xp.columns(scores) == left_out[:, None], -xp.inf, scores)
    top = xp.max(others, axis=-1)
    shifted = others - xp.where(top > -xp.inf, top, 0.0)[:, None]
    return xp.wide(top), xp.wide(xp.sum(xp.exp(shifted), axis=-1, dtype=dtype or xp.float64))
