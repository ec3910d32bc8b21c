"""A sampling rule and a stopping rule, joined into a policy."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import field
from jaxbai.policies.classical.arms import Arms, ceiling_on_least_ratio, interval
from jaxbai.policies.classical.sampling import (
    LeaderAndChallenger,
    OverlappingPair,
    RoundRobin,
    SamplingRule,
    Tracking,
)
from jaxbai.policies.classical.stopping import (
    DisjointIntervals,
    LikelihoodRatio,
    StoppingRule,
    heuristic_threshold,
)
from jaxbai.policies.elimination import union_bound_level
from jaxbai.policies.gaussian.lucb import pair_after_opening


class State(NamedTuple):
    arms: Arms
    memory: Any
    constants: Any


class RulePair(Policy):
    """What `Classical` and the named policies share."""

    @property
    def rules(self) -> tuple[SamplingRule, StoppingRule, str]:
        """The two rules, and which threshold to use."""
        raise NotImplementedError

    @property
    def honours_epsilon(self) -> bool:  # type: ignore[override]
        # Tracking aims at the exact best arm, so near a tie it would starve the others.
        return self.rules[1].honours_epsilon and not isinstance(self.rules[0], Tracking)

    def check_fields(self) -> None:
        sampling, stopping, threshold = self.rules
        if not isinstance(sampling, SamplingRule) or not isinstance(stopping, StoppingRule):
            raise TypeError(
                "Classical takes a sampling rule and then a stopping rule, from jb.classical; "
                f"got {sampling!r:.80} and {stopping!r:.80}"
            )
        if threshold not in ("proven", "heuristic"):
            raise ValueError(f"threshold must be 'proven' or 'heuristic'; got {threshold!r}")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")

    def init(self, problem: Problem) -> State:
        sampling, stopping, _ = self.rules
        zeros = jnp.zeros(problem.n_arms)
        ends = (
            (zeros - jnp.inf, zeros + jnp.inf)
            if sampling.needs_intervals or stopping.needs_intervals
            else (None, None)
        )
        arms = Arms(zeros.astype(jnp.int32), Sum.zeros(problem.n_arms), zeros, *ends)
        return State(arms, sampling.init(problem), stopping.init(problem))

    def select(self, problem: Problem, state: State, clock: Clock, u: Array) -> Pull:
        chosen = self.rules[0].choose(problem, state.arms, state.memory, clock, u)
        if len(chosen) == 2:
            return pair_after_opening(problem, clock, *chosen)
        return Pull.of(clock.round + 1, jnp.where(clock.step < problem.n_arms, clock.step, *chosen))

    def update(
        self, problem: Problem, state: State, clock: Clock, pull: Pull, observation: Observation
    ) -> State:
        return self._count(problem, state, clock, pull, problem.rewards.to_unit(observation.reward))

    def expect(self, problem: Problem, state: State, clock: Clock, pull: Pull) -> State:
        return self._count(problem, state, clock, pull, pull.take(state.arms).mean)

    def _count(
        self, problem: Problem, state: State, clock: Clock, pull: Pull, reward: Array
    ) -> State:
        sampling, _, threshold = self.rules
        pulled, noise = pull.take((state.arms, problem.rewards))
        count, total = pulled.count + 1, pulled.total.add(reward)
        pulled = pulled.replace(count=count, total=total, mean=total.value / count)
        if pulled.lower is not None and threshold == "proven":
            lower, upper = interval(noise, pulled.mean, union_bound_level(problem, count) / count)
            pulled = pulled.replace(lower=lower, upper=upper)
        arms = pull.put(state.arms, pulled)
        if arms.lower is not None and threshold == "heuristic":  # It moves every interval.
            level = heuristic_threshold(problem, clock) / jnp.maximum(arms.count, 1)
            lower, upper = interval(problem.rewards, arms.mean, level)
            arms = arms.replace(lower=lower, upper=upper)
        return State(arms, sampling.refresh(problem, arms, state.memory), state.constants)

    def _test(
        self, problem: Problem, state: State, clock: Clock
    ) -> tuple[Array, Array, Array | float]:
        """The leader, and each arm's statistic and threshold."""
        _, stopping, threshold = self.rules
        leader = problem.argmax(state.arms.mean)
        statistic, level = stopping.compare(
            problem, state.arms, state.constants, leader, clock, threshold == "proven"
        )
        statistic = jnp.where(clock.samples < problem.n_arms, 0, statistic)
        return leader, jnp.where(problem.arms == leader, jnp.inf, statistic), level

    def decide(self, problem: Problem, state: State, clock: Clock) -> tuple[Array, Array]:
        leader, statistic, level = self._test(problem, state, clock)
        return (statistic - level).min() > 0, leader

    def recommend(self, problem: Problem, state: State, clock: Clock) -> Array:
        return problem.argmax(jnp.where(state.arms.count > 0, state.arms.mean, -jnp.inf))

    def report(self, problem: Problem, state: State, clock: Clock, pull: Pull) -> Report:
        arms, noise = state.arms, problem.rewards
        _, statistic, level = self._test(problem, state, clock)
        closest = jnp.argmin(statistic - level)
        ends = (arms.lower, arms.upper) if self.rules[1].needs_intervals else ()
        level = jnp.broadcast_to(level, statistic.shape)[closest]
        means = jnp.where(arms.count > 0, arms.mean, jnp.nan)
        estimate, *ends = jax.tree.map(noise.from_unit, (means, *ends))
        return Report(estimate, statistic[closest], level, *ends)


class Classical(RulePair):
    """Any sampling rule with any stopping rule, for Gaussian or bounded rewards without decay.

    Args:
        threshold: "proven", or "heuristic" for the unproven ln((ln t + 1)/δ).

    Example:
        >>> rules = jb.classical.OverlappingPair(), jb.classical.LikelihoodRatio()
        >>> bool(jb.run(jb.Classical(*rules), jb.Bernoulli([0.2, 0.8])).correct.all())
        True
    """

    sampling: SamplingRule
    stopping: StoppingRule
    threshold: str = field(default="proven", static=True)

    @property
    def rules(self) -> tuple[SamplingRule, StoppingRule, str]:
        return self.sampling, self.stopping, self.threshold


class Named(RulePair):
    pair: ClassVar[tuple[SamplingRule, StoppingRule]]

    threshold: str = field(default="proven", static=True)

    @property
    def rules(self) -> tuple[SamplingRule, StoppingRule, str]:
        return *self.pair, self.threshold


class TrackAndStop(Named):
    """`Tracking` with `LikelihoodRatio`: Garivier and Kaufmann, COLT 2016."""

    pair = (Tracking(), LikelihoodRatio())


class TopTwo(Named):
    """`LeaderAndChallenger` with `LikelihoodRatio`: the EB-TCI of Jourdan et al."""

    pair = (LeaderAndChallenger(), LikelihoodRatio())


class KLLUCB(Named):
    """`OverlappingPair` with `DisjointIntervals`, whose proven level is ln(2K·N²/δ)."""

    pair = (OverlappingPair(), DisjointIntervals())


class Uniform(Named):
    """`RoundRobin` with `LikelihoodRatio`."""

    pair = (RoundRobin(), LikelihoodRatio())

    def decide(self, problem: Problem, state: State, clock: Clock) -> tuple[Array, Array]:
        in_full = partial(super().decide, problem, state, clock)
        if not problem.rewards.bounded or problem.n_arms == 2:
            return in_full()
        _, _, level = self._test(problem, state, clock)
        go_on = jnp.bool_(False), jnp.int32(0)
        # One rival that is too close settles it, with room for rounding.
        may_stop = (ceiling_on_least_ratio(state.arms) > 0.999 * level) & (problem.epsilon == 0)
        verdict = where_needed(may_stop, in_full, lambda: go_on)
        return where_needed(problem.epsilon > 0, in_full, lambda: verdict)
