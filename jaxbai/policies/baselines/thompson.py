"""Top-two Thompson sampling. docs/baselines.md has the proof of its stopping rule."""

from typing import ClassVar

import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.policies.baselines.sample_means import SampleMeans

_MIXTURE = 10.0  # ρ, in pulls


class TopTwoThompson(Policy):
    """Pull the best arm of a posterior draw or its challenger, by a fair coin; proven.

    Russo (2016) redraws until another arm is best, which takes exponentially long. This is the
    form T3C of Shang, de Heide, Kaufmann, Ménard and Valko (2020), whose challenger is the arm
    with the least evidence against it. The posterior is Gaussian, from a flat prior.

    Example:
        >>> bool(jb.run(jb.TopTwoThompson(), jb.Gaussian([0.0, 1.0, 0.2])).correct.all())
        True
    """

    honours_epsilon: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")

    def init(self, problem: Problem) -> SampleMeans:
        return SampleMeans.empty(problem.n_arms)

    def select(self, problem: Problem, state: SampleMeans, clock: Clock, u: Array) -> Pull:
        rng = problem.rng(clock)
        mean, variance = state.mean.value, problem.rewards.sigma**2 / jnp.maximum(state.count, 1)
        first = problem.argmax(mean + jnp.sqrt(variance) * rng.normal(problem.n_arms))
        z = _z_scores(problem, mean, variance, first).clip(0)
        challenger = problem.pick(z == z.min(), u)
        arm = jnp.where(rng.uniform() < 0.5, first, challenger)
        return Pull.of(clock.round + 1, jnp.where(clock.step < problem.n_arms, clock.step, arm))

    def update(
        self,
        problem: Problem,
        state: SampleMeans,
        clock: Clock,
        pull: Pull,
        observation: Observation,
    ) -> SampleMeans:
        return state.after(pull, observation.reward)

    def expect(self, problem: Problem, state: SampleMeans, clock: Clock, pull: Pull) -> SampleMeans:
        return state.expecting(pull)

    def decide(self, problem: Problem, state: SampleMeans, clock: Clock) -> tuple[Array, Array]:
        return _evidence(problem, state) > _threshold(problem), state.leader(problem)

    def report(self, problem: Problem, state: SampleMeans, clock: Clock, pull: Pull) -> Report:
        return Report(state.estimates, _evidence(problem, state), _threshold(problem))


def _z_scores(problem: Problem, mean: Array, variance: Array, arm: Array) -> Array:
    """How many standard errors each other arm is from being epsilon above this one."""
    z = (mean[arm] - mean + problem.epsilon) / jnp.sqrt(variance[arm] + variance)
    return jnp.where(problem.arms == arm, jnp.inf, z)


def _evidence(problem: Problem, state: SampleMeans) -> Array:
    """The log of a normal-mixture likelihood ratio, for the leader against its closest rival."""
    leader, count = state.leader(problem), jnp.maximum(state.count, 1).astype(float)
    variance = problem.rewards.sigma**2 * ((count + _MIXTURE) / count**2)
    penalty = jnp.log(1 + count / _MIXTURE) / 2
    z = _z_scores(problem, state.mean.value, variance, leader)
    return jnp.where(state.count > 0, z**2 / 2 - penalty, 0).min() - penalty[leader]


def _threshold(problem: Problem) -> Array:
    return jnp.log(problem.n_arms - 1.0) - problem.log_delta
