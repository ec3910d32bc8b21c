"""The plot of a race."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbai.plots.style import Colors, axes_or_new, colours, finish, options, plain


def race(
    table: pd.DataFrame,
    history: pd.DataFrame,
    leader: Any,
    names: list[str],
    ax: Axes | None,
    colors: Colors,
    style: dict[str, Any],
) -> Axes:
    """A line for each arm, which ends in its interval, or in a cross if the arm is out."""
    if history.empty:
        raise ValueError("there is nothing to plot before the first answers")
    ax = axes_or_new(ax)
    for (arm, differences), name, colour in zip(
        history.items(), names, colours(list(history), colors), strict=True
    ):
        row, drawn = table.loc[arm], differences.dropna()
        width = 2.2 if arm == leader else 1.2
        (line,) = ax.plot(
            drawn.index, drawn, **options(style, label=plain(name), linewidth=width, color=colour)
        )
        end, colour = drawn.index[-1:], line.get_color()
        ax.plot(end, drawn.iloc[-1:], "o" if row["plausible"] else "x", color=colour)
        if row["plausible"] and np.isfinite(row["lower"] - row["upper"]):
            ax.vlines(end, row["lower"], row["upper"], color=colour, alpha=0.4, linewidth=3)
    # The first differences are wild, so the scale comes from the later ones.
    ends = table.loc[history.columns]
    bars = ends.loc[ends["plausible"], ["lower", "upper"]]
    settled = np.concatenate([history.iloc[len(history) // 10 :], ends["difference"], bars], None)
    settled = np.append(settled[np.isfinite(settled)], 0)
    low, high = settled.min(), settled.max()
    if low < high:
        ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    finish(ax, "pulls", "difference from the leader")
    below = (0.5, -0.12)
    ax.legend(loc="upper center", bbox_to_anchor=below, ncols=2, frameon=False, fontsize="x-small")
    return ax
