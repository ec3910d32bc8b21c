"""Columns of labels and numbers, as people type them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbai.numerics.arrays import Array

_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class Table(NamedTuple):
    """The wanted columns by role, and how to tell the user where a row is."""

    columns: dict[str, pd.Series]
    where: Callable[[int], str]

    def refuse(self, role: str, row: int, reason: str) -> ValueError:
        column = self.columns[role]
        return ValueError(
            f"{self.where(row)}: {column.name} is {str(column.iloc[row])!r}, {reason}"
        )

    def require(self, role: str, holds: Array, reason: str) -> None:
        if not np.all(holds):
            raise self.refuse(role, int(np.argmin(holds)), reason)


def find_column(headers: list[Any], wanted: Any) -> list[int]:
    """The positions of a name as written, or failing that, in any case and spacing."""

    def loose(name: Any) -> str:
        return " ".join(str(name).casefold().split())

    exact = [index for index, header in enumerate(headers) if header == wanted]
    return exact or [
        index for index, header in enumerate(headers) if loose(header) == loose(wanted)
    ]


def only_column(headers: list[Any], wanted: Any, source: str) -> int:
    found = find_column(headers, wanted)
    if len(found) != 1:
        listing = ", ".join(map(str, headers))
        raise ValueError(
            f"{source} has {len(found) or 'no'} columns named {wanted!r}: it has {listing:.300}"
        )
    return found[0]


def read_numbers(table: Table, roles: list[str], marks: str) -> dict[str, Array]:
    """Columns as finite floats. `marks` are the decimal marks that text may use."""
    readings = {role: _readings(table.columns[role], marks) for role in roles}
    possible = [m for m in marks if all(np.isfinite(each[m]).all() for each in readings.values())]
    if not possible:
        mark = max(
            marks, key=lambda m: sum(np.isfinite(each[m]).sum() for each in readings.values())
        )
        for role, each in readings.items():
            reason = (
                f"not a finite number with the decimal mark {mark!r}. Correct or remove the row"
            )
            table.require(role, np.isfinite(each[mark]), reason)
    for role, each in readings.items():
        reason = "which may hold a decimal or a thousands mark: say which with decimal='.' or ','"
        table.require(role, each[possible[0]] == each[possible[-1]], reason)
    return {role: each[possible[0]] for role, each in readings.items()}


def _readings(column: pd.Series, marks: str) -> dict[str, Array]:
    """The column under each decimal mark, with NaN for what is then no number."""
    if pd.api.types.is_numeric_dtype(column):
        return dict.fromkeys(marks, column.to_numpy(float, na_value=np.nan))
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = list(map(str, distinct.tolist()))
    return {mark: _parse(texts, mark)[codes] for mark in marks}


def _parse(texts: list[str], mark: str) -> Array:
    other = "," if mark == "." else "."
    joined = "\0".join(texts)
    if other not in joined and "_" not in joined:
        try:  # The usual case, at the speed of C.
            return np.array(joined.replace(mark, ".").split("\0"), float)
        except ValueError:
            pass
    separator = re.compile(rf"[{other}'’\s]")
    grouped = re.compile(rf"[+-]?[1-9]\d{{0,2}}({separator.pattern}\d{{3}})+([{mark}]\d*)?")

    def parse(text: str) -> float:
        text = text.strip().casefold().replace("−", "-")
        text = separator.sub("", text) if grouped.fullmatch(text) else _TRUTH.get(text, text)
        try:
            return np.nan if other in text or "_" in text else float(text.replace(mark, "."))
        except ValueError:
            return np.nan

    return np.array([parse(text) for text in texts])
