"""The Bernoulli divergence, accurate in float32 even between nearly equal means."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log, polynomial

_TINY = 1e-30
_NEWTON_STEPS = 3
_ROOT_HALF = np.float32(np.sqrt(0.5)).view(np.int32)
# A least-squares fit of (ln(1 + x) − x)/x², lowest power first.
_LOG_REMAINDER = (-0.50000411, 0.33324921, -0.24932785, 0.20346401, -0.18483055, 0.12282914)


def kl(p: Array, q: Array) -> Array:
    """p·ln(p/q) + (1−p)·ln((1−p)/(1−q))."""
    p, q = jnp.asarray(p), jnp.asarray(q)
    return poisson_divergence(p, q, p - q) + poisson_divergence(1 - p, 1 - q, q - p)


def poisson_divergence(p: Array, q: Array, difference: Array) -> Array:
    """p·ln(p/q) − (p − q), arranged so that nothing cancels as p/q nears 1."""
    excess = (difference / (q + _TINY)).astype(jnp.float32)
    bits = lax.bitcast_convert_type(jnp.maximum(1 + excess, _TINY), jnp.int32)
    # p/q = 2^octaves·(1 + x), with 1 + x between √½ and √2.
    octaves = (bits - _ROOT_HALF) >> 23
    x = lax.bitcast_convert_type(bits - (octaves << 23), jnp.float32) - 1
    x = jnp.where(octaves == 0, excess, x)
    curve = x * x * polynomial(_LOG_REMAINDER, x)
    linear = jnp.where(
        octaves == 0, difference * x, p * (octaves * np.float32(np.log(2)) + x) - difference
    )
    return linear + p * curve


def kl_upper(p: Array, level: Array) -> Array:
    """The largest q with kl(p, q) ≤ level.

    Newton's method starts above it and kl is convex, so any error widens the interval.
    """
    # Each start comes from a lower bound on kl.
    rest = jnp.maximum(1 - p, _TINY)
    near = jnp.minimum(
        jnp.sqrt(jnp.minimum(2 * rest, 0.5) * level), level + jnp.sqrt(level * (level + 2 * p))
    )
    far = rest * (1 - jnp.exp((p * log(p + _TINY) - level) / rest))
    q = p + jnp.minimum(near, far * (1 + 1e-6) + 1e-6)
    for _ in range(_NEWTON_STEPS):
        q = jnp.minimum(q, 1)
        excess = jnp.maximum(kl(p, q) - level, 0)
        q -= excess * q * (1 - q) / jnp.maximum(q - p, _TINY)
    return q
