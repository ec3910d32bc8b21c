"""Evidence from betting that one arm's ratio of means is above another's.

Ratios are handled as shares ρ = reward/(reward + cost), which lie in [0, 1] and keep their order.
Y = (1−ρ)·reward − ρ·cost has mean 0 at an arm's true share, however the two depend on each other.
docs/proofs.md has the argument.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import exp_below, log

_CELLS = 32
MIDDLE_CELL = _CELLS // 2


class Sums(NamedTuple):
    """Σr, Σc, Σr², Σrc and Σc² over an arm's pulls."""

    r: Array
    c: Array
    rr: Array
    rc: Array
    cc: Array

    def of_y(self, share: Array) -> tuple[Array, Array]:
        """ΣY and ΣY²."""
        rest = 1 - share
        squares = rest * (rest * self.rr - 2 * share * self.rc) + share * share * self.cc
        return rest * self.r - share * self.c, jnp.maximum(squares, 0)

    @property
    def share(self) -> Array:
        return jnp.clip(self.r / jnp.maximum(self.r + self.c, 1e-30), 0, 1)


class Bets(NamedTuple):
    """A mixture of stakes λ: each has wealth at least exp(λ·ΣY − ψ·ΣY²)."""

    stakes: list[float]
    psi: list[float]
    log_weights: list[float]

    @classmethod
    def mixing(cls, stakes: Array, psi: Array, weights: Array) -> "Bets":
        return cls(stakes.tolist(), psi.tolist(), np.log(weights / weights.sum()).tolist())

    def exponents(self, total: Array, squares: Array) -> list[Array]:
        """One for each stake. As a list they fuse into one loop, which a further axis would not."""
        return [
            weight + stake * total - psi * squares for stake, psi, weight in zip(*self, strict=True)
        ]


# The stake of 0 keeps the wealth from vanishing. The small ones serve near ties.
_STAKES, _WEIGHTS = np.array(
    [
        (0, 20), (0.85, 8), (0.65, 14), (0.45, 16), (0.28, 14), (0.16, 10), (0.08, 7),
        (0.04, 4), (0.018, 3), (0.007, 2), (0.0025, 1), (0.0008, 0.6), (0.0002, 0.4),
    ]
).T  # fmt: skip
_BOUNDED = Bets.mixing(_STAKES, -np.log1p(-_STAKES) - _STAKES, _WEIGHTS)
# Symmetric noise allows any stake. No scale is known, so they span ten decades.
_OCTAVES = np.array(
    [-20, -17, -14, -12, -10, -8, -6.5, -5, -4, -3, -2, -1, 0, 1, 2, 3.5, 5, 7, 10, 13]
)
_ANY_STAKES = np.append(0, 2.0**_OCTAVES)
_SYMMETRIC = Bets.mixing(_ANY_STAKES, _ANY_STAKES**2 / 2, np.append(1, 1 / (1 + _OCTAVES**2 / 3)))


def evidence(
    leader: Sums, rival: Sums, epsilon: Array, least_cost: Array | None
) -> tuple[Array, Array]:
    """A floor, over every share, on the pair's log-wealth, and the cell where it is least.

    `least_cost` is None for Gaussian data. Otherwise the data lie in [0, 1].
    """
    points = jnp.arange(-1, _CELLS + 2) if least_cost is None else jnp.arange(_CELLS + 1)
    cells, outside = _floors(leader, rival, epsilon, least_cost, points)
    weakest = jnp.where(cells == cells.min(), points[:-1], points[0]).max()
    return jnp.minimum(cells.min(), outside), weakest.astype(jnp.int32)


def evidence_in_cell(
    leader: Sums, rival: Sums, epsilon: Array, least_cost: Array | None, cell: Array
) -> Array:
    """The floor over one cell, which `evidence` cannot exceed."""
    return _floors(leader, rival, epsilon, least_cost, cell + jnp.arange(2))[0][0]


def _floors(
    leader: Sums, rival: Sums, epsilon: Array, least_cost: Array | None, points: Array
) -> tuple[Array, Array]:
    """Floors between neighbouring `points` of the grid, and outside them all."""
    if least_cost is None:
        return _symmetric_floors(leader, rival, epsilon, points), jnp.inf
    return _bounded_floors(leader, rival, epsilon, least_cost, points)


def _bounded_floors(
    leader: Sums, rival: Sums, epsilon: Array, least_cost: Array, points: Array
) -> tuple[Array, Array]:
    # The leader's wealth falls with the share and the rival's rises, so each cell takes the
    # leader's at its top and the rival's at its bottom.
    shares = _grid(leader, rival, epsilon, points)
    total, squares = leader.of_y(shares)
    scale = jnp.maximum(shares, 1e-12)
    above = _log_sum_exp(_BOUNDED.exponents(total / scale, squares / scale**2))

    raised, highest = _raised(shares, epsilon), 1 / (1 + least_cost)
    shares = jnp.minimum(raised, (1 - 1e-6) * highest)
    total, squares = rival.of_y(shares)
    scale = 1 - shares * (1 + least_cost)
    below = _log_sum_exp(_BOUNDED.exponents(-total / scale, squares / scale**2))
    below = jnp.where(raised > (1 + 1e-6) * highest, jnp.inf, below)  # No arm can be that good.

    unspent = _BOUNDED.log_weights[0]
    return above[1:] + below[:-1], jnp.minimum(above.max(), below.max()) + unspent


def _symmetric_floors(leader: Sums, rival: Sums, epsilon: Array, points: Array) -> Array:
    # Each exponent is concave, so it is least at an end of a cell. The outer cells reach 0 and 1.
    shares = _grid(leader, rival, epsilon, points)
    shares = jnp.where(points < 0, 0, jnp.where(points > _CELLS, 1, shares))
    total, squares = rival.of_y(_raised(shares, epsilon))

    def least(total: Array, squares: Array) -> Array:
        ends = (_SYMMETRIC.exponents(total[end], squares[end]) for end in (np.s_[1:], np.s_[:-1]))
        return _log_sum_exp(list(map(jnp.minimum, *ends)))

    return least(*leader.of_y(shares)) + least(-total, squares)


def _grid(leader: Sums, rival: Sums, epsilon: Array, points: Array) -> Array:
    """Shares from the rival's estimate less epsilon, at point 0, to the leader's at `_CELLS`."""
    share = rival.share
    fall = jnp.minimum(epsilon * (1 - share), share)
    low = (share - fall) / jnp.maximum(1 - fall, 1e-30)
    return low + jnp.maximum(leader.share - low, 0) * (points / _CELLS)


def _raised(share: Array, epsilon: Array) -> Array:
    """The share whose ratio is higher by epsilon."""
    rise = epsilon * (1 - share)
    return (share + rise) / (1 + rise)


def _log_sum_exp(exponents: list[Array]) -> Array:
    top = reduce(jnp.maximum, exponents)
    return top + log(sum(exp_below(exponent - top) for exponent in exponents))
