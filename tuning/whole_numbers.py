"""Calling a user's methods, which expect whole numbers and masks, with real ones."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.limits import MAX_COUNT

_DIGITS = 10  # binary; between closer neighbours float32 would lose the slope
_LARGEST = float(MAX_COUNT + 1 - 2 ** (32 - _DIGITS))


def at_real_numbers(function: Callable[..., PyTree], *reals: Array) -> PyTree:
    """A function of int32 scalars, interpolated between the whole numbers around `reals`.

    XLA merges the calls that differ only in an argument which the function ignores.
    """
    if not reals:
        return function()
    real = jnp.minimum(reals[0], _LARGEST)
    fixed = lax.stop_gradient(real)
    spacing = (1 << jnp.maximum(jnp.frexp(fixed)[1] - _DIGITS, 0)).astype(real.dtype)
    below = jnp.floor(fixed / spacing) * spacing

    def at(whole: Array) -> PyTree:
        return at_real_numbers(lambda *rest: function(whole.astype(jnp.int32), *rest), *reals[1:])

    return _between(at(below), at(below + spacing), (real - below) / spacing)


def at_survival(function: Callable[[Array], Array], survival: Array) -> Array:
    """A function from the active arms to a value an arm, while some arms are only partly active.

    It moves from its value with those arms to its value without them. The two highest always count
    as active, since a run ends with fewer.
    """
    surely = survival >= lax.stop_gradient(runner_up(survival))
    partly = ~surely & (survival > 0)
    share_gone = jnp.where(partly, 1 - survival, 0).sum() / jnp.maximum(partly.sum(), 1)
    with_them = function(surely | partly)
    return jnp.where(surely, _between(with_them, function(surely), share_gone), with_them)


def runner_up(survival: Array) -> Array:
    """The second highest survival: a run goes on while two arms are left."""
    top = survival == lax.stop_gradient(survival).max(-1, keepdims=True)
    return jnp.where(top & (top.sum(-1, keepdims=True) == 1), 0, survival).max(-1)


def _between(start: PyTree, end: PyTree, share: Array) -> PyTree:
    def blend(start: Array, end: Array) -> Array:
        if not jnp.issubdtype(jnp.result_type(start), jnp.floating):
            return jnp.where(share < 0.5, start, end)
        return start + share * jnp.where(jnp.isfinite(end - start), end - start, 0)

    return jax.tree.map(blend, start, end)
