"""Periodic sampling with weighted successive elimination."""

from typing import Self

import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock
from jaxbai.numerics.arrays import Array, Hyperparameter, namespace
from jaxbai.numerics.tree import field
from jaxbai.policies.elimination import Averages, Elimination, union_bound_level


class PSWSE(Elimination):
    """Pull the active arms in rounds `wait + r·period`; proven for any period and wait.

    With I the summed precision of an arm, its precision-weighted mean has the radius
    √(2·ln(2K·r²/δ)/I). From Roychowdhury, Reddy, Jagannathan and Moharir, arXiv 2502.07199;
    the radius is reconstructed from their Lemma 1.

    Args:
        period: None means the paper's max(1, round(sample_cost·K)).
        wait: Idle rounds before the first period.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> 1150 < float(jb.run(jb.PSWSE(), bandit).cost.mean()) < 1185
        True
    """

    period: Hyperparameter = field(default=None, rounds=True, tunable=True, minimum=1)
    wait: Hyperparameter = field(default=0, rounds=True, tunable=True, minimum=0)

    def prepare(self, problem: Problem) -> Self:
        if self.period is not None:
            return self
        xp = namespace(problem.sample_cost)
        return self.replace(period=xp.maximum(1, xp.round(problem.sample_cost * problem.n_arms)))

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array:
        return self.period

    def radius(self, problem: Problem, statistics: Averages, active: Array, clock: Clock) -> Array:
        level = union_bound_level(problem, clock.step)
        return problem.rewards.sigma * jnp.sqrt(2 * level / statistics.total.value)
