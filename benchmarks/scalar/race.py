"""A race on Bernoulli arms, whose tasks never run out."""

import numpy as np

from scalar import compiled


@compiled
def race_loop(rng, means, needed, out):
    n_arms = len(means)
    total, wealth, squares = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms)
    mean, weight, reward = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms)
    name = np.empty(n_arms, np.int32)
    for run in range(len(out)):
        for arm in range(n_arms):
            total[arm], wealth[arm], squares[arm], mean[arm], name[arm] = 0, 1, 0, means[arm], arm
        active, step, samples, second, least = n_arms, 0, 0, 0.0, 0.0
        while active > 1 and step < 10**6:
            slope = 1 / (0.5 * np.sqrt(least) + 1e-30)
            weights = totals = rewards = 0.0
            for arm in range(active):
                weight[arm] = min(max(1 + (total[arm] - second) * slope, 0), 6) ** 2
                reward[arm] = rng.random() < mean[arm]
                weights += weight[arm]
                totals += weight[arm] * total[arm]
                rewards += weight[arm] * reward[arm]
            richest = 0.0
            for arm in range(active):
                share = 1 / (weights - weight[arm])
                behind = (totals - weights * total[arm]) * share
                difference = (rewards - weights * reward[arm]) * share
                stake = min(max(0.8 * (behind + 1.5) / (squares[arm] + 2.5), 0), 0.9)
                wealth[arm] *= 1 + stake * difference
                squares[arm] += difference * difference
                total[arm] += reward[arm]
                richest = max(richest, wealth[arm])
            samples, step = samples + active, step + 1
            if richest > needed:
                lead, kept = total[:active].max(), 0
                for arm in range(active):
                    if wealth[arm] <= needed or total[arm] == lead:
                        total[kept], wealth[kept] = total[arm], wealth[arm]
                        squares[kept], mean[kept], name[kept] = squares[arm], mean[arm], name[arm]
                        kept += 1
                active = kept
            first, second, least = -1.0, -1.0, 1e300
            for arm in range(active):
                second, first = max(second, min(first, total[arm])), max(first, total[arm])
                least = min(least, squares[arm])
        out[run, 0], out[run, 1], out[run, 2] = name[0], step, samples


def race(bandit, delta, sample_cost, horizon):
    return lambda rng, out: race_loop(rng, bandit.means, 1 / (0.94 * delta), out)
