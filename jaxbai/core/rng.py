"""Which random word goes where: a function of the key, seed, step and arm alone."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import Array, is_traced
from jaxbai.numerics.random import threefry, uniform

RunKey = tuple[Array, Array]

# Bandits draw on streams 0 and 1.
_POLICY_STREAM, _ORDER_STREAM = 2, 3
_ARM_BITS = 24


def key_words(key: Any) -> Array:
    """The two Threefry words of an integer or a JAX key."""
    if isinstance(key, int | np.integer):
        if not 0 <= key < 2**64:
            raise ValueError(f"key must be from 0 to 2**64 - 1, or a JAX key; got {key}")
        return np.array(divmod(int(key), 2**32), np.uint32)
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
            words = jax.random.key_data(key)
            return words if words.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)
        if key.shape == (2,) and key.dtype == np.uint32:
            return key
        if key.shape == () and jnp.issubdtype(key.dtype, jnp.integer):
            return key_words(jax.random.key(key) if is_traced(key) else int(key))
    raise TypeError(f"key must be an integer or one JAX key; got {key!r:.80}")


def run_key(key: Array, seed: Array) -> RunKey:
    return lax.optimization_barrier(threefry(key, seed.astype(jnp.uint32), np.uint32(0)))


def slot(arms: Array, stream: int) -> Array:
    return jnp.asarray(arms, jnp.uint32) | np.uint32(stream << _ARM_BITS)


def word_pairs(key: RunKey, pair: Array, arms: Array, stream: int) -> tuple[Array, Array]:
    """The words of steps 2·pair and 2·pair + 1, which one turn of the generator makes."""
    return threefry(key, jnp.asarray(pair, jnp.uint32), slot(arms, stream))


def words(key: RunKey, step: Array, arms: Array, stream: int) -> Array:
    even, odd = word_pairs(key, step >> 1, arms, stream)
    # Without the barrier XLA repeats the generator inside each of its consumers.
    return lax.optimization_barrier(jnp.where(step & 1 == 0, even, odd))


def policy_uniform(key: RunKey, step: Array) -> Array:
    return uniform(words(key, step, 0, _POLICY_STREAM))


def with_priority(problem: Problem, key: RunKey, arms: Array) -> Problem:
    """The problem as one run sees it, with that run's order for breaking ties."""
    order = (words(key, 0, arms, _ORDER_STREAM) >> 1).astype(jnp.int32)
    return problem.replace(arms=arms, priority=order & ~problem.index_mask | arms)
