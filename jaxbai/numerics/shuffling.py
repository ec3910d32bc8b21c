"""A random order of which any entry can be computed alone, so that no run has to store one."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.random import below

PASSES = 24  # Two places stay related with a chance of 2 to the minus this.


class Shuffle(NamedTuple):
    """Hoang, Morris and Rogaway's swap-or-not shuffle.

    Each pass pairs every place with its mirror image about a pivot, and swaps half of the pairs.
    """

    pivots: Array
    salts: Array

    @classmethod
    def of(cls, words: Array, size: Array) -> Self:
        """A shuffle of `size` places, from random words of shape (2, PASSES)."""
        return cls(below(words[0], size), words[1])

    def at(self, place: Array, size: Array) -> Array:
        for index in range(PASSES):
            mirror = self.pivots[index] - place
            mirror += jnp.where(mirror < 0, size, 0)
            pair = jnp.maximum(place, mirror).astype(jnp.uint32) ^ self.salts[index]
            place = jnp.where(_coin(pair), mirror, place)
        return place


def _coin(word: Array) -> Array:
    """The top bit of MurmurHash3's final mix."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    return (word ^ word >> 13) * np.uint32(0xC2B2AE35) >= np.uint32(2**31)
