"""Sampling rules: which arm to pull next, once each has been pulled."""

from typing import Any, ClassVar

import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log
from jaxbai.numerics.tree import Tree
from jaxbai.policies.classical.arms import Arms, divergences, likelihood_ratios
from jaxbai.policies.gaussian.lucb import leader_and_challenger


class SamplingRule(Tree):
    """It cannot affect the error rate, which is the stopping rule's alone."""

    needs_intervals: ClassVar[bool] = False

    def init(self, problem: Problem) -> Any:
        """What the rule remembers between pulls, if anything."""
        return None

    def refresh(self, problem: Problem, arms: Arms, memory: Any) -> Any:
        """That memory, after the arms have changed."""
        return memory

    def choose(
        self, problem: Problem, arms: Arms, memory: Any, clock: Clock, u: Array
    ) -> tuple[Array, ...]:
        """The next round's arms: a tuple of one, or of two distinct ones."""
        raise NotImplementedError


class RoundRobin(SamplingRule):
    """Each arm in turn."""

    def choose(
        self, problem: Problem, arms: Arms, memory: Any, clock: Clock, u: Array
    ) -> tuple[Array, ...]:
        return (problem.pick(arms.count == arms.count.min()),)


class LeaderAndChallenger(SamplingRule):
    """EB-TCI: by a fair coin, the leader or the arm of least Z(leader, b) + ln N_b."""

    def choose(
        self, problem: Problem, arms: Arms, memory: Any, clock: Clock, u: Array
    ) -> tuple[Array, ...]:
        leader = problem.argmax(arms.mean)
        index = likelihood_ratios(problem, arms, leader) + log(
            jnp.maximum(arms.count, 1).astype(float)
        )
        challenger = problem.argmax(jnp.where(problem.arms == leader, -jnp.inf, -index))
        return (jnp.where(u < 0.5, leader, challenger),)


class OverlappingPair(SamplingRule):
    """LUCB: the leader, and the other arm of highest upper bound."""

    needs_intervals: ClassVar[bool] = True

    def choose(
        self, problem: Problem, arms: Arms, memory: Any, clock: Clock, u: Array
    ) -> tuple[Array, ...]:
        return leader_and_challenger(problem, arms.mean, arms.lower, arms.upper)[:2]


class Tracking(SamplingRule):
    """D-tracking: the arm furthest behind t·w*(μ̂), unless one has fewer than √t − K/2 pulls.

    The means move little from pull to pull, so one Newton step a pull keeps the weights on w*.
    """

    def init(self, problem: Problem) -> Array:
        return jnp.full(problem.n_arms, 1 / problem.n_arms)

    def refresh(self, problem: Problem, arms: Arms, memory: Array) -> Array:
        # At w*, every rival has the same evidence, and their ratios of divergences sum to 1.
        leader = problem.argmax(arms.mean)
        rival = problem.arms != leader
        of_leader, of_arm = divergences(problem, arms.mean, leader, memory)
        own_part = memory * of_arm
        evidence = memory[leader] * of_leader + own_part
        ratio = jnp.where(rival, of_leader / of_arm, 0)
        total = ratio.sum()
        # A weight's relative change is (target − evidence)/own_part, and its ratio's twice that.
        leverage = jnp.where(rival, ratio / own_part, 0)
        target = (jnp.sqrt(total) - total + (leverage * evidence).sum()) / leverage.sum()
        growth = jnp.where(rival, jnp.clip(1 + (target - evidence) / own_part, 0.25, 4), 1)
        weights = jnp.maximum(memory * growth, 1e-12)
        scale = weights.sum()
        # Where leaders tie there is no w*, and the arithmetic gives NaN.
        return jnp.where(scale < jnp.inf, weights / scale, memory)

    def choose(
        self, problem: Problem, arms: Arms, memory: Array, clock: Clock, u: Array
    ) -> tuple[Array, ...]:
        pulls = clock.samples.astype(float)
        starved = arms.count.min() < jnp.sqrt(pulls) - problem.n_arms / 2
        leads = arms.mean == arms.mean.max()
        behind = jnp.where(leads.sum(dtype=jnp.int32) > 1, leads, pulls * memory - arms.count)
        score = jnp.where(starved, -arms.count, behind)
        # Arms with the same record have the same score only up to rounding.
        return (problem.pick(score >= score.max() - 0.00137, u),)
