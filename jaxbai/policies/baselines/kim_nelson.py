"""Kim and Nelson's fully sequential procedure, from simulation optimisation."""

from typing import ClassVar

import jax.numpy as jnp

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.baselines.sample_means import SampleMeans

_MOST_ARMS = 2000  # A run holds a number for every pair.


class Screening(Tree):
    """The arms in contention, and their means.

    Attributes:
        squares: For each pair, its differences' squared deviations in the first stage, over gap².
    """

    active: Array = field(per_arm=True)
    means: SampleMeans = field()
    squares: Array = field()


class KimNelson(Policy):
    """Drop an arm when its differences from another leave a triangular region; as published.

    From Kim and Nelson (2001), with c = 1. It is for Gaussian noise of unknown variance, which
    may be correlated between the arms in a step.

    Args:
        gap: The indifference zone. The error is at most δ if the best arm leads by this much.
            To accept any arm within `epsilon`, as its literature does, give the same number.
        first: The pulls of each arm from which the variances are estimated.

    Example:
        >>> bandit, unknown = jb.Gaussian([0.0, 1.0, 0.2]), jb.GaussianNoise()
        >>> bool(jb.run(jb.KimNelson(gap=0.5), bandit, assume=unknown).correct.mean() > 0.99)
        True
    """

    honours_epsilon: ClassVar[bool] = True

    gap: float | Array = field()
    first: int | Array = field(default=20, rounds=True, minimum=2)

    def check_fields(self) -> None:
        super().check_fields()
        require((self.gap > 0) & (self.gap < jnp.inf), "gap must be positive and finite", self.gap)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")
        require(
            problem.rewards.gaussian,
            "KimNelson needs Gaussian noise. To run it on other rewards, with no guarantee, "
            "state jb.GaussianNoise() in `rewards` or with assume=",
        )
        message = f"KimNelson compares every pair, so it takes at most {_MOST_ARMS:,} arms"
        require(problem.n_arms <= _MOST_ARMS, message, problem.n_arms)

    def init(self, problem: Problem) -> Screening:
        arms = problem.n_arms
        return Screening(jnp.ones(arms, bool), SampleMeans.empty(arms), jnp.zeros((arms, arms)))

    def select(self, problem: Problem, state: Screening, clock: Clock, u: Array) -> Pull:
        return Pull(clock.round + 1, state.active)

    def update(
        self, problem: Problem, state: Screening, clock: Clock, pull: Pull, observation: Observation
    ) -> Screening:
        steps, means = clock.step, state.means.after(pull, observation.reward)
        # Welford's update, for each pair's differences.
        surprise = self._differences(observation.reward - state.means.mean.value)
        estimating = (steps > 1) & (steps <= self.first)
        squares = state.squares + jnp.where(estimating, (1 - 1 / steps) * surprise**2, 0)

        log_odds = jnp.log((problem.n_arms - 1) / 2) - problem.log_delta
        eta = jnp.expm1(jnp.minimum(2 * log_odds / (self.first - 1), 80)) / 2
        allowance = jnp.maximum(eta * squares / steps - 0.5, 0)  # the paper's W, over the gap
        lead, order = self._differences(means.mean.value), problem.priority
        beats = jnp.where(lead == allowance, order[:, None] > order, lead > allowance)
        dropped = (beats & state.active[:, None]).any(0) & (steps >= self.first)
        return Screening(state.active & ~dropped, means, squares)

    def decide(self, problem: Problem, state: Screening, clock: Clock) -> tuple[Array, Array]:
        return state.active.sum() == 1, state.means.leader(problem, state.active)

    def report(self, problem: Problem, state: Screening, clock: Clock, pull: Pull) -> Report:
        return Report(state.means.estimates, (~state.active).sum(), problem.n_arms - 1.5)

    def _differences(self, values: Array) -> Array:
        """Each row's arm less each column's, in units of the gap."""
        return (values[:, None] - values) / self.gap
