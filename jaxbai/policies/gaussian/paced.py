"""The recommended policy for Gaussian arms with a cost on time."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.bandit import Observation
from jaxbai.core.policy import Clock, Pull, Report, where_needed
from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.elimination import Averages, Elimination, Survivors, at_leader

_MIXTURE = 3.0  # ρ, in units of the first step's variance
# Waiting and pulling balance at decay·c·|active|. Fewer steps also narrow the boundary.
_INTERVAL_FACTOR = 1.15
_APPEALS_SHARE = 0.02  # of δ
_PATIENCE = 16  # An appeal starts when the pulls have grown this many times with no drop.


class AnchoredAverages(Averages):
    """`first` is the first step's weight, to which the boundary is tied."""

    first: Array


class PacedState(Tree):
    """The main contest, and the latest appeal: a second one, among all arms, on fresh sums.

    Without appeals a run would never end once the best arm was dropped and the next two were tied.

    Attributes:
        appeals: How many have started.
        quiet_since: The pulls made at the last drop; 0 while no arm is out.
    """

    main: Survivors
    appeal: Survivors
    appeals: Array
    quiet_since: Array


class PacedElimination(Elimination):
    """Drop an arm when its difference from the leader crosses a time-uniform boundary; proven.

    The next step comes max(1, round(1.15·pace·decay·sample_cost·|active|)) rounds later, which
    balances waiting against pulling. It needs no knowledge of the gap.

    Args:
        pace: Larger waits longer between steps.
        wait: Idle rounds before the first step.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> bool(jb.run(jb.PacedElimination(), bandit).cost.mean() < 500)
        True
    """

    honours_epsilon: ClassVar[bool] = True

    pace: Array = field(default=1.0, tunable=True, minimum=1e-6)
    wait: Array = field(default=0, rounds=True, tunable=True, minimum=0)

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array:
        return _INTERVAL_FACTOR * self.pace * problem.rewards.decay * problem.sample_cost * n_active

    def start(self, problem: Problem) -> AnchoredAverages:
        return AnchoredAverages(**vars(super().start(problem)), first=jnp.zeros(()))

    def absorb(
        self,
        problem: Problem,
        statistics: AnchoredAverages,
        clock: Clock,
        observation: Observation,
        repeats: Array,
    ) -> AnchoredAverages:
        averages = super().absorb(problem, statistics, clock, observation, repeats)
        first = jnp.where(statistics.first > 0, statistics.first, averages.total.value)
        return AnchoredAverages(**vars(averages), first=first)

    def radius(
        self, problem: Problem, statistics: AnchoredAverages, active: Array, clock: Clock
    ) -> Array:
        """An arm's radius and the leader's add up to the pair's normal-mixture boundary."""
        total, anchor = statistics.total.value, _MIXTURE * statistics.first
        log_odds = problem.log_delta + np.log(2 * (1 - _APPEALS_SHARE) / (problem.n_arms - 1))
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
            rivals = problem.arms != problem.argmax(
                jnp.where(active, statistics.mean.value, -jnp.inf)
            )
            closest = jnp.where(active & rivals, margin, jnp.inf).min()
            return jnp.where(rivals, jnp.maximum(margin, closest + problem.epsilon), margin)

        return where_needed(problem.epsilon > 0, within_epsilon, lambda: margin)

    def init(self, problem: Problem) -> Any:
        everyone = super().init(problem)
        return PacedState(
            everyone, everyone.replace(active=~everyone.active), jnp.int32(0), jnp.int32(0)
        )

    def recalls(self, problem: Problem, state: PacedState, clock: Clock) -> Array:
        return (state.quiet_since > 0) & (
            lax.div(clock.samples, np.int32(_PATIENCE)) >= state.quiet_since
        )

    def select(self, problem: Problem, state: Any, clock: Clock, u: Array) -> Pull:
        wanted = state.main.active | state.appeal.active | self.recalls(problem, state, clock)
        return super().select(problem, state.main.replace(active=wanted), clock, u)

    def update(
        self, problem: Problem, state: Any, clock: Clock, pull: Pull, observation: Observation
    ) -> Any:
        n_pulled = pull.mask.sum(dtype=jnp.int32)
        opens = self.recalls(problem, state, clock._replace(samples=clock.samples - n_pulled))
        opens &= n_pulled == problem.n_arms
        main = super().update(problem, state.main, clock, pull, observation)

        def update_retest() -> tuple[Survivors, Survivors]:
            cleared = jax.tree.map(lambda x: jnp.where(opens, 0, x), state.appeal.statistics)
            appeal = Survivors(state.appeal.active | opens, cleared)
            number = (state.appeals + opens).astype(float)
            share = _APPEALS_SHARE / (1 - _APPEALS_SHARE) / jnp.maximum(number * (number + 1), 1)
            strict = problem.replace(log_delta=problem.log_delta + log(share), epsilon=0.0)
            appeal = Elimination.update(self, strict, appeal, clock, pull, observation)

            # It takes over if it drops every survivor, and ends once it holds nobody else.
            active = appeal.active & (main.active | ~state.main.active)
            upheld = active.any() & ~(active & main.active).any()
            appeal = appeal.replace(active=active)
            ruling = jax.tree.map(lambda new, old: jnp.where(upheld, new, old), appeal, main)
            return ruling, appeal.replace(active=active & (active & ~ruling.active).any())

        hearing = opens | state.appeal.active.any()
        main, appeal = where_needed(hearing, update_retest, lambda: (main, state.appeal))
        dropped = (main.active | appeal.active).sum(dtype=jnp.int32) < n_pulled
        quiet_since = jnp.where(dropped, clock.samples, jnp.where(opens, 0, state.quiet_since))
        return PacedState(main, appeal, state.appeals + opens, quiet_since)

    def decide(self, problem: Problem, state: Any, clock: Clock) -> tuple[Array, Array]:
        return super().decide(problem, state.main, clock)

    def report(self, problem: Problem, state: Any, clock: Clock, pull: Pull) -> Report:
        return super().report(problem, state.main, clock, pull)
