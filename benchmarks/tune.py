"""`tuning.tune` beside an exhaustive search: how good its answer is, and how long each takes."""

import argparse
import resource
import time

import numpy as np

import jaxbai as jb
from jaxbai import tuning

DEFAULT = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)


def timed(function):
    began = time.perf_counter()
    return function(), time.perf_counter() - began


def random_problem(rng):
    """σ/Δ from 2 to 2,000, c from 0.01 to 100, K from 2 to 50; a third are priors."""
    while True:
        arms = int(rng.choice([2, 3, 8, 20, 50]))
        sigma, cost = np.exp(rng.uniform(np.log([2, 0.01]), np.log([2000, 100])))
        decay = float(rng.choice([0, 0.5, 1, 1, 2]))
        gaps = np.append(0, 1 + np.append(0, rng.exponential(3, arms - 2)))
        scale = np.geomspace(1, 10, 8)[:, None] if rng.random() < 1 / 3 else 1
        # Leave out what no cap on pulls would let finish.
        if (200 * sigma**2) ** (1 / (1 + decay)) * arms < 2e6:
            return jb.Gaussian(-gaps * scale, sigma, decay), cost


def score(policy, bandit, cost, runs):
    """The mean cost on noise that neither search has seen."""
    seeds = np.arange(runs // np.size(bandit.gap) * np.size(bandit.gap)).reshape(
        *np.shape(bandit.gap), -1
    )
    return jb.run(policy, bandit, sample_cost=cost, seeds=seeds, key=1).cost.mean()


def exhaustive(policy, bandit, cost, points, seeds, zooms=0):
    """A grid over all sensible settings, and then `zooms` finer ones around its best."""
    horizon = 1.5 * jb.run(policy, bandit, sample_cost=cost, seeds=100).rounds.mean()
    name, whole, low, high = (
        ("period", True, 1, horizon) if isinstance(policy, jb.PSWSE) else ("pace", False, 0.01, 10)
    )
    first, last = 0, horizon
    for _ in range(zooms + 1):
        values, waits = np.geomspace(low, high, points), np.linspace(first, last, points).round()
        over = {name: values.round() if whole else values, "wait": waits}
        found = tuning.grid(policy, bandit, over, sample_cost=cost, seeds=seeds)
        i, j = np.unravel_index(found.costs.argmin(), found.costs.shape)
        low, high = values[max(i - 2, 0)], values[min(i + 2, points - 1)]
        first, last = waits[max(j - 2, 0)], waits[min(j + 2, points - 1)]
    return found.policy


def quality(policy, problems, key):
    rng, ratios = np.random.default_rng(key), []
    for _ in range(problems):
        bandit, cost = random_problem(rng)
        tuned, seconds = timed(lambda b=bandit, c=cost: tuning.tune(policy, b, sample_cost=c))
        pulls = jb.run(tuned.policy, bandit, sample_cost=cost, seeds=100).samples.mean()
        seeds = int(np.clip(1e7 / pulls, 100, 2000))
        best = exhaustive(policy, bandit, cost, 12, seeds, zooms=1)
        ratios.append(
            np.divide(*(score(p, bandit, cost, 40 * seeds) for p in (tuned.policy, best)))
        )
        print(
            f"K={bandit.n_arms:<2} σ/Δ={bandit.sigma[0]:<6.0f} p={bandit.decay:<3} c={cost:<7.2g} "
            f"instances={np.size(bandit.gap)} {seconds:4.1f} s  {ratios[-1]:.3f}  "
            f"{tuned.policy} {best}"
        )
    print(f"tuned over the grid's best: worst {max(ratios):.3f}, mean {np.mean(ratios):.3f}")


def speed():
    _, first = timed(lambda: tuning.tune(jb.PSWSE(), DEFAULT))
    tuned, warm = timed(lambda: tuning.tune(jb.PSWSE(), DEFAULT))
    print(f"default tune: first call {first:.1f} s, warm {warm:.2f} s")

    rng = np.random.default_rng(0)
    means = np.cumsum(rng.uniform(0.2, 2, (10_000, 5)), axis=1)
    _, seconds = timed(lambda: tuning.tune(jb.PSWSE(), jb.Gaussian(means, 10.0, 1.0)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"prior of 10,000 instances: {seconds:.1f} s, peak memory {peak:.2f} GB")

    target = 1.002 * score(tuned.policy, DEFAULT, 1.0, 100_000)
    for points in (4, 6, 8, 12, 16, 24, 32):
        exhaustive(jb.PSWSE(), DEFAULT, 1.0, points, 2000)
        best, seconds = timed(lambda n=points: exhaustive(jb.PSWSE(), DEFAULT, 1.0, n, 2000))
        equal = score(best, DEFAULT, 1.0, 100_000) <= target
        print(f"{points}×{points} grid: {seconds / warm:.2f} times the warm tune; as good: {equal}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "PSWSE", "PacedElimination"])
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--key", type=int, default=0, help="picks the random problems")
    options = parser.parse_args()
    if options.part == "speed":
        speed()
    else:
        quality(getattr(jb, options.part)(), options.problems, options.key)
