"""What the bets on bounded and on Gaussian arms share. docs/proofs.md has the arguments.

A ratio is held as two weights, p/q, so that float32 is as exact near infinity as near 0.
Y = q·reward − p·cost has mean 0 at an arm's true ratio, however the two depend on each other.
"""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import exp_below, log

CELLS = 48  # of the grid between two arms' estimated ratios
# The weight of the stake 0, which keeps a mixture's wealth from vanishing.
IDLE_WEIGHT = 0.25
LOG_IDLE_WEIGHT = math.log(IDLE_WEIGHT)
ROUNDING = 2.0**-22  # A sum of a few float32 products is off by less than this share of them.


class Sums(NamedTuple):
    """Σr, Σc, Σr², Σrc and Σc² over an arm's pulls, and how many of them were not (0, 0)."""

    r: Array
    c: Array
    rr: Array
    rc: Array
    cc: Array
    n: Array

    def of_y(self, p: Array | float, q: Array | float) -> tuple[Array, Array]:
        """A floor on ΣY and a ceiling on ΣY², which allow for rounding."""
        gain, loss = q * self.r, p * self.c
        squares = q * (q * self.rr) + p * (p * self.cc)
        return (
            gain - loss - ROUNDING / 2 * (abs(gain) + abs(loss)),
            (1 + ROUNDING) * squares - 2 * p * (q * self.rc),
        )

    @property
    def estimate(self) -> tuple[Array, Array]:
        """The ratio of the sums, with |p| + q = 1. A cost below 0 counts as 0."""
        cost = jnp.maximum(self.c, 1e-30)
        size = abs(self.r) + cost
        return self.r / size, cost / size

    def swapped(self) -> Self:
        return self._replace(r=self.c, c=self.r, rr=self.cc, cc=self.rr)

    def negated(self) -> Self:
        return self._replace(r=-self.r, c=-self.c)


def grid(low: tuple[Array, Array], high: tuple[Array, Array], points: Array) -> tuple[Array, Array]:
    """The ratios at these points, from `low` at 0 to `high` at `CELLS`."""
    along, left = points / CELLS, (CELLS - points) / CELLS
    return left * low[0] + along * high[0], left * low[1] + along * high[1]


def with_idle_stake(log_wealth: Array) -> Array:
    """The log-wealth once `IDLE_WEIGHT` of the capital is held back."""
    gain = log_wealth + math.log(1 / IDLE_WEIGHT - 1)
    return LOG_IDLE_WEIGHT + jnp.maximum(gain, 0) + log(1 + exp_below(-abs(gain)))
