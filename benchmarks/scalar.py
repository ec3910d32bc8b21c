"""The baseline: one scalar Numba loop a policy, as tight as we can make it.

Each loop skips idle rounds and dropped arms, and reads whatever does not depend on the noise
(logarithms, powers, whole radii) from a table that is made once for all runs.
"""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, nogil=True, error_model="numpy")


@compiled
def eliminate(rng, means, drift, spread, threshold, rounds, out):
    """Step r adds drift[r]·mean + spread[r]·noise to each sum, and drops those far behind."""
    n_arms = len(means)
    sums, mean, name = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms, np.int32)
    for run in range(len(out)):
        for arm in range(n_arms):
            sums[arm], mean[arm], name[arm] = 0.0, means[arm], arm
        active, step, samples = n_arms, 0, 0
        while active > 1 and step < len(rounds):
            lead, last = -1e300, 1e300
            for arm in range(active):
                total = sums[arm] + drift[step] * mean[arm] + spread[step] * rng.standard_normal()
                sums[arm] = total
                lead, last = max(lead, total), min(last, total)
            samples += active
            cut = lead - threshold[step]
            if last < cut:
                kept = 0
                for arm in range(active):
                    if sums[arm] >= cut:
                        sums[kept], mean[kept], name[kept] = sums[arm], mean[arm], name[arm]
                        kept += 1
                active = kept
            step += 1
        out[run, 0], out[run, 1], out[run, 2] = name[0], rounds[step - 1], samples


def union_bound_width(n_arms, delta, counts):
    return np.sqrt(2 * np.log(2 * n_arms * counts**2.0 / delta))


def pswse(means, sigma, decay, delta, sample_cost, horizon):
    steps = np.arange(1, horizon + 1)
    rounds = steps * max(1, round(sample_cost * len(means)))
    weight = rounds ** float(decay)
    threshold = 2 * sigma * union_bound_width(len(means), delta, steps) * np.sqrt(weight.cumsum())
    spread = sigma * np.sqrt(weight)
    return lambda rng, out: eliminate(rng, means, weight, spread, threshold, rounds, out)


def successive_elimination(means, sigma, decay, delta, sample_cost, horizon):
    rounds = np.arange(1, horizon + 1)
    spread = sigma * rounds ** (-decay / 2)
    threshold = 2 * union_bound_width(len(means), delta, rounds) * np.sqrt((spread**2).cumsum())
    drift = np.ones(horizon)
    return lambda rng, out: eliminate(rng, means, drift, spread, threshold, rounds, out)


@compiled
def lucb_loop(rng, means, spread, width_over_count, out):
    n_arms = len(means)
    count = np.empty(n_arms, np.int64)
    sums, variances = np.empty(n_arms), np.empty(n_arms)
    mean, upper = np.empty(n_arms), np.empty(n_arms)
    for run in range(len(out)):
        for arm in range(n_arms):
            count[arm], variances[arm] = 1, spread[0] ** 2
            sums[arm] = mean[arm] = means[arm] + spread[0] * rng.standard_normal()
            upper[arm] = mean[arm] + spread[0] * width_over_count[0]
        rounds, leader = 1, 0
        while rounds < len(spread):
            leader, lead = 0, mean[0]
            for arm in range(1, n_arms):
                if mean[arm] > lead:
                    leader, lead = arm, mean[arm]
            challenger, threat = 0, -1e300
            for arm in range(n_arms):
                if upper[arm] > threat and arm != leader:
                    challenger, threat = arm, upper[arm]
            if 2 * lead - upper[leader] > threat:
                break
            noise = spread[rounds]
            for arm in (leader, challenger):
                sums[arm] += means[arm] + noise * rng.standard_normal()
                variances[arm] += noise * noise
                width = width_over_count[count[arm]]
                count[arm] += 1
                mean[arm] = sums[arm] / count[arm]
                upper[arm] = mean[arm] + width * np.sqrt(variances[arm])
            rounds += 1
        out[run, 0], out[run, 1], out[run, 2] = leader, rounds, n_arms + 2 * (rounds - 1)


def lucb(means, sigma, decay, delta, sample_cost, horizon):
    counts = np.arange(1, horizon + 1)
    spread = sigma * counts ** (-decay / 2)
    width_over_count = union_bound_width(len(means), delta, counts) / counts
    return lambda rng, out: lucb_loop(rng, means, spread, width_over_count, out)
