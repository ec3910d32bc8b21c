"""What the reproductions' figures share."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def panels(rows: int, columns: int, title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.4 * columns, 3.3 * rows + 0.9), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False)


def curve(
    ax: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str,
    label: str,
    colour: str = "black",
    style: str = ":",
) -> None:
    """A formula beside the simulated points."""
    rows = rows.dropna(subset=y).drop_duplicates(x).sort_values(x)
    ax.plot(rows[x], rows[y], label=label, color=colour, linestyle=style)


def save(figure: Figure, path: Path) -> Path:
    """Write the figure, with one legend below it for all its panels."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    columns = min(len(entries), int(figure.get_figwidth() / 2.1))
    handles, labels = list(entries.values()), list(entries)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    figure.savefig(path, dpi=130)
    return path
