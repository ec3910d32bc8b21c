"""Indexing each run's own array, where arrays and indices end in an axis of runs."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from jaxbai.engine.cpu.xla import SHORT, at, put
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop, where


def stretch(x: Array, shape: tuple[int, ...]) -> Array:
    if x.shape == shape:
        return x
    return lax.broadcast_in_dim(x, shape, range(len(shape) - x.ndim, len(shape)))


def is_pick(equation: Any) -> bool:
    """Whether it reads single elements of a short vector, and may clip an index out of range."""
    return (
        equation.primitive.name in ("dynamic_slice", "gather")
        and equation.params["slice_sizes"] == (1,)
        and equation.params.get("mode") != lax.GatherScatterMode.FILL_OR_DROP
        and equation.invars[0].aval.size <= SHORT
    )


def pick(operand: Array, index: Array) -> Array:
    """`operand[index]` by comparisons, which vectorise where a gather does not."""
    shape = (*index.shape[:-1], max(operand.shape[-1], index.shape[-1]))
    index, picked = stretch(index, shape), stretch(operand[0], shape)
    for row in range(1, len(operand)):
        picked = lax.select(index >= row, stretch(operand[row], shape), picked)
    return picked


def gather(params: dict[str, Any], operand: Array, indices: Array) -> Array:
    if operand.shape[-1] == 1:
        return lax.gather_p.bind(operand[..., 0], indices.swapaxes(-1, -2), **params)
    indices = stretch(indices, (*indices.shape[:-1], operand.shape[-1])).swapaxes(-1, -2)
    axes = params["dimension_numbers"]
    axes = axes._replace(
        operand_batching_dims=(*axes.operand_batching_dims, operand.ndim - 1),
        start_indices_batching_dims=(*axes.start_indices_batching_dims, indices.ndim - 2),
    )
    changes = {"dimension_numbers": axes, "slice_sizes": (*params["slice_sizes"], 1)}
    return lax.gather_p.bind(operand, indices, **params | changes)


def scatter(params: dict[str, Any], operand: Array, indices: Array, updates: Array) -> Array:
    indices, axes = indices.swapaxes(-1, -2), params["dimension_numbers"]
    axes = axes._replace(
        operand_batching_dims=(*axes.operand_batching_dims, operand.ndim - 1),
        scatter_indices_batching_dims=(*axes.scatter_indices_batching_dims, indices.ndim - 2),
    )
    return lax.scatter_p.bind(operand, indices, updates, **params | {"dimension_numbers": axes})


def is_simple_scatter(equation: Any) -> bool:
    """Whether it sets single elements of a vector, and drops an index out of range."""
    return (
        equation.primitive.name == "scatter"
        and equation.invars[0].aval.ndim == 1
        and not equation.params["dimension_numbers"].update_window_dims
        and equation.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
    )


def scatter_in_a_loop(operand: Array, indices: Array, updates: Array) -> Array:
    """A simple scatter, in operations that one kernel can hold."""
    lanes = operand.shape[-1]
    indices, updates = indices.reshape(-1, lanes), updates.reshape(-1, lanes)

    def set_one(turn: Array, operand: Array) -> Array:
        entry, lane = lax.div(turn, jnp.int32(lanes)), lax.rem(turn, jnp.int32(lanes))
        index = at(indices, entry, lane)[0, 0].astype(jnp.int32)
        inside = (index >= 0) & (index < len(operand))
        value = where(inside, at(updates, entry, lane), at(operand, index, lane))
        return put(operand, value, index, lane)

    return loop(indices.size, set_one, operand)
