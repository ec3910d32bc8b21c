"""What the engine needs of a bandit."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.tree import Tree


class Observation(NamedTuple):
    """What a step's pulls returned; `cost` is None unless the goal is a ratio."""

    reward: Array
    cost: Array = None


class Bandit(Tree):
    """A batch of instances, with the arms on the last axis."""

    streams: ClassVar[int] = 1  # random words a pull
    shifts_bounds: ClassVar[bool] = False  # whether `told_rewards` differs from `rewards`

    @property
    def values(self) -> Array:
        """What is maximised, for each arm, up to a common shift."""
        raise NotImplementedError

    @property
    def rewards(self) -> Any:
        """The noise model of the rewards."""
        raise NotImplementedError

    @property
    def told_rewards(self) -> Any:
        """The same, for rewards as `sample` centres them."""
        return self.rewards

    @property
    def costs(self) -> Any:
        """The same for the costs, if the goal is a ratio."""
        return None

    def inputs(self) -> dict[str, tuple[Array, bool]]:
        """The arguments that made it, each with whether it ends in an arm axis."""
        raise NotImplementedError

    def uncentred(self, values: Array) -> Array:
        """Rewards, or estimates of them, back on the user's scale."""
        return values

    def check(self) -> None:
        """Refuse impossible parameters, through `require`."""
        raise NotImplementedError

    def sample(self, round: Array, bits: Callable[[int], Array]) -> Observation:
        """Pull every arm of one instance; `bits(stream)` gives a random word an arm."""
        raise NotImplementedError

    @property
    def n_arms(self) -> int:
        return self.values.shape[-1]

    @property
    def labels(self) -> tuple[Any, ...]:
        """The arms' names."""
        return tuple(range(self.n_arms))

    @property
    def best(self) -> Array:
        """The index of the best arm."""
        return self.values.argmax(-1)

    @property
    def gaps(self) -> Array:
        """How far each arm is below the best."""
        return self.values.max(-1, keepdims=True) - self.values

    @property
    def gap(self) -> Array:
        """How far the second-best arm is below the best."""
        return top_gap(self.values)


def top_gap(values: Array) -> Array:
    ordered = namespace(values).sort(values, axis=-1)
    return ordered[..., -1] - ordered[..., -2]
