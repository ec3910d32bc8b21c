"""A table's cells before they are read, whatever holds them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxbai.tables.labels import tidy

HEADER_WITHIN = 100  # rows


class Source(NamedTuple):
    """Rows that can be gone through again, so that no text is kept for the sake of messages.

    Attributes:
        chunks: The rows, some at a time, with a column for each header.
        place: Where the user finds the row that has this index in a chunk.
        separator: Between the cells of a text file.
    """

    name: str
    headers: list[Any]
    chunks: Callable[[], Iterable[pd.DataFrame]]
    place: Callable[[Any], str]
    is_file: bool = True
    separator: str | None = None

    def position(self, wanted: Any) -> int:
        found = matching_headers(self.headers, wanted)
        if len(found) != 1:
            listing = ", ".join(map(str, self.headers))
            listing = listing if listing.isprintable() else repr(listing)
            raise ValueError(
                f"{self.name} has {len(found) or 'no'} columns named {wanted!r}: "
                f"it has {listing:.300}"
            )
        return found[0]

    def cell(self, row: int, position: int) -> tuple[str, Any]:
        """Where a row is, and what it holds in one column."""
        for chunk in self.chunks():
            if row < len(chunk):
                return self.place(chunk.index[row]), chunk.iloc[row, position]
            row -= len(chunk)
        raise ValueError(f"{self.name} changed while it was read")


def matching_headers(headers: Sequence[Any], wanted: Any) -> list[int]:
    """The positions of a name as written, or failing that, in any case and spacing."""
    loose = tidy(str(wanted)).casefold()
    exact = [index for index, header in enumerate(headers) if header == wanted]
    return exact or [
        index for index, header in enumerate(headers) if tidy(str(header)).casefold() == loose
    ]


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[Any]) -> tuple[int, list[str]]:
    """The first row with most of the wanted names, or else the widest: its index and its names."""
    candidates = [[str(cell).strip() for cell in row] for row in rows]
    for headers in candidates:
        while headers and not headers[-1]:
            headers.pop()

    def rank(index: int) -> tuple[int, int]:
        headers = candidates[index]
        found = sum(bool(matching_headers(headers, name)) for name in wanted)
        return found, len(headers) > 1 if found else len(headers)

    best = max(range(len(rows)), key=rank)
    return best, candidates[best]


def without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    empty = cells
    for position in range(cells.shape[1]):
        empty = empty[is_blank(empty.iloc[:, position])]
        if empty.empty:
            return cells
    return cells.drop(empty.index)


def is_blank(column: pd.Series) -> pd.Series:
    blanks = [cell for cell in column.unique() if isinstance(cell, str) and not tidy(cell)]
    return column.isin(blanks)
