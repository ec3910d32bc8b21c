"""Sizes that suit the device and the policy. They depend on shapes alone."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import subjaxprs

from jaxbai.core.step import Setup, begin, bind_run, step
from jaxbai.engine.cpu.lanes import fits_one_kernel
from jaxbai.engine.cpu.xla import Target
from jaxbai.engine.tile import Tiling

_CHUNK = 60_000  # runs. XLA splits a kernel that reads several arrays of over 256 KiB.
_STORE = 2**26  # bytes a core, roughly
_SMALL_JOB = 128  # runs
_WIDE = 48  # arms, of which most go within a few steps


class Layout(NamedTuple):
    """How many runs a device's store holds, and the tilings that step them, widest first."""

    size: int
    tilings: tuple[Tiling, ...]


def choose_layout(setups: Setup, n_runs: int, on_cpu: bool) -> Layout:
    n_arms = setups.problem.n_arms
    if on_cpu:
        target = Target.ONE_KERNEL if _suits_one_kernel(*signature(setups)) else Target.CPU
        fits = _power_of_two(_STORE / _run_bytes(*signature(setups)))
        size = min(256 if n_runs <= _SMALL_JOB else _CHUNK, fits)
    else:
        target = Target.ACCELERATOR
        enough = 16 ** math.ceil(math.log(max(n_runs, 2), 16))
        size = min(enough, 2**21, _power_of_two(2**25 / n_arms))

    def tiling(width: int, floor: int) -> Tiling:
        if not on_cpu:  # The host drives every loop turn, so each must be long and wide.
            return Tiling(width, floor, min(size, _power_of_two(2**22 / width)), 16, target)
        block = 4 if floor and width > _WIDE else 8
        return Tiling(width, floor, _cpu_lanes(width, n_runs <= _SMALL_JOB, target), block, target)

    widths = _widths(n_arms, n_runs) if setups.policy.narrows else [n_arms]
    return Layout(size, tuple(map(tiling, widths, [*widths[1:], 0])))


def _cpu_lanes(width: int, small_job: bool, target: Target) -> int:
    """A tile fits the cache, and a small job still has one for each core."""
    if target is Target.CPU:  # It needs more lanes, to hide the cost of scheduling.
        return min(64 if small_job else 1024, _power_of_two(2560 / width))
    if width >= (96 if small_job else 192):  # One run fills the vectors by itself.
        return 1
    # With under 64, LLVM unrolls a loop over the lanes instead of vectorising it.
    return 64 if small_job else max(64, _power_of_two(640 / width))


def _widths(n_arms: int, n_runs: int) -> list[int]:
    """Each width is a compilation, which a small job on few arms would never earn back."""
    if n_runs < (1 if n_arms > _WIDE else 2**11 if n_arms > 16 else 2**15):
        return [n_arms]
    rungs = min(4, round(math.log(n_arms / 2, 2.4)))
    steps = (2 * (n_arms / 2) ** (rung / rungs) for rung in reversed(range(rungs)))
    # Past a few vectors, a width is a whole number of them.
    return [n_arms, *(32 * round(width / 32) if width > 128 else round(width) for width in steps)]


def _power_of_two(runs: float) -> int:
    return max(16, 2 ** round(math.log2(runs)))


def signature(tree: Any) -> tuple[Any, Any]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def one_instance(structure: Any, shapes: Any) -> Any:
    """The shapes of a signature's leaves, without their axis of instances."""
    return jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(s[:-1], d) for s, d in shapes])


def first_run(setup: Setup, keep_pulls: bool) -> Any:
    """A setup as some run sees it, with that run's key and start."""
    key = (np.uint32(0), np.uint32(0))
    setup = bind_run(setup, key)
    return setup, key, begin(setup, keep_pulls)


@lru_cache(maxsize=128)
def _run_bytes(structure: Any, shapes: Any) -> int:
    run = jax.eval_shape(partial(first_run, keep_pulls=True), one_instance(structure, shapes))[-1]
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(run))


@lru_cache(maxsize=128)
def _suits_one_kernel(structure: Any, shapes: Any) -> bool:
    def equations(jaxpr: Any) -> Iterator[Any]:
        yield from jaxpr.eqns
        for inner in subjaxprs(jaxpr):
            yield from equations(inner)

    def everything(setup: Setup) -> Any:
        setup, key, run = first_run(setup, keep_pulls=False)
        return step(setup, key, run), setup.policy.recalls(setup.problem, run.state, run.clock)

    program = jax.make_jaxpr(everything)(one_instance(structure, shapes))
    has_no_empty_array = all(0 not in value.shape for value in program.out_avals)
    return has_no_empty_array and all(map(fits_one_kernel, equations(program.jaxpr)))
