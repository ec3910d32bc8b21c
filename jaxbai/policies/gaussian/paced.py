"""The recommended policy for Gaussian arms with a cost on time."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array, Hyperparameter, PyTree
from jaxbai.numerics.control import choose, where_needed
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.elimination import Averages, Elimination, Survivors, at_leader
from jaxbai.policies.gaussian.whitening import LastRewards, decorrelation_interval

_MIXTURE = 3.0  # ρ, in units of the first step's variance
# Waiting and pulling balance at decay·c·|active|. Fewer steps also narrow the boundary.
_INTERVAL_FACTOR = 1.15
_RETESTS_SHARE = 0.02  # of δ
_RETEST_GROWTH = 16  # A retest starts when the pulls have grown this many times with no drop.


class AnchoredAverages(Averages):
    """Averages with what the boundary and correlated noise need.

    Attributes:
        first: The first step's weight, to which the boundary is tied.
        last: Under correlation, the rewards that the next ones are whitened against.
    """

    first: Array
    last: LastRewards | None


class PacedState(Tree):
    """The main test, and the latest retest: a second one, of all arms, on fresh sums.

    Without retests a run would never end once the best arm was dropped and the next two were tied.

    Attributes:
        retests: How many have started.
        last_drop: The pulls made at the last drop; 0 while no arm is out.
    """

    main: Survivors
    retest: Survivors
    retests: Array
    last_drop: Array


class PacedElimination(Elimination):
    """Drop an arm when its difference from the leader crosses a time-uniform boundary; proven.

    The next step comes max(1, round(1.15·pace·decay·sample_cost·|active|)) rounds later, which
    balances waiting against pulling. A floor under the variance shortens that, and correlation
    lengthens it. It needs no knowledge of the gap.

    Args:
        pace: Larger waits longer between steps.
        wait: Idle rounds before the first step.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> bool(jb.run(jb.PacedElimination(), bandit).cost.mean() < 500)
        True
    """

    honours_epsilon: ClassVar[bool] = True

    pace: Hyperparameter = field(default=1.0, tunable=True, minimum=1e-6)
    wait: Hyperparameter = field(default=0, rounds=True, tunable=True, minimum=0)

    def check(self, problem: Problem) -> None:
        Policy.check(self, problem)  # Unlike other eliminations, it takes correlation.

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array:
        noise = problem.rewards
        decay = noise.local_decay(jnp.maximum(clock.round, jnp.maximum(self.wait, 1)))
        interval = _INTERVAL_FACTOR * self.pace * decay * problem.sample_cost * n_active
        if noise.correlated:
            step_cost = problem.sample_cost * n_active
            interval += self.pace * decorrelation_interval(noise, decay, step_cost)
        return interval

    def start(self, problem: Problem) -> AnchoredAverages:
        last = LastRewards.none(problem.n_arms) if problem.rewards.correlated else None
        return AnchoredAverages(**vars(super().start(problem)), first=jnp.zeros(()), last=last)

    def absorb(
        self,
        problem: Problem,
        statistics: AnchoredAverages,
        clock: Clock,
        observation: Observation,
        repeats: Array | int,
    ) -> AnchoredAverages:
        if (last := statistics.last) is not None:
            whitened, repeats = last.whiten(problem.rewards, observation.reward, clock.round)
            last, observation = LastRewards(observation.reward, clock.round), Observation(whitened)
        averages = super().absorb(problem, statistics, clock, observation, repeats)
        first = jnp.where(statistics.first > 0, statistics.first, averages.total.value)
        return AnchoredAverages(**vars(averages), first=first, last=last)

    def radius(
        self, problem: Problem, statistics: AnchoredAverages, active: Array, clock: Clock
    ) -> Array:
        """An arm's radius and the leader's add up to the pair's normal-mixture boundary."""
        total, anchor = statistics.total.value, _MIXTURE * statistics.first
        log_odds = problem.log_delta + np.log(2 * (1 - _RETESTS_SHARE) / (problem.n_arms - 1))
        level = log(jnp.exp(log_odds) + jnp.sqrt(1 + total / anchor)) - log_odds
        width = jnp.sqrt(2 * (1 + anchor / total) * level / total)
        sigma = problem.rewards.sigma
        _, lead_sigma = at_leader(statistics.mean.value, active, sigma)
        return width * (jnp.sqrt(lead_sigma**2 + sigma**2) - lead_sigma * np.sqrt(0.5))

    def margin(
        self, problem: Problem, statistics: AnchoredAverages, active: Array, clock: Clock
    ) -> Array:
        margin = super().margin(problem, statistics, active, clock)

        def within_epsilon() -> Array:
            """Once no rival can be epsilon above the leader, all of them go."""
            leader = problem.argmax(jnp.where(active, statistics.mean.value, -jnp.inf))
            rivals = problem.arms != leader
            closest = jnp.where(active & rivals, margin, jnp.inf).min()
            return jnp.where(rivals, jnp.maximum(margin, closest + problem.epsilon), margin)

        return where_needed(problem.epsilon > 0, within_epsilon, lambda: margin)

    def init(self, problem: Problem) -> PyTree:
        everyone = super().init(problem)
        nobody = everyone.replace(active=~everyone.active)
        return PacedState(everyone, nobody, jnp.int32(0), jnp.int32(0))

    def retest_due(self, state: PacedState, clock: Clock) -> Array:
        grown = lax.div(clock.samples, np.int32(_RETEST_GROWTH)) >= state.last_drop
        return (state.last_drop > 0) & grown

    def select(self, problem: Problem, state: PyTree, clock: Clock, u: Array) -> Pull:
        wanted = state.main.active | state.retest.active | self.retest_due(state, clock)
        return super().select(problem, state.main.replace(active=wanted), clock, u)

    def update(
        self, problem: Problem, state: PyTree, clock: Clock, pull: Pull, observation: Observation
    ) -> PyTree:
        n_pulled = pull.mask.sum(dtype=jnp.int32)
        opens = self.retest_due(state, clock._replace(samples=clock.samples - n_pulled))
        opens &= n_pulled == problem.n_arms
        main = super().update(problem, state.main, clock, pull, observation)

        def update_retest() -> tuple[Survivors, Survivors]:
            cleared = jax.tree.map(lambda x: jnp.where(opens, 0, x), state.retest.statistics)
            retest = opened = Survivors(state.retest.active | opens, cleared)
            number = (state.retests + opens).astype(float)
            share = _RETESTS_SHARE / (1 - _RETESTS_SHARE) / jnp.maximum(number * (number + 1), 1)
            strict = problem.replace(log_delta=problem.log_delta + log(share), epsilon=0.0)
            retest = Elimination.update(self, strict, retest, clock, pull, observation)
            if problem.rewards.correlated:  # The first rewards are only the base for the next.
                base = cleared.replace(last=LastRewards(observation.reward, clock.round))
                retest = choose(opens, opened.replace(statistics=base), retest)

            # It takes over if it drops every survivor, and ends once it holds nobody else. A stop
            # within epsilon may drop the best arm, so that stop stands.
            active = retest.active & (main.active | ~state.main.active)
            stops = (problem.epsilon > 0) & (main.active.sum(dtype=jnp.int32) == 1)
            takes_over = ~stops & active.any() & ~(active & main.active).any()
            retest = retest.replace(active=active)
            new_main = choose(takes_over, retest, main)
            return new_main, retest.replace(active=active & (active & ~new_main.active).any())

        retesting = opens | state.retest.active.any()
        main, retest = where_needed(retesting, update_retest, lambda: (main, state.retest))
        dropped = (main.active | retest.active).sum(dtype=jnp.int32) < n_pulled
        last_drop = jnp.where(dropped, clock.samples, jnp.where(opens, 0, state.last_drop))
        return PacedState(main, retest, state.retests + opens, last_drop)

    def decide(self, problem: Problem, state: PyTree, clock: Clock) -> tuple[Array, Array]:
        return super().decide(problem, state.main, clock)

    def recommend(self, problem: Problem, state: PyTree, clock: Clock) -> Array:
        return super().recommend(problem, state.main, clock)

    def report(self, problem: Problem, state: PyTree, clock: Clock, pull: Pull) -> Report:
        return super().report(problem, state.main, clock, pull)
