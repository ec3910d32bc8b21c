"""A mask packed into bits, so that a loop can visit its few true entries and skip the rest."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from jaxbai.engine.cpu.xla import SHORT
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop
from jaxbai.numerics.tree import T


def as_bits(mask: Array) -> Array:
    """Each `SHORT` entries of the first axis, as the bits of one word."""
    padding = [(0, -len(mask) % SHORT, 0)] + [(0, 0, 0)] * (mask.ndim - 1)
    groups = lax.pad(mask, False, padding).reshape(-1, SHORT, *mask.shape[1:]).astype(jnp.int32)
    return (groups << lax.broadcasted_iota(jnp.int32, groups.shape, 1)).sum(1, dtype=jnp.int32)


def each_set(words: Array, body: Callable[[Array, T], T], carry: T) -> T:
    """Call `body(index, carry)` for each true entry of a packed vector, in order."""

    def visit_word(word: Array, carry: T) -> T:
        def visit_lowest(state: tuple[Array, T]) -> tuple[Array, T]:
            bits, carry = state
            index = word * SHORT + lax.population_count(~bits & (bits - 1))
            return bits & (bits - 1), body(index, carry)

        bits = lax.dynamic_index_in_dim(words, word, keepdims=False, allow_negative_indices=False)
        return lax.while_loop(lambda state: state[0] != 0, visit_lowest, (bits, carry))[1]

    return loop(len(words), visit_word, carry)
