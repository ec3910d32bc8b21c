"""What passes between a policy and a bandit in one step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxbai.core.noise import Noise
from jaxbai.numerics import indexing
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import Spec, T, map_with_specs


class Pull(NamedTuple):
    """One step's pulls, all in one round.

    Attributes:
        round: An integer from 1 up, and never before the last step's.
        mask: Which entries are pulled, of shape (K,) or that of `arms`.
        arms: The distinct arms that the entries stand for, or None for the whole arm axis.
        counts: For a batch, how often each entry is pulled. `update` then gets `Totals`.
    """

    round: Array
    mask: Array
    arms: Array | None = None
    counts: Array | None = None

    @property
    def times(self) -> Array:
        """How often each entry is pulled."""
        return self.mask if self.counts is None else jnp.where(self.mask, self.counts, 0)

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
        mask, counts, values = jax.tree.map(
            lambda entries: indexing.spread(n_arms, arms, self.mask, entries),
            (jnp.ones_like(self.mask), self.counts, values),
        )
        return Pull(self.round, mask, None, counts), values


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


class Totals(NamedTuple):
    """What a batch returned: each entry's pulls, their mean, and their mean squared deviation."""

    count: Array  # type: ignore[assignment]
    mean: Array
    variance: Array

    def rescaled(self, noise: Noise) -> "Totals":
        """Bounded rewards rescaled to [0, 1], and others as they are."""
        if not noise.bounded:
            return self
        return Totals(self.count, noise.to_unit(self.mean), self.variance / noise.span**2)


class Clock(NamedTuple):
    """How many steps have been taken, the round of the last, and how many pulls they made."""

    step: Array
    round: Array
    samples: Array

    @classmethod
    def start(cls) -> "Clock":
        return cls(jnp.int32(0), jnp.int32(0), jnp.int32(0))

    def after(self, pull: Pull) -> "Clock":
        return Clock(self.step + 1, pull.round, self.samples + pull.times.sum(dtype=jnp.int32))


def no_answer(pull: Pull, has_costs: bool) -> Observation | Totals:
    """Zeros in the form of this pull's answer."""
    zeros = jnp.zeros(pull.mask.shape)
    if pull.counts is not None:
        return Totals(jnp.zeros_like(pull.counts), zeros, zeros)
    return Observation(zeros, zeros if has_costs else None)


def as_observation(answer: Observation | Totals) -> Observation:
    return Observation(answer.mean) if isinstance(answer, Totals) else answer
