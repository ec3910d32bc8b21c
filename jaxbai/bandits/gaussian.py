"""Gaussian arms whose variance may fall with time."""

import jax.numpy as jnp

from jaxbai.core.bandit import SeparableBandit
from jaxbai.core.checks import as_arms, broadcast_batches, require
from jaxbai.core.fields import Input
from jaxbai.core.noise import GaussianNoise
from jaxbai.core.pull import Observation, Totals
from jaxbai.core.rng import Rng
from jaxbai.numerics.arrays import Array, ArrayLike, namespace
from jaxbai.numerics.limits import MAX_SCALE
from jaxbai.numerics.tree import Tree, field


class LastNoise(Tree):
    """Each arm's standard noise at its last pull, and the round of that pull, or 0."""

    draw: Array = field(per_arm=True)
    round: Array = field(per_arm=True)


class Gaussian(SeparableBandit):
    """Arm k pulled in round t gives N(means[k], sigma²·(t**-decay + floor)).

    Args:
        means: Arms on the last axis; leading axes are a batch.
        sigma: A scalar, or an array that ends in an axis of K (one an arm) or 1 (a sweep).
        decay: 0 is the classical bandit, 1 the decreasing-variance paper's.
        floor: The share of sigma² that never decays.
        correlation: Between an arm's noise in one round and the next.
        minimize: Whether the lowest mean is the best.

    Example:
        >>> bandit = jb.Gaussian([0.0, 2.0, 1.5], sigma=10.0, decay=1.0)
        >>> int(bandit.best), float(bandit.gap)
        (1, 0.5)
    """

    # The means are held as `offset + centred`, since 1e6 + [0, 0.03] is a tie in float32.
    offset: Array = field()
    centred: Array = field(per_arm=True)
    rewards: GaussianNoise = field()
    minimize: bool = field(static=True)

    def __init__(
        self,
        means: ArrayLike,
        sigma: ArrayLike = 1.0,
        decay: ArrayLike = 0.0,
        floor: ArrayLike = 0.0,
        correlation: ArrayLike = 0.0,
        minimize: bool = False,
    ) -> None:
        means = as_arms("means", means)
        _check_means(means)
        noise = GaussianNoise(sigma, decay, floor, correlation)
        if noise.sigma.shape[-1] not in (1, means.shape[-1]):
            raise ValueError(
                f"sigma must end in an axis of {means.shape[-1]} (one an arm) or 1; got shape "
                f"{noise.sigma.shape}. To sweep it, pass sigma[:, None]"
            )
        offset = -_round_number_near_best(-means) if minimize else _round_number_near_best(means)
        vars(self).update(
            offset=offset, centred=means - offset[..., None], rewards=noise, minimize=bool(minimize)
        )
        self._batch_shape()

    def __repr__(self) -> str:
        listing = ", ".join(f"{name}={entry.value}" for name, entry in self.inputs().items())
        return f"Gaussian({listing}{', minimize=True' * self.minimize})"

    @property
    def means(self) -> Array:
        return self.offset[..., None] + self.centred

    @property
    def n_arms(self) -> int:
        return self.centred.shape[-1]

    @property
    def sigma(self) -> Array:
        return self.rewards.sigma

    @property
    def decay(self) -> Array:
        return self.rewards.decay

    @property
    def values(self) -> Array:
        shape = (*self._batch_shape(), self.n_arms)
        return namespace(self).broadcast_to(self.units.sign * self.centred, shape)

    def inputs(self) -> dict[str, Input]:
        return {"means": Input(self.means, True)} | self.rewards.inputs()

    def check(self) -> None:
        _check_means(self.means)
        self.rewards.check()

    def init(self, rng: Rng) -> LastNoise | None:
        zeros = jnp.zeros(self.centred.shape)
        return LastNoise(zeros, zeros.astype(jnp.int32)) if self.rewards.correlated else None

    def sample_arms(
        self, state: LastNoise | None, round: Array, rng: Rng
    ) -> tuple[LastNoise | None, Observation]:
        draw = rng.normal(self.centred.shape)
        if state is not None:
            log_kept = self.rewards.log_correlation(round - state.round)
            log_kept = jnp.where(state.round > 0, log_kept, -jnp.inf)
            draw = jnp.exp(log_kept) * state.draw + jnp.sqrt(-jnp.expm1(2 * log_kept)) * draw
            state = LastNoise(draw, jnp.full_like(state.round, round))
        return state, Observation(self.reward(round, draw))

    def sample_totals(self, round: Array, counts: Array, rng: Rng) -> Totals:
        """The variance is the true one, not a draw."""
        if self.rewards.correlated:
            raise TypeError("totals cannot be drawn from noise that is correlated over time")
        mean = self.reward(round, rng.normal(counts.shape) / jnp.sqrt(counts))
        variance = (self.sigma * self.rewards.shrinkage(round)) ** 2
        return Totals(counts, mean, jnp.broadcast_to(variance, mean.shape))

    def reward(self, round: Array, draw: Array) -> Array:
        """The centred reward for a standard normal draw."""
        return self.centred + self.sigma * self.rewards.shrinkage(round) * draw

    def _batch_shape(self) -> tuple[int, ...]:
        inputs = {"means": Input(self.centred, True)} | self.rewards.inputs()
        return broadcast_batches({name: entry.batch_shape for name, entry in inputs.items()})


def _check_means(means: Array) -> None:
    require(abs(means) <= MAX_SCALE, f"means must be finite, within ±{MAX_SCALE:g}", means)


def _round_number_near_best(means: Array) -> Array:
    """An offset within 64 gaps of the best mean: 0 for ordinary means, and no clue to the best."""
    xp = namespace(means)
    second, best = xp.moveaxis(xp.sort(means, axis=-1)[..., -2:], -1, 0)
    grid = 2 ** xp.ceil(xp.log2(64 * xp.where(best > second, best - second, 1)))
    return xp.where(best > second, xp.round(best / grid) * grid, best)
