"""Figures. Each function takes an optional `ax`, and returns the axes that it drew on."""

from typing import Any

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

_COLOURS = {
    "WTCS": "#009E73",
    "PSWSE": "#0072B2",
    "SuccessiveElimination": "#E69F00",
    "LUCB": "#CC79A7",
    "PacedElimination": "#D55E00",
    "GenieAided": "#6A8E23",
    "SEUG": "#56B4E9",
    "SEUGV": "#332288",
    "Betting": "#B2182B",
    "TrackAndStop": "#882255",
    "TopTwo": "#44AA99",
    "KLLUCB": "#A6761D",
    "Uniform": "#777777",
}
_AXIS_LABELS = {
    "cost": "cost = rounds + c·pulls",
    "rounds": "rounds τ",
    "samples": "pulls η",
    "spend": "sum of the costs observed",
    "gap": "gap Δ",
    "arms": "arms K",
    "sigma": "noise σ",
    "sample_cost": "cost of a pull c",
    "delta": "error bound δ",
}
Z95 = 1.96


def sweep(
    table: pd.DataFrame,
    x: str,
    y: str = "cost",
    *,
    log: str = "",
    ax: Axes | None = None,
    suffix: str = "",
    **style: Any,
) -> Axes:
    """A mean with its 95% interval against a swept setting, with a line for each policy.

    Args:
        table: From `Result.summary`, `summarize` or `compare`.
        log: Which axes are logarithmic: "x", "y" or "xy".
        suffix, style: Text after each policy's name, and options for `Axes.errorbar`.
    """
    if missing := [name for name in (x, y, f"{y}_se") if name not in table]:
        raise ValueError(f"the table has no column {missing[0]!r}; it has {', '.join(table)}")
    ax = axes_or_new(ax)
    lines = dict(iter(table.groupby("policy", sort=False))) if "policy" in table else {"": table}
    for (name, rows), colour in zip(lines.items(), colours(list(lines)), strict=True):
        if rows[x].duplicated().any():
            raise ValueError(
                f"{x} repeats in the table: first select one value of the other inputs"
            )
        rows = rows.sort_values(x)
        error = Z95 * rows[f"{y}_se"]
        ax.errorbar(
            rows[x],
            rows[y],
            error,
            color=colour,
            label=plain(f"{name}{suffix}"),
            **_MARKERS | style,
        )
    return finish(ax, x, y, log)


_MARKERS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "capsize": 2.5, "linewidth": 1.5}


def colours(policies: list[Any]) -> list[str]:
    """A colour for each policy: the built-in ones keep theirs, and no two share one."""
    spare = [colour for name, colour in _COLOURS.items() if name not in policies]
    spare = spare or list(_COLOURS.values())
    others = [name for name in policies if name not in _COLOURS]
    return [_COLOURS.get(name) or spare[others.index(name) % len(spare)] for name in policies]


def plain(label: Any) -> str:
    """A user's text, which Matplotlib must neither typeset nor hide from a legend."""
    text = str(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def finish(ax: Axes, x: str, y: str, log: str = "") -> Axes:
    """Label the axes, and add a legend if anything has a name."""
    ax.set(xlabel=plain(_AXIS_LABELS.get(x, x)), ylabel=plain(_AXIS_LABELS.get(y, y)))
    if "x" in log:
        ax.set_xscale("log")
    if "y" in log:
        ax.set_yscale("log")
        low, high = ax.get_ylim()
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        ax.yaxis.set_major_formatter("{x:,.10g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False, fontsize="small")
    return ax


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax
