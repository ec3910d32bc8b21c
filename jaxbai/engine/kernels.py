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

from jaxbai.core.run import Run, Setup
from jaxbai.engine import serial
from jaxbai.engine.layout import Layout, Signature, run_shapes, signature
from jaxbai.engine.pool import Pool, Queue, work
from jaxbai.engine.store import Held, Store, empty_store, empty_tile
from jaxbai.engine.tile import Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import T

_JOBS_KEPT = 16  # Each holds tens of megabytes of compiled code.


@dataclass(frozen=True, eq=False)
class Kernels:
    """What makes an empty store with a tile for each tiling, and `work` for each tiling."""

    allocate: Callable[[], tuple[Store, list[Held]]]
    work: tuple[Callable[..., Pool], ...]


def compile_kernels(setups: Setup, layout: Layout, mesh: Mesh) -> Kernels:
    return _compile(signature(setups), layout, mesh, jax.enable_x64.value)


def allocate(run: Run, layout: Layout) -> tuple[Store, list[Held]]:
    """One device's store and tiles, for runs of these shapes."""
    tiles = [empty_tile(run, tiling, tiling is layout.tilings[0]) for tiling in layout.tilings]
    return empty_store(run, layout.size, layout.tilings), tiles


@lru_cache(maxsize=_JOBS_KEPT)
def _compile(setups: Signature, layout: Layout, mesh: Mesh, x64: bool) -> Kernels:
    everywhere, split = PartitionSpec(), PartitionSpec(*mesh.axis_names)

    def array(spec: PartitionSpec, shape: tuple[int, ...], dtype: Any = np.int32) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    def lower(function: Any, specs: Any, *arguments: Any, **options: Any) -> Any:
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False
        )
        compiler = layout.backend.compiler_options
        return jax.jit(sharded, compiler_options=compiler, **options).lower(*arguments)

    allocating = lower(lambda: _on_device(allocate(run_shapes(setups), layout)), ())
    store, all_held = jax.tree.map(lambda x: array(split, x.shape, x.dtype), allocating.out_info)
    structure, shapes = setups
    fixed = jax.tree.unflatten(structure, [array(everywhere, *shape) for shape in shapes])
    column, counter = array(split, (mesh.size, layout.size)), array(split, (mesh.size,))

    def lower_work(tiling: Tiling, held: Held) -> Any:
        return lower(
            partial(_work, tiling),
            (everywhere, everywhere, split, split, everywhere),
            fixed,
            array(everywhere, (2, 1), np.uint32),
            Pool(store, held, counter),
            Queue(column, counter, array(split, (mesh.size,), bool), column, column),
            array(everywhere, ()),
            donate_argnums=2,
        )

    # Compiling releases the interpreter, so it overlaps with tracing the next kernel.
    with ThreadPoolExecutor() as threads:
        lowered = map(lower_work, layout.tilings, all_held)
        working = [threads.submit(kernel.compile) for kernel in lowered]
        return Kernels(allocating.compile(), tuple(future.result() for future in working))


def _work(
    tiling: Tiling, setups: Setup, key: Array, pool: Pool, queue: Queue, budget: Array
) -> Pool:
    in_turn = isinstance(tiling.backend, serial.Serial)
    function = tiling.backend.kernel(serial.work if in_turn else partial(work, tiling=tiling))
    return _on_device(function(setups, key, *jax.tree.map(lambda x: x[0], (pool, queue)), budget))


def _on_device(tree: T) -> T:
    return jax.tree.map(lambda x: x[None], tree)
