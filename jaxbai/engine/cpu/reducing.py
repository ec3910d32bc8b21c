"""Reductions over the arms, in forms that a CPU's compiler vectorises."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.engine.cpu.xla import SHORT
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop

REDUCTIONS = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_sum": lax.add,
}
_ROWS = 8  # that a long reduction takes at once


def reduce_on_cpu(equation: Any, x: Array) -> Array:
    """Apply a reduction to an array that ends in an axis of runs."""
    name, reduce = equation.primitive.name, partial(equation.primitive.bind, **equation.params)
    if equation.params["axes"] != (0,) or len(x) <= SHORT:
        return reduce(x)
    if x.shape[-1] > 1:
        return _by_rows(reduce, REDUCTIONS[name], x)
    if name in ("reduce_max", "reduce_min") and jnp.issubdtype(x.dtype, jnp.floating):
        return _as_integers(reduce, x, nan_is_highest=name == "reduce_max")
    return reduce(x)


def _by_rows(reduce: Callable[[Array], Array], combine: Callable[..., Array], x: Array) -> Array:
    """In short pieces, each of which vectorises across the runs."""
    pieces = (len(x) - 1) // _ROWS

    def add_piece(piece: Array, total: Array) -> Array:
        rows = lax.dynamic_slice_in_dim(x, piece * _ROWS, _ROWS, allow_negative_indices=False)
        return combine(total, reduce(rows))

    return loop(pieces, add_piece, reduce(x[pieces * _ROWS :]))


def _as_integers(extreme: Callable[[Array], Array], x: Array, nan_is_highest: bool) -> Array:
    """One run vectorises along its arms, and LLVM reorders a maximum only if it is of integers."""
    whole = np.iinfo(f"i{x.dtype.itemsize}")

    def reordered(bits: Array) -> Array:
        """Floats' bits, as integers in the same order. It is its own inverse."""
        return bits ^ ((bits >> (whole.bits - 1)) & whole.max)

    # NaNs lie beyond both infinities. This turn wraps them all round to the end that wins.
    turn = (2 ** jnp.finfo(x.dtype).nmant - 1) * (-1 if nan_is_highest else 1)
    keys = reordered(lax.bitcast_convert_type(x, whole.dtype)) + turn
    return lax.bitcast_convert_type(reordered(extreme(keys) - turn), x.dtype)
