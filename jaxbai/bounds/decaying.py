"""The decreasing-variance paper's two theorems, and the exact error of WTCS."""

import numpy as np
from scipy.special import log_ndtr

from jaxbai.bandits import Gaussian
from jaxbai.bounds.scope import require_kind, require_noise
from jaxbai.core.checks import as_numbers
from jaxbai.core.job import make_job
from jaxbai.numerics.arrays import ArrayLike, HostArray
from jaxbai.numerics.series import power_sum
from jaxbai.policies.gaussian.pswse import PSWSE
from jaxbai.policies.gaussian.wtcs import WTCS


def wtcs_cost(bandit: Gaussian, delta: ArrayLike = 0.01, sample_cost: ArrayLike = 1.0) -> HostArray:
    """Theorem 1: the cost of WTCS before rounding, t_W·(2 + 1/(Kc)).

    The paper states 3·t_W, which bounds this only where Kc ≥ 1.

    Example:
        >>> round(float(jb.bounds.wtcs_cost(jb.Gaussian([2, 1.5, 1, 0.5, 0], 10.0, 1.0))))
        491
    """
    require_kind(bandit, "wtcs_cost", Gaussian)
    require_noise(bandit, "wtcs_cost", floor=0, correlation=0)
    setup = make_job(policy := WTCS(bandit.gap), bandit, delta, 0.0, sample_cost).setup
    step_cost = bandit.n_arms * setup.problem.sample_cost
    return np.asarray(policy.ideal_wait(setup.problem)) * (2 + 1 / np.asarray(step_cost))


def pswse_cost(
    bandit: Gaussian, delta: ArrayLike = 0.01, sample_cost: ArrayLike = 1.0
) -> HostArray:
    """Theorem 2: T₂ + (c/λ)·(2·T₂ + Σ_{j≥3} T_j), with T_j = (6σ/Δ_j)·√(λ·ln(36Kσ²/(λδΔ_j²))).

    Its constant belongs to a threshold that had to be reconstructed, so it is a curve to compare
    with and no guarantee. It is NaN where σ is so far below a gap that the logarithm is negative.
    """
    require_kind(bandit, "pswse_cost", Gaussian)
    require_noise(bandit, "pswse_cost", decay=1, floor=0, correlation=0)
    setup = make_job(PSWSE(), bandit, delta, 0.0, sample_cost).setup
    assert isinstance(setup.policy, PSWSE)
    problem, period = setup.problem, np.asarray(setup.policy.period)
    noise_to_gap = bandit.sigma.max(-1, keepdims=True) / np.sort(bandit.gaps)[..., 1:]
    level = np.log(36 * bandit.n_arms * noise_to_gap**2 / (period * problem.delta)[..., None])
    gone_by = 6 * noise_to_gap * np.sqrt(period[..., None] * np.where(level > 0, level, np.nan))
    return gone_by[..., 0] + problem.sample_cost / period * (gone_by[..., 0] + gone_by.sum(-1))


def wtcs_error(
    policy: WTCS, bandit: Gaussian, delta: ArrayLike = 0.01, sample_cost: ArrayLike = 1.0
) -> HostArray:
    """The chance that this WTCS names a wrong arm of this bandit.

    Example:
        >>> bandit = jb.Gaussian([2, 1.5, 1, 0.5, 0], 10.0, 1.0)
        >>> f"{jb.bounds.wtcs_error(jb.WTCS(gap=0.5), bandit):.1e}"
        '1.0e-04'
    """
    require_kind(bandit, "wtcs_error", Gaussian)
    require_noise(bandit, "wtcs_error", floor=0, correlation=0)
    if type(policy) is not WTCS:
        raise TypeError(f"policy must be a jb.WTCS; got {policy!r:.80}")
    ready = make_job(policy, bandit, delta, 0.0, sample_cost).setup.policy
    assert isinstance(ready, WTCS)
    spread = average_spread(ready.wait, ready.duration, bandit.decay)
    return argmax_error(bandit.gaps, bandit.sigma * spread[..., None])


def average_spread(wait: ArrayLike, duration: ArrayLike, decay: ArrayLike) -> HostArray:
    """The standard error, in units of sigma, of a plain average over the rounds after a wait."""
    start, count, power = (as_numbers("a setting", x) for x in (wait, duration, decay))
    return np.sqrt(power_sum(start, count, -power)) / np.asarray(count)


def argmax_error(gaps: ArrayLike, spreads: ArrayLike) -> HostArray:
    """The chance that independent Gaussian estimates put the wrong arm first."""
    gaps, spreads = np.broadcast_arrays(gaps, spreads)
    best = gaps.argmin(-1)[..., None]
    is_best = np.arange(gaps.shape[-1]) == best
    best_spread = np.take_along_axis(spreads, best, -1)
    # Integrate over the best arm's estimate, on a grid that also resolves the sharpest rival.
    sharpness = float((best_spread / spreads).max())
    z, width = np.linspace(-38, 9, int(400 * min(sharpness, 500)), retstep=True)
    error = np.zeros(gaps.shape[:-1])
    for points in np.array_split(z, min(len(z), 1 + len(z) * gaps.size // 2**20)):
        leads = (np.multiply.outer(points, best_spread) + gaps) / spreads
        all_below = np.where(is_best, 0, log_ndtr(leads)).sum(-1)
        error -= np.tensordot(np.exp(-(points**2) / 2), np.expm1(all_below), 1)
    return error * width / np.sqrt(2 * np.pi)
