"""The cost landscape."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Colormap
from matplotlib.pyplot import get_cmap

from jaxbai.plots.style import Colors, axes_or_new, colours, is_styled, plain
from jaxbai.tuning.exhaustive import Grid
from jaxbai.tuning.search import Tuned

_LEVELS = (0, 1, 2, 5, 10, 20, 50, 100)  # per cent above the best


def landscape(
    grid: Grid,
    tuned: Tuned | None = None,
    *,
    ax: Axes | None = None,
    cmap: Colormap | str | None = None,
    colors: Colors = None,
    **style: Any,
) -> Axes:
    """A grid's cost over two settings, with the paths that `tune` took and where it ended.

    Args:
        cmap: The colour map of the costs, from the cheapest up.
        colors: The colours of the `"descents"` and of the `"tuned"` point.
        style: Options for `Axes.contourf`.
    """
    if len(grid.axes) != 2 or min(grid.costs.shape) < 2:
        raise ValueError(
            f"a landscape needs two settings with several values; got {grid.costs.shape}"
        )
    ax = axes_or_new(ax)
    (x, xs), (y, ys) = grid.axes.items()
    excess = np.ma.masked_invalid(100 * (grid.costs.T / grid.costs.min() - 1))
    palette = get_cmap(cmap or (None if is_styled("image.cmap") else "viridis_r"))
    style = {"levels": _LEVELS, "extend": "max"} | style
    if np.ndim(style["levels"]):  # Each band gets an equal share of the colours.
        style.setdefault("norm", BoundaryNorm(style["levels"], palette.N, extend=style["extend"]))
    filled = ax.contourf(xs, ys, excess, cmap=palette, **style)
    ax.figure.colorbar(filled, ax=ax, label=f"% above the grid's best, {grid.costs.min():,.0f}")
    if tuned is not None:
        _draw_search(ax, tuned, x, y, colors)
    ax.set(xlabel=plain(x), ylabel=plain(y), xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
    return ax


def _draw_search(ax: Axes, tuned: Tuned, x: str, y: str, colors: Colors) -> None:
    if not is_styled("axes.prop_cycle") and (colors is None or isinstance(colors, dict)):
        colors = {"descents": "black", "tuned": "#D55E00"} | (colors or {})
    line, star = colours(["descents", "tuned"], colors)
    descent = tuned.history[tuned.history["stage"] == "descent"]
    for start, path in descent.groupby("start") if len(descent) else ():
        label = None if start else "descents, from ○"
        ax.plot(path[x], path[y], "-o", markevery=[0], color=line, mfc="white", lw=1, label=label)
    chosen = getattr(tuned.policy, x), getattr(tuned.policy, y)
    ax.plot(*chosen, "*", ms=15, color=star, mec="white", clip_on=False, zorder=5, label="tuned")
    ax.legend(loc="upper right", fontsize="small")
