"""Gaussian arms with a cost on time."""

import numpy as np

from scalar import compiled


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


def parameters(bandit):
    return bandit.means, float(bandit.sigma[0]), float(bandit.decay)


def union_bound_width(n_arms, delta, counts):
    return np.sqrt(2 * np.log(2 * n_arms * counts**2.0 / delta))


def pswse(bandit, delta, sample_cost, horizon):
    means, sigma, decay = parameters(bandit)
    steps = np.arange(1, horizon + 1)
    rounds = steps * max(1, round(sample_cost * len(means)))
    weight = rounds ** float(decay)
    threshold = 2 * sigma * union_bound_width(len(means), delta, steps) * np.sqrt(weight.cumsum())
    spread = sigma * np.sqrt(weight)
    return lambda rng, out: eliminate(rng, means, weight, spread, threshold, rounds, out)


def successive_elimination(bandit, delta, sample_cost, horizon):
    means, sigma, decay = parameters(bandit)
    rounds = np.arange(1, horizon + 1)
    spread = sigma * rounds ** (-decay / 2)
    threshold = 2 * union_bound_width(len(means), delta, rounds) * np.sqrt((spread**2).cumsum())
    drift = np.ones(horizon)
    return lambda rng, out: eliminate(rng, means, drift, spread, threshold, rounds, out)


@compiled
def lucb_loop(rng, means, spread, width_over_count, inverse, out):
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
                mean[arm] = sums[arm] * inverse[count[arm] - 1]
                upper[arm] = mean[arm] + width * np.sqrt(variances[arm])
            rounds += 1
        out[run, 0], out[run, 1], out[run, 2] = leader, rounds, n_arms + 2 * (rounds - 1)


def lucb(bandit, delta, sample_cost, horizon):
    means, sigma, decay = parameters(bandit)
    counts = np.arange(1, horizon + 1)
    spread = sigma * counts ** (-decay / 2)
    width_over_count = union_bound_width(len(means), delta, counts) / counts
    inverse = 1 / counts
    return lambda rng, out: lucb_loop(rng, means, spread, width_over_count, inverse, out)


@compiled
def wtcs_loop(rng, means, spread, last_round, out):
    sums = np.empty(len(means))
    for run in range(len(out)):
        sums[:] = 0
        for noise in spread:
            for arm in range(len(means)):
                sums[arm] += means[arm] + noise * rng.standard_normal()
        out[run, 0], out[run, 1], out[run, 2] = sums.argmax(), last_round, len(spread) * len(means)


def wtcs(bandit, delta, sample_cost, horizon):
    means, sigma, decay = parameters(bandit)
    step_cost = len(means) * sample_cost
    wait = (4 * (sigma / bandit.gap) ** 2 * step_cost * np.log(len(means) / delta)) ** (
        1 / (1 + decay)
    )
    rounds = np.ceil(wait) + np.arange(1, np.ceil(wait / step_cost) + 1)
    spread = sigma * rounds ** (-decay / 2)
    return lambda rng, out: wtcs_loop(rng, means, spread, int(rounds[-1]), out)


@compiled
def paced_loop(rng, means, sigma, weights, roots, intervals, odds, out):
    """It leaves out the appeals, which are rare, and so has less to do than the real policy."""
    n_arms = len(means)
    sums, mean, name = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms, np.int32)
    for run in range(len(out)):
        for arm in range(n_arms):
            sums[arm], mean[arm], name[arm] = 0.0, means[arm], arm
        active, round, samples, total, threshold = n_arms, 0, 0, 0.0, 0.0
        anchor = 3 * weights[intervals[n_arms]]
        while active > 1 and round + intervals[active] < len(weights):
            round += intervals[active]
            weight, spread = weights[round], sigma * roots[round]
            lead, last = -1e300, 1e300
            for arm in range(active):
                sums[arm] += weight * mean[arm] + spread * rng.standard_normal()
                lead, last = max(lead, sums[arm]), min(last, sums[arm])
            samples += active
            total += weight
            if lead - last > threshold:  # The boundary only rises, so an old one is a cheap filter.
                level = np.log(1 + np.sqrt(1 + total / anchor) / odds)
                threshold = 2 * sigma * np.sqrt((total + anchor) * level)
                kept = 0
                for arm in range(active):
                    if sums[arm] >= lead - threshold:
                        sums[kept], mean[kept], name[kept] = sums[arm], mean[arm], name[arm]
                        kept += 1
                active = kept
        out[run, 0], out[run, 1], out[run, 2] = name[0], round, samples


def paced(bandit, delta, sample_cost, horizon):
    means, sigma, decay = parameters(bandit)
    intervals = np.round(1.15 * decay * sample_cost * np.arange(len(means) + 1)).clip(1).astype(int)
    weights, odds = np.arange(horizon) ** decay, 2 * 0.98 * delta / (len(means) - 1)
    roots = np.sqrt(weights)
    return lambda rng, out: paced_loop(rng, means, sigma, weights, roots, intervals, odds, out)
