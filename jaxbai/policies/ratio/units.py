"""What the policies for reward-to-cost ratios share."""

import jax.numpy as jnp

from jaxbai.core.noise import Noise
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Observation
from jaxbai.numerics.arrays import Array


def unit(noise: Noise) -> Array | float:
    """What data are divided by, to lie in [0, 1]. Gaussians are taken to be on that scale."""
    return noise.high if noise.bounded else 1.0


def noises(problem: Problem) -> tuple[Noise, Noise]:
    """The noise models of a ratio's rewards and costs."""
    assert problem.costs is not None
    return problem.rewards, problem.costs


def scaled(problem: Problem, observation: Observation) -> tuple[Array, Array]:
    of_reward, of_cost = map(unit, noises(problem))
    return observation.reward / of_reward, observation.costs / of_cost


def in_user_units(problem: Problem, ratios: Array) -> Array:
    of_reward, of_cost = map(unit, noises(problem))
    return ratios * (of_reward / of_cost)


def ratio_of(reward: Array, cost: Array) -> Array:
    """The ratio of two averages or sums. A cost of 0 or less counts as one just above 0."""
    return jnp.where(cost > 0, reward / cost, jnp.where(reward < 0, -jnp.inf, jnp.inf))
