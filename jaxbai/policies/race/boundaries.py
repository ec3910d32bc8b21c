"""Time-uniform bounds on a sum of differences. They serve NumPy and JAX alike.

docs/proofs.md has the arguments. Bounded rewards are on the scale from 0 to 1 here.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Totals
from jaxbai.numerics.arrays import Array, namespace

_USUAL_STAKE = 0.1
# The Gaussian bounds are tightest from a few times these many pulls.
_MIXTURE, _STUDENT_MIXTURE = 10.0, 30.0


class Contrast(NamedTuple):
    """Weighted sums over steps, in which one arm is compared with another or with an average.

    Attributes:
        difference: Of the differences between their means.
        variation: Of what the noise model takes for those differences' variance.
        weight: Of the weights, which count pairs of pulls.
    """

    difference: Array
    variation: Array
    weight: Array


def pair_contrast(
    problem: Problem, first: Totals, second: Totals, arms: tuple[Any, Any], step: Array
) -> Contrast:
    """What a step adds to the contrast of two `arms`, which gave these totals."""
    xp = namespace(first, second)
    difference, weight = first.mean - second.mean, xp.minimum(first.count, second.count) * 1.0
    variation = difference**2 * problem.rewards.bounded
    for totals, arm in zip((first, second), arms, strict=True):
        variation += variance_of_a_share(problem, totals, arm, weight)
    if not problem.rewards.has_sigma:
        variation = difference**2
    elif problem.rewards.bounded and problem.n_tasks is not None:
        variation *= (problem.n_tasks / xp.maximum(problem.n_tasks - step, 1)) ** 2
    return Contrast(weight * difference, weight * variation, weight)


def variance_of_a_share(problem: Problem, totals: Totals, arm: Any, shares: Array) -> Array:
    """The variance of the mean of one share, when an arm's pulls are dealt into so many."""
    xp, noise = namespace(totals), problem.rewards
    each = xp.maximum(totals.count / xp.maximum(shares, 1), 1)
    if noise.bounded or not noise.has_sigma:
        return totals.variance / xp.floor(each)
    return (noise.sigma if len(noise.sigma) == 1 else noise.sigma[arm]) ** 2 / each


def radius(problem: Problem, contrast: Contrast, log_alpha: Array) -> Array:
    """How far the mean difference is ever above the true one, but for a chance of alpha."""
    xp, noise = namespace(contrast, log_alpha), problem.rewards
    weight = xp.maximum(contrast.weight, 1)
    if noise.bounded:
        unseen = 1.0 if problem.n_tasks is None else xp.maximum(1 - weight / problem.n_tasks, 1e-9)
        bound = _bernstein_boundary(contrast.variation * unseen**2, log_alpha, unseen) / weight
        # The tasks that are left can move the mean only so far.
        most = unseen * (1 + contrast.difference / weight)
        return xp.where(contrast.weight > 0, xp.minimum(bound, most), 1.0)
    if noise.has_sigma:
        log_odds = log_alpha + np.log(2)
        level = xp.log(xp.exp(log_odds) + xp.sqrt(1 + weight / _MIXTURE)) - log_odds
        bound = xp.sqrt(
            2 * (1 + _MIXTURE / weight) * level / weight * (contrast.variation / weight)
        )
    else:
        bound = _student_radius(contrast._replace(weight=weight), log_alpha)
    return xp.where(contrast.weight > 0, bound, np.inf)


def _bernstein_boundary(variation: Array, log_alpha: Array, stake_scale: Array | float) -> Array:
    """From a mixture over all stakes in (0, 1), of which only those near the best are counted."""
    xp = namespace(variation, log_alpha)
    level = 2 - log_alpha
    odds = xp.sqrt(2 * level / (variation + 0.1))
    stake, rest = odds / (1 + odds), 1 / (1 + odds)
    reach = xp.minimum(stake * xp.sqrt(3 / xp.maximum(level, 3)), 0.8 * rest)
    # ψ(λ) = −ln(1 − λ) − λ, or where that would cancel, a bound on it.
    psi = xp.where(stake > 0.05, -xp.log(rest) - stake, stake**2 * (1 / 2 + stake / (3 * rest)))
    psi -= xp.log1p(-((reach / rest) ** 2)) / 12
    mass = np.sqrt(np.e) * reach * stake_scale * _stake_density(stake * stake_scale)
    return (psi * variation - log_alpha - xp.log(mass)) / stake


def _stake_density(stake: Array) -> Array:
    """The prior: mostly near a tenth, which suits lifts of 5 to 50%, but with no least stake."""
    xp = namespace(stake)
    return 0.6 * xp.exp(-stake / _USUAL_STAKE) / _USUAL_STAKE + 0.4 / (2 * xp.sqrt(stake))


def _student_radius(contrast: Contrast, log_alpha: Array) -> Array:
    """From Lai's mixture for Gaussians of unknown variance."""
    xp, n = namespace(contrast, log_alpha), contrast.weight
    second_moment = contrast.variation / n
    # The last term covers what rounding may have cancelled.
    variance = xp.maximum(second_moment - (contrast.difference / n) ** 2, 0) + 1e-6 * second_moment
    log_odds = log_alpha + np.log(2) - xp.log1p(xp.exp(log_alpha))
    explained = -xp.expm1((2 * log_odds - xp.log1p(n / _STUDENT_MIXTURE)) / n)
    explained *= 1 + _STUDENT_MIXTURE / n
    bound = xp.sqrt(variance * explained / xp.maximum(1 - explained, 1e-6))
    return xp.where(explained < 1 - 1e-6, bound, np.inf)
