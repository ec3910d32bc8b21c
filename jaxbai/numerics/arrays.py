"""The kinds of array that the library passes around."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = jax.Array  # in compiled code
HostArray: TypeAlias = NDArray[Any]  # on the host, where floats have 64 bits
ArrayLike: TypeAlias = Array | HostArray | float | Sequence[Any]  # what a user may pass
Hyperparameter: TypeAlias = Any  # `ArrayLike` or None as a user gives it, and an `Array` in a run
PyTree: TypeAlias = Any  # arrays in containers whose form is their owner's business


def is_traced(*trees: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: PyTree) -> ModuleType:
    """NumPy, and so float64, where the values are known; `jax.numpy` where one is traced."""
    return jnp if is_traced(*trees) else np
