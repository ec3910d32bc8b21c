"""LUCB: pull the leader and the arm most likely to overtake it."""

from typing import Any

import jax.numpy as jnp

from jaxbai.bandits import Observation
from jaxbai.policies.base import Clock, Policy, Pull, Report
from jaxbai.policies.elimination import empty_means
from jaxbai.policies.successive import average_radius
from jaxbai.problem import Problem
from jaxbai.statistics.sums import Sum
from jaxbai.tree import Array, Tree, field


class IntervalContest(Policy):
    """LUCB's sampling and stopping, for any intervals."""

    def intervals(self, state: Any) -> tuple[Array, Array, Array]:
        """Each arm's estimate, lower bound and upper bound."""
        raise NotImplementedError

    def contest(self, problem: Problem, state: Any) -> tuple[Array, Array, Array]:
        """The leader, its challenger, and how far apart their intervals are."""
        mean, lower, upper = self.intervals(state)
        leader = problem.argmax(mean)
        leads = problem.arms == leader
        upper = jnp.where(leads, -jnp.inf, upper)
        separation = jnp.max(jnp.where(leads, lower, -jnp.inf)) - jnp.max(upper)
        return leader, problem.argmax(upper), separation

    def select(self, problem: Problem, state: Any, clock: Clock, u: Array) -> Pull:
        leader, challenger, _ = self.contest(problem, state)
        return pair_after_opening(problem, clock, leader, challenger)

    def decide(self, problem: Problem, state: Any, clock: Clock) -> tuple[Array, Array]:
        leader, _, separation = self.contest(problem, state)
        return (separation > 0) & (clock.samples >= problem.n_arms), leader

    def report(self, problem: Problem, state: Any, clock: Clock, pull: Pull) -> Report:
        mean, lower, upper = self.intervals(state)
        return Report(mean, self.contest(problem, state)[2], 0.0, lower, upper)


def pair_after_opening(problem: Problem, clock: Clock, first: Array, second: Array) -> Pull:
    """Every arm in round 1, two to a step; and then this pair in each round."""
    opening = clock.samples < problem.n_arms
    entry = jnp.arange(2, dtype=jnp.int32)
    arms = jnp.where(opening, clock.samples + entry, jnp.where(entry == 0, first, second))
    round = jnp.where(opening, 1, clock.round + 1)
    return Pull(round, arms < problem.n_arms, jnp.minimum(arms, problem.n_arms - 1))


class Intervals(Tree):
    count: Array = field(per_arm=True)
    mean: Sum = field(per_arm=True)
    variances: Sum = field(per_arm=True)
    radius: Array = field(per_arm=True)


class LUCB(IntervalContest):
    """Pull the leader and the other arm of highest upper bound, until their intervals part.

    Round 1 pulls every arm. The radius is `SuccessiveElimination`'s. Proven without decay, and
    as published with it.

    Example:
        >>> bool(jb.run(jb.LUCB(), jb.Gaussian([0.0, 1.0, 0.2])).correct.all())
        True
    """

    def init(self, problem: Problem) -> Intervals:
        arms = problem.n_arms
        return Intervals(
            jnp.zeros(arms, jnp.int32),
            empty_means(problem),
            Sum.zeros(arms),
            jnp.full(arms, jnp.inf),
        )

    def update(
        self, problem: Problem, state: Intervals, clock: Clock, pull: Pull, observation: Observation
    ) -> Intervals:
        pulled, noise = pull.take((state, problem.rewards))
        count = pulled.count + 1
        mean = pulled.mean.blend(observation.reward, 1 / count)
        variances = pulled.variances.add(noise.shrinkage(clock.round) ** 2)
        radius = noise.sigma * average_radius(problem, count, variances.value)
        return pull.put(state, Intervals(count, mean, variances, radius))

    def intervals(self, state: Intervals) -> tuple[Array, Array, Array]:
        mean = state.mean.value
        return mean, mean - state.radius, mean + state.radius
