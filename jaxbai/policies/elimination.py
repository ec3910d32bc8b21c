"""Elimination: pull all active arms together, and drop those that fall behind."""

import jax
import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.elementary import log
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field


class Averages(Tree):
    """The averages of arms that are pulled together.

    Attributes:
        mean: Each arm's average.
        total: The sum of the weights, or of the variances, whichever the policy needs.
    """

    mean: Sum = field(per_arm=True)
    total: Sum


class Survivors(Tree):
    active: Array = field(per_arm=True)
    statistics: PyTree


class Elimination(Policy):
    """A policy made of a schedule (`interval`) and a test (`radius`, or any `margin`).

    Unless `start` and `absorb` are replaced, the statistics are precision-weighted `Averages`,
    in which an arm's standard error is `sigma / sqrt(total)`.
    """

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "correlation")

    @property
    def first_wait(self) -> Array | int:
        """Idle rounds before the first interval: the field `wait`, if the policy has one."""
        return getattr(self, "wait", 0)

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array | float:
        """How many rounds after the last step the next one comes. It is rounded, up to 1."""
        return 1

    def radius(self, problem: Problem, statistics: PyTree, active: Array, clock: Clock) -> Array:
        """Half the width of each arm's interval, or of all of them on an axis of length 1."""
        raise NotImplementedError(f"{type(self).__name__} needs a radius or a margin")

    def margin(self, problem: Problem, statistics: PyTree, active: Array, clock: Clock) -> Array:
        """A number for each arm, which drops it when positive.

        By default, how far its upper bound is below the leader's lower bound.
        """
        means = statistics.mean.value
        radius = self.radius(problem, statistics, active, clock)
        lead, lead_radius = at_leader(means, active, radius)
        return (lead - lead_radius - radius) - means

    def start(self, problem: Problem) -> PyTree:
        """The statistics before the first step."""
        return Averages(empty_means(problem), Sum.zeros())

    def absorb(
        self,
        problem: Problem,
        statistics: PyTree,
        clock: Clock,
        observation: Observation,
        repeats: Array | int,
    ) -> PyTree:
        """The statistics after `repeats` more pulls of every arm, which average to `observation`.

        Only the tuning surrogate takes several steps at once. `clock.round` is then their middle.
        """
        weight = repeats * problem.rewards.shrinkage(clock.round) ** -2
        total = statistics.total.add(weight)
        return Averages(statistics.mean.blend(observation.reward, weight / total.value), total)

    def init(self, problem: Problem) -> Survivors:
        return Survivors(jnp.ones(problem.n_arms, bool), self.start(problem))

    def select(self, problem: Problem, state: Survivors, clock: Clock, u: Array) -> Pull:
        interval = jnp.asarray(self.interval(problem, clock, state.active.sum(dtype=jnp.int32)))
        if jnp.issubdtype(interval.dtype, jnp.floating):
            whole = jnp.round(interval).astype(jnp.int32)
            interval = jnp.where(interval < float(MAX_COUNT), whole, MAX_COUNT)
        last = jnp.where(clock.step == 0, self.first_wait, clock.round)
        return Pull(last + jnp.maximum(interval, 1), state.active)

    def update(
        self, problem: Problem, state: Survivors, clock: Clock, pull: Pull, observation: Observation
    ) -> Survivors:
        absorbed = self.absorb(problem, state.statistics, clock, observation, 1)
        statistics = Pull(pull.round, state.active).put(state.statistics, absorbed)
        dropped = self.margin(problem, statistics, state.active, clock) > 0
        return Survivors(state.active & ~dropped, statistics)

    def decide(self, problem: Problem, state: Survivors, clock: Clock) -> tuple[Array, Array]:
        survivor = jnp.max(jnp.where(state.active, problem.arms, -1))
        return state.active.sum(dtype=jnp.int32) <= 1, survivor

    def recommend(self, problem: Problem, state: Survivors, clock: Clock) -> Array:
        """The active arm of best estimate, or failing that, of least margin."""
        scores = self.bounds(problem, state.statistics, state.active, clock)[0]
        if scores is None:
            scores = -self.margin(problem, state.statistics, state.active, clock)
        scores = jnp.where(state.active & ~jnp.isnan(scores), scores, -jnp.inf)
        return problem.pick(state.active & (scores == scores.max()))

    def bounds(
        self, problem: Problem, statistics: PyTree, active: Array, clock: Clock
    ) -> tuple[Array | None, Array | None, Array | None]:
        """Each arm's estimate, lower bound and upper bound, for `report`; None where unknown."""
        if not isinstance(statistics, Averages):
            return None, None, None
        means = statistics.mean.value
        if type(self).radius is Elimination.radius:
            return means, None, None
        radius = self.radius(problem, statistics, active, clock)
        return means, means - radius, means + radius

    def report(self, problem: Problem, state: Survivors, clock: Clock, pull: Pull) -> Report:
        margin = self.margin(problem, state.statistics, pull.mask, clock)
        estimate, *ends = self.bounds(problem, state.statistics, pull.mask, clock)
        leader = Elimination.recommend(self, problem, state.replace(active=pull.mask), clock)
        closest_rival = jnp.where(pull.mask & (problem.arms != leader), margin, jnp.inf).min()
        ends = jax.tree.map(lambda end: jnp.where(pull.mask, end, jnp.nan), ends)
        return Report(estimate, closest_rival, 0.0, *ends)


def empty_means(problem: Problem) -> Sum:
    """An average for each arm. Gaussian rewards arrive centred, so their noise dithers it."""
    return Sum.zeros(problem.n_arms, dithered=problem.rewards.gaussian)


def at_leader(scores: Array, active: Array, *values: Array) -> tuple[Array, ...]:
    """The best score among active arms, and the leader's entry of each of `values`."""
    scores = jnp.where(active, scores, -jnp.inf)
    best = jnp.max(scores)
    return best, *(
        value if value.shape[-1] == 1 else jnp.max(jnp.where(scores == best, value, -jnp.inf))
        for value in values
    )


def union_bound_level(problem: Problem, count: Array) -> Array:
    """ln(2K·n²/δ), which shares δ among all arms and all counts n."""
    return log(2.0 * problem.n_arms * jnp.asarray(count, float) ** 2) - problem.log_delta
