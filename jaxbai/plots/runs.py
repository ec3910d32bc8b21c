"""Figures of one instance's runs."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxbai.plots.style import Colors, axes_or_new, colours, finish, options, plain
from jaxbai.simulation.result import MEASURES, Result
from jaxbai.simulation.single import Trace
from jaxbai.simulation.summary import Z95

Results: TypeAlias = Result | Mapping[Any, Result]

_BOX = {"whislo": 0.05, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.95}


def boxes(
    results: Results,
    measure: str = "cost",
    *,
    log: str = "",
    ax: Axes | None = None,
    colors: Colors = None,
    **style: Any,
) -> Axes:
    """For each result, the median and quartiles, with whiskers to the 5th and 95th percentiles.

    A run that was cut off counts as above all others. Where a percentile is among those, the
    box or whisker ends in an arrow at the longest run that stopped.

    Args:
        log: "x" for a logarithmic axis.
        style: Options for each box, which is a `Patch`.
    """
    named = by_name(results, measure)
    ax, labels = axes_or_new(ax), []
    for row, (name, colour) in enumerate(zip(named, colours(list(named), colors), strict=True)):
        stopped = named[name].stopped
        values = np.where(stopped, getattr(named[name], measure), np.inf)
        levels = np.quantile(values, list(_BOX.values()), method="inverted_cdf")
        longest = values[stopped].max() if stopped.any() else np.nan
        unknown = [np.nan if level in ("whislo", "med") else longest for level in _BOX]
        box = options(style, Patch, color=colour, alpha=0.5)
        colour = box.pop("color")
        line = {"color": colour}
        ax.bxp(
            [dict(zip(_BOX, np.where(levels < np.inf, levels, unknown), strict=True))],
            [row],
            widths=0.6,
            orientation="horizontal",
            showfliers=False,
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": colour, "edgecolor": colour} | box,
            medianprops=line | {"linewidth": 2.5, "solid_capstyle": "butt"},
            whiskerprops=line,
            capprops=line,
        )
        if levels[-1] == np.inf:
            ax.plot(longest, row, ">", color=colour)
        cut_off = "" if stopped.all() else f"\n{100 * (~stopped).mean():.3g}% cut off"
        labels.append(plain(name) + cut_off)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return finish(ax, measure, "", log.replace("y", ""))


def stopping_times(
    results: Results,
    measure: str = "rounds",
    *,
    ax: Axes | None = None,
    colors: Colors = None,
    **style: Any,
) -> Axes:
    """The share of runs that have stopped by each value. Cut-off runs keep a curve below 1.

    The band holds the whole true curve with 95% confidence (Dvoretzky–Kiefer–Wolfowitz).
    """
    named = by_name(results, measure)
    ax = axes_or_new(ax)
    for (name, result), colour in zip(named.items(), colours(list(named), colors), strict=True):
        values = np.sort(getattr(result, measure)[result.stopped])
        ranks = np.linspace(0, len(values) - 1, min(len(values), 2000)).astype(int)
        x, share = values[ranks], (ranks + 1) / result.stopped.size
        band = np.sqrt(np.log(2 / 0.05) / (2 * result.stopped.size))
        (line,) = ax.step(x, share, where="post", **options(style, color=colour, label=plain(name)))
        ax.fill_between(
            x,
            (share - band).clip(0),
            (share + band).clip(max=1),
            step="post",
            color=line.get_color(),
            alpha=0.2,
            linewidth=0,
        )
    ax.set_ylim(0, 1.02)
    return finish(ax, measure, "share of runs stopped")


def pulls(
    result: Result, *, most: int = 20, ax: Axes | None = None, colors: Colors = None, **style: Any
) -> Axes:
    """The mean pulls of the `most` pulled arms, with 95% intervals. It needs `keep=("pulls",)`."""
    _require_one_instance(result)
    if result.pulls is None:
        raise ValueError("this result has no pulls of each arm: run with keep=('pulls',)")
    counts = pd.DataFrame(result.pulls.reshape(-1, result.pulls.shape[-1]))
    mean = counts.mean().nlargest(most)
    labels = result.labels or range(counts.shape[1])
    ax = axes_or_new(ax)
    names = [labels[arm] for arm in mean.index]
    if colors is None or isinstance(colors, Mapping):
        colors = [(colors or {}).get(name, "C0") for name in names]
    bars = options(style, Patch, color=colours(names, colors))
    ax.barh(range(len(mean)), mean, xerr=Z95 * counts.sem()[mean.index], **bars)
    ax.set_yticks(range(len(mean)), list(map(plain, names)))
    ax.yaxis.set_inverted(True)
    shown = (
        "arm"
        if len(mean) == len(labels)
        else f"the {len(mean)} most pulled of {len(labels):,} arms"
    )
    return finish(ax, "mean pulls", shown)


def intervals(
    history: Trace, *, most: int = 10, ax: Axes | None = None, colors: Colors = None, **style: Any
) -> Axes:
    """One run's estimates over time, with the intervals that its stopping rule compares, if any."""
    report = history.report
    if report is None or report.estimate is None or not len(history.rounds):
        raise ValueError("this trace has no estimates: its policy has no `report`, or took no step")
    ax = axes_or_new(ax)
    arms = np.sort(np.argsort(-history.pulls[-1], kind="stable")[:most])
    steps = np.linspace(0, len(history.rounds) - 1, min(len(history.rounds), 2000)).astype(int)
    rounds, labels = history.rounds[steps], history.result.labels or range(history.pulled.shape[1])
    estimates = np.ma.masked_invalid(report.estimate[steps][:, arms])
    for column, colour in enumerate(colours([labels[arm] for arm in arms], colors)):
        arm = arms[column]
        in_play = True if report.lower is None else ~np.isnan(report.lower[steps, arm])
        estimate = np.ma.masked_where(~np.asarray(in_play), estimates[:, column])
        (line,) = ax.plot(
            rounds, estimate, **options(style, color=colour, label=plain(labels[arm]))
        )
        if report.lower is not None and report.upper is not None:
            low, high = (end[steps, arm].clip(-1e30, 1e30) for end in (report.lower, report.upper))
            ax.fill_between(rounds, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    # The first estimates are wild, so the scale comes from the later ones.
    settled = estimates[len(steps) // 10 :]
    if settled.count() and (spread := settled.max() - settled.min()):
        ax.set_ylim(settled.min() - 0.6 * spread, settled.max() + 0.6 * spread)
    return finish(ax, "round", "estimate")


def _require_one_instance(result: Result) -> None:
    if math.prod(np.shape(result.status)[:-1]) > 1:
        raise ValueError(f"this plots one instance, but the result has shape {result.status.shape}")


def by_name(results: Results, measure: str = "cost") -> Mapping[Any, Result]:
    """Results that each hold one instance and have this measure."""
    named = {"": results} if isinstance(results, Result) else results
    if not isinstance(named, Mapping) or not named:
        raise TypeError(f"results must be a jb.Result, or a dict of them; got {results!r:.80}")
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}; got {measure!r}")
    for result in named.values():
        _require_one_instance(result)
        if getattr(result, measure) is None:
            raise ValueError("only ratios have a spend")
    return named
