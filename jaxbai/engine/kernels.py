"""The pool, compiled for a layout and sharded over the devices. New values never recompile."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.engine import cpu
from jaxbai.engine.layout import Layout, first_run, one_instance, signature
from jaxbai.engine.pool import Queue, Store, store_row, work
from jaxbai.engine.step import Setup
from jaxbai.engine.tile import Tiling
from jaxbai.tree import Array


@dataclass(frozen=True, eq=False)
class Kernels:
    """What makes an empty store, and `work` for each tiling."""

    new_store: Callable[[], Store]
    work: tuple[Any, ...]


def compile_kernels(
    setups: Setup, key: Array, layout: Layout, keep_pulls: bool, mesh: Mesh
) -> Kernels:
    return _compile(*signature((setups, key)), layout, keep_pulls, mesh, jax.enable_x64.value)


@lru_cache(maxsize=128)
def _compile(
    structure: Any, shapes: Any, layout: Layout, keep_pulls: bool, mesh: Mesh, x64: bool
) -> Kernels:
    def shared(shape: tuple[int, ...], dtype: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, PartitionSpec()))

    def split(*row: int, dtype: Any = np.int32, rows: int = layout.size) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*mesh.axis_names))
        return jax.ShapeDtypeStruct((rows * mesh.size, *row), dtype, sharding=sharding)

    setups, key = jax.tree.unflatten(structure, [shared(*shape) for shape in shapes])
    run = jax.eval_shape(
        partial(first_run, keep_pulls=keep_pulls), one_instance(structure, shapes)[0]
    )
    store = jax.tree.map(
        lambda x: split(*x.shape, dtype=x.dtype), store_row(run[-1], layout.tilings[0])
    )
    queue = Queue(split(), split(rows=1), split(), split())
    arguments = (setups, key, store, queue, shared((), np.int32))
    specs = jax.tree.map(lambda x: x.sharding.spec, arguments)

    def lower(tiling: Tiling) -> Any:
        function = partial(work, tiling=tiling)
        sharded = jax.shard_map(
            cpu.as_one_kernel(function) if tiling.target is cpu.Target.ONE_KERNEL else function,
            mesh=mesh,
            in_specs=specs,
            out_specs=specs[2],
            check_vma=False,
        )
        options = cpu.OPTIONS if tiling.target.is_cpu else None
        return jax.jit(sharded, donate_argnums=2, compiler_options=options).lower(*arguments)

    # Compiling releases the interpreter, so it overlaps with tracing the next kernel.
    with ThreadPoolExecutor() as threads:
        working = [threads.submit(lower(tiling).compile) for tiling in layout.tilings]
        shardings = jax.tree.map(lambda x: x.sharding, store)
        new_store = jax.jit(
            lambda: jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), store),
            out_shardings=shardings,
        )
        return Kernels(new_store.lower().compile(), tuple(future.result() for future in working))
