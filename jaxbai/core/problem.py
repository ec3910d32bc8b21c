"""What a policy is told: the noise model and the settings, never the means."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import as_numbers, require
from jaxbai.core.noise import Bounded, Noise
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.tree import Tree, field


def checked_delta(delta: Array) -> Array:
    delta = as_numbers("delta", delta)
    require((delta > 0) & (delta < 1), "delta must be strictly between 0 and 1", delta)
    return delta


class Problem(Tree):
    """Everything that a policy may know before its first pull.

    Attributes:
        n_arms: K. Formulas read this, never a shape, since the arm axis may narrow.
        rewards, costs: Their noise models. `costs` is None unless the goal is a ratio.
        delta: The permitted chance of a wrong answer.
        log_delta: Its logarithm, which float32 holds even where `delta` underflows.
        epsilon: How far below the best an arm may be and still count as right.
        sample_cost: The cost of a pull, in rounds.
        arms: The index of each arm on the arm axis.
        priority: The run's random order of the arms, in the bits above each arm's index.
        watched: Whether `report` will be read. If not, a policy may skip work that only it needs.
    """

    n_arms: int = field(static=True)
    rewards: Any
    costs: Any
    delta: Array
    log_delta: Array
    epsilon: Array
    sample_cost: Array
    arms: Array = field(default=None, per_arm=True)
    priority: Array = field(default=None, per_arm=True)
    watched: bool = field(default=False, static=True)

    @classmethod
    def of(
        cls,
        n_arms: int,
        rewards: Noise,
        costs: Noise | None,
        delta: Array,
        epsilon: Array,
        sample_cost: Array,
    ) -> "Problem":
        """A problem from a user's settings, which it checks."""
        delta = checked_delta(delta)
        epsilon = as_numbers("epsilon", epsilon)
        sample_cost = as_numbers("sample_cost", sample_cost)
        for name, value in (("epsilon", epsilon), ("sample_cost", sample_cost)):
            require((value >= 0) & (value < np.inf), f"{name} must be finite and 0 or more", value)
        if costs is not None:
            for name, noise in (("rewards", rewards), ("costs", costs)):
                if isinstance(noise, Bounded):
                    require(noise.low >= 0, f"for a ratio, {name} cannot be negative", noise.low)
        return cls(n_arms, rewards, costs, delta, namespace(delta).log(delta), epsilon, sample_cost)

    @property
    def index_mask(self) -> int:
        return (1 << (self.n_arms - 1).bit_length()) - 1

    def pick(self, candidates: Array, u: Array = None) -> Array:
        """The index of an arm in a mask: the first in the run's order, which `u` reshuffles."""
        priority = self.priority
        if u is not None:
            priority ^= (u * 2.0**31).astype(jnp.int32) & ~self.index_mask
        return jnp.max(jnp.where(candidates, priority, 0)) & self.index_mask

    def argmax(self, scores: Array) -> Array:
        """The index of the arm of highest score, with ties broken at random."""
        return self.pick(scores == jnp.max(scores))
