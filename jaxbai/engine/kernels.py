"""Sizes that suit the device, and the pool compiled for them.

Everything here depends on shapes alone, so new values never recompile.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import subjaxprs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.engine.pool import Queue, Store, open_store, work
from jaxbai.engine.step import Setup, begin, seat, step
from jaxbai.engine.tile import Tiling
from jaxbai.tree import Array

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": ",".join(
        [
            "cse_barrier_expander",  # would drop the barriers that `over_lanes` places
            "cpu-parallel-task-assigner",  # each call keeps to its own core
            "tree_reduction_rewriter",  # adds kernels to compile, and no speed
            "dot-library-rewriter",  # would hand reductions to a library, unfused
        ]
    ),
}
_FEWEST_LANES = 16
_WORK_AN_ARM = 400
_LARGE_JOB = 2**15  # runs


class Layout(NamedTuple):
    """How many runs a device's store holds, and the tilings that step them, widest first."""

    size: int
    tilings: tuple[Tiling, ...]


def choose_layout(setups: Setup, n_runs: int, on_cpu: bool) -> Layout:
    n_arms = setups.problem.n_arms
    widths = [n_arms]
    # Each width is a compilation, which a small job on few arms would never earn back.
    if setups.policy.narrows and n_runs >= (
        1 if n_arms > 48 else 2048 if n_arms > 16 else _LARGE_JOB
    ):
        rungs = min(4, round(math.log(n_arms / 2, 2.4)))
        widths += [round(2 * (n_arms / 2) ** (rung / rungs)) for rung in reversed(range(rungs))]
    # Far more work than the arms explain needs no wide tile to hide the overheads.
    work_in_arms = _step_work(*_signature(setups)) // _WORK_AN_ARM
    slots = [work_in_arms if work_in_arms > 4 * n_arms + 16 else width for width in widths]

    if on_cpu:  # A tile fits the cache, and a small job still has one for each core.
        store_slots, tile_slots, block = 2**21, 2560, 8
        lanes = 64 if n_runs <= 128 else 1024
        size = min(lanes, _power_of_two(tile_slots / slots[0]))
        if n_runs > 2 * size or len(widths) > 1:
            size = 256 if n_runs <= 128 else 2**14 if n_runs < _LARGE_JOB else 2**16
    else:  # The host drives every loop turn, so each must be long and wide.
        store_slots, tile_slots, block = 2**25, 2**22, 16
        size = lanes = min(2**21, 16 ** math.ceil(math.log(max(n_runs, 2), 16)))
    size = min(size, _power_of_two(store_slots / n_arms))
    tilings = (
        Tiling(width, floor, min(size, lanes, _power_of_two(tile_slots / taken)), block, on_cpu)
        for width, floor, taken in zip(widths, [*widths[1:], 0], slots, strict=True)
    )
    return Layout(size, tuple(tilings))


def _signature(tree: Any) -> tuple[Any, Any]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


@lru_cache(maxsize=128)
def _step_work(structure: Any, shapes: Any) -> int:
    """How many values one step of one run computes, in all its branches."""

    def first_step(setup: Setup) -> Any:
        key = (np.uint32(0), np.uint32(0))
        setup = seat(setup, key)
        return step(setup, key, begin(setup, keep_pulls=False))

    def count(jaxpr: Any) -> int:
        sizes = [out.aval.size for equation in jaxpr.eqns for out in equation.outvars]
        return sum([*sizes, *map(count, subjaxprs(jaxpr))])

    one = [jax.ShapeDtypeStruct(shape[:-1], dtype) for shape, dtype in shapes]
    return count(jax.make_jaxpr(first_step)(jax.tree.unflatten(structure, one)).jaxpr)


def _power_of_two(runs: float) -> int:
    return max(_FEWEST_LANES, 2 ** round(math.log2(runs)))


class Kernels(NamedTuple):
    """`open_store`, and `work` for each tiling, with the runs sharded over the devices."""

    open: Any
    work: tuple[Any, ...]


def compile_kernels(
    setups: Setup, key: Array, layout: Layout, keep_pulls: bool, mesh: Mesh
) -> Kernels:
    return _compile(*_signature((setups, key)), layout, keep_pulls, mesh, jax.enable_x64.value)


@lru_cache(maxsize=128)
def _compile(
    structure: Any, shapes: Any, layout: Layout, keep_pulls: bool, mesh: Mesh, x64: bool
) -> Kernels:
    def shared(shape: tuple[int, ...], dtype: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, PartitionSpec()))

    def split(local: Any) -> Any:
        *axes, runs = local.shape
        sharding = NamedSharding(mesh, PartitionSpec(*[None] * len(axes), *mesh.axis_names))
        return jax.ShapeDtypeStruct((*axes, runs * mesh.size), local.dtype, sharding=sharding)

    def lower(function: Any, arguments: Any, results: Any, donate: tuple[int, ...] = ()) -> Any:
        in_specs, out_specs = jax.tree.map(lambda x: x.sharding.spec, (arguments, results))
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )
        options = _CPU_OPTIONS if layout.tilings[0].on_cpu else None
        return jax.jit(sharded, donate_argnums=donate, compiler_options=options).lower(*arguments)

    fixed = jax.tree.unflatten(structure, [shared(*shape) for shape in shapes])
    column, counter = (jax.ShapeDtypeStruct((size,), np.int32) for size in (layout.size, 1))
    opening = partial(open_store, keep_pulls=keep_pulls, tiling=layout.tilings[0])
    store = jax.tree.map(split, jax.eval_shape(opening, *fixed, column, column))
    queue = Queue(split(column), split(counter), split(counter))

    # Compiling releases the interpreter, so it overlaps with tracing the next kernel.
    with ThreadPoolExecutor() as threads:
        arguments = (fixed[0], store, queue, shared((), np.int32))
        working = [
            threads.submit(
                lower(partial(_work, tiling=tiling), arguments, (store, queue), (1,)).compile
            )
            for tiling in layout.tilings
        ]
        opened = lower(opening, (*fixed, split(column), split(column)), store).compile()
        return Kernels(opened, tuple(future.result() for future in working))


def _work(
    setups: Setup, store: Store, queue: Queue, budget: Array, *, tiling: Tiling
) -> tuple[Store, Queue]:
    """`work` on one device's shard, where the queue's counters have an axis of length 1."""
    queue = Queue(queue.ring, queue.head[0], queue.length[0])
    store, queue = work(setups, store, queue, budget, tiling=tiling)
    return store, Queue(queue.ring, queue.head[None], queue.length[None])
