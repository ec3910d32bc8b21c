"""Loops and choices, in forms that compile well."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxbai.numerics.arrays import Array, is_traced
from jaxbai.numerics.tree import T


def loop(turns: ArrayLike, body: Callable[[Array, T], T], carry: T) -> T:
    """`fori_loop` with an int32 index, whatever JAX's default."""
    return lax.fori_loop(jnp.int32(0), jnp.int32(turns), body, carry)


def where(condition: ArrayLike, chosen: ArrayLike, otherwise: ArrayLike) -> Array:
    """`jnp.where` without its call, across which XLA does not fuse when it compiles fast."""
    dtype = jnp.result_type(chosen, otherwise)
    sides = (jnp.asarray(side, dtype) for side in (chosen, otherwise))
    return lax.select(*jnp.broadcast_arrays(condition, *sides))


def choose(condition: ArrayLike, chosen: T, otherwise: T) -> T:
    """`where` for whole pytrees."""
    return jax.tree.map(partial(where, condition), chosen, otherwise)


def where_needed(needed: Array, compute: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """`lax.cond`, which traces one branch alone if the condition is already known."""
    if not is_traced(needed):
        return compute() if needed else otherwise()
    return lax.cond(needed, compute, otherwise)
