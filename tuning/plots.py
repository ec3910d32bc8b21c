"""The cost landscape."""

import numpy as np
from matplotlib.axes import Axes

from jaxbai.plots import axes_or_new, plain
from jaxbai.tuning.exhaustive import Grid
from jaxbai.tuning.search import Tuned


def landscape(grid: Grid, tuned: Tuned | None = None, *, ax: Axes | None = None) -> Axes:
    """A grid's cost over two settings, with the paths that `tune` took and where it ended."""
    if len(grid.axes) != 2 or min(grid.costs.shape) < 2:
        raise ValueError(
            f"a landscape needs two settings with several values; got {grid.costs.shape}"
        )
    ax = axes_or_new(ax)
    (x, xs), (y, ys) = grid.axes.items()
    excess = np.ma.masked_invalid(100 * (grid.costs.T / grid.costs.min() - 1))
    levels = [0, 1, 2, 5, 10, 20, 50, 100]
    colours = [
        "#fde725",
        "#addc30",
        "#5ec962",
        "#28ae80",
        "#21918c",
        "#2c728e",
        "#3b528b",
        "#472d7b",
    ]
    filled = ax.contourf(xs, ys, excess, levels, colors=colours, extend="max")
    ax.figure.colorbar(filled, ax=ax, label=f"% above the grid's best, {grid.costs.min():,.0f}")
    if tuned is not None:
        descent = tuned.history[tuned.history["stage"] == "descent"]
        for start, path in descent.groupby("start") if len(descent) else ():
            label = None if start else "descents, from ○"
            ax.plot(
                path[x], path[y], "-o", markevery=[0], color="black", mfc="white", lw=1, label=label
            )
        chosen = getattr(tuned.policy, x), getattr(tuned.policy, y)
        ax.plot(
            *chosen,
            "*",
            markersize=15,
            color="#D55E00",
            mec="white",
            clip_on=False,
            zorder=5,
            label="tuned",
        )
        ax.legend(loc="upper right", fontsize="small")
    ax.set(xlabel=plain(x), ylabel=plain(y), xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
    return ax
