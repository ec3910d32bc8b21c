"""Independent estimates from noise that is correlated over time. See docs/proofs.md."""

from typing import Self

import jax.numpy as jnp

from jaxbai.core.noise import Noise
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree, field


class LastRewards(Tree):
    """What arms that are pulled together gave at their last step, and its round, or 0."""

    reward: Array = field(per_arm=True)
    round: Array = field()

    @classmethod
    def none(cls, n_arms: int) -> Self:
        return cls(jnp.zeros(n_arms), jnp.int32(0))

    def whiten(self, noise: Noise, reward: Array, round: Array) -> tuple[Array, Array]:
        """An estimate of each mean that is independent of the past, and the pulls it is worth."""
        carried, worth = innovation(noise, self.round, round)
        return (reward - carried * self.reward) / (1 - carried), worth


def innovation(noise: Noise, last_round: Array, round: Array) -> tuple[Array, Array]:
    """The share of a pull's noise that a later one carries on, and what the rest is worth."""
    log_kept = jnp.where(last_round > 0, noise.log_correlation(round - last_round), -100)
    shrunk = noise.shrinkage(round) / noise.shrinkage(jnp.maximum(last_round, 1))
    carried = jnp.exp(log_kept) * shrunk
    return carried, (1 - carried) ** 2 / -jnp.expm1(2 * log_kept)


def decorrelation_interval(noise: Noise, decay: Array, step_cost: Array) -> Array:
    """The rounds to wait for the noise to change, when a step costs this many.

    Steps d rounds apart are each worth tanh(d·rate/2). The cost is then least near
    d³ = 6·(1 + decay)·step_cost/rate², while d·rate is small; beyond that, d grows as a logarithm.
    """
    rate = -noise.log_correlation(jnp.int32(1))
    cube_root = jnp.exp(log(6 * (1 + decay) * step_cost * rate + 1e-30) / 3)
    return jnp.where(rate < 60, log(cube_root + jnp.sqrt(cube_root**2 + 1)) / rate, 0)
