"""A table that grows at its end, and knows which of its pages have changed."""

from typing import Any

import numpy as np

from jaxbai.numerics.arrays import HostArray

PAGE_ROWS = 64  # It is part of the database's format.


class Records:
    """Rows of one structured type. `records["name"]` is a column, to read.

    Attributes:
        changed: The pages written since it was last cleared.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.size = 0
        self.changed: set[int] = set()
        self._rows = np.zeros(PAGE_ROWS, dtype)

    def __getitem__(self, name: str) -> HostArray:
        return self._rows[name][: self.size]

    def write(self, rows: HostArray, **columns: Any) -> None:
        """Set these rows. Any past the end count only once the caller has raised `size`."""
        if not len(rows):
            return
        if len(rows) <= PAGE_ROWS:  # Python is quicker for a few.
            pages = {row // PAGE_ROWS for row in rows.tolist()}
        else:
            pages = set(np.unique(rows // PAGE_ROWS).tolist())
        self._reserve(max(pages))
        self.changed |= pages
        for name, values in columns.items():
            self._rows[name][rows] = values

    def page(self, number: int) -> bytes:
        start = number * PAGE_ROWS
        return self._rows[start : min(start + PAGE_ROWS, self.size)].tobytes()

    def set_page(self, number: int, content: bytes) -> None:
        start = number * PAGE_ROWS
        if start > self.size:
            raise ValueError(f"rows are missing before row {start}")
        self._reserve(number)
        first = start * self._rows.itemsize
        self._rows.view(np.uint8).data[first : first + len(content)] = content
        self.size = max(self.size, start + len(content) // self._rows.itemsize)

    def _reserve(self, page: int) -> None:
        if page * PAGE_ROWS >= len(self._rows):
            rows = np.zeros(2 * page * PAGE_ROWS, self._rows.dtype)
            rows.view(np.uint8)[: self._rows.nbytes] = self._rows.view(np.uint8)
            self._rows = rows
