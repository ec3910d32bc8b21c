"""The statistic protocol: what a simulation records of each run, beside its outcome."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp

from jaxbai.core.bandit import Bandit
from jaxbai.core.fields import convert_fields
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.core.step import recommend
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field


@dataclass(frozen=True)
class Step:
    """A run, just after a step.

    Attributes:
        policy: The policy, with its defaults filled in.
        bandit: This run's instance. A statistic may read its `means` and `gaps`.
        problem: What the policy is told.
        state: The policy's state.
        clock: It counts this step.
        pull: What the policy selected.
        observation: What the policy was shown, which may be shifted by a constant.
    """

    policy: Policy
    bandit: Bandit
    problem: Problem
    state: PyTree
    clock: Clock
    pull: Pull
    observation: Observation

    @property
    def pulled(self) -> Array:
        """Which arms it pulled, of shape (K,)."""
        return self.pull.spread(self.problem.n_arms, ())[0].mask

    @property
    def rewards(self) -> Array:
        """Their rewards (a batch's mean) on the bandit's own scale, and 0 for the other arms."""
        _, rewards = self.pull.spread(self.problem.n_arms, self.observation.reward)
        return jnp.where(self.pulled, self.bandit.units.for_user(rewards), 0)

    @property
    def costs(self) -> Array | None:
        """The same for the costs, if the goal is a ratio."""
        return self.pull.spread(self.problem.n_arms, self.observation.cost)[1]

    @property
    def leader(self) -> Array:
        """The arm that the policy would name now."""
        return recommend(self.policy, self.problem, self.state, self.clock)


class Statistic(Tree):
    """A value that is updated at every step, and kept at the end of the run.

    It may be any pytree of arrays. A `jb.Sum` in it comes back as its total.

    Example:
        >>> class Regret(jb.Statistic):
        ...     def init(self, step):
        ...         return jb.Sum.zeros()
        ...     def update(self, value, step):
        ...         return value.add((step.pulled * step.bandit.gaps).sum())
        >>> result = jb.run(jb.WTCS(1.0, 0, 5), jb.Gaussian([2.0, 0.0]), keep={"regret": Regret()})
        >>> float(result.kept["regret"].mean())
        10.0
    """

    @abstractmethod
    def init(self, step: Step) -> PyTree:
        """The value before the first pull. In `step`, the clock is at 0 and nothing is pulled."""

    @abstractmethod
    def update(self, value: PyTree, step: Step) -> PyTree:
        """The value after this step."""

    def __post_init__(self) -> None:
        convert_fields(self)


class PerArm(Tree):
    """A number for each arm, which comes back as a plain array."""

    value: Array = field(per_arm=True)


class Pulls(Statistic):
    """The pulls of each arm."""

    def init(self, step: Step) -> PerArm:
        return PerArm(jnp.zeros(step.problem.n_arms, jnp.int32))

    def update(self, value: PerArm, step: Step) -> PerArm:
        return PerArm(value.value + step.pull.spread(step.problem.n_arms, ())[0].times)


class LastPulled(Pulls):
    """The round of each arm's last pull, or 0."""

    def update(self, value: PerArm, step: Step) -> PerArm:
        return PerArm(jnp.where(step.pulled, step.clock.round, value.value))


class Spend(Statistic):
    """The sum of the costs observed."""

    def init(self, step: Step) -> Sum:
        return Sum.zeros()

    def update(self, value: Sum, step: Step) -> Sum:
        return value.add(step.observation.costs.sum())


class LeaderAt(Statistic):
    """The policy's leader within each budget of pulls."""

    budgets: Array = field(rounds=True)

    def init(self, step: Step) -> Array:
        return jnp.full(self.budgets.shape, step.leader)

    def update(self, value: Array, step: Step) -> Array:
        return jnp.where(step.clock.samples <= self.budgets, step.leader, value)


class Latest(Statistic):
    """A function of the policy's state."""

    function: Callable[[Problem, PyTree, Clock], PyTree] = field(static=True)

    def init(self, step: Step) -> PyTree:
        return self.function(step.problem, step.state, step.clock)

    def update(self, value: PyTree, step: Step) -> PyTree:
        return self.init(step)
