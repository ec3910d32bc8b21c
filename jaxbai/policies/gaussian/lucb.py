"""LUCB: pull the leader and the arm most likely to overtake it."""

import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.elimination import empty_means
from jaxbai.policies.gaussian.successive import average_radius


def leader_and_challenger(
    problem: Problem, mean: Array, lower: Array, upper: Array
) -> tuple[Array, Array, Array]:
    """The leader, the other arm of highest upper bound, and how far apart their intervals are."""
    leader = problem.argmax(mean)
    upper = jnp.where(problem.arms == leader, -jnp.inf, upper)
    return leader, problem.argmax(upper), lower[leader] - upper.max()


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

    @property
    def ends(self) -> tuple[Array, Array, Array]:
        """Each arm's mean, lower bound and upper bound."""
        mean = self.mean.value
        return mean, mean - self.radius, mean + self.radius


class LUCB(Policy):
    """Pull the leader and the other arm of highest upper bound, until their intervals part.

    Round 1 pulls every arm. The radius is `SuccessiveElimination`'s. Proven without decay, and
    as published with it.

    Example:
        >>> bool(jb.run(jb.LUCB(), jb.Gaussian([0.0, 1.0, 0.2])).correct.all())
        True
    """

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "correlation")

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

    def expect(self, problem: Problem, state: Intervals, clock: Clock, pull: Pull) -> Intervals:
        return self.update(problem, state, clock, pull, Observation(pull.take(state).mean.value))

    def select(self, problem: Problem, state: Intervals, clock: Clock, u: Array) -> Pull:
        return pair_after_opening(problem, clock, *leader_and_challenger(problem, *state.ends)[:2])

    def decide(self, problem: Problem, state: Intervals, clock: Clock) -> tuple[Array, Array]:
        leader, _, separation = leader_and_challenger(problem, *state.ends)
        return separation > 0, leader

    def report(self, problem: Problem, state: Intervals, clock: Clock, pull: Pull) -> Report:
        mean, lower, upper = state.ends
        separation = leader_and_challenger(problem, mean, lower, upper)[2]
        return Report(jnp.where(state.count > 0, mean, jnp.nan), separation, 0.0, lower, upper)
