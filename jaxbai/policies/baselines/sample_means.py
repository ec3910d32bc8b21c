"""The state that the baselines share."""

from typing import Self

import jax.numpy as jnp

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field


class SampleMeans(Tree):
    """Each arm's pulls, and the average of its rewards."""

    count: Array = field(per_arm=True)
    mean: Sum = field(per_arm=True)

    @classmethod
    def empty(cls, n_arms: int) -> Self:
        return cls(jnp.zeros(n_arms, jnp.int32), Sum.zeros(n_arms))

    def after(self, pull: Pull, reward: Array) -> Self:
        pulled = pull.take(self)
        count = pulled.count + 1
        return pull.put(self, type(self)(count, pulled.mean.blend(reward, 1 / count)))

    def expecting(self, pull: Pull) -> Self:
        """As if each pulled arm gave its average again."""
        return self.after(pull, pull.take(self).mean.value)

    def leader(self, problem: Problem, among: Array | bool = True) -> Array:
        return problem.argmax(jnp.where(among & (self.count > 0), self.mean.value, -jnp.inf))

    @property
    def estimates(self) -> Array:
        """The averages, and NaN for an arm that has none."""
        return jnp.where(self.count > 0, self.mean.value, jnp.nan)
