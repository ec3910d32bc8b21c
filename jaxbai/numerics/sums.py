"""Sums and averages that stay right in float32 however long they run."""

from typing import Self

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.tree import Tree


class Sum(Tree):
    """Kahan's compensated sum: `excess` is what rounding has added to `rounded` so far."""

    rounded: Array
    excess: Array | None

    @classmethod
    def zeros(cls, *shape: int, dithered: bool = False) -> Self:
        """An empty sum. Terms `dithered` by noise round without bias, and need no compensation."""
        return cls(jnp.zeros(shape), None if dithered else jnp.zeros(shape))

    @property
    def value(self) -> Array:
        return self.rounded if self.excess is None else self.rounded - self.excess

    def less(self, base: Array) -> Array:
        """`value - base`, without rounding `value` first."""
        return self.rounded - base if self.excess is None else (self.rounded - base) - self.excess

    def add(self, term: Array) -> Self:
        if self.excess is None:
            return type(self)(self.rounded + term, None)
        term = term - self.excess
        total = self.rounded + term
        return type(self)(total, (total - self.rounded) - term)

    def blend(self, sample: Array, share: Array) -> Self:
        """Treat `value` as an average, and give `sample` this share of the total weight."""
        return self.add(share * (sample - self.value))
