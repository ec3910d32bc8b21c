"""Loops and choices, in forms that compile well."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from jaxbai.numerics.arrays import Array


def loop(turns: Array, body: Callable[[Array, Any], Any], carry: Any) -> Any:
    """`fori_loop` with an int32 index, whatever JAX's default."""
    return lax.fori_loop(jnp.int32(0), jnp.int32(turns), body, carry)


def where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """`jnp.where` without its call, across which XLA does not fuse when it compiles fast."""
    dtype = jnp.result_type(chosen, otherwise)
    sides = (jnp.asarray(side, dtype) for side in (chosen, otherwise))
    return lax.select(*jnp.broadcast_arrays(condition, *sides))
