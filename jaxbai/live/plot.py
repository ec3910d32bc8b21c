"""The plot of a race."""

import numpy as np
from matplotlib.axes import Axes

from jaxbai.live.conclusion import Conclusion, short_name
from jaxbai.plots.style import axes_or_new, finish, plain


def race(conclusion: Conclusion, ax: Axes | None = None) -> Axes:
    """A line for each arm, which ends in its interval, or in a cross if the arm is out."""
    history = conclusion.history
    if history.empty:
        raise ValueError("there is nothing to plot before the first answers")
    ax = axes_or_new(ax)
    for arm, differences in history.items():
        row, drawn = conclusion.table.loc[arm], differences.dropna()
        width = 2.2 if arm == conclusion.leader else 1.2
        (line,) = ax.plot(drawn.index, drawn, label=plain(short_name(arm)), linewidth=width)
        end, colour = drawn.index[-1:], line.get_color()
        ax.plot(end, drawn.iloc[-1:], "o" if row["plausible"] else "x", color=colour)
        if row["plausible"] and np.isfinite(row["lower"] - row["upper"]):
            ax.vlines(end, row["lower"], row["upper"], color=colour, alpha=0.4, linewidth=3)
    # The first differences are wild, so the scale comes from the later ones.
    ends = conclusion.table.loc[history.columns]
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
