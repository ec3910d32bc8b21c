"""Figures. Each function takes an optional `ax`, and returns the axes that it drew on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from jaxbai.simulation.result import MEASURES, Result
from jaxbai.simulation.single import Trace
from jaxbai.simulation.summary import Z95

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


def stopping_times(
    results: Result | Mapping[str, Result], measure: str = "rounds", *, ax: Axes | None = None
) -> Axes:
    """The share of runs that have stopped by each value. Cut-off runs keep a curve below 1.

    The band holds the whole true curve with 95% confidence (Dvoretzky–Kiefer–Wolfowitz).
    """
    named = {"": results} if isinstance(results, Result) else results
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}; got {measure!r}")
    ax = axes_or_new(ax)
    for (name, result), colour in zip(named.items(), colours(list(named)), strict=True):
        _require_one_instance(result)
        if getattr(result, measure) is None:
            raise ValueError("only ratios have a spend")
        values = np.sort(getattr(result, measure)[result.stopped])
        ranks = np.linspace(0, len(values) - 1, min(len(values), 2000)).astype(int)
        x, share = values[ranks], (ranks + 1) / result.stopped.size
        band = np.sqrt(np.log(2 / 0.05) / (2 * result.stopped.size))
        ax.step(x, share, where="post", color=colour, label=plain(name))
        ax.fill_between(
            x,
            (share - band).clip(0),
            (share + band).clip(max=1),
            step="post",
            color=colour,
            alpha=0.2,
            linewidth=0,
        )
    ax.set_ylim(0, 1.02)
    return finish(ax, measure, "share of runs stopped")


def pulls(result: Result, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """The mean pulls of the `most` pulled arms, with 95% intervals. It needs `keep=("pulls",)`."""
    _require_one_instance(result)
    if result.pulls is None:
        raise ValueError("this result has no pulls of each arm: run with keep=('pulls',)")
    counts = pd.DataFrame(result.pulls.reshape(-1, result.pulls.shape[-1]))
    mean = counts.mean().nlargest(most)
    labels = result.labels or range(counts.shape[1])
    ax = axes_or_new(ax)
    ax.barh(range(len(mean)), mean, xerr=Z95 * counts.sem()[mean.index], color=_COLOURS["PSWSE"])
    ax.set_yticks(range(len(mean)), [plain(labels[arm]) for arm in mean.index])
    ax.yaxis.set_inverted(True)
    shown = (
        "arm"
        if len(mean) == len(labels)
        else f"the {len(mean)} most pulled of {len(labels):,} arms"
    )
    return finish(ax, "mean pulls", shown)


def intervals(history: Trace, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """One run's estimates over time, with the intervals that its stopping rule compares, if any."""
    report = history.report
    if report is None or report.estimate is None or not len(history.rounds):
        raise ValueError("this trace has no estimates: its policy has no `report`, or took no step")
    ax = axes_or_new(ax)
    arms = np.sort(np.argsort(-history.pulls[-1], kind="stable")[:most])
    steps = np.linspace(0, len(history.rounds) - 1, min(len(history.rounds), 2000)).astype(int)
    rounds, labels = history.rounds[steps], history.result.labels or range(history.pulled.shape[1])
    estimates = np.ma.masked_invalid(report.estimate[steps][:, arms])
    for column, arm in enumerate(arms):
        in_play = True if report.lower is None else ~np.isnan(report.lower[steps, arm])
        estimate = np.ma.masked_where(~np.asarray(in_play), estimates[:, column])
        (line,) = ax.plot(rounds, estimate, label=plain(labels[arm]), linewidth=1.3)
        if report.lower is not None:
            ends = (end[steps, arm].clip(-1e30, 1e30) for end in (report.lower, report.upper))
            ax.fill_between(rounds, *ends, color=line.get_color(), alpha=0.15, linewidth=0)
    # The first estimates are wild, so the scale comes from the later ones.
    settled = estimates[len(steps) // 10 :]
    if settled.count() and (spread := settled.max() - settled.min()):
        ax.set_ylim(settled.min() - 0.6 * spread, settled.max() + 0.6 * spread)
    return finish(ax, "round", "estimate")


def _require_one_instance(result: Result) -> None:
    if math.prod(np.shape(result.status)[:-1]) > 1:
        raise ValueError(f"this plots one instance, but the result has shape {result.status.shape}")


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
