"""Noise models: what a policy is told of how rewards scatter around their means."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import as_numbers, require
from jaxbai.core.fields import Input
from jaxbai.numerics.arrays import Array, ArrayLike, is_traced, namespace
from jaxbai.numerics.elementary import log
from jaxbai.numerics.limits import MAX_CORRELATION, MAX_DECAY, MAX_SCALE, MIN_SCALE
from jaxbai.numerics.tree import Tree, field, overridable


class Noise(Tree):
    """The questions that any noise model answers. By itself, it is the model that states nothing.

    Attributes:
        bounded: Whether rewards lie from `low` to `high`.
        gaussian: Whether they are Gaussian.
    """

    bounded: ClassVar[bool] = False
    gaussian: ClassVar[bool] = False

    @overridable
    def sigma(self) -> Array:
        """The scale of Gaussian noise that is at least this wide, on an axis of 1 or K."""
        raise ValueError(
            "this policy needs to know how wide the noise is. State it as jb.GaussianNoise(sigma) "
            "or jb.Bounded(low, high), in `rewards` or with assume="
        )

    @overridable
    def low(self) -> Array:
        return _constant(-np.inf)

    @overridable
    def high(self) -> Array:
        return _constant(np.inf)

    @overridable
    def decay(self) -> Array:
        return _constant(0.0)

    @overridable
    def floor(self) -> Array:
        return _constant(0.0)

    @overridable
    def correlation(self) -> Array:
        return _constant(0.0)

    @property
    def correlated(self) -> bool:
        """Whether `correlation` may be above 0. Unlike that number, it is known when compiling."""
        return False

    @property
    def has_sigma(self) -> bool:
        return self.bounded

    @property
    def span(self) -> Array:
        return self.high - self.low

    def to_unit(self, rewards: Array) -> Array:
        """Bounded rewards rescaled to [0, 1], and others as they are."""
        return ((rewards - self.low) / self.span).clip(0, 1) if self.bounded else rewards

    def from_unit(self, values: Array) -> Array:
        return self.low + self.span * values if self.bounded else values

    def shrinkage(self, round: Array) -> Array:
        """The noise's standard deviation in this round, as a share of `sigma`."""
        return _constant(1.0)

    def local_decay(self, round: Array) -> Array:
        """The power of time by which the variance is falling in this round."""
        return self.decay

    def log_correlation(self, rounds_apart: Array) -> Array:
        """The logarithm of the correlation between an arm's noise in two rounds."""
        return _constant(-np.inf)

    def transformed(self, offset: Array | float, sign: int) -> Self:
        """The model of `sign * (reward - offset)`."""
        return self

    def inputs(self) -> dict[str, Input]:
        """The arguments that made it, of those that may vary over a batch."""
        return {}

    def check(self) -> None:
        """Refuse impossible parameters, through `require`."""


class GaussianNoise(Noise):
    """Gaussian noise of variance `sigma**2 * (t**-decay + floor)` in round t.

    Args:
        sigma: A scalar, or an array that ends in an axis of one value an arm. Without it, the
            variance is unknown.
        decay: How fast the variance falls with time.
        floor: The share of `sigma**2` that never decays.
        correlation: Between an arm's noise in one round and the next, whether or not it is
            pulled. Rounds n apart have `correlation**n`.
    """

    gaussian: ClassVar[bool] = True

    # What is not stated is None, so that nothing is compiled for it.
    _sigma: Array | None = field(per_arm=True)
    decay: Array = field()
    _floor: Array | None = field()
    _correlation: Array | None = field()
    _log_correlation: Array | None = field()  # float32 could not tell it from 0.99999 itself

    def __init__(
        self,
        sigma: ArrayLike | None = None,
        decay: ArrayLike = 0.0,
        floor: ArrayLike = 0.0,
        correlation: ArrayLike = 0.0,
    ) -> None:
        scale = None if sigma is None else as_numbers("sigma", sigma)
        phi = _unless_zero("correlation", correlation)
        vars(self).update(
            _sigma=scale if scale is None or scale.ndim else scale[None],
            decay=as_numbers("decay", decay),
            _floor=_unless_zero("floor", floor),
            _correlation=phi,
            _log_correlation=None if phi is None else namespace(phi).log(phi.clip(1e-30)),
        )
        self.check()

    @classmethod
    def fit(cls, frame: Any, *, arm: Any, reward: Any, round: Any, **form: Any) -> Self:
        """The sigma, decay and floor that are safe to assume, from a pilot with a row a pull.

        In every round, the variance is at the top of a one-sided 95% interval. A pilot
        cannot show that the variance keeps falling after its last round, so the model has a floor.

        Args:
            frame: A DataFrame, or a file as `Empirical.from_csv` reads it.
            arm: The column of the arms.
            reward: The column of their answers.
            round: The column of the rounds, counted from 1 as the experiment will count them.
            **form: For a file, `decimal`, `encoding` and `totals`.
        """
        from jaxbai.tables.pilot import fit_pilot  # pandas is slow to import

        pilot = fit_pilot(frame, arm, reward, round, **form)
        return cls(pilot.sigma, pilot.decay, pilot.floor)

    def __repr__(self) -> str:
        listing = ", ".join(f"{name}={entry.value}" for name, entry in self.inputs().items())
        return f"GaussianNoise({listing})"

    @property
    def sigma(self) -> Array:
        return super().sigma if self._sigma is None else self._sigma

    @property
    def floor(self) -> Array:
        return super().floor if self._floor is None else self._floor

    @property
    def correlation(self) -> Array:
        return super().correlation if self._correlation is None else self._correlation

    @property
    def correlated(self) -> bool:
        return self._correlation is not None

    @property
    def has_sigma(self) -> bool:
        return self._sigma is not None

    def shrinkage(self, round: Array) -> Array:
        decayed = jnp.exp(-0.5 * self.decay * log(jnp.asarray(round, float)))
        return decayed if self._floor is None else jnp.sqrt(decayed**2 + self._floor)

    def local_decay(self, round: Array) -> Array:
        if self._floor is None:
            return self.decay
        return self.decay * jnp.maximum(1 - self._floor / self.shrinkage(round) ** 2, 0)

    def log_correlation(self, rounds_apart: Array) -> Array:
        if self._log_correlation is None:
            return super().log_correlation(rounds_apart)
        return rounds_apart * self._log_correlation

    def inputs(self) -> dict[str, Input]:
        stated = {
            "sigma": self._sigma,
            "decay": self.decay,
            "floor": self._floor,
            "correlation": self._correlation,
        }
        return {name: Input(x, name == "sigma") for name, x in stated.items() if x is not None}

    def check(self) -> None:
        limits = {
            "sigma": (MIN_SCALE, MAX_SCALE),
            "decay": (0, MAX_DECAY),
            "floor": (0, 1e6),
            "correlation": (0, MAX_CORRELATION),
        }
        for name, (value, _) in self.inputs().items():
            low, high = limits[name]
            message = f"{name} must be {'positive, ' * (low > 0)}from {low:g} to {high:g}"
            require((value >= low) & (value <= high), message, value)


class Bounded(Noise):
    """Any distribution on [low, high].

    With `clip`, a live experiment clips and counts what falls outside instead of refusing it.
    The goal is then the clipped mean.
    """

    bounded: ClassVar[bool] = True

    low: Array = field()
    high: Array = field()
    clip: bool = field(default=False, static=True)
    from_data: bool = field(default=False, static=True)  # only the range of an `Empirical`'s rows

    def __init__(
        self, low: ArrayLike, high: ArrayLike, clip: bool = False, from_data: bool = False
    ) -> None:
        low, high = as_numbers("low", low), as_numbers("high", high)
        if low.ndim or high.ndim:
            raise ValueError(f"low and high must be single numbers; got {low} and {high}")
        require(
            (high - low >= MIN_SCALE) & (low >= -MAX_SCALE) & (high <= MAX_SCALE),
            f"bounds need low < high, within ±{MAX_SCALE:g}; got {low} and {high}",
        )
        vars(self).update(low=low, high=high, clip=clip, from_data=from_data)

    def __repr__(self) -> str:
        flags = ", clip=True" * self.clip + ", from_data=True" * self.from_data
        return f"Bounded({self.low}, {self.high}{flags})"

    @property
    def sigma(self) -> Array:
        """By Hoeffding's lemma, bounded noise is no wider than this Gaussian noise."""
        return self.span[..., None] / 2

    def transformed(self, offset: Array | float, sign: int) -> Self:
        low, high = (sign * (end - offset) for end in (self.low, self.high)[::sign])
        return self.replace(low=low, high=high)


def _constant(value: float) -> Array:
    """A number with an array's methods, which does not widen a float32."""
    return as_numbers("value", np.float32(value), dtype=None)[()]


def _unless_zero(name: str, value: ArrayLike) -> Array | None:
    array = as_numbers(name, value)
    return array if is_traced(array) or array.ndim or array != 0 else None
