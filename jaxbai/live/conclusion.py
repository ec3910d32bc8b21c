"""What an experiment can say at some moment, and how that reads."""

import html
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_ARMS_SHOWN = 12
_LONGEST_NAME = 48


@dataclass(frozen=True, eq=False, repr=False)
class Conclusion:
    """The state of a selection. What it claims holds however often you look.

    Attributes:
        best: The certified arm, or None.
        leader: The arm that is ahead, or None before any answer.
        plausible: The arms that are not ruled out, the leader first.
        epsilon: How much worse than the best the leader can still be; infinite if that is unknown.
        samples: The pulls used.
        table: For each arm its `pulls`, its `estimate`, its `difference` from the leader with the
            interval from `lower` to `upper` (NaN if the policy has none), and if it is `plausible`.
        history: The differences as the pulls went by, with a column for each of the leading arms.
        delta: The permitted chance of a wrong claim.
        withheld: Why nothing is claimed, if the answers contradict the noise model.
    """

    best: Any
    leader: Any
    plausible: list[Any]
    epsilon: float
    samples: int
    table: "pd.DataFrame"
    history: "pd.DataFrame"
    delta: float
    minimize: bool = False
    withheld: str | None = None

    def plot(self, ax: "Axes | None" = None, *, colors: Any = None, **style: Any) -> "Axes":
        """Draw the race: each arm's difference from the leader, until it was dropped."""
        from jaxbai.plots.race import race  # slow to import

        return race(
            self.table,
            self.history,
            self.leader,
            list(map(short_name, self.history)),
            ax,
            colors,
            style,
        )

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in rows
        ]
        more = len(self.table) - _ARMS_SHOWN
        return "\n".join([self._headline(), *lines, *[f"and {more:,} more in .table"] * (more > 0)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _headline(self) -> str:
        basis = f"after {self.samples:,} pulls (delta = {self.delta:g})"
        if self.withheld:
            return f"No verdict {basis}: {self.withheld}."
        if self.leader is None:
            return "No answers have been used yet."
        name, direction = short_name(self.leader), " (lowest)" * self.minimize
        if self.best is not None:
            within = f"within {self.epsilon:.3g} of the best" if self.epsilon else "the best"
            return f"{name} is {within}{direction} {basis}."
        within = f", within {self.epsilon:.3g} of the best" * math.isfinite(self.epsilon)
        return (
            f"No verdict yet {basis}. {name} leads{direction}{within}, and "
            f"{len(self.plausible):,} of {len(self.table):,} arms are plausible."
        )

    def _rows(self) -> list[list[str]]:
        shown = ranked(self.table, self.leader, self.minimize)[:_ARMS_SHOWN]
        table = self.table.iloc[shown]
        estimates = table["estimate"].to_numpy()
        relative = table[["difference", "lower", "upper"]].to_numpy()
        # The closest rival sets the digits.
        detail = _least_positive(np.where(np.isfinite(relative), abs(relative), 0).max(axis=1))
        cells = _numbers(relative.ravel(), detail, "+")
        columns = {
            "arm": [short_name(self.table.index[index]) for index in shown],
            "pulls": [f"{pulls:,}" for pulls in table["pulls"]],
            "estimate": _numbers(estimates, detail),
            "difference": cells[::3],
        }
        if any(cells[1::3]):
            ends = zip(cells[1::3], cells[2::3], strict=True)
            columns["interval"] = [f"{low} to {high}" for low, high in ends]
        if self.leader is not None:
            for name in columns.keys() & {"difference", "interval"}:
                columns[name][0] = ""
        columns[""] = ["" if plausible else "out" for plausible in table["plausible"]]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def ranked(table: "pd.DataFrame", leader: Any, minimize: bool) -> list[int]:
    """The rows in order: the leader, the other plausible arms, and the rest, each best first."""
    behind = table["difference"].to_numpy() * (1 if minimize else -1)
    return np.lexsort((behind, ~table["plausible"], table.index != leader)).tolist()


def short_name(label: Any) -> str:
    """A label on one line, with nothing that a terminal would act on."""
    text = str(label)
    text = text if text.isprintable() else repr(text)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}...{text[3 - half :]}"


def _least_positive(values: Any) -> float:
    values = values[np.isfinite(values) & (values > 0)]
    return float(values.min()) if len(values) else 0.0


def _numbers(values: Any, detail: float, sign: str = "") -> list[str]:
    """A column in one format, with three digits or as many more as show `detail`."""
    largest = float(abs(values[np.isfinite(values)]).max(initial=0)) or detail or 1.0
    first = math.floor(math.log10(largest))
    last = math.floor(math.log10(detail)) - 1 if detail else first - 3
    digits = min(max(first - last, 2), 14)
    plain = -5 < first < 9 or (first > 0 and digits >= first)
    form = f"{sign},.{max(digits - first, 0)}f" if plain else f"{sign}.{digits}e"
    return ["" if math.isnan(value) else format(value + 0.0, form) for value in values]
