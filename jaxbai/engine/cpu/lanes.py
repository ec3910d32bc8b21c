"""`vmap` that keeps the run axis last in every intermediate value.

`jax.vmap(f, in_axes=-1)` moves the mapped axis to the front whenever a scalar meets a vector.
With five arms on the inner axis the loop then does not vectorise, and runs 20 times slower.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import jaxpr_as_fun

from jaxbai.core.policy import SELDOM
from jaxbai.engine.cpu import indexing
from jaxbai.engine.cpu.bits import as_bits, each_set
from jaxbai.engine.cpu.graph import ELEMENTWISE, Graph
from jaxbai.engine.cpu.indexing import stretch
from jaxbai.engine.cpu.reducing import REDUCTIONS, reduce_on_cpu
from jaxbai.engine.cpu.xla import Target, finished, stored
from jaxbai.engine.moving import at, put
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where

_PLAIN = frozenset(
    """argmax argmin broadcast_in_dim clamp concatenate custom_jvp_call dynamic_slice gather iota
    jit name optimization_barrier pad reshape slice squeeze stack transpose""".split()  # noqa: SIM905
)


def over_lanes(
    function: Callable[..., Any],
    lanes: int,
    target: Target = Target.ACCELERATOR,
    live: Array = True,
) -> Callable[..., Any]:
    """Map `function` over the last axis of its arguments: `lanes` long, or 1 if common to all.

    A lane that is not `live` takes no rare branch.
    """

    def mapped(*arguments: Any) -> Any:
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), arguments)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*one_lane)
        outputs = _evaluate(Graph(program), jax.tree.leaves(arguments), lanes, target, live)
        outputs = [stretch(x, (*x.shape[:-1], lanes)) for x in outputs]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return mapped


def fits_one_kernel(equation: Any) -> bool:
    """Whether its form here is known to compile in one kernel. On a sort, say, XLA would fail."""
    name = equation.primitive.name
    known = name in ELEMENTWISE or name in REDUCTIONS or name in _PLAIN
    return known or _is_branch(equation) or indexing.is_simple_scatter(equation)


def _is_branch(equation: Any) -> bool:
    is_cond = equation.primitive.name == "cond"
    return is_cond and len(equation.params["branches"]) == 2 and not equation.effects


def _evaluate(
    graph: Graph, arguments: Sequence[Array], lanes: int, target: Target, live: Array
) -> list[Array]:
    outputs: dict[Any, Sequence[Array]] = {
        node: [argument] for node, argument in zip(graph.arguments, arguments, strict=True)
    }
    # With one lane, JAX 0.12 leaves a loop of plain arithmetic scalar, unless it is `stored`.
    shared = graph.worth_storing(even_if_cheap=lanes == 1) if target.is_cpu else set()
    for node in graph.nodes:
        if node.equation is None:
            outputs[node] = [node.constant[..., None]]
            continue
        inputs = [outputs[source][n] for source, n in node.inputs]
        if _is_branch(node.equation):
            taken = (inputs[0] > 0) & live
            results = _branch(node.equation.params["branches"], taken, inputs[1:], lanes, target)
        else:
            results = _apply(node.equation, inputs, target)
        keep = node in shared and results[0].shape[-1] == lanes
        outputs[node] = list(map(stored, results)) if keep else results
    return [outputs[node][index] for node, index in graph.outputs]


def _apply(equation: Any, inputs: list[Array], target: Target) -> Sequence[Array]:
    primitive, params = equation.primitive, equation.params
    name = primitive.name
    lanes = max((x.shape[-1] for x in inputs), default=1)
    if name == "name":  # a label, such as `where_needed` leaves
        return inputs
    if name == "optimization_barrier":
        barrier = finished if target is Target.ONE_KERNEL else stored
        return list(map(barrier, inputs)) if target.is_cpu else inputs
    if name in ELEMENTWISE:
        shape = (*equation.outvars[0].aval.shape, lanes)
        return [primitive.bind(*(stretch(x, shape) for x in inputs), **params)]
    if name == "broadcast_in_dim":
        axes = (*params["broadcast_dimensions"], len(params["shape"]))
        return [lax.broadcast_in_dim(inputs[0], (*params["shape"], lanes), axes)]
    if name in REDUCTIONS and target.is_cpu:
        return [reduce_on_cpu(equation, *inputs)]
    if name in REDUCTIONS:
        return [primitive.bind(*inputs, **params)]
    if indexing.is_pick(equation):
        picked = indexing.pick(inputs[0], inputs[1].reshape(*equation.outvars[0].aval.shape, -1))
        return [stored(picked) if target.is_cpu and lanes > 1 else picked]
    if name == "gather":
        return [indexing.gather(params, *inputs)]
    if name == "scatter":
        inputs = [stretch(x, (*x.shape[:-1], lanes)) for x in inputs]
        if target is Target.ONE_KERNEL and indexing.is_simple_scatter(equation):
            return [indexing.scatter_in_a_loop(*inputs)]
        return [indexing.scatter(params, *inputs)]
    return _vmap(equation, inputs, lanes)


def _branch(
    branches: Any, taken: Array, operands: Sequence[Array], lanes: int, target: Target
) -> Sequence[Array]:
    """Take the false branch always, and revise its results where a lane takes the true one."""
    usual, rare = branches
    results = over_lanes(jaxpr_as_fun(usual), lanes, target)(*operands)
    seldom = any(equation.params.get("name") == SELDOM for equation in rare.jaxpr.eqns)
    if seldom and target is Target.ONE_KERNEL:

        def revise_one(lane: Array, results: list[Array]) -> list[Array]:
            own = [x if x.shape[-1] == 1 else at(x, lane) for x in operands]
            revised = over_lanes(jaxpr_as_fun(rare), 1, target)(*own)
            return [put(old, new, lane) for old, new in zip(results, revised, strict=True)]

        return each_set(as_bits(stretch(taken, (lanes,))), revise_one, results)

    def revise(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        # An operand that is also a result is read from the carry, or XLA would copy it.
        carried = {id(before): now for before, now in zip(results, carry[1], strict=True)}
        given = (carried.get(id(x), x) for x in operands)
        revised = over_lanes(jaxpr_as_fun(rare), lanes, target)(*given)
        return jnp.bool_(False), jax.tree.map(partial(where, taken), revised, carry[1])

    # Unlike `cond`, a loop of at most one turn copies nothing when it is skipped.
    wanted = taken.sum(dtype=jnp.int32) > 0  # LLVM vectorises a sum of bits, but not their maximum.
    return lax.while_loop(lambda carry: carry[0], revise, (wanted, results))[1]


def _vmap(equation: Any, inputs: list[Array], lanes: int) -> Sequence[Array]:
    """Leave any other operation to `jax.vmap`."""
    primitive = equation.primitive

    def apply(*operands: Array) -> Sequence[Array]:
        outputs = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        return outputs if primitive.multiple_results else [outputs]

    operands = [x[..., 0] if x.shape[-1] == 1 else x for x in inputs]
    axes = tuple(None if x.shape[-1] == 1 else -1 for x in inputs)
    return jax.vmap(apply, in_axes=axes, out_axes=-1, axis_size=lanes)(*operands)
