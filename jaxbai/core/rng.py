"""Random numbers. Each is a function of the key, the seed, the step and its slot alone."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import get_opaque_trace_state

from jaxbai.numerics.arrays import Array, is_traced
from jaxbai.numerics.random import normal, threefry, uniform

RunKey: TypeAlias = tuple[Array, Array]
Words: TypeAlias = Callable[[Array], Array]  # from slots to one step's random words
Shape: TypeAlias = int | tuple[int, ...]

MAX_SEED = 2**32 - 1
_STREAM_SIZE = 2**24  # slots


class Stream(IntEnum):
    """Who draws. A seed's run depends on these numbers, so they never change."""

    SAMPLE = 0
    SAMPLE_COST = 1
    UNIFORM = 2
    TIE_BREAK = 3
    BANDIT_INIT = 4
    INIT = 5
    DECIDE = 6
    SELECT = 7
    UPDATE = 8
    RECOMMEND = 9
    EXPECT = 10
    REPORT = 11
    STATISTIC = 12


class Slots:
    """Hands out a stream's slots in order, so that no two draws in a step share one."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.used = int(stream), 0
        self.scope = get_opaque_trace_state()

    def take(self, count: int) -> Array:
        # JAX traces the body of a loop once, so every turn would get the same slots.
        if get_opaque_trace_state() != self.scope:
            raise TypeError(
                "rng cannot be called inside a JAX loop, branch, vmap or jit of your own: "
                "draw the numbers, or rng.key(), before it, and pass them in"
            )
        first, self.used = self.used, self.used + count
        if self.used > _STREAM_SIZE:
            raise ValueError(f"rng gives at most {_STREAM_SIZE:,} numbers a step; use rng.key()")
        return slot(self.stream, np.arange(first, self.used))


class ArmSlots(Slots):
    """For draws of one number an arm, each of which is the same whichever others are drawn."""

    def __init__(self, arms: Array) -> None:
        self.arms, self.streams = arms, [Stream.SAMPLE, Stream.SAMPLE_COST]

    def take(self, count: int) -> Array:
        return slot(self.streams.pop(0), self.arms)


class Rng:
    """One step's random numbers. Each call is independent of every other."""

    def __init__(self, words: Words, slots: Slots) -> None:
        self._words, self._slots = words, slots

    def normal(self, shape: Shape = ()) -> Array:
        """Standard normal numbers."""
        return normal(self.bits(shape))

    def uniform(self, shape: Shape = ()) -> Array:
        """Numbers strictly between 0 and 1."""
        return uniform(self.bits(shape))

    def bits(self, shape: Shape = ()) -> Array:
        """Words of 32 random bits."""
        shape = (shape,) if isinstance(shape, int | np.integer) else tuple(shape)
        return self._words(self._slots.take(math.prod(shape))).reshape(shape)

    def key(self) -> Array:
        """A key for any function of `jax.random`, which is slower than the methods above."""
        return jax.random.wrap_key_data(self.bits(2), impl="threefry2x32")


def key_words(key: Any) -> Array:
    """The two Threefry words of an integer or a JAX key."""
    if isinstance(key, int | np.integer):
        if not 0 <= key < 2**64:
            raise ValueError(f"key must be from 0 to 2**64 - 1, or a JAX key; got {key}")
        key = np.array(divmod(int(key), 2**32), np.uint32)
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
            data = jax.random.key_data(key)
            return data if data.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)
        if key.shape == (2,) and key.dtype == np.uint32:
            return cast(Array, key)
        if key.shape == () and jnp.issubdtype(key.dtype, jnp.integer):
            return key_words(jax.random.key(key) if is_traced(key) else int(key))
    raise TypeError(f"key must be an integer or one JAX key; got {key!r:.80}")


def run_key(key: Array, seed: Array) -> RunKey:
    return lax.optimization_barrier(threefry(key, seed.astype(jnp.uint32), np.uint32(0)))


def slot(stream: int, index: jax.typing.ArrayLike) -> Array:
    return jnp.asarray(index, jnp.uint32) | np.uint32(stream * _STREAM_SIZE)


def words(key: RunKey, step: Array | int, slots: Array) -> Array:
    """A random word for each slot. One turn of the generator serves two steps."""
    even, odd = threefry(key, jnp.asarray(step >> 1, jnp.uint32), slots)
    # Without the barrier XLA repeats the generator inside each of its consumers.
    return lax.optimization_barrier(jnp.where(step & 1 == 0, even, odd))
