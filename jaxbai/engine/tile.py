"""A tile: runs that step together, few enough on a CPU to stay in cache."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core import rng
from jaxbai.core.step import RUNNING, Run, Setup, begin, bind_run, choose, next_pull, step
from jaxbai.engine.cpu.ahead import draw_ahead
from jaxbai.engine.cpu.lanes import over_lanes
from jaxbai.engine.cpu.xla import Target
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop, where

_MOVE = 96  # what moving a run costs, in steps of one arm


class Tiling(NamedTuple):
    """A tile holds `width` arms of `lanes` runs, and takes `block` steps (an even number) at once.

    Runs that need at most `floor` arms belong in a narrower tile.
    """

    width: int
    floor: int
    lanes: int
    block: int
    target: Target

    def suits(self, needed: Array) -> Array:
        return (needed > self.floor) & (needed <= self.width)


class Tile:
    """What is fixed about the runs in a tile. `arms` is None where it holds them all."""

    def __init__(
        self, setups: Setup, key: Array, seeds: Array, arms: Array, tiling: Tiling
    ) -> None:
        self.tiling = tiling
        self.narrowed = arms is not None
        self.arms = jnp.arange(tiling.width, dtype=jnp.int32)[:, None] if arms is None else arms
        self.map = partial(over_lanes, lanes=tiling.lanes, target=tiling.target)
        self.keys = self.map(rng.run_key)(key, seeds)
        priority = self.map(lambda *run: bind_run(*run).problem.priority)(
            setups, self.keys, self.arms
        )
        self.setups = setups.replace(
            problem=setups.problem.replace(arms=self.arms, priority=priority)
        )

    def begin(self, keep_pulls: bool) -> Run:
        return self.map(partial(begin, keep_pulls=keep_pulls))(self.setups)

    def in_play(self, runs: Run) -> Array:
        return self.map(lambda *run: next_pull(*run).mask)(self.setups, self.keys, runs)

    def advance_until_idle(
        self, runs: Run, taken: Array, others_wait: Array, budget: Array
    ) -> tuple[Run, Array, Array]:
        """Take blocks until no run suits, the budget is spent, or a regrouping would pay.

        Gives the runs, how many arms each needs, and the budget left.
        """
        width, floor, lanes, block, target = self.tiling
        # A run's own part of a step costs about two arms.
        whole, spare = width + 2, width - floor
        regrouping = 0.3 + 6 / whole if target is Target.ONE_KERNEL else 5  # steps
        patience = where(others_wait, np.float32(regrouping), np.inf)

        def advance(carry: Any) -> Any:
            runs, _, wasted, budget, _ = carry
            runs, needed = self.advance(runs)
            suits = taken & self.tiling.suits(needed)
            idle = where(suits, 0, where(needed == 0, whole, spare)).sum(dtype=jnp.int32)
            wasted += idle.astype(jnp.float32) * (block / whole / lanes)
            busy = suits.sum(dtype=jnp.int32) > 0
            return runs, needed, wasted, budget - 1, busy & (wasted < patience) & (budget > 1)

        start = (runs, jnp.zeros(lanes, jnp.int32), jnp.float32(0), budget, taken.any())
        runs, needed, _, budget, _ = lax.while_loop(lambda carry: carry[-1], advance, start)
        return runs, needed, budget

    def advance(self, runs: Run) -> tuple[Run, Array]:
        """Take a block of steps. Also gives how many arms each run then needs, or 0."""
        first_step, width = runs.clock.step, self.tiling.width
        pulls_all = jax.eval_shape(self.map(next_pull), self.setups, self.keys, runs).arms is None
        # Noise is cheapest drawn ahead, which needs to know the arms.
        streams = self.setups.bandit.streams if pulls_all and self.tiling.target.is_cpu else 0
        blocks = [
            draw_ahead(self.keys, first_step, self.arms, stream, self.tiling.block)
            for stream in range(streams)
        ]

        def at_offset(runs: Run, offset: Array) -> Run:
            return runs.replace(clock=runs.clock._replace(step=first_step + offset))

        def one_step(setup: Setup, key: rng.RunKey, run: Run, words: list[Array]) -> Run:
            return step(setup, key, run, words.__getitem__ if words else None)[0]

        def take_step(offset: Array, carry: tuple[Run, Array]) -> tuple[Run, Array]:
            runs, recalled = at_offset(carry[0], offset), carry[1]
            if may_recall:
                recalled |= self.map(_recalls)(self.setups, runs)
            words = [
                lax.dynamic_slice_in_dim(block, offset * width, width, allow_negative_indices=False)
                for block in blocks
            ]
            step_all = self.map(one_step, live=runs.status == RUNNING)
            runs = step_all(self.setups, self.keys, runs, words)
            return runs.replace(clock=runs.clock._replace(step=None)), recalled

        may_recall = self.narrowed and self.setups.policy.may_recall
        start = runs.replace(clock=runs.clock._replace(step=None)), jnp.zeros_like(first_step, bool)
        advanced, recalled = loop(self.tiling.block, take_step, start)
        advanced = at_offset(advanced, self.tiling.block)
        needed = self.map(_arms_needed)(self.setups, self.keys, advanced)
        if self.tiling.floor:  # A young run may well end before a narrower tile repays the move.
            young = advanced.clock.step < _MOVE // (width - self.tiling.floor)
            needed = where(young & (needed > 0), jnp.maximum(needed, width), needed)
        if may_recall:  # The run takes this block again, with the same noise and all its arms.
            return choose(recalled, (runs, self.setups.problem.n_arms), (advanced, needed))
        return advanced, needed


def _recalls(setup: Setup, run: Run) -> Array:
    return (run.status == RUNNING) & setup.policy.recalls(setup.problem, run.state, run.clock)


def _arms_needed(setup: Setup, key: rng.RunKey, run: Run) -> Array:
    count = jnp.int32(setup.problem.n_arms)
    if setup.policy.narrows:
        in_play = jnp.maximum(next_pull(setup, key, run).mask.sum(dtype=jnp.int32), 1)
        count = where(_recalls(setup, run), count, in_play)
    return where(run.status == RUNNING, count, 0)
