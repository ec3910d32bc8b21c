"""The bet that one arm's ratio is above another's, for bounded data."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log, polynomial
from jaxbai.policies.ratio.wealth import CELLS, LOG_IDLE_WEIGHT, Sums, grid, with_idle_stake

_MAX_PAYOUT = 1e14  # Its square times any count fits float32, and a lower payout is safe.


class BoundedBet(NamedTuple):
    """Floors on the pair's log-wealth.

    Attributes:
        leader, rival: Sums of r = reward and c = cost − least_cost·reward, both in [0, 1].
        epsilon: How much higher a ratio the rival is tested at.
    """

    leader: Sums
    rival: Sums
    epsilon: Array
    least_cost: Array

    @property
    def cells(self) -> range:
        return range(-1, CELLS + 1)

    def floors(self, points: Array) -> Array:
        """The floors between neighbouring points. The first and last cells reach 0 and infinity."""
        p, q = self.rival.estimate
        fall = jnp.minimum(self._rise(p, q), p)
        low = p - fall, q + self.least_cost * fall
        p, q = grid(low, self.leader.estimate, points.clip(0, CELLS))

        # The leader's wealth falls with the ratio and the rival's rises, so each cell takes the
        # leader's at its top and the rival's at its bottom.
        above = _log_wealth(self.leader, p[1:], q[1:])
        p, q = p[:-1], q[:-1]
        rise = self._rise(p, q)
        p, q = p + rise, q - self.least_cost * rise
        below = _log_wealth(self.rival.swapped(), q, p)
        below = jnp.where(q < -1e-6 * rise, jnp.inf, below)  # No arm can be that good.
        return jnp.where(points[1:] > CELLS, LOG_IDLE_WEIGHT, above) + jnp.where(
            points[:-1] < 0, LOG_IDLE_WEIGHT, below
        )

    def _rise(self, p: Array, q: Array) -> Array:
        return self.epsilon * (q + self.least_cost * p)


def _log_wealth(sums: Sums, p: Array, q: Array) -> Array:
    """A floor on ln E Π(1 + λ·Z), with Z = Y/p ≥ −1 and the stake λ a squared uniform number."""
    total, squares = sums.of_y(1.0, q / jnp.maximum(p, q / _MAX_PAYOUT + 1e-30))
    ahead = total > 1

    # No data with these sums do worse than `losses` values of −1 and `wins` values of `payout`.
    payout = (squares + total) / (total + sums.n)
    losses = jnp.maximum(sums.n * payout - total, 0) / (1 + payout)
    wins = (total + losses) / payout

    # By Jensen's inequality, any window of stakes gives a floor. This one is near the best.
    stake = jnp.clip((total - 1) / (payout * (sums.n + 1)), 1e-18, 1 - 1e-6)
    up, down = payout / (1 + stake * payout), 1 / (1 - stake)
    reach = jnp.sqrt(3 / (wins * up**2 + (losses + 1) * down**2))
    reach = jnp.minimum(reach, jnp.minimum(stake, 1 - stake))
    growth = wins * (_log1p(stake * payout) - _spread_loss(reach * up))
    growth += losses * (_log1p(-stake) - _spread_loss(reach * down))
    return with_idle_stake(jnp.where(ahead, growth + log(reach / jnp.sqrt(stake)), -jnp.inf))


def _spread_loss(x: Array) -> Array:
    """A ceiling on −E ln(1 + x·U), for x in [0, 1] and U uniform on [−1, 1]."""
    return x**2 * (1 / 6 + 0.1402 * x**2)


def _log1p(x: Array) -> Array:
    return jnp.where(abs(x) < 1 / 32, x * polynomial((1, -1 / 2, 1 / 3, -1 / 4), x), log(1 + x))
