"""Noise models: what a policy is told of how rewards scatter."""

from typing import ClassVar, TypeAlias

import jax.numpy as jnp

from jaxbai.core.checks import as_numbers, require
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree, field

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
