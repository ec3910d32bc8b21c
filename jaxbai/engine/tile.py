"""A tile: runs that step together, few enough on a CPU to stay in cache."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.pull import Pull
from jaxbai.core.rng import run_key
from jaxbai.core.run import Run, Setup, begin, note_leader, sample, step
from jaxbai.core.status import RUNNING
from jaxbai.core.step import select
from jaxbai.engine.backend import Backend
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import choose, where

_MOVE = 96  # what moving a run costs, in steps of one arm
_MOST_DRAWS = 4  # in a step, past which drawing them ahead takes too long to compile

_Progress: TypeAlias = tuple[Run, Array, Array, Array, Array]


class Narrowing(NamedTuple):
    """A promise that an arm left out of a step plays no further part, so a tile may drop it.

    `needs_all_arms` is the exception, if there is one: whether the next step wants them all back.
    """

    needs_all_arms: Callable[[Setup, Run], Array] | None = None


class Tiling(NamedTuple):
    """A tile holds `width` arms of `lanes` runs, and takes `block` steps at once.

    Runs that need at most `floor` arms belong in a narrower tile.
    """

    width: int
    floor: int
    lanes: int
    block: int
    backend: Backend
    narrowing: Narrowing | None = None

    def suits(self, needed: Array) -> Array:
        return (needed > self.floor) & (needed <= self.width)

    @property
    def may_widen(self) -> bool:
        return self.narrowing is not None and self.narrowing.needs_all_arms is not None


class Tile:
    """What is fixed about the runs in a tile. `arms` is None where it holds them all."""

    def __init__(
        self, setups: Setup, key: Array, seeds: Array, arms: Array | None, tiling: Tiling
    ) -> None:
        self.tiling, self.narrowed = tiling, arms is not None
        self.map = partial(tiling.backend.map, lanes=tiling.lanes)
        arms = jnp.arange(tiling.width, dtype=jnp.int32)[:, None] if arms is None else arms
        keys = self.map(run_key)(key, seeds)
        priority = self.map(lambda *run: Setup.in_run(*run).problem.priority)(setups, keys, arms)
        problem = setups.problem.replace(key=keys, arms=arms, priority=priority)
        self.setups = setups.replace(problem=problem)

    def begin(self) -> Run:
        return self.map(begin)(self.setups)

    def in_play(self, runs: Run) -> Array:
        return self.map(lambda *run: _next_pull(*run).mask)(self.setups, runs)

    def advance_until_idle(
        self, runs: Run, taken: Array, others_wait: Array, budget: Array
    ) -> tuple[Run, Array, Array]:
        """Take blocks until no run suits, the budget is spent, or a regrouping would pay.

        Gives the runs, how many arms each needs, and the budget left.
        """
        width, floor, lanes, block, backend, _ = self.tiling
        # A run's own part of a step costs about two arms.
        whole, spare = width + 2, width - floor
        most_waste = where(others_wait, np.float32(backend.regrouping_cost(width)), np.inf)

        def advance(carry: _Progress) -> _Progress:
            runs, _, wasted, budget, _ = carry
            runs, needed = self.advance(runs)
            suits = taken & self.tiling.suits(needed)
            idle = where(suits, 0, where(needed == 0, whole, spare)).sum(dtype=jnp.int32)
            wasted += idle.astype(jnp.float32) * (block / whole / lanes)
            busy = suits.sum(dtype=jnp.int32) > 0
            return runs, needed, wasted, budget - 1, busy & (wasted < most_waste) & (budget > 1)

        start = (runs, jnp.zeros(lanes, jnp.int32), jnp.float32(0), budget, taken.any())
        runs, needed, _, budget, _ = lax.while_loop(lambda carry: carry[-1], advance, start)
        return runs, needed, budget

    def advance(self, runs: Run) -> tuple[Run, Array]:
        """Take a block of steps. Also gives how many arms each run then needs, or 0."""
        first_step, (width, floor, _, block, _, _) = runs.clock.step, self.tiling
        blocks = self._draw_ahead(runs)
        may_widen = self.narrowed and self.tiling.may_widen

        def with_step(runs: Run, step: Array | None) -> Run:
            return runs.replace(clock=runs.clock._replace(step=step))  # type: ignore[arg-type]

        def one_step(setup: Setup, run: Run, words: list[Array]) -> Run:
            return step(setup, run, (lambda slots: words.pop(0)) if words else None)[0]

        def take_step(offset: Array, carry: tuple[Run, Array]) -> tuple[Run, Array]:
            runs, widens = with_step(carry[0], first_step + offset), carry[1]
            if may_widen:
                widens |= self.map(self._needs_all_arms)(self.setups, runs)
            words = [
                lax.dynamic_slice_in_dim(drawn, offset * size, size, allow_negative_indices=False)
                for drawn, size in blocks
            ]
            runs = self.map(one_step, live=runs.status == RUNNING)(self.setups, runs, words)
            return with_step(runs, None), widens

        def take_steps(carry: tuple[Array, tuple[Run, Array]]) -> tuple[Array, tuple[Run, Array]]:
            """The rest of the block, or one step if a run is near its cap."""
            offset, (runs, widens) = carry
            runs = with_step(runs, first_step + offset)
            runs, near = self.map(partial(note_leader, steps=block))(self.setups, runs)
            end = where(near.sum(dtype=jnp.int32) > 0, offset + 1, jnp.int32(block))
            return end, lax.fori_loop(offset, end, take_step, (with_step(runs, None), widens))

        start = jnp.int32(0), (with_step(runs, None), jnp.zeros_like(first_step, bool))
        _, (advanced, widens) = lax.while_loop(lambda carry: carry[0] < block, take_steps, start)
        advanced = with_step(advanced, first_step + block)
        needed = self.map(self._arms_needed)(self.setups, advanced)
        if floor:  # A young run may well end before a narrower tile repays the move.
            young = advanced.clock.step < _MOVE // (width - floor)
            needed = where(young & (needed > 0), jnp.maximum(needed, width), needed)
        if may_widen:  # The run takes this block again, with the same noise and all its arms.
            return choose(widens, (runs, jnp.int32(self.setups.problem.n_arms)), (advanced, needed))
        return advanced, needed

    def _draw_ahead(self, runs: Run) -> list[tuple[Array, int]]:
        """For each of the bandit's draws in a step, a block's words and how many a step takes."""
        draw = partial(self.tiling.backend.draw_ahead, self.setups.problem.key, runs.clock.step)
        all_slots = self.map(_slots_drawn)(self.setups, runs)
        blocks = [(draw(slots, self.tiling.block), len(slots)) for slots in all_slots]
        return [(drawn, size) for drawn, size in blocks if drawn is not None]

    def _needs_all_arms(self, setup: Setup, run: Run) -> Array:
        rule = self.tiling.narrowing and self.tiling.narrowing.needs_all_arms
        return (run.status == RUNNING) & (rule(setup, run) if rule else False)

    def _arms_needed(self, setup: Setup, run: Run) -> Array:
        count = jnp.int32(setup.problem.n_arms)
        if self.tiling.narrowing is not None:
            in_play = jnp.maximum(_next_pull(setup, run).mask.sum(dtype=jnp.int32), 1)
            count = where(self._needs_all_arms(setup, run), count, in_play)
        return where(run.status == RUNNING, count, 0)


def _next_pull(setup: Setup, run: Run) -> Pull:
    return select(setup.policy, setup.problem, run.states.policy, run.clock)


def _slots_drawn(setup: Setup, run: Run) -> list[Array]:
    """The slots of each of the bandit's draws, if they are few and the same in every step."""
    pull, all_slots = _next_pull(setup, run), []
    if setup.bandit.separable and pull.arms is not None:
        return []

    def note(slots: Array) -> Array:
        all_slots.append(slots)
        return slots

    sample(setup, run.states.bandit, pull, note)
    few = all(0 < len(slots) <= _MOST_DRAWS * setup.problem.n_arms for slots in all_slots)
    return all_slots if few and len(all_slots) <= _MOST_DRAWS else []
