"""Reading and writing a few entries of an array's last axis."""

from typing import Any

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_MASK_UP_TO = 12  # entries, which are quicker to write under a mask than to scatter
_FEW = 16  # indices, which are quicker to go through one by one


def take(x: Array, indices: Array) -> Array:
    return x.at[..., indices].get(**IN_BOUNDS)


def put(x: Array, indices: Array, mask: Array, values: Array) -> Array:
    """`x`, with `values` at those of the distinct `indices` that `mask` has."""
    size, x = x.shape[-1], x.astype(jnp.result_type(x, values))
    if size > _MASK_UP_TO:
        targets = jnp.where(mask, indices, size)
        return x.at[..., targets].set(values, mode="drop", wrap_negative_indices=False)
    written = spread(size, indices, mask, jnp.ones_like(mask))
    return jnp.where(written, spread(size, indices, mask, values), x)


def spread(size: int, indices: Array, mask: Array, values: Array) -> Array:
    """`put` into zeros."""
    dense = jnp.zeros((*values.shape[:-1], size), values.dtype)
    if len(indices) > _FEW and size > _MASK_UP_TO:
        return put(dense, indices, mask, values)
    targets = jnp.where(mask, indices, -1)
    for entry in range(len(targets)):
        dense = jnp.where(jnp.arange(size) == targets[entry], values[..., entry, None], dense)
    return dense


def has_repeat(indices: Array, mask: Array) -> Array:
    """Whether two of the non-negative `indices` that `mask` has are the same."""
    distinct = jnp.where(mask, indices, -1 - jnp.arange(len(indices), dtype=indices.dtype))
    if len(indices) > _FEW:
        return (jnp.diff(jnp.sort(distinct)) == 0).any()
    repeated = jnp.bool_(False)
    for entry in range(1, len(indices)):
        repeated |= (distinct[:entry] == distinct[entry]).any()
    return repeated
