"""The Bernoulli divergence, accurate in float32 even between nearly equal means."""

import jax.numpy as jnp

from jaxbai.statistics.elementary import log, polynomial
from jaxbai.tree import Array

_TINY = 1e-30
_NEWTON_STEPS = 3


def kl(p: Array, q: Array) -> Array:
    """p·ln(p/q) + (1−p)·ln((1−p)/(1−q))."""
    return _half(p, q, p - q) + _half(1 - p, 1 - q, q - p)


def _half(p: Array, q: Array, difference: Array) -> Array:
    """p·ln(p/q) − (p − q), as a series where its two terms would cancel."""
    total = p + q + _TINY
    x = difference / total
    series = difference * x * polynomial((1, 1 / 3, 1 / 3, 1 / 5, 1 / 5), x)
    return jnp.where(abs(x) < 0.1, series, p * log((p + _TINY) / (q + _TINY)) - difference)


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
