"""Ways to steer XLA's CPU back end. They change the speed, and never a result."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop

_OPTIONS = {
    "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
_UNWANTED_PASSES = (
    "cpu-parallel-task-assigner",  # each call keeps to its own core
    "tree_reduction_rewriter",  # adds loops to compile, and no speed
    "while-loop-invariant-code-motion",  # the same
    "dot-library-rewriter",  # would hand reductions to a library, unfused
)
SHORT = 16  # the longest axis that LLVM unrolls, and so vectorises across


def compiler_options(one_kernel: bool) -> dict[str, Any]:
    # Loops made into kernels of their own would stop XLA from making one of the whole.
    also = ["small-while-loop-hoisting"] if one_kernel else []
    return _OPTIONS | {"xla_disable_hlo_passes": ",".join([*_UNWANTED_PASSES, *also])}


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function`, loops and all, to one piece of machine code.

    Otherwise XLA's run time schedules each operation, which takes longer than a short one does.
    The last argument must be a count.
    """

    @jax.jit
    def kernel(*arguments: Any) -> Any:
        # XLA aborts on a kernel that never touches one of its arguments, so the count touches all.
        zero = sum(_zero_from(x) for x in jax.tree.leaves(arguments) if x.size)
        return function(*arguments[:-1], arguments[-1] + zero)

    def call(*arguments: Any) -> Any:
        return set_xla_metadata(kernel(*arguments), xla_cpu_small_call="true", inlineable="false")

    return call


def hidden_zero(x: Array) -> Array:
    """Zeros that to XLA depend on `x`. LLVM sees through them, so they cost nothing."""
    half = 4 * x.dtype.itemsize
    return lax.bitcast_convert_type(x, np.dtype(f"u{x.dtype.itemsize}")) >> half >> half


def materialize(x: Array) -> Array:
    """`x`, computed once for all the loops that read it. XLA never repeats a division."""
    if x.dtype == bool:
        return materialize(x.astype(jnp.int8)) != 0
    if not jnp.issubdtype(x.dtype, jnp.integer) and not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    return lax.div(x, (hidden_zero(x) + 1).astype(x.dtype))


def fusion_barrier(x: Array) -> Array:
    """`x`, in a loop of its own even for one reader. A core overlaps the turns of short loops."""
    return loop(_zero_from(x), lambda _, x: jnp.zeros_like(x), x) if x.size else x


def _zero_from(x: Array) -> Array:
    return jnp.int32(hidden_zero(jnp.real(x[(0,) * x.ndim]).astype(jnp.float32)))


def at(x: Array, *last: Array) -> Array:
    """`x[..., *last]`, keeping those axes."""
    axes = x.ndim - len(last)
    # XLA clamps each index, which for an unsigned one takes half the instructions.
    start, sizes = map(jnp.uint32, (*[0] * axes, *last)), (*x.shape[:axes], *[1] * len(last))
    return lax.dynamic_slice(x, list(start), sizes, allow_negative_indices=False)


def put(x: Array, values: Array, *last: Array, row: Array | None = None) -> Array:
    """`x.at[row, ..., *last].set(values)`, for values that have all of its axes."""
    first = [] if row is None else [row]
    start = list(map(jnp.uint32, (*first, *[0] * (x.ndim - len(first) - len(last)), *last)))
    return lax.dynamic_update_slice(x, values, start, allow_negative_indices=False)
