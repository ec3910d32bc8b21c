"""Arms that return 0 or 1."""

from jaxbai.core.bandit import SeparableBandit
from jaxbai.core.checks import as_arms, require
from jaxbai.core.noise import Bounded
from jaxbai.core.pull import Observation, Totals
from jaxbai.core.rng import Rng
from jaxbai.numerics.arrays import Array, ArrayLike
from jaxbai.numerics.binomial import binomial
from jaxbai.numerics.tree import field


class Bernoulli(SeparableBandit):
    """Arm k gives 1 with probability means[k], and else 0.

    Args:
        means: Arms on the last axis; leading axes are a batch.
        minimize: Whether the lowest mean is the best.

    Example:
        >>> int(jb.Bernoulli([0.2, 0.7, 0.5]).best)
        1
    """

    means: Array = field(per_arm=True)
    minimize: bool = field(default=False, static=True)

    def __init__(self, means: ArrayLike, minimize: bool = False) -> None:
        vars(self).update(means=as_arms("means", means), minimize=bool(minimize))
        self.check()

    @property
    def rewards(self) -> Bounded:
        return Bounded(0.0, 1.0)

    def check(self) -> None:
        holds = (self.means >= 0) & (self.means <= 1)
        require(holds, "means must be probabilities, from 0 to 1", self.means)

    def sample_arms(self, state: None, round: Array, rng: Rng) -> tuple[None, Observation]:
        return None, Observation((rng.uniform(self.means.shape) < self.means).astype(float))

    def sample_totals(self, round: Array, counts: Array, rng: Rng) -> Totals:
        return binomial_totals(counts, self.means, rng)


def binomial_totals(counts: Array, chances: Array, rng: Rng) -> Totals:
    key = rng.bits(counts.shape), rng.bits(counts.shape)
    mean = binomial(key, counts, chances) / counts
    return Totals(counts, mean.astype(float), (mean * (1 - mean)).astype(float))
