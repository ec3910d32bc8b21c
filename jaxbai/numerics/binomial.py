"""Binomial draws in a fixed number of operations, right in float32 up to 2³¹ trials.

`jax.random.binomial` loops until it accepts, so runs could not step together.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.divergence import poisson_divergence
from jaxbai.numerics.elementary import log
from jaxbai.numerics.random import threefry, uniform

_LEAST_FOR_REJECTION = 10  # expected successes
_MOST_BY_INVERSION = 40  # successes. With a mean below 10, more has a chance under 10⁻¹².
_ATTEMPTS = 16  # All fail with a chance under 3·10⁻⁹, and the draw is then the mode.


def binomial(key: Sequence[Array], trials: Array, chance: Array) -> Array:
    """The successes, as int32, from two random words for each draw."""
    n, p = trials.astype(jnp.float32), jnp.minimum(chance, 1 - chance).astype(jnp.float32)
    few = n * p < _LEAST_FOR_REJECTION
    by_rejection = _by_rejection(key, jnp.where(few, 20, n), jnp.where(few, 0.5, p))
    rarer = jnp.where(few, _by_inversion(uniform(key[0]), n, p), by_rejection)
    return jnp.where(chance > 0.5, trials - rarer, rarer)


def _by_inversion(u: Array, n: Array, p: Array) -> Array:
    chances, odds = [jnp.exp(n * jnp.log1p(-p))], p / (1 - p)
    for k in range(_MOST_BY_INVERSION):
        chances.append(chances[-1] * odds * jnp.maximum(n - k, 0) * (1 / (k + 1)))
    # From the upper tail, where both `u` and the sum are finest.
    tail, successes = jnp.zeros_like(u), jnp.zeros_like(u, jnp.int32)
    for chance in chances[:0:-1]:
        tail += chance
        successes += u < tail
    return successes


def _by_rejection(key: Sequence[Array], n: Array, p: Array) -> Array:
    """Hörmann's transformed rejection, with counts held as distances from the mode."""
    attempt = np.arange(_ATTEMPTS, dtype=np.uint32).reshape(-1, *[1] * n.ndim)
    u, v = map(uniform, threefry(key, attempt, np.uint32(0)))
    spread = jnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    mode = jnp.floor(n * p + p)
    mean_above_mode, edge = n * p - mode, jnp.minimum(u, 1 - u)
    distance = jnp.floor((2 * a / edge + b) * (u - 0.5) + mean_above_mode + 0.5)

    def log_chance(distance: Array | float) -> Array:
        """Up to a constant, by Stirling's series, in a form in which nothing cancels."""
        excess = distance - mean_above_mode + 1 - 2 * p
        total = jnp.zeros_like(excess)
        for share, surplus in ((p, excess), (1 - p, -excess)):
            x = jnp.maximum((n + 2) * share + surplus, 1)
            total += log(x) / 2 - (1 / 12 - 1 / (360 * x * x)) / x
            total -= poisson_divergence(x, (n + 2) * share, surplus)
        return total

    height = v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)
    possible = (distance >= -mode) & (distance <= n - mode)
    accepted = possible & (log(height + 1e-37) <= log_chance(distance) - log_chance(0.0))
    last = jnp.where(accepted, attempt + 1, 0).max(0)
    chosen = jnp.where(attempt + 1 == last, distance, 0).sum(0)
    return mode.astype(jnp.int32) + chosen.astype(jnp.int32)
