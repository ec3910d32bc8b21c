"""A compiled loop needs a state whose shapes and types never change."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxbai.numerics.arrays import Array, PyTree


def with_stable_types(state: PyTree, update: Callable[[PyTree], PyTree], method: str) -> PyTree:
    """`state`, in types that hold whatever `update` makes of it: `0` becomes `0.0` if need be."""
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    while True:
        updated = jax.eval_shape(lambda state: update(state), state)
        before, after = (jax.tree.map(jnp.shape, tree) for tree in (state, updated))
        if _form(state) != _form(updated):
            raise TypeError(
                f"{method} must give a state of the form and shapes that init gave: "
                f"init gave {before!r:.200}, and it gave {after!r:.200}"
            )
        widened = jax.tree.map(_widen, state, updated)
        if jax.tree.all(jax.tree.map(lambda old, new: old.dtype == new.dtype, state, widened)):
            return state
        state = widened


def cast_like(state: PyTree, updated: PyTree) -> PyTree:
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), state, updated)


def _form(tree: PyTree) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [leaf.shape for leaf in leaves]


def _widen(old: Array, new: jax.ShapeDtypeStruct) -> Array:
    return old if old.dtype == new.dtype else old.astype(jnp.result_type(old, new))
