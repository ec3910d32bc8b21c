"""`vmap` that keeps the run axis last in every intermediate value.

`jax.vmap(f, in_axes=-1)` moves the mapped axis to the front whenever a scalar meets a vector.
With five arms on the inner axis the loop then does not vectorise, and runs 20 times slower.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import jaxpr_as_fun

from jaxbai.engine.cpu import indexing
from jaxbai.engine.cpu.bits import as_bits, each_set
from jaxbai.engine.cpu.graph import ELEMENTWISE, Graph
from jaxbai.engine.cpu.indexing import stretch
from jaxbai.engine.cpu.reducing import REDUCTIONS, reduce_on_cpu
from jaxbai.engine.cpu.xla import at, fusion_barrier, materialize, put
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import choose

_PLAIN = frozenset(
    """argmax argmin broadcast_in_dim clamp concatenate custom_jvp_call dynamic_slice gather iota
    jit optimization_barrier pad reshape rev slice squeeze stack transpose""".split()  # noqa: SIM905
)
_COSTLY_BRANCH = 60  # operations


def over_lanes(
    function: Callable[..., Any],
    lanes: int,
    one_kernel: bool,
    live: Array | bool = True,
) -> Callable[..., Any]:
    """Map `function` over the last axis of its arguments: `lanes` long, or 1 if common to all.

    A lane that is not `live` takes no rare branch.
    """

    def mapped(*arguments: Any) -> Any:
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), arguments)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*one_lane)
        outputs = _evaluate(Graph(program), jax.tree.leaves(arguments), lanes, one_kernel, live)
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
    graph: Graph, arguments: Sequence[Array], lanes: int, one_kernel: bool, live: Array | bool
) -> list[Array]:
    outputs: dict[Any, Sequence[Array]] = {
        node: [argument] for node, argument in zip(graph.arguments, arguments, strict=True)
    }
    # With one lane, JAX 0.12 leaves a loop of plain arithmetic scalar, unless it is `materialize`.
    shared = graph.worth_storing(even_if_cheap=lanes == 1)
    for node in graph.nodes:
        if node.equation is None:
            outputs[node] = [node.constant[..., None]]
            continue
        inputs = [outputs[source][n] for source, n in node.inputs]
        if _is_branch(node.equation):
            taken = (inputs[0] > 0) & (live if len(inputs[0]) > 1 else True)
            results = _branch(
                node.equation.params["branches"], taken, inputs[1:], lanes, one_kernel
            )
        else:
            results = _apply(node.equation, inputs, one_kernel)
        keep = node in shared and results[0].shape[-1] == lanes
        outputs[node] = list(map(materialize, results)) if keep else results
    return [outputs[node][index] for node, index in graph.outputs]


def _apply(equation: Any, inputs: list[Array], one_kernel: bool) -> Sequence[Array]:
    primitive, params = equation.primitive, equation.params
    name = primitive.name
    lanes = max((x.shape[-1] for x in inputs), default=1)
    if name == "optimization_barrier":
        barrier = fusion_barrier if one_kernel else materialize
        return list(map(barrier, inputs))
    if name in ELEMENTWISE:
        shape = (*equation.outvars[0].aval.shape, lanes)
        return [primitive.bind(*(stretch(x, shape) for x in inputs), **params)]
    if name == "broadcast_in_dim":
        axes = (*params["broadcast_dimensions"], len(params["shape"]))
        return [lax.broadcast_in_dim(inputs[0], (*params["shape"], lanes), axes)]
    if name in REDUCTIONS:
        return [reduce_on_cpu(equation, *inputs)]
    if indexing.is_pick(equation):
        picked = indexing.pick(inputs[0], inputs[1].reshape(*equation.outvars[0].aval.shape, -1))
        return [materialize(picked) if lanes > 1 else picked]
    if name == "gather":
        return [indexing.gather(params, *inputs)]
    if name == "scatter":
        inputs = [stretch(x, (*x.shape[:-1], lanes)) for x in inputs]
        if one_kernel and indexing.is_simple_scatter(equation):
            return [indexing.scatter_in_a_loop(*inputs)]
        return [indexing.scatter(params, *inputs)]
    return _vmap(equation, inputs, lanes)


def _branch(
    branches: Any, taken: Array, operands: Sequence[Array], lanes: int, one_kernel: bool
) -> Sequence[Array]:
    """Take the false branch always, and revise its results where a lane takes the true one."""
    usual, rare = branches
    results = over_lanes(jaxpr_as_fun(usual), lanes, one_kernel)(*operands)

    def revise_one(lane: Array, results: list[Array]) -> list[Array]:
        own = [x if x.shape[-1] == 1 else at(x, lane) for x in operands]
        revised = over_lanes(jaxpr_as_fun(rare), 1, one_kernel)(*own)
        return [put(old, new, lane) for old, new in zip(results, revised, strict=True)]

    def revise_all(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        # An operand that is also a result is read from the carry, or XLA would copy it.
        carried = {id(before): now for before, now in zip(results, carry[1], strict=True)}
        given = (carried.get(id(x), x) for x in operands)
        revised = over_lanes(jaxpr_as_fun(rare), lanes, one_kernel)(*given)
        return jnp.bool_(False), choose(taken, revised, carry[1])

    if one_kernel and len(taken) > 1 and _is_costly_test(rare):
        return each_set(as_bits(taken), revise_one, results)
    # Unlike `cond`, a loop of at most one turn copies nothing when it is skipped.
    wanted = taken.sum(dtype=jnp.int32) > 0  # LLVM vectorises a sum of bits, but not their maximum.
    return lax.while_loop(lambda carry: carry[0], revise_all, (wanted, results))[1]


def _is_costly_test(branch: Any) -> bool:
    """A long computation of a few scalars is put in a branch because few runs need it at once."""
    operations = sum(node.equation is not None for node in Graph(branch).nodes)
    return operations >= _COSTLY_BRANCH and not any(value.ndim for value in branch.out_avals)


def _vmap(equation: Any, inputs: list[Array], lanes: int) -> Sequence[Array]:
    """Leave any other operation to `jax.vmap`."""
    primitive = equation.primitive

    def apply(*operands: Array) -> Sequence[Array]:
        outputs = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
        return outputs if primitive.multiple_results else [outputs]

    operands = [x[..., 0] if x.shape[-1] == 1 else x for x in inputs]
    axes = tuple(None if x.shape[-1] == 1 else -1 for x in inputs)
    return jax.vmap(apply, in_axes=axes, out_axes=-1, axis_size=lanes)(*operands)
