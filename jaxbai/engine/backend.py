"""What the pool asks of the machine that it runs on, with answers in plain JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax

from jaxbai.core.rng import RunKey
from jaxbai.engine.moving import LaneSet, MaskedLanes
from jaxbai.numerics.arrays import Array, PyTree


@dataclass(frozen=True)
class Backend:
    """`jax.vmap`, in sizes that suit a GPU or a TPU. A subclass changes only the speed.

    Attributes:
        description: How it runs a job, for `jb.explain`.
        first_budget: The arm-steps that a call takes until one has been timed.
    """

    description: ClassVar[str] = "many runs at once under jax.vmap"
    lane_set: ClassVar[type[LaneSet]] = MaskedLanes
    first_budget: ClassVar[int] = 2**24
    compiler_options: ClassVar[dict[str, Any] | None] = None

    def map(
        self, function: Callable[..., PyTree], lanes: int, live: Array | bool = True
    ) -> Callable[..., PyTree]:
        """Map over the last axis of the arguments: `lanes` long, or 1 if common to all.

        The results of a lane that is not `live` may be those of the false side of any branch.
        """

        def mapped(*arguments: PyTree) -> PyTree:
            leaves, structure = jax.tree.flatten(arguments)
            axes = [None if leaf.shape[-1] == 1 else -1 for leaf in leaves]
            leaves = [leaf[..., 0] if leaf.shape[-1] == 1 else leaf for leaf in leaves]
            return jax.vmap(
                lambda leaves: function(*jax.tree.unflatten(structure, leaves)),
                in_axes=(axes,),
                out_axes=-1,
                axis_size=lanes,
            )(leaves)

        return mapped

    def draw_ahead(self, key: RunKey, first_step: Array, slots: Array, steps: int) -> Array | None:
        """The slots' random words, step after step, if drawing them together is quicker."""
        return None

    def kernel(self, work: Callable[..., PyTree]) -> Callable[..., PyTree]:
        """The pool's loop, in the form to compile."""
        return work

    def store_size(self, n_runs: int, bytes_a_run: int) -> int:
        """How many runs a device holds at once."""
        enough = 16 ** math.ceil(math.log(max(n_runs, 2), 16))
        return min(enough, 2**21, power_of_two(2**29 / bytes_a_run))

    def lanes(self, width: int, store_size: int) -> int:
        """How many runs step together. The host drives each turn of a loop, so they are many."""
        return min(store_size, power_of_two(2**22 / width))

    def block(self, width: int, narrows: bool) -> int:
        """The steps between looks at which runs have ended. It is even."""
        return 16

    def regrouping_cost(self, width: int) -> float:
        """What replacing a tile's ended runs costs, in steps."""
        return 5


def power_of_two(runs: float) -> int:
    return max(16, 2 ** round(math.log2(runs)))
