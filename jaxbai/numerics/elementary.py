"""Elementary functions for hot loops, where the length of a dependency chain counts."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.numerics.arrays import Array

# A least-squares fit of log2(x + 1.5) for |x| ≤ ½ on Chebyshev nodes, lowest power first.
_LOG2 = (
    0.584962765, 0.961795972, -0.320632339, 0.142526377,
    -0.0705895871, 0.0374628726, -0.0251234868, 0.0147788938,
)  # fmt: skip


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Estrin's scheme, with the lowest power first."""
    terms: list[Any] = list(coefficients)
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def log2_parts(x: Array) -> tuple[Array, Array]:
    """The whole and fractional parts of log2 of a positive, normal float32, to 4e-7."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    mantissa = lax.bitcast_convert_type((bits & 0x7FFFFF) | 0x3F800000, jnp.float32)
    return (bits >> 23) - 127, polynomial(_LOG2, mantissa - 1.5)


@jax.custom_jvp
@partial(jax.jit, inline=True)
def log(x: Array) -> Array:
    """The logarithm of a positive finite float. In float32 it is up to 8 times XLA's speed."""
    if x.dtype != jnp.float32:
        return jnp.log(x)
    whole, fraction = log2_parts(x)
    return (whole.astype(jnp.float32) + fraction) * np.float32(np.log(2))


log.defjvps(lambda tangent, _, x: tangent / x)


@jax.jit
def exp_below(x: Array) -> Array:
    """A quick exp(x) for x ≤ 0, low by at most 0.6%. It is flat below 2^−100."""
    power = jnp.maximum(x.astype(jnp.float32) * np.float32(np.log2(np.e)), -100)
    whole = jnp.floor(power)
    scale = lax.bitcast_convert_type((whole.astype(jnp.int32) + 127) << 23, jnp.float32)
    taylor = [float(np.log(2) ** n / math.factorial(n)) for n in range(4)]
    return scale * polynomial(taylor, power - whole)
