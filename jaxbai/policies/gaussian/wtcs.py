"""Wait, then continuously sample."""

from functools import partial
from typing import Self

import jax.numpy as jnp

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array, Hyperparameter, namespace
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import field
from jaxbai.policies.elimination import empty_means


class WTCS(Policy):
    """Wait, pull all arms for a fixed time, and name the best average; proven, given the gap.

    With t^(1+p) = 4σ²·K·c·ln(K/δ)/gap², the paper waits ⌈t⌉ rounds and samples for ⌈t/(Kc)⌉.
    From Roychowdhury, Reddy, Jagannathan and Moharir, arXiv 2502.07199.

    Args:
        gap: A lower bound on the difference between the two best means.
        wait, duration: None means the paper's value. Other values decide the error, which
            `jb.bounds.wtcs_error` gives exactly.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> float(jb.run(jb.WTCS(gap=0.5), bandit).cost.mean())
        493.0
    """

    gap: Hyperparameter
    wait: Hyperparameter = field(default=None, rounds=True, tunable=True, minimum=0)
    duration: Hyperparameter = field(default=None, rounds=True, tunable=True, minimum=1)

    def check_fields(self) -> None:
        super().check_fields()
        require((self.gap > 0) & (self.gap < jnp.inf), "gap must be positive and finite", self.gap)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "floor", "correlation")

    def ideal_wait(self, problem: Problem) -> Array:
        """The paper's t_W, before rounding."""
        require(
            problem.sample_cost > 0,
            "WTCS needs a positive sample_cost, unless wait and duration are both given",
            problem.sample_cost,
        )
        noise, arms = problem.rewards, problem.n_arms
        log_term = namespace(problem).log(arms) - problem.log_delta
        power = 4 * (noise.sigma.max(-1) / self.gap) ** 2 * arms * problem.sample_cost * log_term
        return power ** (1 / (1 + noise.decay))

    def prepare(self, problem: Problem) -> Self:
        if self.wait is not None and self.duration is not None:
            return self
        wait = self.ideal_wait(problem)
        duration = wait / (problem.n_arms * problem.sample_cost)
        xp = namespace(wait)
        return self.replace(
            wait=xp.ceil(wait) if self.wait is None else self.wait,
            duration=xp.maximum(xp.ceil(duration), 1) if self.duration is None else self.duration,
        )

    def cost(self, problem: Problem) -> Array:
        """What every run of a prepared policy costs."""
        return self.wait + self.duration * (1 + problem.n_arms * problem.sample_cost)

    def init(self, problem: Problem) -> Sum:
        return empty_means(problem)

    def select(self, problem: Problem, state: Sum, clock: Clock, u: Array) -> Pull:
        return Pull(self.wait + clock.step + 1, jnp.ones(problem.n_arms, bool))

    def update(
        self, problem: Problem, state: Sum, clock: Clock, pull: Pull, observation: Observation
    ) -> Sum:
        return state.blend(observation.reward, 1 / clock.step)

    def decide(self, problem: Problem, state: Sum, clock: Clock) -> tuple[Array, Array]:
        done = clock.step >= self.duration
        leader = partial(self.recommend, problem, state, clock)
        return done, where_needed(done, leader, lambda: jnp.int32(0))

    def recommend(self, problem: Problem, state: Sum, clock: Clock) -> Array:
        return problem.argmax(state.value)

    def report(self, problem: Problem, state: Sum, clock: Clock, pull: Pull) -> Report:
        return Report(state.value, clock.step, self.duration - 0.5)
