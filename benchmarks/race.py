"""What `Race` needs and how often it errs, at δ = 0.05. Nothing here is timed but `totals`."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gmean
from speed import seconds

import jaxbai as jb

DELTA = 0.05


def leaderboards(path):
    """The share of all evaluations, on a wide table with a `task` column and on made-up ones."""
    rng, tables = np.random.default_rng(1), {}
    if path:
        tables[path] = pd.read_csv(path)
    for arms, tasks, skills, difficulties in [
        (40, 164, 1.2, 2),
        (50, 800, 0.7, 2),
        (8, 5000, 0.2, 1),
    ]:
        chance = expit(rng.normal(0, skills, arms) - rng.normal(0, difficulties, (tasks, 1)))
        tables[f"0/1, {arms} × {tasks}"] = (rng.random((tasks, arms)) < chance).astype(float)
    scores = (
        rng.normal(0.6, 0.03, 20) + rng.normal(0, 0.15, (300, 1)) + rng.normal(0, 0.08, (300, 20))
    )
    tables["graded, 20 × 300"] = scores.clip(0, 1)
    for name, table in tables.items():
        frame = table if name == path else pd.DataFrame(table).rename_axis("task").reset_index()
        bandit = jb.Empirical.from_frame(frame, task="task", rewards=jb.Bounded(0, 1))
        everything = bandit.n_arms * bandit.n_tasks
        for epsilon, seeds in ((0, 20_000), (1e-4, 4000), (0.01, 4000), (0.05, 4000)):
            result = jb.run(jb.Race(), bandit, delta=DELTA, epsilon=epsilon, seeds=seeds)
            share, wrong = result.samples.mean() / everything, 1 - result.correct.mean()
            print(f"{name}, ε = {epsilon}: share {share:.4f}, wrong {wrong:.4f}", flush=True)


class Arms(jb.Bandit):
    """Gaussian noise, of which the arms share the fraction `shared` of the variance."""

    means: jb.Array = jb.field(per_arm=True)
    sigma: jb.Array = jb.field(per_arm=True)
    shared: float = 0.0
    rewards = jb.GaussianNoise()

    def sample(self, state, round, rng):
        own = jnp.sqrt(1 - self.shared) * rng.normal(self.means.shape)
        return state, self.means + self.sigma * (jnp.sqrt(self.shared) * rng.normal() + own)


def lost_the_best(policy, bandit, steps, seeds, **settings):
    """The share of runs that rule out arm 0, which is best by next to nothing, within `steps`."""
    shortlist = {"kept": lambda problem, state, clock: policy.plausible(state)[0]}
    cap = steps * (bandit.n_arms if policy.batch is None else policy.batch)
    result = jb.run(
        policy, bandit, delta=DELTA, seeds=seeds, max_samples=cap, keep=shortlist, **settings
    )
    return (~result.kept["kept"] | result.stopped & ~result.correct).mean(-1)


def ties(_):
    for arms in (2, 10, 100, 1000):
        lead, seeds = 1e-6 * (np.arange(arms) == 0), min(10_000, 1_500_000 // arms)
        cases = {
            "0/1": (jb.Race(), jb.Bernoulli(0.5 + lead), {}),
            "rare 0/1": (jb.Race(), jb.Bernoulli(0.02 + lead), {}),
            "known σ": (jb.Race(), jb.Gaussian(lead), {}),
            "unknown σ, shared effect": (jb.Race(), Arms(lead, [100.0], 0.9999), {}),
        }
        if arms <= 100:
            cases["totals"] = (jb.Race(10_000), jb.Bernoulli(0.03 + lead), {})
        for name, (policy, bandit, settings) in cases.items():
            steps, runs = (3000, seeds) if policy.batch is None else (300, seeds // 4)
            lost = lost_the_best(policy, bandit, steps, runs, **settings)
            print(f"K = {arms}, {name}: {lost:.4f} of {runs:,} runs", flush=True)


def coverage(_):
    """Live, at near ties: how often the shortlist or an interval is wrong at any step."""
    rng, means, runs = np.random.default_rng(0), np.array([1e-6, 0, 0]), 200
    for noise in (jb.Bounded(0, 1), jb.GaussianNoise(1.0), jb.GaussianNoise()):
        missed = 0
        for seed in range(runs):
            race, held = jb.Experiment(jb.Race(), 3, noise, delta=DELTA, seed=seed), True
            while held and not race.done and (pulls := race.ask())[0].round <= 60:
                draws = rng.random(3) < 0.5 + means if noise.bounded else rng.normal(means)
                race.tell({pull.id: draws[pull.arm] for pull in pulls})
                now = race.conclusion()
                truth = (means - means[now.leader])[now.table.index]
                held = (
                    0 in now.plausible
                    and pd.Series(truth, now.table.index)
                    .between(now.table["lower"], now.table["upper"])
                    .all()
                )
            missed += not held
        print(f"{noise}: {missed} of {runs} runs", flush=True)


def drift(_):
    """Daily totals whose level drifts, split so that the pooled rates favour the worse arm."""
    rng, wrong, pooled, runs = np.random.default_rng(0), 0, 0, 1000
    for _ in range(runs):
        level = rng.uniform(0.02, 0.3, 30)
        share = np.where(level > 0.16, 0.1, 0.9)  # The better arm gets the bad days.
        visitors = (5000 * np.column_stack([share, 1 - share])).astype(int)
        sales = rng.binomial(visitors, level[:, None] + [1e-6, 0])
        day, page = np.divmod(np.arange(60), 2)
        log = pd.DataFrame({"day": day, "page": page, "n": visitors.ravel(), "x": sales.ravel()})
        columns = {"arm": "page", "reward": "x", "count": "n", "batch": "day", "totals": "keep"}
        wrong += jb.analyze(log, **columns, rewards=jb.Bounded(0, 1), delta=DELTA).best == 1
        pooled += np.argmax(sales.sum(0) / visitors.sum(0))
    print(
        f"of {runs:,} logs, {wrong} name the worse arm, which the pooled rates favour in {pooled}"
    )


def variance(_):
    """Pulls against `KimNelson`, whose indifference zone is epsilon, at correlation 0 and 0.8."""
    rng, rows = np.random.default_rng(0), []
    for arms in (10, 100):
        ones, spread = np.ones(arms), rng.normal(0, 0.5, arms)
        cases = [
            (name, means, sigma, epsilon)
            for epsilon in (0.1, 0.02)
            for name, means, sigma in [
                ("0.25 apart", -0.25 * np.arange(arms), ones),
                ("normal means", spread, ones),
                ("unequal σ", spread, np.geomspace(0.5, 2, arms)),
            ]
        ]
        cases.append(("all ε behind", -0.1001 * (np.arange(arms) > 0), ones, 0.1))
        for name, means, sigma, epsilon in cases:
            bandit, settings = Arms(means, sigma, [0.0, 0.8]), {"epsilon": epsilon, "seeds": 200}
            ours, theirs = (
                jb.run(policy, bandit, delta=DELTA, **settings)
                for policy in (jb.Race(), jb.KimNelson(epsilon))
            )
            gain, wrong = theirs.samples.mean(-1) / ours.samples.mean(-1), 1 - ours.correct.mean()
            rows += [(name, epsilon, value) for value in gain]
            print(f"K = {arms}, {name}, ε = {epsilon}: {gain.round(2)}, wrong {wrong:.3f}")
    table = pd.DataFrame(rows, columns=["case", "epsilon", "gain"])
    print(table.groupby(["epsilon", "case"])["gain"].agg(gmean).round(2))
    print(f"geometric mean: {gmean(table['gain'][table['case'] != 'all ε behind']):.2f}")
    print(f"with all ε behind, of all {len(table)}: {gmean(table['gain']):.2f}")


SHAPES = {  # each of mean 0
    "Student t, 3 degrees": lambda z, u, key: jax.random.t(key(), 3.0, z.shape),
    "exponential": lambda z, u, key: -jnp.log(u) - 1,
    "lognormal": lambda z, u, key: (jnp.exp(z) - np.exp(0.5)) / 2.16,
    "2% spikes of 50σ": lambda z, u, key: z + 50 * (u < 0.02) - 1,
}


class Skewed(jb.Bandit):
    means = np.array([1e-6, 0.0])
    rewards = jb.GaussianNoise()
    shape: str = jb.field(static=True)
    arms: jb.Array = jb.field(per_arm=True)  # those with this noise; the others' is Gaussian

    def sample(self, state, round, rng):
        z = rng.normal(2)
        return state, jnp.where(self.arms > 0, SHAPES[self.shape](z, rng.uniform(2), rng.key), z)


def skew(_):
    for shape in SHAPES:
        bandit = Skewed(shape, [[1, 0], [1, 1]])
        alone, both = lost_the_best(jb.Race(), bandit, 3000, 500 if "t," in shape else 4000)
        print(f"{shape}: {alone:.3f} in the best arm alone, {both:.3f} in both", flush=True)


def totals(_):
    cases = [
        ([0.033, 0.03, 0.03, 0.029], 20_000),
        ([0.036, 0.03, 0.031, 0.028, 0.033], 10_000),
        ([0.11, 0.1], 2000),
        ([3e-4, 2e-4], 100_000),
    ]
    settings = {"delta": DELTA, "max_samples": 10**8}
    for means, batch in cases:
        result = jb.run(jb.Race(batch), jb.Bernoulli(means), seeds=10_000, **settings)
        print(
            f"{means}: {result.samples.mean():,.0f} visitors, wrong {1 - result.correct.mean():.4f}"
        )
    bandit, each = jb.Bernoulli(cases[0][0]), []
    for policy, seeds in ((jb.Race(20_000), 10_000), (jb.Batched(jb.Betting(), 20_000), 256)):
        times = [
            seconds(lambda p=policy, n=seeds: jb.run(p, bandit, seeds=n, **settings))[0]
            for _ in "ab"
        ]
        each.append(times[1] / seeds)
        print(f"{policy}: {seeds:,} tests in {times[1]:.2f} s, or {times[0]:.2f} s from cold")
    print(f"Race simulates {each[1] / each[0]:,.0f} times sooner")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (leaderboards, ties, coverage, drift, variance, skew, totals)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--table", help="for leaderboards: a CSV file with a column a model")
    options = parser.parse_args()
    parts[options.part](options.table)
