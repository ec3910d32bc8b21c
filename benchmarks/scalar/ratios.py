"""Ratios of Bernoulli rewards and costs."""

import numpy as np

from jaxbai.policies.ratio.wealth import CELLS, IDLE_WEIGHT
from scalar import compiled


@compiled
def genie_loop(rng, rewards, costs, quota, out):
    for run in range(len(out)):
        best, lead = 0, -1.0
        for arm in range(len(rewards)):
            reward = cost = 0
            for _ in range(quota[arm]):
                reward += rng.random() < rewards[arm]
                cost += rng.random() < costs[arm]
            ratio = reward / (cost + 1e-9)
            if ratio > lead:
                best, lead = arm, ratio
        out[run, 0], out[run, 1], out[run, 2] = best, quota.max(), quota.sum()


def genie(bandit, delta, sample_cost, horizon):
    quota = np.ceil(np.log(2 * bandit.n_arms / delta) / (2 * bandit.xi**2)).astype(int)
    return lambda rng, out: genie_loop(rng, bandit.reward.means, bandit.cost.means, quota, out)


@compiled
def slack(total, step, fixed, scale, by_variance):
    if by_variance:  # For 0s and 1s, the sum is also the sum of squares.
        return fixed[step] + np.sqrt(total * (step + 1 - total) * scale[step])
    return fixed[step]


@compiled
def seug_loop(rng, rewards, costs, fixed, scale, by_variance, out):
    n_arms = len(rewards)
    reward, cost, name = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms, np.int32)
    for run in range(len(out)):
        for arm in range(n_arms):
            reward[arm], cost[arm], name[arm] = 0.0, 0.0, arm
        active, step, samples = n_arms, 0, 0
        while active > 1 and step < len(fixed):
            top, bottom = 0.0, 1.0
            for arm in range(active):
                reward[arm] += rng.random() < rewards[name[arm]]
                cost[arm] += rng.random() < costs[name[arm]]
                if reward[arm] * bottom > top * cost[arm]:
                    top, bottom = reward[arm], cost[arm]
            samples += active
            top -= slack(top, step, fixed, scale, by_variance)
            bottom += slack(bottom, step, fixed, scale, by_variance)
            arm = 0
            while top > 0 and arm < active:
                most = reward[arm] + slack(reward[arm], step, fixed, scale, by_variance)
                least = cost[arm] - slack(cost[arm], step, fixed, scale, by_variance)
                if top * least > most * bottom:
                    active -= 1
                    reward[arm], cost[arm], name[arm] = reward[active], cost[active], name[active]
                else:
                    arm += 1
            step += 1
        out[run, 0], out[run, 1], out[run, 2] = name[0], step, samples


def seug(bandit, delta, sample_cost, horizon, by_variance=False):
    steps = np.arange(1.0, horizon + 1)
    scale = 4 * np.log(2 * bandit.n_arms / delta) / np.maximum(steps - 1, 1e-9)
    fixed = (
        7 / 6 * scale * steps
        if by_variance
        else np.sqrt(2 * steps * np.log(4 * bandit.n_arms / delta))
    )
    means = bandit.reward.means, bandit.cost.means
    return lambda rng, out: seug_loop(rng, *means, fixed, scale, by_variance, out)


def seugv(bandit, delta, sample_cost, horizon):
    return seug(bandit, delta, sample_cost, horizon, by_variance=True)


@compiled
def wealth(wins, losses, both, odds):
    """The floor on the wealth from betting on Z = odds·win − loss, for counts of 0s and 1s."""
    total, count = odds * wins - losses, wins + losses - both
    if total <= 1:
        return IDLE_WEIGHT
    payout = (odds * (odds * wins - 2 * both) + losses + total) / (total + count)
    losses = max(count * payout - total, 0) / (1 + payout)
    wins = count - losses
    stake = (total - 1) / (payout * (count + 1))
    up, down = payout / (1 + stake * payout), 1 / (1 - stake)
    reach = min(np.sqrt(3 / (wins * up**2 + (losses + 1) * down**2)), stake, 1 - stake)
    up, down = (reach * up) ** 2, (reach * down) ** 2
    growth = wins * (np.log(1 + stake * payout) - up * (1 / 6 + 0.1402 * up))
    growth += losses * (np.log(1 - stake) - down * (1 / 6 + 0.1402 * down))
    return IDLE_WEIGHT + (1 - IDLE_WEIGHT) * np.exp(min(growth, 200)) * reach / np.sqrt(stake)


@compiled
def beats(leader, rival, needed, cell):
    """The cell that fails the test, starting from the one that failed last; -1 if none does."""
    low = rival[0] / max(rival[0] + rival[1], 1)
    width = (leader[0] / max(leader[0] + leader[1], 1) - low) / CELLS
    for _ in range(CELLS + 2):
        above = below = IDLE_WEIGHT
        if cell <= CELLS:
            top = low + cell * width
            above = wealth(leader[0], leader[1], leader[2], (1 - top) / max(top, 1e-14))
        if cell > 0:
            bottom = low + (cell - 1) * width
            below = wealth(rival[1], rival[0], rival[2], bottom / max(1 - bottom, 1e-14))
        if above * below <= needed:
            return cell
        cell = (cell + 1) % (CELLS + 2)
    return -1


@compiled
def betting_loop(rng, rewards, costs, needed, out):
    n_arms = len(rewards)
    sums, share, variance = np.empty((n_arms, 3)), np.empty(n_arms), np.empty(n_arms)
    beaten, cells = np.empty(n_arms, np.bool_), np.empty(n_arms, np.int64)
    for run in range(len(out)):
        sums[:], beaten[:], cells[:], step, leader, rival = 0, False, CELLS // 2, 0, 0, 0
        while True:
            arm = step
            if step >= n_arms:
                leader, rival, closest = share.argmax(), -1, 1e300
                for other in range(n_arms):
                    if other != leader and not beaten[other]:
                        distance = (share[leader] - share[other]) ** 2 / (
                            variance[leader] + variance[other]
                        )
                        if distance < closest:
                            rival, closest = other, distance
                if rival < 0:
                    break
                u = rng.random()
                arm = (
                    leader
                    if (1 - u) * (variance[leader] + variance[rival]) < variance[leader]
                    else rival
                )
                arm = int(64 * u * n_arms) if u < 1 / 64 else arm
            reward, cost = rng.random() < rewards[arm], rng.random() < costs[arm]
            sums[arm, 0] += reward
            sums[arm, 1] += cost
            sums[arm, 2] += reward & cost
            r, c, both = sums[arm, 0], sums[arm, 1], sums[arm, 2]
            share[arm] = x = (r + 0.5) / (r + c + 1)
            variance[arm] = ((1 - x) * ((1 - x) * r - 2 * x * both) + x * x * c + 4) / (
                r + c + 1
            ) ** 2
            if step >= n_arms:
                cells[rival] = beats(sums[leader], sums[rival], needed, cells[rival])
                beaten[rival] = cells[rival] < 0
            step += 1
        out[run, 0], out[run, 1], out[run, 2] = leader, step, step


def betting(bandit, delta, sample_cost, horizon):
    needed = (bandit.n_arms - 1) / delta
    return lambda rng, out: betting_loop(rng, bandit.reward.means, bandit.cost.means, needed, out)
