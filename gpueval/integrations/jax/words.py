"""Float64 values held as pairs of uint32, which a program with 64-bit types off passes on untouched."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def to_words(values: jax.Array) -> jax.Array:
    """The bits of each 64-bit value, along a new last axis."""
    return lax.bitcast_convert_type(values, jnp.uint32)


def from_words(words: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(words, jnp.float64)


def host_to_words(values: np.ndarray) -> np.ndarray:
    return np.array(values, np.float64, order="C")[..., None].view(np.uint32)


def host_from_words(words: jax.Array | np.ndarray) -> np.ndarray:
    """A new array, so that the state can still be donated."""
    return np.array(words, order="C").view(np.float64)[..., 0]


def exactly_wide(x: jax.Array) -> jax.Array:
    """`x` as float64. XLA's own conversion takes a subnormal float32 for zero, and would tie all such scores."""
    wide = x.astype(jnp.float64)
    if x.dtype != jnp.float32:
        return wide
    bits = lax.bitcast_convert_type(x, jnp.int32)
    magnitude = bits & 0x7FFFFFFF
    subnormal = jnp.where(bits < 0, -magnitude, magnitude).astype(jnp.float64) * 2.0**-149
    return jnp.where(magnitude < 1 << 23, subnormal, wide)
