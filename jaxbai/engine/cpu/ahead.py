"""A block of steps' random words, drawn at the full speed of a CPU core.

Threefry is one long chain of operations, each waiting for the last, so a core is busy only with
several chains in one loop. XLA gives each result a loop of its own, unless they come from one
reduction. So we reduce two copies of the inputs, and draw in the reducer.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.rng import RunKey
from jaxbai.engine.cpu.xla import hidden_zero
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.random import threefry_rounds

_MARK = np.uint32(1 << 31)  # No step has this bit, and it tells an input from an initial zero.


def draw_ahead(key: RunKey, first_step: Array, slots: Array, steps: int) -> Array:
    """These slots' words, step after step, for an even number of steps from an even one."""
    inputs: list[Any] = [first_step.astype(jnp.uint32) | _MARK, slots, *key]
    inputs += [np.uint32(0)] * (steps - len(inputs))
    shape = jnp.broadcast_shapes(*map(np.shape, inputs))
    copies = tuple(jnp.broadcast_to(x, (2, *shape)) for x in inputs)
    zeros = (np.uint32(0),) * len(copies)
    # Keep every result: StableHLO takes exponential time to remove an unused one.
    words = lax.reduce(copies, zeros, partial(_draw_in_reducer, steps), (0,))
    return lax.concatenate(words, 0)  # A new axis would make XLA copy each step out again.


@partial(jax.jit, static_argnums=0, inline=True)  # XLA can fail on a call in a reducer.
def _draw_in_reducer(
    steps: int, left: Sequence[Array], right: Sequence[Array]
) -> tuple[Array, ...]:
    """All zeros is the identity, so the result is the same in any order of reduction."""
    has_left, has_right = (reduce(lax.bitwise_or, side) != 0 for side in (left, right))
    drawn = [
        *_interleaved_threefry(right[2:4], (right[0] & ~_MARK) >> 1, right[1], steps // 2),
        *right[steps:],
    ]
    return tuple(
        lax.select(has_left & has_right, word, one | other)
        for word, one, other in zip(drawn, left, right, strict=True)
    )


def _interleaved_threefry(
    key: Sequence[Array], pair: Array, slot: Array, pairs: int
) -> list[Array]:
    """The words of several pairs of steps.

    XLA writes out one operand whole before the next, so a zero that takes from each chain in turn
    makes it interleave them.
    """
    chains = [threefry_rounds(key, pair + np.uint32(n), slot) for n in range(pairs)]
    rounds = list(zip(*chains, strict=True))
    zero = hidden_zero(reduce(lax.bitwise_xor, (y for states in rounds[1::2] for _, y in states)))
    first, *others = (word for state in rounds[-1] for word in state)
    return [zero | first, *others]
