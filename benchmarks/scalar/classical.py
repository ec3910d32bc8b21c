"""The classical policies on Bernoulli arms, with proven thresholds."""

import numpy as np

from scalar import compiled

UNIFORM, TOP_TWO, TRACKING = range(3)


@compiled
def kl(p, q):
    q = min(max(q, 1e-12), 1 - 1e-12)
    wins = p * np.log(p / q) if p > 0 else 0.0
    return wins + ((1 - p) * np.log((1 - p) / (1 - q)) if p < 1 else 0.0)


@compiled
def evidence(wins, count, leader, arm, xlogx):
    """Z, from a table of x·ln x: counts and wins are whole numbers."""
    a, b, m, n = wins[leader], wins[arm], count[leader], count[arm]
    apart = xlogx[a] + xlogx[m - a] - xlogx[m] + xlogx[b] + xlogx[n - b] - xlogx[n]
    return apart - xlogx[a + b] - xlogx[m + n - a - b] + xlogx[m + n]


@compiled
def newton_step(mean, leader, weights, own, totals):
    ratios = leverage = weighted = 0.0
    for arm in range(len(mean)):
        if arm != leader:
            pooled = (weights[leader] * mean[leader] + weights[arm] * mean[arm]) / (
                weights[leader] + weights[arm]
            )
            of_leader, of_arm = kl(mean[leader], pooled), kl(mean[arm], pooled)
            own[arm] = weights[arm] * of_arm
            totals[arm] = weights[leader] * of_leader + own[arm]
            ratios += of_leader / of_arm
            leverage += of_leader / (of_arm * own[arm])
            weighted += of_leader / (of_arm * own[arm]) * totals[arm]
    target = (np.sqrt(ratios) - ratios + weighted) / leverage
    for arm in range(len(mean)):
        if arm != leader:
            weights[arm] *= min(max(1 + (target - totals[arm]) / own[arm], 0.25), 4)
    weights /= weights.sum()


@compiled
def one_pull_loop(rng, means, rule, xlogx, logs, level, out):
    n_arms = len(means)
    wins, count = np.empty(n_arms, np.int64), np.empty(n_arms, np.int64)
    mean, weights, own, totals = np.empty((4, n_arms))
    for run in range(len(out)):
        for arm in range(n_arms):
            mean[arm] = wins[arm] = rng.random() < means[arm]
        count[:], weights[:], step, leader = 1, 1 / n_arms, n_arms, mean.argmax()
        blocker = turn = 0
        while step < len(logs) - 1:
            # The arm that kept the run going last time usually still does.
            for _ in range(n_arms):
                if (
                    blocker != leader
                    and evidence(wins, count, leader, blocker, xlogx) <= level + logs[step]
                ):
                    break
                blocker = (blocker + 1) % n_arms
            else:
                break
            arm = leader
            if rule == UNIFORM:
                arm, turn = turn, turn + 1 if turn + 1 < n_arms else 0
            elif rule == TOP_TWO and rng.random() < 0.5:
                least = 1e300
                for other in range(n_arms):
                    index = evidence(wins, count, leader, other, xlogx) + logs[count[other]]
                    if index < least and other != leader:
                        arm, least = other, index
            elif rule == TRACKING:
                ties = 0
                for other in range(n_arms):
                    if mean[leader] - mean[other] < 1e-6:
                        ties += 1
                        arm = other if (ties > 1 and rng.random() * ties < 1) or ties == 1 else arm
                if ties == 1:
                    newton_step(mean, leader, weights, own, totals)
                    for other in range(n_arms):
                        if step * weights[other] - count[other] > step * weights[arm] - count[arm]:
                            arm = other
                if count.min() < np.sqrt(step) - n_arms / 2:
                    arm = count.argmin()
            won = rng.random() < means[arm]
            wins[arm] += won
            count[arm] += 1
            mean[arm] = wins[arm] / count[arm]
            if mean[arm] > mean[leader]:
                leader = arm
            elif arm == leader and not won:
                leader = mean.argmax()
            step += 1
        out[run, 0], out[run, 1], out[run, 2] = leader, step, step


def one_pull(rule):
    def factory(bandit, delta, sample_cost, horizon):
        logs = np.log(np.arange(horizon).clip(1))
        xlogx, level = logs * np.arange(horizon), np.log(2 * (bandit.n_arms - 1) / delta)
        return lambda rng, out: one_pull_loop(rng, bandit.means, rule, xlogx, logs, level, out)

    return factory


@compiled
def kl_upper(p, level, last):
    """Newton's method, warm from the last answer."""
    if p == 1:
        return 1.0
    q = last if p < last < 1 else min(p + np.sqrt(level / 2), (1 + p) / 2)
    for _ in range(30):
        change = (kl(p, q) - level) * q * (1 - q) / (q - p)
        q = min(q - change, 1 - (1 - q) / 100)
        if abs(change) < 0.02 * min(q - p, 1 - q) or q > 1 - 1e-9:
            break
    return q


@compiled
def kllucb_loop(rng, means, levels, out):
    n_arms = len(means)
    wins, count = np.empty(n_arms), np.empty(n_arms, np.int64)
    mean, upper = np.empty(n_arms), np.empty(n_arms)
    for run in range(len(out)):
        for arm in range(n_arms):
            count[arm] = 1
            mean[arm] = wins[arm] = rng.random() < means[arm]
            upper[arm] = kl_upper(mean[arm], levels[1], 1.0)
        rounds, leader = 1, 0
        while rounds < len(levels) - 1:
            leader, challenger, threat = mean.argmax(), 0, -1.0
            for arm in range(n_arms):
                if upper[arm] > threat and arm != leader:
                    challenger, threat = arm, upper[arm]
            # One divergence says whether the leader's lower bound is above the threat.
            if threat < mean[leader] and kl(mean[leader], threat) > levels[count[leader]]:
                break
            for arm in (leader, challenger):
                wins[arm] += rng.random() < means[arm]
                count[arm] += 1
                mean[arm] = wins[arm] / count[arm]
                upper[arm] = kl_upper(mean[arm], levels[count[arm]], upper[arm])
            rounds += 1
        out[run, 0], out[run, 1], out[run, 2] = leader, rounds, n_arms + 2 * (rounds - 1)


def kllucb(bandit, delta, sample_cost, horizon):
    counts = np.arange(horizon).clip(1)
    levels = np.log(2 * bandit.n_arms * counts**2.0 / delta) / counts
    return lambda rng, out: kllucb_loop(rng, bandit.means, levels, out)
