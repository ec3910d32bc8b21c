"""Tuned settings against the paper's, over the four decreasing-variance experiments."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbai import plots, tuning
from jaxbai.core.policy import Policy
from jaxbai.policies import PSWSE, WTCS
from jaxbai.reproduce.decaying import DELTA, POINTS, Point, experiment, in_order
from jaxbai.reproduce.figures import panels, save
from jaxbai.reproduce.tables import gather, write_table
from jaxbai.tuning.plots import landscape

SEEDS = 2000


def reproduce(out: Path, seeds: int = SEEDS) -> list[Path]:
    jobs = [
        partial(_row, policy, point, seeds)
        for point in POINTS
        for policy in (WTCS(point.gap), PSWSE())
    ]
    table = in_order(gather(jobs, "tuning"))

    costs, axes = panels(2, 2, f"Tuned settings against the paper's: δ = {DELTA}, 95% intervals")
    for ax, name in zip(axes.flat, table["experiment"].unique(), strict=True):
        rows = experiment(table, name)
        paper = rows.assign(cost=rows["paper_cost"], cost_se=rows["paper_cost_se"])
        log = "xy" if name == "sample_cost" else "y"
        plots.sweep(paper, name, log=log, ax=ax, suffix=", paper", linestyle="--")
        plots.sweep(rows, name, log=log, ax=ax, suffix=", tuned")

    surface, axes = panels(1, 2, "Cost of the default instance; white breaks the guarantee")
    default = Point("gap", 0.5).bandit
    for ax, policy, over in (
        (axes[0, 0], PSWSE(), {"period": np.arange(1, 17), "wait": np.arange(0, 700, 25)}),
        (axes[0, 1], WTCS(0.5), {"duration": np.arange(10, 80), "wait": np.arange(60, 400, 4)}),
    ):
        runs = 1 if isinstance(policy, WTCS) else seeds
        grid = tuning.grid(policy, default, over, delta=DELTA, seeds=runs)
        landscape(grid, tuning.tune(policy, default, delta=DELTA, seeds=seeds), ax=ax)
        ax.set_title(type(policy).__name__)
    return [
        write_table(table, out / "tuning.csv"),
        save(costs, out / "tuning-costs.png"),
        save(surface, out / "tuning-landscape.png"),
    ]


def _row(policy: Policy, point: Point, seeds: int) -> pd.DataFrame:
    tuned = tuning.tune(
        policy, point.bandit, delta=DELTA, sample_cost=point.sample_cost, seeds=seeds
    )
    row = {"experiment": point.experiment, "value": point.value, "policy": type(policy).__name__}
    row |= {name: getattr(tuned.policy, name, None) for name in ("wait", "period", "duration")}
    row |= {"cost": tuned.cost, "cost_se": tuned.cost_se, "error_rate": tuned.error_rate}
    return pd.DataFrame(
        [row | {"paper_cost": tuned.baseline_cost, "paper_cost_se": tuned.baseline_se}]
    )
