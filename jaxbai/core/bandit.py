"""The bandit protocol: the world that a policy is run in, and the truth that grades it."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from jaxbai.core.checks import as_arms, require
from jaxbai.core.fields import Input, check_minimums, convert_fields, field_inputs
from jaxbai.core.noise import Noise
from jaxbai.core.pull import Observation, Totals
from jaxbai.core.rng import Rng
from jaxbai.core.units import Units
from jaxbai.numerics.arrays import Array, PyTree, namespace
from jaxbai.numerics.tree import Tree, field_specs, overridable

NO_TOTALS = (
    "a batch is simulated by its totals, which only jb.Bernoulli, jb.Gaussian and a jb.Empirical "
    "of two values can draw: use jb.Race() without batch"
)


class Bandit(Tree):
    """Parameters as fields, and pure functions of one run.

    The leading axes of the fields are a batch of instances. `init` and `sample` see one of them.
    Each of `means`, `rewards`, `costs` and `minimize` may be a field, a property or a constant.

    Example:
        >>> class Exponential(jb.Bandit):
        ...     means: jb.Array = jb.field(per_arm=True)
        ...     def sample(self, state, round, rng):
        ...         return state, -self.means * jax.numpy.log(rng.uniform(self.means.shape))
        >>> int(Exponential([1.0, 3.0]).best)
        1
    """

    @overridable
    def means(self) -> Array:
        """The truth that answers are graded against, of shape (*batch, K); ratios, with costs."""
        raise TypeError(
            f"{type(self).__name__} needs its truth: `means: jb.Array = jb.field(per_arm=True)`"
        )

    @overridable
    def rewards(self) -> Noise:
        """The noise model that policies are told. By default they are told nothing."""
        return Noise()

    @overridable
    def costs(self) -> Noise | None:
        """The noise model of the costs, if the goal is the best ratio of reward to cost."""
        return None

    @overridable
    def minimize(self) -> bool:
        """Whether the lowest mean is the best."""
        return False

    @overridable
    def n_tasks(self) -> int | None:
        """The size of a finite benchmark. Each step then takes a task that it has not yet used."""
        return None

    def init(self, rng: Rng) -> PyTree:
        """The state of one run before its first step: any pytree of arrays."""
        return None

    @abstractmethod
    def sample(self, state: PyTree, round: Array, rng: Rng) -> tuple[PyTree, Array | Observation]:
        """The next state, and a reward for every arm. A policy sees only those that it pulled.

        Args:
            state: What `init` or the last step gave.
            round: The round of this step. It may jump, or repeat that of the last.
            rng: This step's random numbers.
        """

    def check(self) -> None:
        """Refuse, through `jb.require`, impossible parameters. It sees the whole batch."""
        check_minimums(self)
        if not field_specs(type(self)).get("means", {"per_arm": True}).get("per_arm"):
            raise TypeError("declare the means as `means: jb.Array = jb.field(per_arm=True)`")
        require(abs(as_arms("means", self.means)) < np.inf, "means must be finite", self.means)

    @property
    def n_arms(self) -> int:
        return self.values.shape[-1]

    @overridable
    def labels(self) -> tuple[Any, ...]:
        """The arms' names."""
        return tuple(range(self.n_arms))

    @property
    def best(self) -> Array:
        """The index of the best arm."""
        return self.values.argmax(-1)

    @property
    def gaps(self) -> Array:
        """How far each arm is from the best. Means that differ only by rounding are tied."""
        values = self.values
        gaps = values.max(-1, keepdims=True) - values
        return gaps * (gaps > self.rounding_error)

    @property
    def gap(self) -> Array:
        """How far the second-best arm is from the best."""
        gaps = self.gaps
        return namespace(gaps).sort(gaps, axis=-1)[..., 1]

    @property
    def values(self) -> Array:
        """What is maximised, for each arm, up to a common shift."""
        return self.units.sign * as_arms("means", self.means)

    @property
    def rounding_error(self) -> Array:
        """The most that rounding may have moved the best mean, of shape (*batch, 1)."""
        best = (self.units.sign * as_arms("means", self.means)).max(-1, keepdims=True)
        return 4 * float(np.finfo(float).eps) * abs(best)

    @property
    def units(self) -> Units:
        return Units(0.0, -1 if self.minimize else 1)

    @property
    def separable(self) -> bool:
        """Whether `sample_arms` may stand in for `sample`."""
        return False

    def unpaired(self) -> Self:
        """The bandit for a policy that is not `paired`, whose arms must not share their tasks."""
        return self

    def inputs(self) -> dict[str, Input]:
        """The arguments that made it, of those that may vary over a batch."""
        return field_inputs(self, self.n_arms)

    def __post_init__(self) -> None:
        convert_fields(self)
        if "means" in vars(self):
            vars(self).update(means=as_arms("means", self.means))
        self.check()


class SeparableBandit(Bandit):
    """A built-in bandit, any of whose arms can be sampled without the others, and centred."""

    @abstractmethod
    def sample_arms(self, state: PyTree, round: Array, rng: Rng) -> tuple[PyTree, Observation]:
        """`sample` less `offset`, for the arms that the fields hold. A draw has a word an arm."""

    def sample_totals(self, round: Array, counts: Array, rng: Rng) -> Totals:
        """The same for a batch of this many pulls of each arm, drawn at once."""
        raise TypeError(NO_TOTALS)

    @overridable
    def offset(self) -> Array | float:
        return 0.0

    def sample(self, state: PyTree, round: Array, rng: Rng) -> tuple[PyTree, Array | Observation]:
        state, (reward, cost) = self.sample_arms(state, round, rng)
        return state, reward + self.offset if cost is None else Observation(reward, cost)

    @property
    def separable(self) -> bool:
        # A user's subclass may sample in any way.
        return type(self).__module__.startswith("jaxbai.")

    @property
    def units(self) -> Units:
        return super().units._replace(offset=self.offset if self.separable else 0.0)
