"""The bet that one arm's ratio is above another's, for Gaussian data of either sign."""

import math
from typing import NamedTuple

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import exp_below, log
from jaxbai.policies.ratio.wealth import CELLS, Sums, grid, with_idle_stake

_PRECISION = 6.0  # of the half-normal stake, in units of the largest variance that Y can have
_OUTER_STEP = 4.0
_UNDERFLOW = 1e-26  # more than any sum of squares can have lost by underflow


class GaussianBet(NamedTuple):
    """Floors on the pair's log-wealth, which do not depend on the units.

    Attributes:
        epsilon: How much higher a ratio the rival is tested at.
        leader_sigmas, rival_sigmas: The standard deviations of the arm's reward and cost.
    """

    leader: Sums
    rival: Sums
    epsilon: Array
    leader_sigmas: tuple[Array, ...]
    rival_sigmas: tuple[Array, ...]

    @property
    def cells(self) -> range:
        return range(-3, CELLS + 3)

    def floors(self, points: Array) -> Array:
        """The floors between neighbouring points. The first and last cells reach infinity."""
        p, q = self._ratios(points)
        above = _log_wealth(self.leader, self.leader_sigmas, p, q)
        below = _log_wealth(self.rival.negated(), self.rival_sigmas, p + self.epsilon * q, q)

        # Against a negative ratio, half of the leader's capital bets that its reward is positive.
        # Without that, a cost near 0 would have to be told from 0.
        on_sign = _log_wealth(self.leader, self.leader_sigmas, jnp.zeros(2), jnp.ones(2))
        above = jnp.where(jnp.maximum(p[:-1], p[1:]) <= 0, jnp.maximum(above, on_sign), above)
        return above + below - jnp.where(jnp.minimum(p[:-1], p[1:]) < 0, math.log(2), 0)

    def _ratios(self, points: Array) -> tuple[Array, Array]:
        """Each way from the grid come a wide step, then 0 if it lies that way, then infinity."""
        p, q = self.rival.estimate
        p -= self.epsilon * q
        low = p / (abs(p) + q), q / (abs(p) + q)
        inner = points.clip(0, CELLS)
        p, q = grid(low, self.leader.estimate, inner)
        way, steps = jnp.sign(points - inner), abs(points - inner)
        to_zero = way * p < 0
        p = jnp.where(to_zero, jnp.where(steps > 1, 0, p / _OUTER_STEP), p)
        q = jnp.where(way * p > 0, q / _OUTER_STEP, q)
        return jnp.where(steps > 2, way, p), jnp.where(steps > 2, 0, q)


def _log_wealth(sums: Sums, sigmas: tuple[Array, ...], p: Array, q: Array) -> Array:
    """A floor on ln E exp(λ·ΣY − λ²·ΣY²/2), between neighbouring ratios."""

    def score_and_width(p: Array | float, q: Array | float) -> tuple[Array, Array]:
        total, squares = sums.of_y(p, q)
        prior = math.sqrt(_PRECISION) * (q * sigmas[0] + jnp.abs(p) * sigmas[1])
        spread = jnp.sqrt(squares + prior**2 + _UNDERFLOW * (p**2 + q**2))
        return total / spread, prior / spread

    # Both are least at an end of a cell, or for the width at the ratio 0.
    score, width = (jnp.minimum(x[:-1], x[1:]) for x in score_and_width(p, q))
    crosses_zero = (p[:-1] < 0) != (p[1:] < 0)
    width = jnp.where(crosses_zero, jnp.minimum(width, score_and_width(0.0, 1.0)[1]), width)
    growth = score**2 / 2
    floor = growth + log(width * (2 - 1.01 * exp_below(-growth)))
    return with_idle_stake(jnp.where((score > 0) & (width > 1e-37), floor, -jnp.inf))
