"""Each arm's test against a reference: a weighted average of the other leading arms.

The weights are fixed before the step. Against any such average the best arm gains nothing on
average, and only its test can cause an error, so no union bound over the arms is needed.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Totals
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.race.boundaries import Contrast, radius, variance_of_a_share

_KELLY_SHARE, _MOST_STAKE = 0.8, 0.9  # for bounded rewards
_MOST_GAIN = 0.55  # for an unknown variance, whose first estimates are poor


class Comparison(NamedTuple):
    """One step, as the tests see it.

    Attributes:
        totals: What each arm gave.
        weights: Each arm's weight in the others' references.
        behind: How far each arm's total was below its reference's before the step.
        pulls: The pulls that every arm can match.
        seen: The sum of those before the step.
    """

    totals: Totals
    weights: Array
    behind: Array
    pulls: Array
    seen: Array

    @property
    def difference(self) -> Array:
        return average_of_others(self.weights, self.totals.mean) - self.totals.mean


def average_of_others(weights: Array, values: Array) -> Array:
    weighted = weights * values
    return (weighted.sum() - weighted) / jnp.maximum(weights.sum() - weights, 1e-6)


class BoundedBet(Tree):
    """For single bounded rewards: wealth from betting that each arm is below its reference."""

    wealth: Array = field(per_arm=True)
    variation: Array = field(per_arm=True)  # the sum of the squared differences

    @classmethod
    def start(cls, n_arms: int) -> Self:
        return cls(jnp.ones(n_arms), jnp.zeros(n_arms))

    def after(self, problem: Problem, step: Comparison, clock: Clock) -> Self:
        # Were this arm the best, the tasks that are left would have to make up what it is behind.
        mean = 0.0 if problem.n_tasks is None else -step.behind / (problem.n_tasks + 1 - clock.step)
        null = jnp.clip(mean, -0.999, 1)
        difference = jnp.clip(step.difference, -1, 1)
        # The growth-optimal stake on the steps so far, and one imagined step.
        excess = step.behind + 1.5 - null * (step.seen + 1)
        spread = self.variation + 2.5 - null * (step.behind + excess)
        stake = _KELLY_SHARE * excess / jnp.maximum(spread, 1e-6)
        gain = jnp.clip(stake, 0, _MOST_STAKE / (1 + null)) * (difference - null) * step.pulls
        return type(self)(self.wealth + self.wealth * gain, self.variation + difference**2)

    def rejects(self, problem: Problem, log_alpha: Array) -> Array:
        return self.wealth > jnp.exp(-log_alpha)

    def trusted(self, seen: Array) -> Array:
        return jnp.bool_(True)


class SymmetricBet(Tree):
    """The same for noise of unknown variance, with each step's gain or loss capped.

    Attributes:
        residuals: The sum of the squares of what the steps so far did not predict.
        skew: The sum of its cubes, over `residuals` to the power 1.5.
    """

    wealth: Array = field(per_arm=True)
    variation: Array = field(per_arm=True)
    residuals: Array = field(per_arm=True)
    skew: Array = field(per_arm=True)

    @classmethod
    def start(cls, n_arms: int) -> Self:
        return cls(jnp.ones(n_arms), *jnp.zeros((3, n_arms)))

    def after(self, problem: Problem, step: Comparison, clock: Clock) -> Self:
        difference = step.difference * step.pulls
        hoped = jnp.maximum(step.behind + jnp.sqrt(self.variation) / 2, 0)
        stake = hoped / (self.residuals + self.variation / 4 + 1e-37)
        gain = jnp.clip(stake * difference, -_MOST_GAIN, _MOST_GAIN)

        residual = jnp.where(step.seen > 0, difference - step.pulls * step.behind / step.seen, 0)
        # The second term keeps the rounding of noiseless rewards from looking skewed.
        residuals = self.residuals + residual**2 + 1e-6 * difference**2
        scale = 1 / jnp.sqrt(residuals + 1e-37)
        skew = self.skew * (jnp.sqrt(self.residuals) * scale) ** 3 + (residual * scale) ** 3
        wealth = jnp.minimum(self.wealth + self.wealth * gain, 1e35)
        return type(self)(wealth, self.variation + difference**2, residuals, skew)

    def rejects(self, problem: Problem, log_alpha: Array) -> Array:
        return self.wealth > jnp.exp(-log_alpha)

    def trusted(self, seen: Array) -> Array:
        """False for fewer than 25·skewness² steps, if the skew is 3 standard errors from 0."""
        return self.skew**2 <= jnp.maximum(1 / 25, 9 * 15 / seen**2)


class SumTest(Tree):
    """For batches, and for a known sigma: the sum of the differences against its boundary."""

    difference: Sum = field(per_arm=True)
    variances: Sum = field(per_arm=True)
    weight: Sum = field(per_arm=True)

    @classmethod
    def start(cls, n_arms: int) -> Self:
        return cls(*[Sum.zeros(n_arms)] * 3)

    @property
    def variation(self) -> Array:
        return self.variances.value

    def after(self, problem: Problem, step: Comparison, clock: Clock) -> Self:
        own = variance_of_a_share(problem, step.totals, slice(None), step.pulls)
        others = jnp.maximum(step.weights.sum() - step.weights, 1e-6)
        variance = own + average_of_others(step.weights, step.weights * own) / others
        variance += step.difference**2 * problem.rewards.bounded
        weight = step.pulls * (step.totals.count > 0) * (others > 1e-6)
        return type(self)(
            self.difference.add(weight * step.difference),
            self.variances.add(weight * variance),
            self.weight.add(weight),
        )

    def rejects(self, problem: Problem, log_alpha: Array) -> Array:
        contrast = Contrast(self.difference.value, self.variation, self.weight.value)
        return contrast.difference > contrast.weight * radius(problem, contrast, log_alpha)

    def trusted(self, seen: Array) -> Array:
        return jnp.bool_(True)
