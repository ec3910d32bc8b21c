"""The pool, compiled for a layout and sharded over the devices. New values never recompile.

A pool or a queue here has a first axis more than `work` knows of, with an entry a device.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.core.step import Setup
from jaxbai.engine.cpu import xla as cpu
from jaxbai.engine.layout import Layout, first_run, one_instance, signature
from jaxbai.engine.pool import Pool, Queue, work
from jaxbai.engine.store import Seats, Store, empty_seats, empty_store
from jaxbai.engine.tile import Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import T


@dataclass(frozen=True, eq=False)
class Kernels:
    """What makes an empty store with seats for each tiling, and `work` for each tiling."""

    allocate: Callable[[], tuple[Store, list[Seats]]]
    work: tuple[Callable[..., Pool], ...]


def compile_kernels(
    setups: Setup, key: Array, layout: Layout, keep_pulls: bool, mesh: Mesh
) -> Kernels:
    return _compile(*signature((setups, key)), layout, keep_pulls, mesh, jax.enable_x64.value)


def allocate(setup: Setup, layout: Layout, keep_pulls: bool) -> tuple[Store, list[Seats]]:
    """One device's store, and its seats for each tiling. It reads only the shapes of one setup."""
    run = jax.eval_shape(partial(first_run, keep_pulls=keep_pulls), setup)[-1]
    seats = [empty_seats(run, tiling, tiling is layout.tilings[0]) for tiling in layout.tilings]
    return empty_store(run, layout.size, layout.tilings), seats


@lru_cache(maxsize=128)
def _compile(
    structure: Any, shapes: Any, layout: Layout, keep_pulls: bool, mesh: Mesh, x64: bool
) -> Kernels:
    everywhere, split = PartitionSpec(), PartitionSpec(*mesh.axis_names)

    def array(spec: PartitionSpec, shape: tuple[int, ...], dtype: Any = np.int32) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    def lower(function: Any, specs: Any, *arguments: Any, **options: Any) -> Any:
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False
        )
        compiler = layout.tilings[0].target.compiler_options
        return jax.jit(sharded, compiler_options=compiler, **options).lower(*arguments)

    setup = one_instance(structure, shapes)[0]
    allocating = lower(lambda: _on_device(allocate(setup, layout, keep_pulls)), ())
    store, all_seats = jax.tree.map(lambda x: array(split, x.shape, x.dtype), allocating.out_info)
    fixed = jax.tree.unflatten(structure, [array(everywhere, *shape) for shape in shapes])
    column, counter = array(split, (mesh.size, layout.size)), array(split, (mesh.size,))

    def lower_work(tiling: Tiling, seats: Seats) -> Any:
        return lower(
            partial(_work, tiling),
            (everywhere, everywhere, split, split, everywhere),
            *fixed,
            Pool(store, seats, counter),
            Queue(column, counter, array(split, (mesh.size,), bool), column, column),
            array(everywhere, ()),
            donate_argnums=2,
        )

    # Compiling releases the interpreter, so it overlaps with tracing the next kernel.
    with ThreadPoolExecutor() as threads:
        lowered = map(lower_work, layout.tilings, all_seats)
        working = [threads.submit(kernel.compile) for kernel in lowered]
        return Kernels(allocating.compile(), tuple(future.result() for future in working))


def _work(
    tiling: Tiling, setups: Setup, key: Array, pool: Pool, queue: Queue, budget: Array
) -> Pool:
    function: Callable[..., Pool] = partial(work, tiling=tiling)
    if tiling.target is cpu.Target.ONE_KERNEL:
        function = cpu.as_one_kernel(function)
    return _on_device(function(setups, key, *jax.tree.map(lambda x: x[0], (pool, queue)), budget))


def _on_device(tree: T) -> T:
    return jax.tree.map(lambda x: x[None], tree)
