"""Between a user's rewards and those that a policy sees."""

from typing import NamedTuple

import jax

from jaxbai.core.noise import Noise
from jaxbai.core.policy import Report
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import T


class Units(NamedTuple):
    """A policy sees `sign * (reward - offset)`.

    So it always maximises, and float32 keeps small differences between large rewards.
    """

    offset: Array | float = 0.0
    sign: int = 1

    def noise_for_policy(self, noise: Noise) -> Noise:
        if isinstance(self.offset, float) and self == Units():
            return noise
        return noise.transformed(self.offset, self.sign)

    def for_user(self, rewards: T) -> T:
        return jax.tree.map(lambda values: self.sign * values + self.offset, rewards)

    def report_for_user(self, report: Report) -> Report:
        lower, upper = self.for_user((report.lower, report.upper))[:: self.sign]
        return report._replace(estimate=self.for_user(report.estimate), lower=lower, upper=upper)
