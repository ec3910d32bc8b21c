"""WTCS, whose settings decide its error. Cost and error are formulas, so the search is exact."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from jaxbai.bounds.decaying import argmax_error, average_spread
from jaxbai.core.checks import require
from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.policies import WTCS
from jaxbai.tuning.prior import Prior

_NEVER = MAX_COUNT // 2
_POINTS = 256


class ErrorConstraint:
    """Whether WTCS errs at most δ of the time when every other arm is `gap` below the best."""

    def __init__(self, prior: Prior) -> None:
        assert isinstance(prior.policy, WTCS)
        gap, bandit, problem = prior.policy.gap, prior.bandit, prior.job.setup.problem
        require(
            gap <= bandit.gap.min() * (1 + 1e-9),
            f"WTCS is told a gap of {gap:g}, above the prior's smallest, {bandit.gap.min():g}: "
            "its guarantee would not hold there",
        )
        # The error is not monotone in an arm's sigma, so no one profile stands for the prior.
        delta, batch = float(problem.delta.min()), bandit.gap.shape
        sigma = np.broadcast_to(np.sort(bandit.sigma), (*batch, bandit.n_arms))
        decays = np.broadcast_to(bandit.decay, batch).ravel()
        sigma = sigma.reshape(len(decays), -1)
        widest = cache(partial(_widest_spread, delta=delta))

        # Spreads fall with decay, so an instance binds only if it is the tightest so far.
        binding: dict[float, float] = {}
        tightest = np.inf
        for index in np.lexsort((-np.hypot(*sigma[:, -2:].T), decays)):
            largest = sigma[index, -1]
            profile, scale = sigma[index] / largest, float(gap / largest)
            if profile[0] == 1 or not _is_safe(tightest / scale * profile, delta):
                limit = scale * widest(tuple(profile))
                if limit < tightest:
                    binding[decays[index]] = tightest = limit
        self.decay, self.limit = np.array(list(binding)), np.array(list(binding.values()))

    def __call__(self, wait: HostArray, duration: HostArray) -> HostArray:
        spread = average_spread(wait[..., None], duration[..., None], self.decay)
        return np.asarray((spread <= self.limit).all(-1))


def _worst_error(spreads: HostArray) -> float:
    """The error with these standard errors at a gap of 1, whichever arm is the best."""
    best = np.unique(spreads, return_index=True)[1]
    gaps = (np.arange(len(spreads)) != best[:, None]).astype(float)
    return float(argmax_error(gaps, spreads).max())


def _is_safe(spreads: HostArray, delta: float) -> bool:
    """For sorted standard errors. The union bound settles most cases without an integral."""
    if spreads[-1] == np.inf:
        return False
    union = ndtr(-1 / np.hypot(spreads[-1], spreads[:-1])).sum()
    return union <= delta or _worst_error(spreads) <= delta


def _widest_spread(profile: tuple[float, ...], delta: float) -> float:
    """The largest multiple of `profile` that the arms' standard errors can be, at a gap of 1."""

    def excess(log_spread: float) -> float:
        return float(np.log(_worst_error(np.exp(log_spread) * np.array(profile)) / delta + 1e-300))

    if excess(20) <= 0:  # A guess would do.
        return np.inf
    return float(np.exp(brentq(excess, -5, 20, xtol=1e-10) - 1e-8))


def cheapest_wtcs(prior: Prior, names: tuple[str, ...]) -> tuple[HostArray, pd.DataFrame]:
    """The cheapest safe values of `names`, and the frontier that was searched."""
    safe = ErrorConstraint(prior)
    problem = prior.job.setup.problem
    given_wait, given_duration = prior.given(("wait", "duration"))
    # Where the paper's value varies over the prior, the least is the one that has to be safe.
    wait, duration = np.array([given_wait.min()]), np.array([given_duration.min()])

    def frontier(wait: HostArray, duration: HostArray) -> pd.DataFrame:
        cost = wait + duration * (1 + problem.n_arms * problem.sample_cost.mean())
        cost = np.where(safe(wait, duration), cost, np.inf)
        return pd.DataFrame({"stage": "exact", "wait": wait, "duration": duration, "cost": cost})

    if "wait" not in names:
        history = frontier(wait, _least(lambda n: safe(wait, n), np.ones(1)))
    elif "duration" not in names:
        history = frontier(_least(lambda n: safe(n, duration), np.zeros(1)), duration)
    else:
        low, high = 1.0, _least(lambda n: safe(np.zeros(1), n), np.ones(1))[0]
        scans = []
        while True:
            tried = np.unique(np.concatenate([f(low, high, _POINTS).round() for f in _SPACINGS]))
            scans.append(frontier(_least(partial(safe, duration=tried), 0 * tried), tried))
            if high - low < _POINTS:
                break
            best = int(scans[-1]["cost"].argmin())
            low, high = tried[max(best - 8, 0)], tried[min(best + 8, len(tried) - 1)]
        history = pd.concat(scans).drop_duplicates().sort_values("duration", ignore_index=True)

    best_row = history.loc[history["cost"].idxmin()]
    require(
        best_row["cost"] < np.inf,
        f"no {' and '.join(names)} within the limit on rounds keeps the error at most delta",
    )
    return best_row[list(names)].to_numpy(float), history


_SPACINGS = (np.geomspace, np.linspace)


def _least(holds: Callable[[HostArray], HostArray], low: HostArray) -> HostArray:
    """The least whole number from `low` up for which a monotone condition holds, by bisection."""
    high = np.full_like(low, _NEVER)
    while (low < high).any():
        middle = (low + high) // 2
        enough = holds(middle)
        low, high = (
            np.where(enough, low, np.minimum(middle + 1, high)),
            np.where(enough, middle, high),
        )
    return high
