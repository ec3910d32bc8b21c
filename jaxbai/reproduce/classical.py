"""The classical policies on Garivier and Kaufmann's two Bernoulli instances."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbai import bounds, plots
from jaxbai.bandits import Bernoulli
from jaxbai.classical import KLLUCB, TopTwo, TrackAndStop, Uniform
from jaxbai.core.policy import Policy
from jaxbai.policies import Betting, PacedElimination
from jaxbai.reproduce.figures import curve, panels, save
from jaxbai.reproduce.tables import gather, write_table
from jaxbai.simulation.run import run

SEEDS = 10_000
DELTAS = np.array([0.1, 0.01, 0.001])
# The mean pulls that they published, with the heuristic threshold at δ = 0.1.
PUBLISHED = {
    (0.5, 0.45, 0.43, 0.4): {"TrackAndStop": 4052, "KLLUCB": 8437},
    (0.3, 0.21, 0.2, 0.19, 0.18): {"TrackAndStop": 1406, "KLLUCB": 2716},
}


def _rows(means: tuple[float, ...], threshold: str, policy: Policy, seeds: int) -> pd.DataFrame:
    name, bandit = type(policy).__name__, Bernoulli(means)
    rows = run(policy, bandit, delta=DELTAS, seeds=seeds, progress=False).summary()
    published = PUBLISHED[means].get(name, np.nan) if threshold == "heuristic" else np.nan
    setting = pd.DataFrame(
        {"means": " ".join(map(str, means)), "threshold": threshold, "policy": name}, rows.index
    )
    return setting.join(rows).assign(
        published=np.where(DELTAS == 0.1, published, np.nan),
        lower_bound=bounds.samples(bandit, DELTAS),
    )


def reproduce(out: Path, seeds: int = SEEDS) -> list[Path]:
    jobs = []
    for means in PUBLISHED:
        for threshold in ("proven", "heuristic"):
            for kind in (TrackAndStop, TopTwo, KLLUCB, Uniform):
                jobs.append(partial(_rows, means, threshold, kind(threshold), seeds))
        # A pull of Betting takes far longer to simulate, and it has no published figure to match.
        jobs.append(partial(_rows, means, "proven", Betting(), max(1, seeds // 10)))
        jobs.append(partial(_rows, means, "proven", PacedElimination(), seeds))
    table = gather(jobs, "classical")

    figure, axes = panels(2, 2, "The classical problem, with 95% intervals")
    for ax, ((means, threshold), rows) in zip(
        axes.flat, table.groupby(["means", "threshold"], sort=False), strict=True
    ):
        curve(ax, rows, "delta", "lower_bound", "lower bound", style="--")
        if (known := rows.dropna(subset="published")).size:
            ax.plot(
                known["delta"], known["published"], "kx", markersize=8, zorder=3, label="published"
            )
        plots.sweep(rows, "delta", "samples", log="xy", ax=ax).set_title(f"{means}: {threshold}")
    return [write_table(table, out / "classical.csv"), save(figure, out / "classical.png")]
