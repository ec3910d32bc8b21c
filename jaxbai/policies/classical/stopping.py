"""Stopping rules and their thresholds. docs/proofs.md has the arguments."""

from functools import cache
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock
from jaxbai.numerics.arrays import Array, HostArray
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree
from jaxbai.policies.classical.arms import Arms, likelihood_ratios


class StoppingRule(Tree):
    """Stop, and name the leader, when every other arm's statistic is above its threshold."""

    needs_intervals: ClassVar[bool] = False
    honours_epsilon: ClassVar[bool] = False

    def init(self, problem: Problem) -> Any:
        """Constants that are worth computing once."""
        return None

    def compare(
        self,
        problem: Problem,
        arms: Arms,
        constants: Any,
        leader: Array,
        clock: Clock,
        proven: bool,
    ) -> tuple[Array, Array | float]:
        """Each arm's statistic against the leader, and the threshold."""
        raise NotImplementedError


class DisjointIntervals(StoppingRule):
    """The leader's lower bound is above every other upper bound."""

    needs_intervals: ClassVar[bool] = True

    def compare(
        self,
        problem: Problem,
        arms: Arms,
        constants: Any,
        leader: Array,
        clock: Clock,
        proven: bool,
    ) -> tuple[Array, Array | float]:
        return arms.lower[leader] - arms.upper, 0.0


class LikelihoodRatio(StoppingRule):
    """Chernoff's rule: the generalised log-likelihood ratio Z is above β."""

    honours_epsilon: ClassVar[bool] = True

    def init(self, problem: Problem) -> Array:
        level = np.log(problem.n_arms - 1) - problem.log_delta
        return level if problem.rewards.bounded else 2 * gaussian_calibration(level / 2)

    def compare(
        self,
        problem: Problem,
        arms: Arms,
        constants: Array,
        leader: Array,
        clock: Clock,
        proven: bool,
    ) -> tuple[Array, Array]:
        if not proven:
            threshold = heuristic_threshold(problem, clock)
        elif problem.rewards.bounded:
            threshold = constants + log(2 * jnp.maximum(clock.samples, 1).astype(float))
        else:
            penalty = 2 * log(4 + log(jnp.maximum(arms.count, 1).astype(float)))
            threshold = constants + penalty[leader] + penalty
        return likelihood_ratios(problem, arms, leader), threshold


def heuristic_threshold(problem: Problem, clock: Clock) -> Array:
    """ln((ln t + 1)/δ), which is unproven."""
    return log(log(jnp.maximum(clock.samples, 1).astype(float)) + 1) - problem.log_delta


def gaussian_calibration(x: Array) -> Array:
    """Kaufmann and Koolen's C(x). Its minimum is taken on a grid, which can only raise it."""
    stakes, penalties = _calibration_grid()
    return ((x + penalties) / stakes).min()


@cache
def _calibration_grid() -> tuple[HostArray, HostArray]:
    from scipy.special import zeta  # slow to import

    stakes = 1 - np.geomspace(1e-4, 0.49, 512)
    log_zeta = np.log(zeta(2 * stakes))
    return stakes, 2 * stakes * (1 - np.log(4 * stakes)) + log_zeta - np.log1p(-stakes) / 2
