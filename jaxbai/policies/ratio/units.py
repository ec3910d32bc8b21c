"""What the policies for reward-to-cost ratios share."""

from typing import Any

import jax.numpy as jnp

from jaxbai.core.checks import require
from jaxbai.core.noise import Bounded, Noise
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Observation
from jaxbai.numerics.arrays import Array

MAX_PAPER_VARIANCE = 0.5


def unit(noise: Noise) -> Array:
    """What data are divided by, to lie in [0, 1]. Gaussians are taken to be on that scale."""
    return noise.high if isinstance(noise, Bounded) else 1.0


def scaled(problem: Problem, observation: Observation) -> Observation:
    return Observation(
        observation.reward / unit(problem.rewards), observation.cost / unit(problem.costs)
    )


def in_user_units(problem: Problem, ratios: Array) -> Array:
    return ratios * (unit(problem.rewards) / unit(problem.costs))


def ratio_of(reward: Array, cost: Array) -> Array:
    """The ratio of two averages or sums. A cost of 0 or less counts as an infinite ratio."""
    return jnp.where(cost > 0, reward / cost, jnp.inf)


def require_paper_noise(policy: Any, problem: Problem) -> None:
    for noise in (problem.rewards, problem.costs):
        if not isinstance(noise, Bounded):
            require(
                noise.sigma**2 <= MAX_PAPER_VARIANCE * (1 + 1e-6),
                f"{type(policy).__name__} covers bounded data, and Gaussians of variance up to "
                f"{MAX_PAPER_VARIANCE}; jb.Betting takes any variance",
                noise.sigma**2,
            )
