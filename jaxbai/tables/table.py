"""The wanted columns of a file or a DataFrame, as checked labels and numbers."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_ARMS, MAX_SCALE
from jaxbai.tables.formats import file_source, frame_source, naming_damage
from jaxbai.tables.labels import LabelReader, Labels
from jaxbai.tables.numbers import NumberReader
from jaxbai.tables.source import Source
from jaxbai.tables.totals import find_totals

Data: TypeAlias = pd.DataFrame | str | PathLike[str]
Totals: TypeAlias = Literal["skip", "keep"] | None


def read_table(
    data: Data,
    *,
    labels: Mapping[str, Any],
    numbers: Mapping[str, Any] | None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    totals: Totals = None,
) -> "Table":
    """Read a DataFrame, or a file of the format that its extension names.

    Args:
        labels, numbers: The name of the column for each role; a role with None is left out. The
            role "arm" must name a sensible number of arms. With `numbers=None` every other column
            that has a header holds numbers, and its position is its role.
        decimal: "." or ",", where the text leaves it in doubt.
        totals: Whether to "skip" or "keep" rows that look like totals, which are otherwise refused.

    Example:
        >>> from jaxbai.tables import read_table
        >>> frame = pd.DataFrame({"Page": ["b", "a", "b"], "Sales": ["$1.50", "$2", "$0"]})
        >>> table = read_table(frame, labels={"arm": "page"}, numbers={"reward": "sales"})
        >>> table.labels["arm"].names, table.numbers["reward"][:].tolist()
        (('a', 'b'), [1.5, 2.0, 0.0])
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    if totals not in (None, "skip", "keep"):
        raise ValueError(f"totals must be 'skip' or 'keep'; got {totals!r}")
    names = {role: name for role, name in {**labels, **(numbers or {})}.items() if name is not None}
    with naming_damage(data):
        if isinstance(data, pd.DataFrame):
            source = frame_source(data)
        else:
            source = file_source(Path(data), list(names.values()), encoding)
        positions: dict[Any, int] = {role: source.position(name) for role, name in names.items()}
        if numbers is None:
            named = (index for index, header in enumerate(source.headers) if header != "")
            positions |= {index: index for index in named if index not in positions.values()}
        table = Table(source, positions, [role for role in labels if role in names], decimal)
    if totals != "keep":
        table.settle_totals(skip=totals == "skip")
    if "arm" in table.labels:
        _check_arms(table)
    return table


class Table:
    """Columns by role, in `labels` and `numbers`. No label is missing, and numbers are finite."""

    def __init__(
        self, source: Source, positions: dict[Any, int], label_roles: list[str], decimal: str | None
    ) -> None:
        self.source, self._positions = source, positions
        number_roles = [role for role in positions if role not in label_roles]
        self._skipped: HostArray = np.zeros(0, int)

        labels = {role: LabelReader(as_text=source.is_file) for role in label_roles}
        numbers = NumberReader(decimal or (".," if source.is_file else "."), self.refuse)
        self._length = 0
        for chunk in source.chunks():
            if len(chunk):
                for role, reader in labels.items():
                    reader.add(chunk.iloc[:, positions[role]])
                numbers.add({role: chunk.iloc[:, positions[role]] for role in number_roles})
                self._length += len(chunk)
        if not self._length:
            raise ValueError(f"{source.name} has no rows below the header")
        self.labels = {role: reader.labels() for role, reader in labels.items()}
        # Between commas, a number can hold a comma only if it is quoted.
        self.numbers = numbers.numbers(point_is_usual=source.separator in (",", None))

        for role, column in self.labels.items():
            if "" in column.names:
                reason = f"but every row needs {'an' if role == 'arm' else 'a'} {role}"
                raise self.refuse(role, column.first_row(column.names.index("")), reason)
        for role, values in self.numbers.items():
            within = values.satisfies(lambda x: abs(x) <= MAX_SCALE)
            self.require(role, within, f"beyond ±{MAX_SCALE:g}")

    def __len__(self) -> int:
        return self._length - len(self._skipped)

    def __contains__(self, role: Any) -> bool:
        return role in self._positions

    def header(self, role: Any) -> Any:
        return self.source.headers[self._positions[role]]

    def where(self, row: int) -> str:
        """Such as "runs.csv, line 7". It goes through the file again, so keep it for errors."""
        return self._cell(row, 0)[0]

    def refuse(self, role: Any, row: int, reason: str) -> ValueError:
        """An error that names a cell's line, column and content."""
        where, cell = self._cell(row, self._positions[role])
        return ValueError(f"{where}: {self.header(role)} is {str(cell)[:200]!r}, {reason}")

    def require(self, role: Any, holds: HostArray, reason: str) -> None:
        """Refuse the first row where a condition fails."""
        if not np.all(holds):
            raise self.refuse(role, int(np.argmin(holds)), reason)

    def settle_totals(self, skip: bool) -> None:
        """Refuse or skip the rows that total others."""
        while True:  # Skipping one kind of total can bring another to light.
            rows, column = find_totals(
                list(self.labels.values()), list(self.numbers.values()), self.source.is_file
            )
            if not 0 < len(rows) < len(self):
                return
            if not skip:
                reason = (
                    "which looks like a row of totals. Remove it, or say what to do with such "
                    "rows: totals='skip' or 'keep'"
                )
                raise self.refuse(list(self.labels)[column], int(rows[0]), reason)
            kept = np.ones(len(self), bool)
            kept[rows] = False
            self.labels = {role: labels.of_rows(kept) for role, labels in self.labels.items()}
            self.numbers = {role: values.of_rows(kept) for role, values in self.numbers.items()}
            self._skipped = np.union1d(self._skipped, self._in_source(rows))

    def _in_source(self, rows: HostArray | int) -> HostArray:
        """The numbers that rows had before any were skipped."""
        gaps = self._skipped - np.arange(len(self._skipped))
        return np.add(rows, np.searchsorted(gaps, rows, side="right"))

    def _cell(self, row: int, position: int) -> tuple[str, Any]:
        return self.source.cell(int(self._in_source(row)), position)


def _check_arms(table: Table) -> None:
    arms: Labels = table.labels["arm"]
    require_arms(len(arms.names), table.header("arm"))
    if table.source.is_file:
        spellings: dict[str, str] = {}
        for code, name in enumerate(arms.names):
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                reason = (
                    f"but {other!r} elsewhere. Spell it one way, or keep both by reading the file "
                    "into a DataFrame first"
                )
                raise table.refuse("arm", arms.first_row(code), reason)


def require_arms(count: int, subject: str) -> None:
    if not 2 <= count <= MAX_ARMS:
        raise ValueError(f"{subject} must name from 2 to {MAX_ARMS:,} arms; it names {count:,}")
