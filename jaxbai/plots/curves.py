"""Estimates with their 95% intervals, against a setting or a budget."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbai.numerics.arrays import HostArray
from jaxbai.plots.runs import Results, by_name
from jaxbai.plots.style import Colors, axes_or_new, colours, finish, options, plain
from jaxbai.simulation.summary import Z95, binomial_interval


def sweep(
    table: pd.DataFrame,
    x: str,
    y: str = "cost",
    *,
    log: str = "",
    ax: Axes | None = None,
    suffix: str = "",
    colors: Colors = None,
    **style: Any,
) -> Axes:
    """A mean or an error rate against a swept setting, with a line for each policy.

    Args:
        table: From `Result.summary`, `summarize` or `compare`.
        log: Which axes are logarithmic: "x", "y" or "xy".
        suffix: Text after each policy's name.
        colors: One colour, a list of them, or a dict by policy.
        style: Options for `Axes.errorbar`.
    """
    spread = ("error_low", "error_high") if y == "error_rate" else (f"{y}_se",)
    if missing := [name for name in (x, y, *spread) if name not in table]:
        raise ValueError(f"the table has no column {missing[0]!r}; it has {', '.join(table)}")
    ax = axes_or_new(ax)
    lines = dict(iter(table.groupby("policy", sort=False))) if "policy" in table else {"": table}
    for (name, rows), colour in zip(lines.items(), colours(list(lines), colors), strict=True):
        if rows[x].duplicated().any():
            raise ValueError(
                f"{x} repeats in the table: first select one value of the other inputs"
            )
        rows, label = rows.sort_values(x), plain(f"{name}{suffix}")
        chosen = options(style, color=colour, label=label, marker="o", markersize=3.5, capsize=2.5)
        low, high = _interval(rows, y)
        ax.errorbar(rows[x], rows[y], abs(np.array([rows[y] - low, high - rows[y]])), **chosen)
    return finish(ax, x, y, log)


def error_against_budget(
    results: Results,
    *,
    log: str = "",
    ax: Axes | None = None,
    colors: Colors = None,
    **style: Any,
) -> Axes:
    """How often the leader within each number of pulls is wrong, with exact 95% intervals.

    Args:
        results: One instance's result from `run(…, at=[…])`, or several by name.
        log, colors, style: As for `sweep`.
    """
    tables = []
    for name, result in by_name(results).items():
        if result.correct_at is None or result.settings is None:
            raise ValueError("this result has no budgets: get it from run(…, at=[10, 100, …])")
        budgets = np.ravel(result.settings["at"])
        wrong = ~result.correct_at.reshape(-1, len(budgets))
        low, high = binomial_interval(wrong.sum(0), np.array(len(wrong)))
        columns = {"error_rate": wrong.mean(0), "error_low": low, "error_high": high}
        rows = pd.DataFrame({"policy": [name] * len(budgets), "budget in pulls": budgets} | columns)
        tables.append(rows.drop_duplicates())
    table = pd.concat(tables)
    return sweep(table, "budget in pulls", "error_rate", log=log, ax=ax, colors=colors, **style)


def _interval(rows: pd.DataFrame, y: str) -> tuple[HostArray, HostArray]:
    if y == "error_rate":
        return rows["error_low"], rows["error_high"]
    if y.removeprefix("error_at_").isdigit():
        return binomial_interval((rows[y] * rows["runs"]).round(), rows["runs"])
    return rows[y] - Z95 * rows[f"{y}_se"], rows[y] + Z95 * rows[f"{y}_se"]
