"""The three figures of the reward-to-cost paper, with `Betting` beside its policies."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbai import bounds, plots
from jaxbai.bandits import Bernoulli, Gaussian, Ratio
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import HostArray
from jaxbai.plots.style import finish
from jaxbai.policies import SEUG, SEUGV, Betting, GenieAided
from jaxbai.reproduce.figures import curve, panels, save
from jaxbai.reproduce.tables import gather, write_table
from jaxbai.simulation.run import run

SEEDS = 100

# Mean rewards, then mean costs.
_TABLE1 = np.array([[7, 5, 9, 8, 1, 5, 8, 2, 3, 1], [1, 3, 6, 7, 1, 5, 8, 5, 9, 9]]) / 10
INSTANCES = {
    "table1": _TABLE1,
    "table1x30": np.hstack([_TABLE1[:, :5], np.tile(_TABLE1[:, 5:], 5)]),
    "table2": np.array([[7, 5, 6, 7, 5, 8, 7, 6, 5, 4], [3, 4, 5, 6, 5, 9, 8, 7, 4, 5]]) / 10,
}


def ratio_bandit(means: HostArray, variance: HostArray | float | None = None) -> Ratio:
    """Bernoulli arms, or Gaussian ones of this variance."""
    kind = Bernoulli if variance is None else partial(Gaussian, sigma=np.sqrt(variance))
    return Ratio(kind(means[0]), kind(means[1]))


class Sweep(NamedTuple):
    """Some points of one panel, as one batch."""

    figure: int
    panel: str
    varies: str
    values: HostArray
    bandit: Ratio
    delta: HostArray | float


def sweeps() -> Iterator[Sweep]:
    deltas = np.arange(10, 1, -1) / 20
    for name in ("table1", "table1x30"):
        for noise, variance in (("Bernoulli", None), ("Gaussian", 0.1)):
            yield Sweep(
                1,
                f"{name}, {noise}",
                "delta",
                deltas,
                ratio_bandit(INSTANCES[name], variance),
                deltas,
            )

    table2, inverse = INSTANCES["table2"], np.array([2, 10, 25, 50, 100, 150, 250, 350, 450])
    yield Sweep(2, "table2", "1/δ", inverse, ratio_bandit(table2), 1 / inverse)
    for arms in (10, 510, 1010, 1510):
        means = np.hstack([table2, np.tile([[0.3], [0.4]], arms - 10)])
        yield Sweep(
            2, "table2 with more arms, δ = 0.1", "arms", np.array([arms]), ratio_bandit(means), 0.1
        )

    is_best = np.arange(10) == 0
    variances = np.linspace(0.1, 0.5, 9)
    bandit = ratio_bandit(_TABLE1, np.where(is_best, 0.1, variances[:, None]))
    yield Sweep(3, "Gaussian", "the other arms' variance", variances, bandit, np.full(9, 0.15))
    variances = np.linspace(0.1, 0.25, 9)
    means = np.where(is_best, _TABLE1[:, None], 0.5 - np.sqrt(0.25 - variances[:, None]))
    yield Sweep(
        3, "Bernoulli", "the other arms' variance", variances, ratio_bandit(means), np.full(9, 0.15)
    )


def _runs(figure: int, seeds: int) -> int:
    """As in the paper, Figure 2 has half as many."""
    return -(-seeds // 2) if figure == 2 else seeds


def _rows(sweep: Sweep, policy: Policy, seeds: int) -> pd.DataFrame:
    result = run(policy, sweep.bandit, delta=sweep.delta, seeds=seeds, progress=False)
    setting = {
        "figure": sweep.figure,
        "panel": sweep.panel,
        "varies": sweep.varies,
        "value": sweep.values,
    }
    rows = pd.DataFrame(setting | {"policy": type(policy).__name__}).join(
        result.replace(inputs=None).summary()
    )
    rows["lower_bound"] = bounds.samples(sweep.bandit, sweep.delta)
    if isinstance(sweep.bandit.reward, Bernoulli):
        rows["theorem4"] = bounds.ratio_theorem4(sweep.bandit, sweep.delta)
        rows["lb_ideal"] = bounds.ratio_theorem4(sweep.bandit, sweep.delta, ideal=True)
    return rows


def reproduce(out: Path, seeds: int = SEEDS) -> list[Path]:
    jobs = [
        partial(_rows, sweep, policy, _runs(sweep.figure, seeds))
        for sweep in sweeps()
        for policy in (GenieAided(sweep.bandit.xi), SEUG(), SEUGV(), Betting())
    ]
    table = gather(jobs, "ratio")
    paths = [write_table(table, out / "ratio.csv")]
    for number, title in enumerate(
        (
            "Pulls against δ",
            "Pulls beside the lower bounds",
            "Pulls against noise: table1, δ = 0.15",
        ),
        1,
    ):
        figure, axes = panels(
            1 if number == 3 else 2,
            2,
            f"{title}; {_runs(number, seeds):,} runs a point, 95% intervals",
        )
        for index, (panel, rows) in enumerate(
            table[table["figure"] == number].groupby("panel", sort=False)
        ):
            x, ax = rows["varies"].iloc[0], axes.flat[index]
            rows = rows.rename(columns={"value": x})
            plots.sweep(rows, x, "samples", log="y", ax=ax).set_title(panel)
            if number == 2:
                below = axes[1, index]
                curve(below, rows, x, "lower_bound", "tight lower bound", style="--")
                curve(below, rows, x, "theorem4", "Theorem 4", style="-")
                curve(below, rows, x, "lb_ideal", "LB-ideal (unproven)", "grey")
                finish(below, x, "samples").set_title("the bounds alone")
        paths.append(save(figure, out / f"ratio-figure{number}.png"))
    return paths
