"""What each policy costs, for docs/choosing.md."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import jaxbai as jb
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

MEANS = np.array([2.0, 1.5, 1.0, 0.5, 0.0])


def column(policies, bandit, measure, bound, **settings):
    table = jb.compare({type(p).__name__: p for p in policies}, bandit, seeds=2000, **settings)
    return pd.concat([table.set_index("policy")[measure], pd.Series({"lower bound": bound})])


def tables():
    bandit = jb.Gaussian(MEANS, 10.0, 1.0)
    policies = [
        jb.PacedElimination(),
        jb.WTCS(0.5),
        jb.PSWSE(),
        jb.LUCB(),
        jb.SuccessiveElimination(),
    ]
    yield {
        f"c = {c}": column(policies, bandit, "cost", jb.bounds.cost(bandit, 0.01, c), sample_cost=c)
        for c in (0.01, 1.0, 100.0)
    }
    policies = [jb.PacedElimination(), jb.TrackAndStop(), jb.TopTwo(), jb.Uniform(), jb.KLLUCB()]
    bandits = {
        "Gaussian": jb.Gaussian(MEANS),
        "Bernoulli near ½": jb.Bernoulli([0.6, 0.5, 0.45, 0.4, 0.3]),
        "rare events": jb.Bernoulli([0.06, 0.03, 0.02, 0.02, 0.01]),
    }
    yield {
        name: column(
            policies + [jb.Betting()] * (name != "Gaussian"),
            bandit,
            "samples",
            jb.bounds.samples(bandit),
        )
        for name, bandit in bandits.items()
    }
    bandits = {name: ratio_bandit(INSTANCES[name]) for name in ("table1", "table2")}
    yield {
        name: column(
            [jb.Betting(), jb.GenieAided(b.xi), jb.SEUGV(), jb.SEUG()],
            b,
            "samples",
            jb.bounds.samples(b),
        )
        for name, b in bandits.items()
    }


def gain_on_random_ratios():
    candidates = np.random.default_rng(2027).uniform(0.05, 0.95, (2, 200, 8))
    bandit = ratio_bandit(candidates[:, ratio_bandit(candidates).xi.min(-1) > 0.02][:, :40])
    seugv, betting = (
        jb.run(p, bandit, delta=0.05, seeds=50).samples.mean(-1) for p in (jb.SEUGV(), jb.Betting())
    )
    gain = seugv / betting
    print(f"SEUGV over Betting on {len(gain)} instances: {gmean(gain):.1f}, least {gain.min():.1f}")


if __name__ == "__main__":
    for columns in tables():
        print(pd.DataFrame(columns).round(), flush=True)
    gain_on_random_ratios()

    print("\nCorrelation over time: cost, error, and the error if it is ignored")
    for correlation in (0.9, 0.99):
        bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], 10.0, 1.0, correlation=correlation)
        told, misled = (
            jb.run(jb.PacedElimination(), bandit, seeds=20_000, assume=noise)
            for noise in (None, jb.GaussianNoise(10.0, 1.0))
        )
        errors = (1 - result.correct.mean() for result in (told, misled))
        print(correlation, round(told.cost.mean()), *(f"{error:.4f}" for error in errors))
