"""The ratio paper's benchmark, which is told the gaps."""

from functools import partial
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array, Hyperparameter, namespace
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.ratio.units import noises, ratio_of


class Totals(Tree):
    reward: Sum = field(per_arm=True)
    cost: Sum = field(per_arm=True)


class GenieAided(Policy):
    """Pull arm i ⌈ln(2K/δ)/(2ξ_i²)⌉ times, and name the best ratio of averages.

    Proven, given ξ. From Qin, Gan, Liu, Wu, Jin and Fu, INFOCOM 2020. Where an arm's reward or
    cost is Gaussian with a variance v above ¼, the arm is pulled 4v times as often.

    Args:
        xi: Each arm's gap, as in `Ratio.xi`.
        quota: The pulls of each arm; None means those above. Others have no guarantee.

    Example:
        >>> bandit = jb.Ratio(jb.Bernoulli([0.7, 0.9]), jb.Bernoulli([0.1, 0.6]))
        >>> int(jb.run(jb.GenieAided(bandit.xi), bandit).samples.max())
        292
    """

    goals: ClassVar[tuple[str, ...]] = ("ratio",)

    xi: Hyperparameter = field(per_arm=True)
    quota: Hyperparameter = field(default=None, per_arm=True, rounds=True, minimum=1)

    def check_fields(self) -> None:
        super().check_fields()
        require(self.xi > 0, "xi must be positive", self.xi)

    def prepare(self, problem: Problem) -> Self:
        if self.quota is not None:
            return self
        xp = namespace(self, problem)
        level = np.log(2 * problem.n_arms) - problem.log_delta[..., None]
        sigma = 0.5  # as for data in [0, 1]
        for noise in noises(problem):
            if not noise.bounded:
                sigma = xp.maximum(sigma, noise.sigma)
        quota = xp.ceil(2 * level * (sigma / self.xi) ** 2)
        # A quota past any cap on pulls ends the run at that cap.
        return self.replace(quota=quota.clip(1, MAX_COUNT - 127))

    def init(self, problem: Problem) -> Totals:
        return Totals(Sum.zeros(problem.n_arms), Sum.zeros(problem.n_arms))

    def select(self, problem: Problem, state: Totals, clock: Clock, u: Array) -> Pull:
        return Pull(clock.round + 1, jnp.broadcast_to(clock.step < self.quota, problem.arms.shape))

    def update(
        self, problem: Problem, state: Totals, clock: Clock, pull: Pull, observation: Observation
    ) -> Totals:
        return Totals(state.reward.add(observation.reward), state.cost.add(observation.costs))

    def decide(self, problem: Problem, state: Totals, clock: Clock) -> tuple[Array, Array]:
        done = clock.step >= self.quota.max()
        leader = partial(self.recommend, problem, state, clock)
        return done, where_needed(done, leader, lambda: jnp.int32(0))

    def recommend(self, problem: Problem, state: Totals, clock: Clock) -> Array:
        return problem.argmax(ratio_of(state.reward.value, state.cost.value))

    def report(self, problem: Problem, state: Totals, clock: Clock, pull: Pull) -> Report:
        ratios = ratio_of(state.reward.value, state.cost.value)
        return Report(ratios, clock.step, self.quota.max() - 0.5)
