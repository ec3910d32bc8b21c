"""Successive elimination with plain averages."""

import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation
from jaxbai.numerics.arrays import Array
from jaxbai.policies.elimination import Averages, Elimination, union_bound_level


class SuccessiveElimination(Elimination):
    """Pull every active arm in every round; proven.

    The average of n pulls whose variances sum to V has the radius √(2·V·ln(2K·n²/δ))/n.

    Example:
        >>> result = jb.run(jb.SuccessiveElimination(), jb.Gaussian([0.0, 1.0]))
        >>> bool(result.correct.all())
        True
    """

    def absorb(
        self,
        problem: Problem,
        statistics: Averages,
        clock: Clock,
        observation: Observation,
        repeats: Array | int,
    ) -> Averages:
        return Averages(
            statistics.mean.blend(observation.reward, repeats / clock.step),
            statistics.total.add(repeats * problem.rewards.shrinkage(clock.round) ** 2),
        )

    def radius(self, problem: Problem, statistics: Averages, active: Array, clock: Clock) -> Array:
        return problem.rewards.sigma * average_radius(problem, clock.step, statistics.total.value)


def average_radius(problem: Problem, count: Array, variances: Array) -> Array:
    """The radius of a plain average, with it and the summed variances in units of sigma."""
    return jnp.sqrt(2 * variances * union_bound_level(problem, count)) / count
