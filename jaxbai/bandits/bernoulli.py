"""Arms that return 0 or 1."""

from collections.abc import Callable

from jaxbai.core.bandit import Bandit, Observation
from jaxbai.core.checks import as_arms, require
from jaxbai.core.noise import Bounded
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.random import uniform
from jaxbai.numerics.tree import field


class Bernoulli(Bandit):
    """Arm k gives 1 with probability means[k], and else 0.

    Example:
        >>> int(jb.Bernoulli([0.2, 0.7, 0.5]).best)
        1
    """

    means: Array = field(per_arm=True)

    def __post_init__(self) -> None:
        vars(self).update(means=as_arms("means", self.means))
        self.check()

    @property
    def values(self) -> Array:
        return self.means

    @property
    def rewards(self) -> Bounded:
        return Bounded(0.0, 1.0)

    def inputs(self) -> dict[str, tuple[Array, bool]]:
        return {"means": (self.means, True)}

    def check(self) -> None:
        holds = (self.means >= 0) & (self.means <= 1)
        require(holds, "means must be probabilities, from 0 to 1", self.means)

    def sample(self, round: Array, bits: Callable[[int], Array]) -> Observation:
        return Observation((uniform(bits(0)) < self.means).astype(float))
