"""Gaussian arms whose variance may fall with time."""

from collections.abc import Callable

from jaxbai.core.bandit import Bandit, Observation, top_gap
from jaxbai.core.checks import as_arms, broadcast_batches, require
from jaxbai.core.noise import MAX_SCALE, GaussianNoise
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.random import normal
from jaxbai.numerics.tree import field


class Gaussian(Bandit):
    """Arm k pulled in round t gives N(means[k], sigma² / t**decay).

    Args:
        means: Arms on the last axis; leading axes are a batch.
        sigma: A scalar, or an array that ends in an axis of K (one an arm) or 1 (a sweep).
        decay: 0 is the classical bandit, 1 the decreasing-variance paper's.

    Example:
        >>> bandit = jb.Gaussian([0.0, 2.0, 1.5], sigma=10.0, decay=1.0)
        >>> int(bandit.best), float(bandit.gap)
        (1, 0.5)
    """

    # The means are held as `offset + centred`, since 1e6 + [0, 0.03] is a tie in float32.
    offset: Array
    centred: Array = field(per_arm=True)
    noise: GaussianNoise

    def __init__(self, means: Array, sigma: Array = 1.0, decay: Array = 0.0) -> None:
        means = as_arms("means", means)
        _check_means(means)
        noise = GaussianNoise(sigma, decay)
        if noise.sigma.shape[-1] not in (1, means.shape[-1]):
            raise ValueError(
                f"sigma must end in an axis of {means.shape[-1]} (one an arm) or 1; got shape "
                f"{noise.sigma.shape}. To sweep it, pass sigma[:, None]"
            )
        broadcast_batches(
            {"means": means.shape[:-1], "sigma": noise.sigma.shape[:-1], "decay": noise.decay.shape}
        )
        offset = _round_number_near_best(means)
        vars(self).update(offset=offset, centred=means - offset[..., None], noise=noise)

    def __repr__(self) -> str:
        return f"Gaussian(means={self.means}, sigma={self.sigma}, decay={self.decay})"

    @property
    def means(self) -> Array:
        return self.offset[..., None] + self.centred

    @property
    def sigma(self) -> Array:
        return self.noise.sigma

    @property
    def decay(self) -> Array:
        return self.noise.decay

    @property
    def values(self) -> Array:
        xp = namespace(self)
        shape = xp.broadcast_shapes(self.centred.shape, self.sigma.shape, (*self.decay.shape, 1))
        return xp.broadcast_to(self.centred, shape)

    @property
    def rewards(self) -> GaussianNoise:
        return self.noise

    def inputs(self) -> dict[str, tuple[Array, bool]]:
        return {
            "means": (self.means, True),
            "sigma": (self.sigma, True),
            "decay": (self.decay, False),
        }

    def uncentred(self, values: Array) -> Array:
        return values + self.offset

    def check(self) -> None:
        _check_means(self.means)
        self.noise.check()

    def sample(self, round: Array, bits: Callable[[int], Array]) -> Observation:
        return Observation(self.reward(round, normal(bits(0))))

    def reward(self, round: Array, draw: Array) -> Array:
        """The centred reward for a standard normal draw."""
        return self.centred + self.sigma * self.noise.shrinkage(round) * draw


def _check_means(means: Array) -> None:
    require(abs(means) <= MAX_SCALE, f"means must be finite, within ±{MAX_SCALE:g}", means)


def _round_number_near_best(means: Array) -> Array:
    """An offset within 64 gaps of the best mean: 0 for ordinary means, and no clue to the best."""
    xp = namespace(means)
    best, gap = means.max(-1), top_gap(means)
    grid = 2 ** xp.ceil(xp.log2(64 * xp.where(gap > 0, gap, 1)))
    return xp.where(gap > 0, xp.round(best / grid) * grid, best)
