"""Sizes that suit the device and the policy. They depend on shapes alone."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import subjaxprs

from jaxbai.engine.cpu import Target
from jaxbai.engine.lanes import fits_one_kernel
from jaxbai.engine.step import Setup, begin, seat, step
from jaxbai.engine.tile import Tiling

_FEWEST_LANES = 64  # With fewer, LLVM unrolls a loop over the lanes instead of vectorising it.
_CHUNK = 60_000  # runs. XLA splits a kernel that reads several arrays of over 256 KiB.
_WIDE, _ALONE = 48, 192  # arms


class Layout(NamedTuple):
    """How many runs a device's store holds, and the tilings that step them, widest first."""

    size: int
    tilings: tuple[Tiling, ...]


def choose_layout(setups: Setup, n_runs: int, on_cpu: bool) -> Layout:
    n_arms = setups.problem.n_arms
    if on_cpu:  # A tile fits the cache, and a small job still has one for each core.
        target = Target.ONE_KERNEL if _suits_one_kernel(*signature(setups)) else Target.CPU
        store_slots, tile_slots = 2**21, 640 if target is Target.ONE_KERNEL else 2560
        size, lanes = (256, _FEWEST_LANES) if n_runs <= 128 else (_CHUNK, tile_slots // 2)
    else:  # The host drives every loop turn, so each must be long and wide.
        target, store_slots, tile_slots = Target.ACCELERATOR, 2**25, 2**22
        size = lanes = min(2**21, 16 ** math.ceil(math.log(max(n_runs, 2), 16)))
    size = min(size, _power_of_two(store_slots / n_arms))

    def tiling(width: int, floor: int) -> Tiling:
        # Of very many arms, most go within a few steps.
        block = 16 if not on_cpu else 4 if floor and width > _WIDE else 8
        # With many arms, one run fills the vectors by itself.
        alone = target is Target.ONE_KERNEL and width >= (_ALONE if n_runs > 128 else _ALONE / 2)
        runs = 1 if alone else _power_of_two(min(size, lanes, tile_slots / width))
        return Tiling(width, floor, runs, block, target)

    widths = _widths(n_arms, n_runs) if setups.policy.narrows else [n_arms]
    return Layout(size, tuple(map(tiling, widths, [*widths[1:], 0])))


def _widths(n_arms: int, n_runs: int) -> list[int]:
    """Each width is a compilation, which a small job on few arms would never earn back."""
    if n_runs < (1 if n_arms > _WIDE else 2**11 if n_arms > 16 else 2**15):
        return [n_arms]
    rungs = min(4, round(math.log(n_arms / 2, 2.4)))
    return [n_arms, *(round(2 * (n_arms / 2) ** (rung / rungs)) for rung in reversed(range(rungs)))]


def _power_of_two(runs: float) -> int:
    return max(_FEWEST_LANES, 2 ** round(math.log2(runs)))


def signature(tree: Any) -> tuple[Any, Any]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def one_instance(structure: Any, shapes: Any) -> Any:
    """The shapes of a signature's leaves, without their axis of instances."""
    return jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(s[:-1], d) for s, d in shapes])


def first_run(setup: Setup, keep_pulls: bool) -> Any:
    """A setup as some run sees it, with that run's key and start."""
    key = (np.uint32(0), np.uint32(0))
    setup = seat(setup, key)
    return setup, key, begin(setup, keep_pulls)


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
