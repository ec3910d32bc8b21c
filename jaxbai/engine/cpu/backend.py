"""The CPU's back ends: all that the rest of the engine knows of this folder."""

from collections.abc import Callable
from typing import Any, ClassVar

from jaxbai.core.rng import RunKey
from jaxbai.engine.backend import Backend, power_of_two
from jaxbai.engine.cpu import xla
from jaxbai.engine.cpu.ahead import draw_ahead
from jaxbai.engine.cpu.lanes import fits_one_kernel, over_lanes
from jaxbai.engine.cpu.listed import ListedLanes
from jaxbai.engine.moving import LaneSet
from jaxbai.engine.serial import Serial
from jaxbai.numerics.arrays import Array, PyTree

_MOST_RUNS = 60_000  # XLA splits a kernel that reads several arrays of over 256 KiB.
_STORE_BYTES = 2**26  # for each core, roughly
_SMALL_JOB, _SMALL_STORE = 128, 256  # runs


class VectorisedCpu(Backend):
    """The runs lie along the last axis of every value, and XLA schedules each operation."""

    description = "many runs at once, vectorised one operation at a time"
    first_budget = 2**20
    compiler_options: ClassVar[dict[str, Any] | None] = xla.compiler_options(one_kernel=False)

    def map(
        self, function: Callable[..., PyTree], lanes: int, live: Array | bool = True
    ) -> Callable[..., PyTree]:
        return over_lanes(function, lanes, isinstance(self, OneKernelCpu), live)

    def draw_ahead(self, key: RunKey, first_step: Array, slots: Array, steps: int) -> Array:
        return draw_ahead(key, first_step, slots, steps)

    def store_size(self, n_runs: int, bytes_a_run: int) -> int:
        most = _SMALL_STORE if n_runs <= _SMALL_JOB else _MOST_RUNS
        return min(most, power_of_two(_STORE_BYTES / bytes_a_run))

    def lanes(self, width: int, store_size: int) -> int:
        """Enough to hide the cost of scheduling, in a tile that fits the cache."""
        return min(64 if store_size <= _SMALL_STORE else 1024, power_of_two(2560 / width))

    def block(self, width: int, narrows: bool) -> int:
        return 4 if narrows and width > 48 else 8  # Most of many arms go within a few steps.


class OneKernelCpu(VectorisedCpu):
    """The whole pool is one piece of machine code, in which a loop's turns cost next to nothing."""

    description = "many runs at once in one CPU kernel, the fastest path"
    lane_set: ClassVar[type[LaneSet]] = ListedLanes
    first_budget = 2**24
    compiler_options: ClassVar[dict[str, Any] | None] = xla.compiler_options(one_kernel=True)
    takes = staticmethod(fits_one_kernel)

    def kernel(self, work: Callable[..., PyTree]) -> Callable[..., PyTree]:
        return xla.as_one_kernel(work)

    def lanes(self, width: int, store_size: int) -> int:
        small = store_size <= _SMALL_STORE
        if width >= (96 if small else 192):  # One run fills the vectors by itself.
            return 1
        # With under 64, LLVM unrolls a loop over the lanes instead of vectorising it.
        return 64 if small else max(64, power_of_two(640 / width))

    def regrouping_cost(self, width: int) -> float:
        return 0.3 + 6 / (width + 2)


class OneKernelSerial(Serial):
    """For a step whose own loops are all that keeps it from `OneKernelCpu`."""

    compiler_options: ClassVar[dict[str, Any] | None] = xla.compiler_options(one_kernel=True)

    def kernel(self, work: Callable[..., PyTree]) -> Callable[..., PyTree]:
        return xla.as_one_kernel(work)
