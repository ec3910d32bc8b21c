"""lil'UCB, whose bounds follow the law of the iterated logarithm."""

import math

import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.policies.baselines.sample_means import SampleMeans

# The paper's ε, β, λ and c_ε.
_SLACK, _BETA, _LAMBDA = 0.01, 1.0, 9.0
_UNION = (2 + _SLACK) / _SLACK / math.log1p(_SLACK) ** (1 + _SLACK)


class LilUCB(Policy):
    """Pull the highest upper bound, until one arm has nine times the others' pulls; as published.

    From Jamieson, Malloy, Nowak and Bubeck (2014), with ε = 0.01, β = 1 and λ = 9.

    Example:
        >>> bool(jb.run(jb.LilUCB(), jb.Gaussian([0.0, 1.0, 0.2]), seeds=100).correct.all())
        True
    """

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")

    def init(self, problem: Problem) -> SampleMeans:
        return SampleMeans.empty(problem.n_arms)

    def select(self, problem: Problem, state: SampleMeans, clock: Clock, u: Array) -> Pull:
        # The bounds hold at the level (√(1 + δ) − 1)²/(4·c_ε).
        log_root = problem.log_delta - jnp.log(1 + jnp.sqrt(1 + problem.delta))
        log_level = 2 * log_root - math.log(4 * _UNION)
        count = jnp.maximum(state.count, 1)
        level = jnp.log(jnp.log((1 + _SLACK) * count)) - log_level
        # With a sigma of its own, a noisy arm would gather pulls and be named for that alone.
        scale = (1 + _BETA) * (1 + math.sqrt(_SLACK)) * problem.rewards.sigma.max()
        upper = state.mean.value + scale * jnp.sqrt(2 * (1 + _SLACK) * level / count)
        arm = jnp.where(clock.step < problem.n_arms, clock.step, problem.argmax(upper))
        return Pull.of(clock.round + 1, arm)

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
        return _dominance(state, clock) > _LAMBDA, problem.argmax(state.count)

    def recommend(self, problem: Problem, state: SampleMeans, clock: Clock) -> Array:
        return state.leader(problem)

    def report(self, problem: Problem, state: SampleMeans, clock: Clock, pull: Pull) -> Report:
        return Report(state.estimates, _dominance(state, clock), _LAMBDA)


def _dominance(state: SampleMeans, clock: Clock) -> Array:
    """The pulls of the most pulled arm, over those of all the others."""
    most = state.count.max()
    return most / jnp.maximum(clock.samples - most, 1)
