"""What passes between a policy and a bandit in one step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxbai.numerics import indexing
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import Spec, T, map_with_specs


class Pull(NamedTuple):
    """One step's pulls, all in one round.

    Attributes:
        round: An integer from 1 up, and never before the last step's.
        mask: Which entries are pulled, of shape (K,) or that of `arms`.
        arms: The distinct arms that the entries stand for, or None for the whole arm axis.
    """

    round: Array
    mask: Array
    arms: Array | None = None

    @classmethod
    def of(cls, round: Array, *arms: Array) -> "Pull":
        """Pull these distinct arms."""
        return cls(round, jnp.ones(len(arms), bool), jnp.stack(arms))

    def take(self, tree: T) -> T:
        """A `Tree` with its per-arm fields lined up with the entries."""

        def take(spec: Spec, leaf: Array) -> Array:
            if self.arms is None or not spec.get("per_arm") or leaf.shape[-1] == 1:
                return leaf
            return indexing.take(leaf, self.arms)

        return map_with_specs(take, tree)

    def put(self, tree: T, revised: T) -> T:
        """Undo `take`: pulled arms get their revised values, and other arms keep theirs."""

        def put(spec: Spec, old: Array, new: Array) -> Array:
            if not spec.get("per_arm"):
                return new
            if self.arms is None:
                return jnp.where(self.mask, new, old)
            new = jnp.broadcast_to(new, (*old.shape[:-1], len(self.arms)))
            return indexing.put(old, self.arms, self.mask, new)

        return map_with_specs(put, tree, revised)

    def spread(self, n_arms: int, values: T) -> tuple["Pull", T]:
        """The same pulls, and arrays lined up with them, over the whole arm axis."""
        if (arms := self.arms) is None:
            return self, values
        mask, values = jax.tree.map(
            lambda entries: indexing.spread(n_arms, arms, self.mask, entries),
            (jnp.ones_like(self.mask), values),
        )
        return Pull(self.round, mask), values


class Observation(NamedTuple):
    """What a step's pulls returned. `cost` is None unless the goal is a ratio."""

    reward: Array
    cost: Array | None = None

    @property
    def costs(self) -> Array:
        """`cost`, where the goal is known to be a ratio."""
        if self.cost is None:
            raise TypeError("these arms have no costs")
        return self.cost


class Clock(NamedTuple):
    """How many steps have been taken, the round of the last, and how many pulls they made."""

    step: Array
    round: Array
    samples: Array

    @classmethod
    def start(cls) -> "Clock":
        return cls(jnp.int32(0), jnp.int32(0), jnp.int32(0))

    def after(self, pull: Pull) -> "Clock":
        return Clock(self.step + 1, pull.round, self.samples + pull.mask.sum(dtype=jnp.int32))
