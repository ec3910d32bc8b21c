"""Any policy, for someone who measures in batches."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array, Hyperparameter
from jaxbai.numerics.tree import field


class Views(NamedTuple):
    """The policy's state with every answer so far, and with only those before this batch."""

    informed: Any
    planning: Any


class Batched(Policy):
    """Choose `n` steps' pulls before seeing any of their answers, and stop only between batches.

    A step is a round's pulls. Answers are still applied one step at a time, so the guarantee holds.

    Example:
        >>> result = jb.run(jb.Batched(jb.Betting(), 50), jb.Bernoulli([0.2, 0.8]))
        >>> bool((result.samples % 50 == 0).all())
        True
    """

    policy: Policy
    n: Hyperparameter = field(rounds=True, minimum=1)

    def check_fields(self) -> None:
        if not isinstance(self.policy, Policy) or isinstance(self.policy, Batched):
            raise TypeError(
                f"policy must be a jb.Policy that is not batched; got {self.policy!r:.80}"
            )
        super().check_fields()

    def check(self, problem: Problem) -> None:
        self.check_fields()
        if self.policy.paired:
            raise ValueError("a race makes its own batches: use jb.Race(batch=n)")
        self.policy.check(problem)

    def prepare(self, problem: Problem) -> Self:
        return self.replace(policy=self.policy.prepare(problem))

    @property
    def steps_at_once(self) -> Array:
        return self.n

    def init(self, problem: Problem) -> Views:
        return Views(self.policy.init(problem), self.policy.init(problem))

    def select(self, problem: Problem, state: Views, clock: Clock, u: Array) -> Pull:
        return self.policy.select(problem, state.planning, clock, u)

    def expect(self, problem: Problem, state: Views, clock: Clock, pull: Pull) -> Views:
        return state._replace(planning=self.policy.expect(problem, state.planning, clock, pull))

    def update(
        self, problem: Problem, state: Views, clock: Clock, pull: Pull, observation: Observation
    ) -> Views:
        informed = self.policy.update(problem, state.informed, clock, pull, observation)
        planning = self.expect(problem, state, clock, pull).planning
        ended = self._between_batches(clock)
        return Views(
            informed, jax.tree.map(lambda *both: jnp.where(ended, *both), informed, planning)
        )

    def decide(self, problem: Problem, state: Views, clock: Clock) -> tuple[Array, Array]:
        done, arm = self.policy.decide(problem, state.informed, clock)
        return done & self._between_batches(clock), arm

    def recommend(self, problem: Problem, state: Views, clock: Clock) -> Array:
        return self.policy.recommend(problem, state.informed, clock)

    def report(self, problem: Problem, state: Views, clock: Clock, pull: Pull) -> Report | None:
        return self.policy.report(problem, state.informed, clock, pull)

    def _between_batches(self, clock: Clock) -> Array:
        return jax.lax.rem(clock.step, self.n) == 0
