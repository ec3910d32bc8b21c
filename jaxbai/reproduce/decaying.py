"""The four experiments of the decreasing-variance paper."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbai import bounds, plots
from jaxbai.bandits import Gaussian
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import HostArray
from jaxbai.plots.style import colours
from jaxbai.policies import LUCB, PSWSE, WTCS, PacedElimination, SuccessiveElimination
from jaxbai.reproduce.figures import curve, panels, save
from jaxbai.reproduce.tables import gather, write_table
from jaxbai.simulation.run import run

SEEDS = 10_000
DELTA = 0.01
_THEOREMS = {"WTCS": bounds.wtcs_cost, "PSWSE": bounds.pswse_cost}


class Point(NamedTuple):
    """One setting of one experiment. The means are evenly spaced, from the best down to 0."""

    experiment: str
    value: float
    arms: int = 5
    gap: float = 0.5
    sigma: float = 10.0
    sample_cost: float = 1.0

    @property
    def means(self) -> HostArray:
        return self.gap * np.arange(self.arms)[::-1]

    @property
    def bandit(self) -> Gaussian:
        return Gaussian(self.means, self.sigma, decay=1.0)


POINTS = (
    *(Point("gap", tenths / 10, gap=tenths / 10) for tenths in range(3, 11)),
    *(Point("arms", arms, arms=arms, gap=3 / (arms - 1)) for arms in range(2, 13, 2)),
    *(Point("sigma", sigma, sigma=sigma) for sigma in range(1, 12, 2)),
    *(Point("sample_cost", cost, sample_cost=cost) for cost in (0.01, 0.1, 1, 10, 100)),
)


def simulate(seeds: int = SEEDS) -> pd.DataFrame:
    """A row for each point and policy."""

    def row(kind: type[Policy], point: Point) -> pd.DataFrame:
        name, bandit, cost = kind.__name__, point.bandit, point.sample_cost
        policy = WTCS(bandit.gap) if kind is WTCS else kind()
        result = run(policy, bandit, delta=DELTA, sample_cost=cost, seeds=seeds, progress=False)
        setting = pd.DataFrame([point])[["experiment", "value"]].assign(policy=name)
        theorem = _THEOREMS[name](bandit, DELTA, cost) if name in _THEOREMS else np.nan
        return setting.join(result.summary()).assign(theorem=theorem, lower_bound=floors[point])

    def rows(kind: type[Policy], arms: int) -> pd.DataFrame:
        """The points that share one compilation."""
        return pd.concat(row(kind, point) for point in POINTS if point.arms == arms)

    floors = {point: bounds.cost(point.bandit, DELTA, point.sample_cost) for point in POINTS}
    jobs = [
        partial(rows, kind, arms)
        for arms in dict.fromkeys(point.arms for point in POINTS)
        for kind in (WTCS, PSWSE, SuccessiveElimination, LUCB, PacedElimination)
    ]
    return in_order(gather(jobs, "decaying"))


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """The rows sorted as `POINTS` is."""
    position = {point[:2]: index for index, point in enumerate(POINTS)}
    keys = [position[key] for key in zip(table["experiment"], table["value"], strict=True)]
    return table.iloc[np.argsort(keys, kind="stable")].reset_index(drop=True)


def experiment(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["experiment"] == name].rename(columns={"value": name})


def reproduce(out: Path, seeds: int = SEEDS) -> list[Path]:
    table = simulate(seeds)
    note = f"δ = {DELTA}, {seeds:,} runs a point, 95% intervals"

    def draw(ax: Axes, name: str, measure: str) -> None:
        rows = experiment(table, name)
        if measure == "cost":
            for policy, label in (("WTCS", "Theorem 1 (WTCS)"), ("PSWSE", "Theorem 2 (PSWSE)")):
                colour = colours([policy])[0]
                curve(ax, rows[rows["policy"] == policy], name, "theorem", label, colour)
            curve(ax, rows, name, "lower_bound", "lower bound", style="--")
        plots.sweep(rows, name, measure, log="xy" if name == "sample_cost" else "y", ax=ax)

    first, axes = panels(2, 3, f"Experiments 1 (gap) and 4 (cost of a pull): {note}")
    for row, name in zip(axes, ("gap", "sample_cost"), strict=True):
        for ax, measure in zip(row, ("samples", "rounds", "cost"), strict=True):
            draw(ax, name, measure)
    second, axes = panels(1, 2, f"Experiments 2 (arms) and 3 (noise): {note}")
    for ax, name in zip(axes[0], ("arms", "sigma"), strict=True):
        draw(ax, name, "cost")
    return [
        write_table(table, out / "decaying.csv"),
        save(first, out / "decaying-figure1.png"),
        save(second, out / "decaying-figure2.png"),
    ]
