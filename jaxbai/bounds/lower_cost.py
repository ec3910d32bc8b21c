"""A lower bound on rounds + c·pulls under decreasing variance. docs/proofs.md has the proof."""

import numpy as np
from scipy.special import ndtri, roots_legendre

from jaxbai.bandits import Gaussian
from jaxbai.bounds.characteristic import characteristic_time, kl
from jaxbai.bounds.scope import require_kind, require_noise
from jaxbai.core.checks import broadcast_batches, require
from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import ArrayLike, HostArray


def cost(bandit: Gaussian, delta: ArrayLike = 0.01, sample_cost: ArrayLike = 1.0) -> HostArray:
    """No policy that is δ-correct on every instance expects to cost less, for decay 1 and one σ.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> round(float(jb.bounds.cost(bandit)), 1)
        190.8
    """
    require_kind(bandit, "the bound on cost", Gaussian)
    require_noise(bandit, "the bound on cost", decay=1, floor=0, correlation=0)
    require(bandit.sigma == bandit.sigma[..., :1], "the bound on cost needs one sigma for all arms")
    problem = Problem.of(bandit.n_arms, bandit.rewards, None, delta, 0.0, sample_cost)
    delta, step_cost = np.asarray(problem.delta), bandit.n_arms * np.asarray(problem.sample_cost)
    broadcast_batches(
        {"the bandit": bandit.gap.shape, "delta": delta.shape, "sample_cost": step_cost.shape}
    )
    unit_time = characteristic_time(Gaussian(bandit.values))

    # Integrate, over the chance q of having stopped rightly, the least cost that allows it.
    span = np.maximum(1 - 2 * delta, 0)
    total = np.zeros(())
    for node, weight in zip(*roots_legendre(128), strict=True):
        q = np.minimum(delta + span * (node + 1) / 2, 1 - 1e-16)
        precision = np.maximum(
            (2 * (ndtri(q) - ndtri(delta)) / bandit.gap) ** 2, unit_time * kl(q, delta)
        )
        rounds_sum = precision * np.asarray(bandit.sigma)[..., 0] ** 2 / bandit.n_arms
        total = total + weight / 2 * _least_cost(rounds_sum, step_cost)
    return span * total


def _least_cost(rounds_sum: HostArray, step_cost: HostArray) -> HostArray:
    """The least τ + step_cost·n for which the last n rounds up to τ have this sum."""
    every_round = np.sqrt(2 * rounds_sum + 0.25) - 0.5
    after_waiting = np.sqrt(2 * rounds_sum * (2 * step_cost + 1)) - 0.5
    return np.where(2 * step_cost * every_round < 1, (1 + step_cost) * every_round, after_waiting)
