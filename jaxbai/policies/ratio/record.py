"""What `Betting` keeps of the pulls, in units that suit float32."""

from typing import Self

import jax
import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.ratio.units import noises, ratio_of
from jaxbai.policies.ratio.wealth import Sums

_MAX_UNITS = 16  # A Gaussian value that is larger than this becomes the new unit.
# An arm with no events so far looks certain. This keeps its share of the pulls near the best one.
_IMAGINED_VARIANCE = 4


def least_cost(problem: Problem) -> Array:
    """The lower bound on a cost, in its unit. Without costs, every pull costs 1."""
    if problem.costs is None:
        return jnp.ones(())
    return problem.costs.low / problem.costs.high if problem.costs.bounded else jnp.zeros(())


class Record(Tree):
    """Each arm's pulls, as r = reward and c = cost − least_cost·reward.

    That keeps the order of the ratios, and without costs makes r and c = 1 − r mirror images.

    Attributes:
        units: What rewards and costs are divided by.
        sums: Σr, Σc, Σr², Σrc and Σc².
        nonzero: How many pulls were not (0, 0).
        ratio, cost_share, variance: The estimates of r/c and of c/(|r| + c), and the latter's
            variance. They count one imagined pull, and only guide the sampling.
    """

    units: tuple[Array, Array]
    sums: tuple[Sum, ...] = field(per_arm=True)
    count: Array = field(per_arm=True)
    nonzero: Array = field(per_arm=True)
    ratio: Array = field(default=None, per_arm=True)
    cost_share: Array = field(default=None, per_arm=True)
    variance: Array = field(default=None, per_arm=True)

    @classmethod
    def empty(cls, problem: Problem) -> Self:
        if problem.costs is None:
            units = problem.rewards.span, jnp.ones(())
        elif problem.costs.bounded:
            units = problem.rewards.high, problem.costs.high
        else:
            units = problem.rewards.sigma.max(), problem.costs.sigma.max()
        zeros = jnp.zeros(problem.n_arms, jnp.int32)
        return cls(units, (Sum.zeros(problem.n_arms),) * 5, zeros, zeros)._estimated(problem)

    def after(self, problem: Problem, pull: Pull, observation: Observation) -> "Record":
        record: Record = self
        if problem.costs is None:
            r = problem.rewards.to_unit(observation.reward)
            c = 1 - r
        elif problem.costs.bounded:
            r = observation.reward / self.units[0]
            c = jnp.maximum(observation.costs / self.units[1] - least_cost(problem) * r, 0)
        else:
            record = self._with_room_for(problem, observation)
            r, c = observation.reward / record.units[0], observation.costs / record.units[1]
        pulled = pull.take(record)
        pulled = pulled.replace(
            sums=tuple(map(Sum.add, pulled.sums, (r, c, r * r, r * c, c * c))),
            count=pulled.count + 1,
            nonzero=pulled.nonzero + ((r != 0) | (c != 0)),
        )
        return pull.put(record, pulled._estimated(problem))

    def sums_of(self, arms: Array | slice) -> Sums:
        values = (total.value[arms] for total in self.sums)
        return Sums._make((*values, self.nonzero[arms].astype(float)))

    def sigmas(self, problem: Problem, arm: Array) -> tuple[Array, ...]:
        """The standard deviations of a Gaussian arm's r and c."""
        return tuple(
            jnp.broadcast_to(noise.sigma, self.count.shape)[arm] / unit
            for noise, unit in zip(noises(problem), self.units, strict=True)
        )

    def in_own_units(self, ratio: Array) -> Array:
        """A difference of ratios, up to a cap that keeps its square inside float32."""
        return jnp.minimum(ratio * (self.units[1] / self.units[0]), 1e12)

    def distances(self, leader: Array) -> Array:
        """The square of how many standard errors each arm is from the leader."""
        gap = (self.ratio[leader] - self.ratio) * self.cost_share[leader] * self.cost_share
        # The constant, far below any variance, sends a tie to the arm that is known least well.
        return (gap**2 + 1e-36) / (self.variance[leader] + self.variance)

    def estimates(self, problem: Problem) -> Array:
        """Each arm's mean, or ratio of means, in the user's units; NaN before its first pull."""
        sums = self.sums_of(slice(None))
        ratio = ratio_of(sums.r, sums.c + least_cost(problem) * sums.r)
        shift = problem.rewards.low if problem.costs is None else 0
        return jnp.where(self.count > 0, ratio * (self.units[0] / self.units[1]) + shift, jnp.nan)

    def _estimated(self, problem: Problem) -> Self:
        sums = self.sums_of(slice(None))
        imagined: Array | float = 1.0
        if not problem.rewards.bounded:  # As small as the noise, to bias no more.
            rewards, costs = noises(problem)
            noise = rewards.sigma.max() / self.units[0] + costs.sigma.max() / self.units[1]
            imagined = jnp.maximum(noise / 2, 1e-6)
        r, c = sums.r + imagined / 2, jnp.maximum(sums.c, 0) + imagined / 2
        scale = 1 / (abs(r) + c)
        _, squares = sums.of_y(r * scale, c * scale)
        variance = (jnp.maximum(squares, 0) + _IMAGINED_VARIANCE * imagined**2) * scale**2
        return self.replace(ratio=r / c, cost_share=c * scale, variance=variance)

    def _with_room_for(self, problem: Problem, observation: Observation) -> "Record":
        """This record in units so large that the observation's squares cannot overflow."""
        sizes = abs(observation.reward).max(), abs(observation.costs).max()
        units = jax.tree.map(
            lambda size, unit: jnp.where(size > _MAX_UNITS * unit, size, unit), sizes, self.units
        )

        def rescaled() -> Record:
            r, c = self.units[0] / units[0], self.units[1] / units[1]
            sums = tuple(
                Sum(total.rounded * factor, total.excess * factor)
                for total, factor in zip(self.sums, (r, c, r * r, r * c, c * c), strict=True)
            )
            return self.replace(units=units, sums=sums)._estimated(problem)

        grown = (units[0] > self.units[0]) | (units[1] > self.units[1])
        return where_needed(grown, rescaled, lambda: self)
