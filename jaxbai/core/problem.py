"""What a policy is told: the noise model and the goal, never the means."""

from functools import partial
from typing import Self

import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import as_numbers, require
from jaxbai.core.noise import Noise
from jaxbai.core.pull import Clock
from jaxbai.core.rng import Rng, RunKey, Slots, Stream, slot, words
from jaxbai.numerics.arrays import Array, ArrayLike, namespace
from jaxbai.numerics.tree import Tree, field


class Problem(Tree):
    """Everything that a policy may know before its first pull.

    Attributes:
        n_arms: The number of arms, K.
        rewards: The noise model of the rewards.
        costs: That of the costs, or None unless the goal is a ratio.
        delta: The permitted chance of a wrong answer.
        log_delta: Its logarithm, which float32 holds even where `delta` underflows.
        epsilon: How far below the best an arm may be and still count as right.
        sample_cost: The cost of a pull, in rounds.
        n_tasks: On a finite benchmark, how many tasks it has. Each step uses up one.
        arms: The index of each arm, of shape (K,).
    """

    n_arms: int = field(static=True)
    rewards: Noise = field()
    costs: Noise | None = field()
    delta: Array = field()
    log_delta: Array = field()
    epsilon: Array = field()
    sample_cost: Array = field()
    n_tasks: int | None = field(default=None, static=True)

    # These belong to one run, and `in_run` sets them.
    key: RunKey = field(default=None)
    arms: Array = field(default=None, per_arm=True)
    priority: Array = field(default=None, per_arm=True)  # random bits above each arm's index
    slots: Slots | None = field(default=None, note=True)

    @classmethod
    def of(
        cls,
        n_arms: int,
        rewards: Noise,
        costs: Noise | None,
        delta: ArrayLike,
        epsilon: ArrayLike,
        sample_cost: ArrayLike,
        n_tasks: int | None = None,
    ) -> Self:
        """A problem from a user's settings, which it checks."""
        delta = checked_delta(delta)
        epsilon = as_numbers("epsilon", epsilon)
        sample_cost = as_numbers("sample_cost", sample_cost)
        for name, value in (("epsilon", epsilon), ("sample_cost", sample_cost)):
            require((value >= 0) & (value < np.inf), f"{name} must be finite and 0 or more", value)
        if costs is not None:
            for name, noise in (("rewards", rewards), ("costs", costs)):
                require_steady(noise)
                if noise.bounded:
                    require(noise.low >= 0, f"for a ratio, {name} cannot be negative", noise.low)
        log_delta = namespace(delta).log(delta)
        return cls(n_arms, rewards, costs, delta, log_delta, epsilon, sample_cost, n_tasks)

    def argmax(self, scores: Array) -> Array:
        """The index of the arm of highest score, with ties broken at random; −1 if one is NaN."""
        return self.pick(scores == jnp.max(scores))

    def pick(self, candidates: Array, u: Array | None = None) -> Array:
        """An arm in a mask, or −1: the first in the run's random order, which `u` reshuffles."""
        priority = self.priority
        if u is not None:
            priority ^= (u * 2.0**31).astype(jnp.int32) & ~self._index_bits
        first = jnp.max(jnp.where(candidates, priority, -1))
        return first & self._index_bits | first >> 31

    def rng(self, clock: Clock | None = None) -> Rng:
        """Random numbers for this step, independent of the bandit's. `init` needs no clock."""
        if self.slots is None:
            raise TypeError(
                "problem.rng works only in a policy's own methods during a run: "
                "draw the numbers there, and pass them on"
            )
        return Rng(partial(words, self.key, 0 if clock is None else clock.step), self.slots)

    def in_run(self, key: RunKey, arms: Array | None = None) -> Self:
        """The problem as one run sees it, with these arms (by default all) on the arm axis."""
        arms = jnp.arange(self.n_arms, dtype=jnp.int32) if arms is None else arms
        order = (words(key, 0, slot(Stream.TIE_BREAK, arms)) >> 1).astype(jnp.int32)
        return self.replace(key=key, arms=arms, priority=order & ~self._index_bits | arms)

    def drawing_from(self, stream: Stream) -> Self:
        """The problem for one call of a policy's method, whose `rng` uses this stream."""
        return self.replace(slots=Slots(stream))

    @property
    def _index_bits(self) -> int:
        return (1 << (self.n_arms - 1).bit_length()) - 1


def checked_delta(delta: ArrayLike) -> Array:
    delta = as_numbers("delta", delta)
    require((delta > 0) & (delta < 1), "delta must be strictly between 0 and 1", delta)
    return delta


def require_steady(noise: Noise) -> None:
    """The noise of a ratio is the same in every round, and independent between them."""
    for effect in ("decay", "floor", "correlation"):
        value = getattr(noise, effect)
        require(value == 0, f"a ratio's noise cannot decay or drift: {effect} must be 0", value)
