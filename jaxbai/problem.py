"""What a policy is told: the noise model and the settings, never the means."""

from typing import Any, ClassVar, TypeAlias

import jax.numpy as jnp
import numpy as np

from jaxbai.checks import as_numbers, namespace, require
from jaxbai.statistics.elementary import log
from jaxbai.tree import Array, Tree, field

# These keep every square and every sum of precisions inside float32.
MAX_DECAY = 3.0
MIN_SCALE, MAX_SCALE = 1e-15, 1e15


class GaussianNoise(Tree):
    """Gaussian noise of variance `sigma**2 / t**decay` in round t.

    `sigma` is a scalar, or ends in an axis of one value an arm.
    """

    sigma: Array = field(per_arm=True)
    decay: Array = 0.0

    def __post_init__(self) -> None:
        sigma = as_numbers("sigma", self.sigma)
        vars(self).update(
            sigma=sigma if sigma.ndim else sigma[None], decay=as_numbers("decay", self.decay)
        )
        self.check()

    def check(self) -> None:
        sigma, decay = self.sigma, self.decay
        require(
            (sigma >= MIN_SCALE) & (sigma <= MAX_SCALE),
            f"sigma must be positive, from {MIN_SCALE:g} to {MAX_SCALE:g}",
            sigma,
        )
        require(
            (decay >= 0) & (decay <= MAX_DECAY), f"decay must be from 0 to {MAX_DECAY:g}", decay
        )

    def shrinkage(self, round: Array) -> Array:
        """The noise's standard deviation in this round, as a share of `sigma`."""
        return jnp.exp(-0.5 * self.decay * log(jnp.asarray(round, float)))


class Bounded(Tree):
    """Any distribution on [low, high].

    With `clip`, a live experiment clips and counts what falls outside instead of refusing it.
    The goal is then the clipped mean.
    """

    low: Array
    high: Array
    clip: bool = field(default=False, static=True)
    from_data: bool = field(default=False, static=True)  # only the range of an `Empirical`'s rows

    def __post_init__(self) -> None:
        low, high = as_numbers("low", self.low), as_numbers("high", self.high)
        if low.ndim or high.ndim:
            raise ValueError(f"low and high must be single numbers; got {low} and {high}")
        require(
            (high - low >= MIN_SCALE) & (low >= -MAX_SCALE) & (high <= MAX_SCALE),
            f"bounds need low < high, within ±{MAX_SCALE:g}; got {low} and {high}",
        )
        vars(self).update(low=low, high=high)

    def __repr__(self) -> str:
        flags = ", clip=True" * self.clip + ", from_data=True" * self.from_data
        return f"Bounded({self.low}, {self.high}{flags})"

    def shifted(self, shift: Array) -> "Bounded":
        return self.replace(low=self.low + shift, high=self.high + shift)

    @property
    def span(self) -> Array:
        return self.high - self.low

    def to_unit(self, values: Array) -> Array:
        return jnp.clip((values - self.low) / self.span, 0, 1)

    # By Hoeffding's lemma, bounded noise is no wider than this Gaussian noise.
    decay: ClassVar[float] = 0.0

    @property
    def sigma(self) -> Array:
        return self.span[..., None] / 2

    def shrinkage(self, round: Array) -> Array:
        return 1.0


Noise: TypeAlias = GaussianNoise | Bounded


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
