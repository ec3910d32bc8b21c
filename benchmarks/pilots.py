"""Fit a pilot and then run: the error overall, and the cost against knowing the true model."""

import numpy as np
import pandas as pd

import jaxbai as jb

MEANS = np.array([[2.0, 1.5, 1.0, 0.5, 0.0], [0.2, 0, 0, 0, 0]])  # the second is a near tie
MODELS = [(10.0, 1.0, 0.0), (10.0, 1.0, 0.01), (3.0, 0.5, 0.0), (1.0, 0.0, 0.0)]
PILOTS, DELTA = 60, 0.05

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for sigma, decay, floor in MODELS:
        bandit = jb.Gaussian(MEANS[:, None], sigma, decay, floor)
        known = jb.run(jb.PacedElimination(), bandit, delta=DELTA, seeds=2000).cost[0].mean()
        for pulls in (30, 300, 3000):
            round, arm = np.divmod(np.arange(pulls) + 5, 5)
            spread = sigma * np.sqrt(round**-decay + floor)
            logs = (
                pd.DataFrame({"a": arm, "t": round, "x": rng.normal(MEANS[0, arm], spread)})
                for _ in range(PILOTS)
            )
            fits = [jb.GaussianNoise.fit(log, arm="a", reward="x", round="t") for log in logs]
            names = ("sigma", "decay", "floor")
            assume = jb.GaussianNoise(*([getattr(fit, name) for fit in fits] for name in names))
            seeds = np.arange(PILOTS * 50).reshape(PILOTS, -1)
            result = jb.run(jb.PacedElimination(), bandit, delta=DELTA, seeds=seeds, assume=assume)
            ratio = np.median(result.cost[0].mean(-1)) / known
            wrong = (1 - result.correct.mean((1, 2))).round(4)
            print(
                f"{sigma, decay, floor}, {pulls} pulls: cost × {ratio:.2f}, wrong {wrong}",
                flush=True,
            )
