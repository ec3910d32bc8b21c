"""Sums and averages that stay right in float32 however long they run."""

from typing import Self

import jax.numpy as jnp
from jax import lax

from jaxbai.tree import Array, Tree


class Sum(Tree):
    """Kahan's compensated sum.

    The imaginary part of `parts` is what rounding has added to the real part so far. As one
    complex number, the two take one loop to update instead of three.
    """

    parts: Array

    @classmethod
    def zeros(cls, *shape: int, dithered: bool = False) -> Self:
        """An empty sum. Terms `dithered` by noise round without bias, and need no compensation."""
        return cls(jnp.zeros(shape, float if dithered else complex))

    @property
    def value(self) -> Array:
        return self.parts.real - self.parts.imag if jnp.iscomplexobj(self.parts) else self.parts

    def add(self, term: Array) -> Self:
        if not jnp.iscomplexobj(self.parts):
            return type(self)(self.parts + term)
        rounded, term = self.parts.real, term - self.parts.imag
        total = rounded + term
        return type(self)(lax.complex(total, (total - rounded) - term))

    def blend(self, sample: Array, share: Array) -> Self:
        """Treat `value` as an average, and give `sample` this share of the total weight."""
        return self.add(share * (sample - self.value))
