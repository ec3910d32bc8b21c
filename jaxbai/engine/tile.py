"""A tile: a few hundred runs that step together, small enough to stay in cache."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbai.engine import noise
from jaxbai.engine.lanes import over_lanes
from jaxbai.engine.step import RUNNING, Run, Setup, choose, next_pull, seat, step
from jaxbai.tree import Array


class Tiling(NamedTuple):
    """A tile holds `width` arms of `lanes` runs, and takes `block` steps (an even number) at once.

    Runs that need at most `floor` arms belong in a narrower tile.
    """

    width: int
    floor: int
    lanes: int
    block: int
    on_cpu: bool


class Tile:
    """What is fixed about the runs in a tile. `arms` is None where it holds them all."""

    def __init__(self, setups: Setup, keys: noise.RunKey, arms: Array, tiling: Tiling) -> None:
        self.tiling = tiling
        self.narrowed = arms is not None
        self.arms = jnp.arange(tiling.width, dtype=jnp.int32)[:, None] if arms is None else arms
        self.map = partial(over_lanes, lanes=tiling.lanes, store_shared=tiling.on_cpu)
        self.keys = keys
        priority = self.map(lambda *run: seat(*run).problem.priority)(setups, self.keys, self.arms)
        self.setups = setups.replace(
            problem=setups.problem.replace(arms=self.arms, priority=priority)
        )

    def advance(self, runs: Run) -> tuple[Run, Array]:
        """Take a block of steps. Also gives how many arms each run then needs, or 0."""
        first_step = runs.clock.step
        pulls_all = jax.eval_shape(self.map(next_pull), self.setups, self.keys, runs).arms is None
        # Noise is cheapest drawn ahead, which needs to know the arms.
        streams = self.setups.bandit.streams if pulls_all and self.tiling.on_cpu else 0
        blocks = [self._draw_block(first_step, stream) for stream in range(streams)]

        def at_offset(runs: Run, offset: Array) -> Run:
            return runs.replace(clock=runs.clock._replace(step=first_step + offset))

        def one_step(setup: Setup, key: noise.RunKey, run: Run, words: list[Array]) -> Run:
            return step(setup, key, run, words.__getitem__ if words else None)[0]

        def take_step(offset: Array, carry: tuple[Run, Array]) -> tuple[Run, Array]:
            runs, recalled = at_offset(carry[0], offset), carry[1]
            if may_recall:
                recalled |= self.map(_recalls)(self.setups, runs)
            pairs = [lax.dynamic_index_in_dim(block, offset >> 1, 0, False) for block in blocks]
            halves = [jnp.where(offset & 1 == 0, pair.real, pair.imag) for pair in pairs]
            words = [lax.bitcast_convert_type(half, jnp.uint32) for half in halves]
            runs = self.map(one_step)(self.setups, self.keys, runs, words)
            return runs.replace(clock=runs.clock._replace(step=None)), recalled

        may_recall = self.narrowed and self.setups.policy.may_recall
        start = runs.replace(clock=runs.clock._replace(step=None)), jnp.zeros_like(first_step, bool)
        block = jnp.int32(self.tiling.block)
        advanced, recalled = lax.fori_loop(jnp.int32(0), block, take_step, start)
        advanced = at_offset(advanced, block)
        needed = self.map(_arms_needed)(self.setups, self.keys, advanced)
        if may_recall:  # The run takes this block again, with the same noise and all its arms.
            return choose(recalled, (runs, self.setups.problem.n_arms), (advanced, needed))
        return advanced, needed

    def _draw_block(self, first_step: Array, stream: int) -> Array:
        offsets = jnp.arange(self.tiling.block // 2, dtype=jnp.int32)[:, None, None]
        words = noise.word_pairs(self.keys, (first_step >> 1) + offsets, self.arms, stream)
        # A CPU loop has one output: as a complex number, both words come from one pass.
        return lax.complex(*(lax.bitcast_convert_type(word, jnp.float32) for word in words))

    def ranks(self, runs: Run) -> Array:
        """A new position for each arm, with those still in play first."""
        in_play = self.map(next_pull)(self.setups, self.keys, runs).mask
        so_far = jnp.cumsum(in_play, axis=0, dtype=jnp.int32)
        slot = jnp.arange(self.tiling.width, dtype=jnp.int32)[:, None]
        return jnp.where(in_play, so_far - 1, so_far[-1] + slot - so_far)


def _recalls(setup: Setup, run: Run) -> Array:
    return (run.status == RUNNING) & setup.policy.recalls(setup.problem, run.state, run.clock)


def _arms_needed(setup: Setup, key: noise.RunKey, run: Run) -> Array:
    count = jnp.int32(setup.problem.n_arms)
    if setup.policy.narrows:
        in_play = jnp.maximum(next_pull(setup, key, run).mask.sum(dtype=jnp.int32), 1)
        count = jnp.where(_recalls(setup, run), count, in_play)
    return jnp.where(run.status == RUNNING, count, 0)
