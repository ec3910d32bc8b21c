"""The ratio paper's successive elimination with unknown gaps."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import require
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.elimination import Elimination, at_leader
from jaxbai.policies.ratio.units import in_user_units, noises, ratio_of, scaled
from jaxbai.policies.ratio.wealth import ROUNDING

_MAX_PAPER_VARIANCE = 0.5


class Moments(Tree):
    """For rewards and for costs, each arm's sum and, for `SEUGV`, its sum of squares."""

    sums: tuple[Sum, Sum] = field(per_arm=True)
    squares: tuple[Sum, ...] = field(per_arm=True)


class SEUG(Elimination):
    """Pull every active arm each round, and drop those whose ratio is surely below the leader's.

    Each average has the radius 2β, with β = √(ln(4K/δ)/(2t)). As published, by Qin, Gan, Liu,
    Wu, Jin and Fu, INFOCOM 2020: the proof leaves out the union bound over rounds.

    Example:
        >>> bandit = jb.Ratio(jb.Bernoulli([0.7, 0.9]), jb.Bernoulli([0.1, 0.6]))
        >>> bool(jb.run(jb.SEUG(), bandit).correct.all())
        True
    """

    goals: ClassVar[tuple[str, ...]] = ("ratio",)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        for noise in noises(problem):
            if not noise.bounded:
                require(
                    noise.sigma**2 <= _MAX_PAPER_VARIANCE * (1 + 1e-6),
                    f"{type(self).__name__} covers bounded data, and Gaussians of variance up to "
                    f"{_MAX_PAPER_VARIANCE}; jb.Betting takes any variance",
                    noise.sigma**2,
                )

    def start(self, problem: Problem) -> Moments:
        return Moments((Sum.zeros(problem.n_arms), Sum.zeros(problem.n_arms)), ())

    def absorb(
        self,
        problem: Problem,
        statistics: Moments,
        clock: Clock,
        observation: Observation,
        repeats: Array | int,
    ) -> Moments:
        reward, cost = values = scaled(problem, observation)
        squares = (total.add(x * x) for total, x in zip(statistics.squares, values, strict=False))
        return Moments(
            (statistics.sums[0].add(reward), statistics.sums[1].add(cost)), tuple(squares)
        )

    def slack(self, problem: Problem, statistics: Moments, steps: Array) -> list[Array]:
        """2β·t for the rewards and for the costs: the radii of their sums."""
        return [jnp.sqrt(2 * steps * (np.log(4 * problem.n_arms) - problem.log_delta))] * 2

    def ratios(self, problem: Problem, statistics: Moments, clock: Clock) -> tuple[Array, ...]:
        """Each arm's ratio, its lower bound, and the two parts of its upper bound."""
        reward, cost = (total.value for total in statistics.sums)
        reward_slack, cost_slack = self.slack(problem, statistics, clock.step.astype(float))
        # Far from 0, rounding would swallow the slack, and the leader could drop itself.
        if rounding := _rounding(problem):
            reward_slack = jnp.maximum(reward_slack, rounding * abs(reward))
            cost_slack = jnp.maximum(cost_slack, rounding * abs(cost))
        low, high = reward - reward_slack, cost + cost_slack
        lower = jnp.where((low > 0) & (high > 0), low / high, 0)
        return ratio_of(reward, cost), lower, reward + reward_slack, cost - cost_slack

    def margin(self, problem: Problem, statistics: Moments, active: Array, clock: Clock) -> Array:
        ratio, lower, most_reward, least_cost = self.ratios(problem, statistics, clock)
        _, floor = at_leader(ratio, active, lower)
        lead = (floor * least_cost - most_reward) * (1 / clock.step)
        return jnp.where((floor > 0) & (least_cost > 0), lead, -1)

    def bounds(
        self, problem: Problem, statistics: Moments, active: Array, clock: Clock
    ) -> tuple[Array, Array, Array]:
        ratio, lower, *upper = self.ratios(problem, statistics, clock)
        return jax.tree.map(lambda x: in_user_units(problem, x), (ratio, lower, ratio_of(*upper)))


class SEUGV(SEUG):
    """`SEUG` with β = √(L·v/t) + 7L/(3(t−1)): L = ln(2K/δ), and v is the sample variance.

    As published, like `SEUG`.

    Example:
        >>> bandit = jb.Ratio(jb.Bernoulli([0.7, 0.9]), jb.Bernoulli([0.1, 0.6]))
        >>> bool(jb.run(jb.SEUGV(), bandit).correct.all())
        True
    """

    def start(self, problem: Problem) -> Moments:
        empty = super().start(problem)
        return empty.replace(squares=empty.sums)

    def slack(self, problem: Problem, statistics: Moments, steps: Array) -> list[Array]:
        level = np.log(2 * problem.n_arms) - problem.log_delta
        # Infinite at the first step, which therefore drops nothing.
        inflation = level * steps / (steps - 1)

        def slack(total: Sum, square: Sum) -> Array:
            # Far from 0 the variance is lost in rounding, which must not make it look small.
            spread = (1 + _rounding(problem)) * square.value - total.value * (
                total.value * (1 / steps)
            )
            return 2 * jnp.sqrt(jnp.maximum(spread, 1e-30) * inflation) + 14 / 3 * inflation

        return list(map(slack, statistics.sums, statistics.squares))


def _rounding(problem: Problem) -> float:
    """The share of a sum that float32 may have lost, where data can be far from 0."""
    return 0.0 if all(noise.bounded for noise in noises(problem)) else ROUNDING
