"""Sequential halving, for a fixed budget."""

from typing import ClassVar

import jax.numpy as jnp
from jax import lax

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.baselines.sample_means import SampleMeans

_MOST_ARMS_TO_PAIR = 64  # Comparing all pairs stays in the CPU's one kernel; a sort does not.


class Phase(Tree):
    """The arms in this phase, their totals in it, its steps to come, and the means of the run."""

    active: Array = field(per_arm=True)
    totals: Sum = field(per_arm=True)
    steps_left: Array = field()
    overall: SampleMeans = field()


class SequentialHalving(Policy):
    """Split a budget among ⌈log₂ K⌉ phases, and keep the better half after each; as published.

    From Karnin, Koren and Somekh (2013). The budget decides its error, so it ignores `delta`, and
    `epsilon` only changes which answers count as right.

    Args:
        budget: The most pulls that a run may take.

    Example:
        >>> int(jb.run(jb.SequentialHalving(120), jb.Gaussian([0.0, 1.0, 0.2])).samples.max())
        120
    """

    honours_epsilon: ClassVar[bool] = True

    budget: int | Array = field(rounds=True, minimum=2)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")
        least = problem.n_arms * _phases(problem)
        message = f"to pull every arm in the first phase, budget must be {least} or more"
        require(self.budget >= least, message, self.budget)

    def init(self, problem: Problem) -> Phase:
        everyone = jnp.ones(problem.n_arms, bool)
        return self._phase(problem, everyone, SampleMeans.empty(problem.n_arms))

    def select(self, problem: Problem, state: Phase, clock: Clock, u: Array) -> Pull:
        # A batch that outlasts the phase waits for the answers, which keeps it within the budget.
        return Pull(clock.round + 1, state.active & (state.steps_left > 0))

    def expect(self, problem: Problem, state: Phase, clock: Clock, pull: Pull) -> Phase:
        return state.replace(steps_left=state.steps_left - pull.mask.any())

    def update(
        self, problem: Problem, state: Phase, clock: Clock, pull: Pull, observation: Observation
    ) -> Phase:
        state = self.expect(problem, state, clock, pull).replace(
            totals=state.totals.add(observation.reward),
            overall=state.overall.after(pull, observation.reward),
        )

        def next_phase() -> Phase:
            ranks = _ranks(problem, jnp.where(state.active, state.totals.value, -jnp.inf))
            return self._phase(problem, 2 * ranks < state.active.sum(), state.overall)

        return lax.cond(state.steps_left == 0, next_phase, lambda: state)

    def decide(self, problem: Problem, state: Phase, clock: Clock) -> tuple[Array, Array]:
        return state.active.sum() == 1, state.overall.leader(problem, state.active)

    def report(self, problem: Problem, state: Phase, clock: Clock, pull: Pull) -> Report:
        return Report(state.overall.estimates, (~state.active).sum(), problem.n_arms - 1.5)

    def _phase(self, problem: Problem, active: Array, overall: SampleMeans) -> Phase:
        size = active.sum(dtype=jnp.int32)
        steps = jnp.where(size > 1, self.budget // (size * _phases(problem)), 0)
        return Phase(active, Sum.zeros(problem.n_arms), steps, overall)


def _phases(problem: Problem) -> int:
    return (problem.n_arms - 1).bit_length()


def _ranks(problem: Problem, scores: Array) -> Array:
    """How many arms are ahead of each, with ties in the run's random order."""
    order = problem.priority
    if problem.n_arms > _MOST_ARMS_TO_PAIR:
        return jnp.argsort(jnp.lexsort((-order, -scores)))
    tied = scores[:, None] == scores
    return jnp.where(tied, order[:, None] > order, scores[:, None] > scores).sum(0)
