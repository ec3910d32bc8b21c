"""What the policies for reward-to-cost ratios share."""

import jax.numpy as jnp

from jaxbai.core.bandit import Observation
from jaxbai.core.noise import Bounded, Noise
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Observation
from jaxbai.numerics.arrays import Array


def unit(noise: Noise) -> Array | float:
    """What data are divided by, to lie in [0, 1]. Gaussians are taken to be on that scale."""
    return noise.high if isinstance(noise, Bounded) else 1.0


def scaled(problem: Problem, observation: Observation) -> Observation:
    return Observation(
        observation.reward / unit(problem.rewards), observation.cost / unit(problem.costs)
    )


def in_user_units(problem: Problem, ratios: Array) -> Array:
    return ratios * (unit(problem.rewards) / unit(problem.costs))


def ratio_of(reward: Array, cost: Array) -> Array:
    """The ratio of two averages or sums. A cost of 0 or less counts as one just above 0."""
    return jnp.where(cost > 0, reward / cost, jnp.where(reward < 0, -jnp.inf, jnp.inf))
