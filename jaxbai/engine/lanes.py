"""`vmap` that keeps the run axis last in every intermediate value.

`jax.vmap(f, in_axes=-1)` moves the mapped axis to the front whenever a scalar meets a vector.
With five arms on the inner axis the loop then does not vectorise, and runs 20 times slower.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import jaxpr_as_fun

from jaxbai.engine.graph import ELEMENTWISE, Graph
from jaxbai.tree import Array

_REDUCTIONS = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_sum": lax.add,
}
# XLA vectorises a reduction over the lanes only if it is short enough to unroll.
_SHORT, _FOLD = 16, 8


def over_lanes(
    function: Callable[..., Any], lanes: int, store_shared: bool = False
) -> Callable[..., Any]:
    """Map `function` over the last axis of its arguments: `lanes` long, or 1 if common to all.

    `store_shared` stops the compiler from recomputing values that several results need.
    """

    def mapped(*arguments: Any) -> Any:
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), arguments)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*one_lane)
        outputs = _evaluate(Graph(program), jax.tree.leaves(arguments), store_shared)
        outputs = [jnp.broadcast_to(x, (*x.shape[:-1], lanes)) for x in outputs]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return mapped


def _evaluate(graph: Graph, arguments: Sequence[Array], store_shared: bool) -> list[Array]:
    outputs: dict[Any, Sequence[Array]] = {
        node: [argument] for node, argument in zip(graph.arguments, arguments, strict=True)
    }
    stored = graph.worth_storing() if store_shared else set()
    for node in graph.nodes:
        if node.equation is None:
            outputs[node] = [node.constant[..., None]]
            continue
        results = _apply(
            node.equation, [outputs[source][index] for source, index in node.inputs], store_shared
        )
        # What all lanes share is left for XLA to lift out of the loop.
        keep = node in stored and results[0].shape[-1] > 1
        outputs[node] = lax.optimization_barrier(results) if keep else results
    return [outputs[node][index] for node, index in graph.outputs]


def _apply(equation: Any, inputs: list[Array], store_shared: bool) -> Sequence[Array]:
    primitive, params = equation.primitive, equation.params
    name = primitive.name
    lanes = max((x.shape[-1] for x in inputs), default=1)
    if name == "optimization_barrier":
        return lax.optimization_barrier(inputs)
    if name in ELEMENTWISE:
        shape = (*equation.outvars[0].aval.shape, lanes)
        return [primitive.bind(*(_stretch(x, shape) for x in inputs), **params)]
    if name == "broadcast_in_dim":
        axes = (*params["broadcast_dimensions"], len(params["shape"]))
        return [lax.broadcast_in_dim(inputs[0], (*params["shape"], lanes), axes)]
    if name in _REDUCTIONS:
        operand = _fold(name, inputs[0]) if params["axes"] == (0,) else inputs[0]
        return [primitive.bind(operand, **params)]
    if name == "cond" and len(params["branches"]) == 2 and not equation.effects:
        branches = [over_lanes(jaxpr_as_fun(b), lanes, store_shared) for b in params["branches"]]
        return _cond(inputs[0] > 0, branches, inputs[1:])
    if name == "dynamic_slice" and params["slice_sizes"] == (1,) and len(inputs[0]) <= _SHORT:
        picked = _pick(inputs[0], inputs[1], lanes)
        return [lax.optimization_barrier(picked) if store_shared and lanes > 1 else picked]
    if name == "gather":
        return [_gather(equation, *inputs)]
    if name == "scatter":
        return [_scatter(equation, *(_stretch(x, (*x.shape[:-1], lanes)) for x in inputs))]
    return _vmap(equation, inputs, lanes)


def _stretch(x: Array, shape: tuple[int, ...]) -> Array:
    if x.shape == shape:
        return x
    return lax.broadcast_in_dim(x, shape, range(len(shape) - x.ndim, len(shape)))


def _fold(name: str, x: Array) -> Array:
    """Shorten a long reduction over the first axis by combining slices of it."""
    while len(x) > _SHORT:
        size = -(-len(x) // _FOLD)
        if name == "reduce_sum":
            x = jnp.pad(x, [(0, size * _FOLD - len(x))] + [(0, 0)] * (x.ndim - 1))
        # The other reductions do not mind the last slices overlapping.
        starts = (min(start, len(x) - size) for start in range(0, len(x), size))
        folded = reduce(_REDUCTIONS[name], (x[start : start + size] for start in starts))
        x = lax.optimization_barrier(folded)
    return x


def _cond(taken: Array, branches: Sequence[Callable[..., Any]], operands: Sequence[Array]) -> Any:
    """Skip the true branch unless some lane takes it."""
    otherwise, compute = branches

    def mixed(*operands: Array) -> Any:
        return jax.tree.map(partial(jnp.where, taken), compute(*operands), otherwise(*operands))

    return lax.cond(taken.astype(jnp.int32).max() > 0, mixed, otherwise, *operands)


def _pick(operand: Array, index: Array, lanes: int) -> Array:
    """`operand[index]` by comparisons, which vectorise where a gather does not."""
    picked = operand[:1]
    for row in range(1, len(operand)):
        picked = jnp.where(index >= row, operand[row : row + 1], picked)
    return jnp.broadcast_to(picked, (1, lanes))


def _gather(equation: Any, operand: Array, indices: Array) -> Array:
    params, axes = equation.params, equation.params["dimension_numbers"]
    if operand.shape[-1] == 1:
        return equation.primitive.bind(operand[..., 0], indices.swapaxes(-1, -2), **params)
    indices = _stretch(indices, (*indices.shape[:-1], operand.shape[-1])).swapaxes(-1, -2)
    axes = axes._replace(
        operand_batching_dims=(*axes.operand_batching_dims, operand.ndim - 1),
        start_indices_batching_dims=(*axes.start_indices_batching_dims, indices.ndim - 2),
    )
    changes = {"dimension_numbers": axes, "slice_sizes": (*params["slice_sizes"], 1)}
    return equation.primitive.bind(operand, indices, **params | changes)


def _scatter(equation: Any, operand: Array, indices: Array, updates: Array) -> Array:
    params, axes = equation.params, equation.params["dimension_numbers"]
    indices = indices.swapaxes(-1, -2)
    axes = axes._replace(
        operand_batching_dims=(*axes.operand_batching_dims, operand.ndim - 1),
        scatter_indices_batching_dims=(*axes.scatter_indices_batching_dims, indices.ndim - 2),
    )
    return equation.primitive.bind(
        operand, indices, updates, **params | {"dimension_numbers": axes}
    )


def _vmap(equation: Any, inputs: list[Array], lanes: int) -> Sequence[Array]:
    """Leave any other operation to `jax.vmap`."""
    primitive = equation.primitive

    def apply(*operands: Array) -> Sequence[Array]:
        outputs = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        return outputs if primitive.multiple_results else [outputs]

    operands = [x[..., 0] if x.shape[-1] == 1 else x for x in inputs]
    axes = tuple(None if x.shape[-1] == 1 else -1 for x in inputs)
    return jax.vmap(apply, in_axes=axes, out_axes=-1, axis_size=lanes)(*operands)
