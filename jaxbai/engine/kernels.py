"""The pool, compiled for a layout and sharded over the devices. New values never recompile.

A pool or a queue here has a first axis more than `work` knows of, with an entry a device.
"""

import ctypes
import platform
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled, Lowered, Wrapped

from jaxbai.core.run import Run, Setup
from jaxbai.engine import serial
from jaxbai.engine.layout import Layout, Signature, run_shapes, signature
from jaxbai.engine.pool import Pool, Queue, work
from jaxbai.engine.store import Held, Store, empty_store, empty_tile
from jaxbai.engine.tile import Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import T

_KERNELS_KEPT = 15  # Each holds up to 25 MB. A job has one for each width of tile.
_EVERYWHERE, _SPLIT = PartitionSpec(), PartitionSpec("runs")


class Kernels(NamedTuple):
    """What makes an empty store with a tile for each tiling, and `work` for each tiling."""

    allocate: Callable[[], tuple[Store, list[Held]]]
    work: tuple[Callable[..., Pool], ...]


def compile_kernels(setups: Setup, layout: Layout, mesh: Mesh) -> Kernels:
    job = signature(setups), layout, mesh, jax.enable_x64.value
    working = [_compile_work(*job, level) for level in range(len(layout.tilings))]
    return Kernels(_compile_allocate(*job), tuple(future.result() for future in working))


def allocate(run: Run, layout: Layout) -> tuple[Store, list[Held]]:
    """One device's store and tiles, for runs of these shapes."""
    tiles = [empty_tile(run, tiling, tiling is layout.tilings[0]) for tiling in layout.tilings]
    return empty_store(run, layout.size, layout.tilings), tiles


@lru_cache(maxsize=_KERNELS_KEPT)
def _compile_allocate(setups: Signature, layout: Layout, mesh: Mesh, x64: bool) -> Compiled:
    run = run_shapes(setups)
    return _sharded(lambda: _on_device(allocate(run, layout)), (), layout, mesh).lower().compile()


@lru_cache(maxsize=_KERNELS_KEPT)
def _compile_work(
    setups: Signature, layout: Layout, mesh: Mesh, x64: bool, level: int
) -> Future[Compiled]:
    def array(spec: PartitionSpec, shape: tuple[int, ...], dtype: Any = np.int32) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    structure, shapes = setups
    store, tiles = jax.tree.map(
        lambda x: array(_SPLIT, (mesh.size, *x.shape), x.dtype),
        jax.eval_shape(partial(allocate, run_shapes(setups), layout)),
    )
    column, counter = array(_SPLIT, (mesh.size, layout.size)), array(_SPLIT, (mesh.size,))
    specs = (_EVERYWHERE, _EVERYWHERE, _SPLIT, _SPLIT, _EVERYWHERE)
    lowered = _sharded(partial(_work, layout.tilings[level]), specs, layout, mesh, 2).lower(
        jax.tree.unflatten(structure, [array(_EVERYWHERE, *shape) for shape in shapes]),
        array(_EVERYWHERE, (2, 1), np.uint32),
        Pool(store, tiles[level], counter),
        Queue(column, counter, array(_SPLIT, (mesh.size,), bool), column, column),
        array(_EVERYWHERE, ()),
    )
    return _compilers().submit(_compile_and_trim, lowered)


def _compile_and_trim(lowered: Lowered) -> Compiled:
    compiled = lowered.compile()
    # glibc keeps what the compiler freed, which adds up to hundreds of megabytes over a sweep.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return compiled


@cache
def _compilers() -> ThreadPoolExecutor:
    """Compiling releases the interpreter, so it overlaps with tracing the next kernel."""
    return ThreadPoolExecutor(joblib.cpu_count())


def _sharded(function: Any, specs: Any, layout: Layout, mesh: Mesh, *donated: int) -> Wrapped:
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False)
    return jax.jit(mapped, donate_argnums=donated, compiler_options=layout.backend.compiler_options)


def _work(
    tiling: Tiling, setups: Setup, key: Array, pool: Pool, queue: Queue, budget: Array
) -> Pool:
    in_turn = isinstance(tiling.backend, serial.Serial)
    function = tiling.backend.kernel(serial.work if in_turn else partial(work, tiling=tiling))
    return _on_device(function(setups, key, *jax.tree.map(lambda x: x[0], (pool, queue)), budget))


def _on_device(tree: T) -> T:
    return jax.tree.map(lambda x: x[None], tree)
