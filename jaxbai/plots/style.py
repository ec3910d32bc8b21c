"""Colours, labels and frames. The user's arguments come first, then their Matplotlib style."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any, TypeAlias

from matplotlib import pyplot as plt
from matplotlib import rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.colors import is_color_like
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.typing import ColorType

Colors: TypeAlias = ColorType | Sequence[ColorType] | Mapping[Any, ColorType] | None

_POLICY_COLOURS = {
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
    "TopTwoThompson": "#AA4499",
    "LilUCB": "#117733",
    "SequentialHalving": "#EE7733",
    "KimNelson": "#004488",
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
    "error_rate": "error rate",
}


def colours(names: Sequence[Any], given: Colors = None) -> list[Any]:
    """A colour for each name. By default built-in policies keep theirs, and no two share one."""
    if given is None or isinstance(given, Mapping):
        own = {} if is_styled("axes.prop_cycle") else _POLICY_COLOURS
        palette = list(own.values()) or rcParams["axes.prop_cycle"].by_key().get("color", ["C0"])
        chosen = {name: {**own, **(given or {})}.get(name) for name in names}
        taken = [colour for colour in chosen.values() if isinstance(colour, str)]
        spare = cycle([colour for colour in palette if colour not in taken] or palette)
        return [next(spare) if chosen[name] is None else chosen[name] for name in names]
    listed: list[Any] = [given] if is_color_like(given) else list(given)
    if not listed or not all(map(is_color_like, listed)):
        raise ValueError(
            f"colors must be a colour, a list of them, or a dict by name; got {given!r:.80}"
        )
    return list(islice(cycle(listed), len(names)))


def is_styled(*prefixes: str) -> bool:
    """Whether the user has changed any of Matplotlib's settings whose name starts like this."""
    names = (name for name in rcParamsDefault if name.startswith(prefixes))
    return any(rcParams[name] != rcParamsDefault[name] for name in names)


def options(style: dict[str, Any], kind: type[Artist] = Line2D, **ours: Any) -> dict[str, Any]:
    """The user's options for an artist, over those of ours that their style has no setting for."""
    group = "lines" if kind is Line2D else "patch"
    styled = {x for x in ours.keys() - {"color"} if is_styled(f"{group}.{x}", f"errorbar.{x}")}
    return {x: ours[x] for x in ours if x not in styled} | normalize_kwargs(style, kind)


def plain(label: Any) -> str:
    """A user's text, which Matplotlib must neither typeset nor hide from a legend."""
    text = str(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def finish(ax: Axes, x: str, y: str, log: str = "") -> Axes:
    """Label the axes, and add a legend if anything has a name."""
    ax.set(xlabel=plain(_AXIS_LABELS.get(x, x)), ylabel=plain(_AXIS_LABELS.get(y, y)))
    for name, axis, widest in (("x", ax.xaxis, 50), ("y", ax.yaxis, 300)):
        if name in log:
            ax.set(**{f"{name}scale": "log"})
            low, high = sorted(getattr(ax, f"get_{name}lim")())
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < widest * low else (1,)))
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter(NullFormatter())
    if not is_styled("axes.grid", "axes.spines", "axes.edgecolor", "grid."):
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[1]:
        ours: dict[str, Any] = {"frameon": False, "fontsize": "small"}
        ax.legend(**{} if is_styled("legend.") else ours)
    return ax


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax
