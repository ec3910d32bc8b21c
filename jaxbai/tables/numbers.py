"""Columns of numbers, as people and spreadsheets write them."""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxbai.numerics.arrays import HostArray
from jaxbai.tables.labels import code_type, tidy

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_UNIT = re.compile(r" ?(%|[A-Z]{0,2}[$¢-¥֏৳฿\u20a0-\u20c0￠￡￥￦]) ?")
_GROUPED = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{other}'’ ]\d{{3}})+|[1-9]\d?({other}\d\d)+{other}\d{{3}})"
        rf"([{mark}]\d*)?"
    )
    for mark, other in ((".", ","), (",", r"\."))
}
_GROUP_MARKS = {".": str.maketrans("", "", ",'’ "), ",": str.maketrans(",", ".", ".'’ ")}


@dataclass(frozen=True)
class Numbers:
    """A column as codes into its levels, since a file's row can be shorter than one float64.

    Indexing it gives a new float64 array: `column[:]` is the whole of it.
    """

    levels: HostArray
    codes: HostArray

    def __getitem__(self, rows: HostArray | slice) -> HostArray:
        return self.levels[self.codes[rows]]

    def __len__(self) -> int:
        return len(self.codes)

    def satisfies(self, condition: Callable[[HostArray], HostArray]) -> HostArray:
        """Whether it holds in each row."""
        return condition(self.levels)[self.codes]

    def of_rows(self, rows: HostArray) -> "Numbers":
        return Numbers(self.levels, self.codes[rows])

    def extremes(self, rows: HostArray) -> tuple[float, float]:
        """The least and the greatest in these rows."""
        used = np.zeros(len(self.levels), bool)
        used[self.codes[rows]] = True
        return self.levels.min(where=used, initial=np.inf), self.levels.max(
            where=used, initial=-np.inf
        )

    @classmethod
    def joined(cls, chunks: Sequence["Numbers"]) -> "Numbers":
        levels = np.concatenate([chunk.levels for chunk in chunks])
        codes = np.concatenate([chunk.codes for chunk in chunks], dtype=code_type(len(levels)))
        row = level = 0
        for chunk in chunks:
            codes[row : row + len(chunk)] += level
            row, level = row + len(chunk), level + len(chunk.levels)
        return cls(levels, codes)


class NumberReader:
    """Gathers columns chunk by chunk, under each decimal mark that fits all of them so far.

    Args:
        marks: The decimal marks that text may use.
        refuse: The error for a column and a row, given the reason.
    """

    def __init__(self, marks: str, refuse: Callable[[Any, int, str], ValueError]) -> None:
        self._refuse = refuse
        self._chunks: dict[str, list[dict[Any, Numbers]]] = {mark: [] for mark in marks}
        self._units: dict[Hashable, dict[str, int]] = {}  # the first row with each
        self._rows = 0
        self._saw_comma = False

    def add(self, columns: Mapping[Any, pd.Series]) -> None:
        readings = {role: self._read(role, column) for role, column in columns.items()}
        faults = {
            mark: sum(np.count_nonzero(~np.isfinite(each[mark][:])) for each in readings.values())
            for mark in self._chunks
        }
        best = min(faults, key=faults.__getitem__)
        for role, each in readings.items():
            reason = (
                f"not a finite number with the decimal mark {best!r}. Correct or remove the row"
            )
            self._require(role, np.isfinite(each[best][:]), reason, self._rows)
        for mark, count in faults.items():
            if count:
                del self._chunks[mark]
            else:
                self._chunks[mark].append({role: each[mark] for role, each in readings.items()})
        self._rows += max(map(len, columns.values()), default=0)

    def numbers(self, point_is_usual: bool) -> dict[Any, Numbers]:
        """The whole columns. Where the point is usual, only a comma can raise a doubt."""
        for role, units in self._units.items():
            kinds = sorted((unit for unit in units if unit or "%" in units), key=units.__getitem__)
            if len(kinds) > 1:
                other = repr(kinds[0]) if kinds[0] else "no unit"
                reason = f"but an earlier row has {other}. Give the whole column one unit"
                raise self._refuse(role, units[kinds[1]], reason)
        chunks, *rivals = self._chunks.values()
        if rivals and (self._saw_comma or not point_is_usual):
            reason = (
                "which may hold a decimal or a thousands mark: say which with decimal='.' or ','"
            )
            start = 0
            for chunk, rival in zip(chunks, rivals[0], strict=True):
                for role in chunk:
                    self._require(role, chunk[role][:] == rival[role][:], reason, start)
                start += max(map(len, chunk.values()), default=0)
        self._chunks.clear()
        return {
            role: Numbers.joined([chunk.pop(role) for chunk in chunks]) for role in list(chunks[0])
        }

    def _require(self, role: Any, holds: HostArray, reason: str, start: int) -> None:
        if not holds.all():
            raise self._refuse(role, start + int(np.argmin(holds)), reason)

    def _read(self, role: Any, column: pd.Series) -> dict[str, Numbers]:
        """The column under each decimal mark, with NaN for what is then no number."""
        if pd.api.types.infer_dtype(column).startswith("mixed"):  # A list cannot be hashed.
            column = column.map(lambda cell: cell if isinstance(cell, Real) else str(cell))
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = codes.astype(code_type(len(distinct)))
        if pd.api.types.is_numeric_dtype(column):
            levels = distinct.to_numpy(float, na_value=np.nan)
            return dict.fromkeys(self._chunks, Numbers(levels, codes))

        readings, units = self._parse_cells(distinct.tolist())
        levels = next(iter(readings.values()))
        for unit in dict.fromkeys(units):
            has_unit = (np.array(units) == unit) & (levels != 0)  # Zero is zero in every unit.
            if has_unit.any():
                row = self._rows + int(np.argmax(has_unit[codes]))
                self._units.setdefault(role, {}).setdefault(unit, row)
        return {mark: Numbers(levels, codes) for mark, levels in readings.items()}

    def _parse_cells(self, cells: list[Any]) -> tuple[dict[str, HostArray], list[str]]:
        """Their values under each decimal mark, and their units, or one unit for all."""
        marks = list(self._chunks)
        with suppress(TypeError, ValueError):  # The usual case, at the speed of C.
            joined = "\0".join(cells)
            self._saw_comma |= "," in joined
            used = [mark for mark in ".," if mark in joined]
            if "_" not in joined and (not used or (len(used) == 1 and used == marks)):
                values = np.array(joined.replace(",", ".").split("\0"), float)
                return dict.fromkeys(marks, values), [""]
        parts = list(map(_split_unit, cells))
        self._saw_comma |= any("," in str(number) for number, _ in parts)
        readings = {mark: np.array([_parse(*part, mark) for part in parts]) for mark in marks}
        return readings, [unit for _, unit in parts]


def _split_unit(cell: Any) -> tuple[str | float, str]:
    """A cell without its percent or currency sign, and that sign."""
    if isinstance(cell, Real):
        return float(cell), ""
    text = tidy(str(cell)).replace("−", "-")
    unit = _UNIT.search(text)
    if unit is None:
        return text, ""
    before, after = text[: unit.start()], text[unit.end() :]
    within_number = before.strip("+-(") and after.strip(")")
    return (text, "") if within_number else (before + after, unit[1])


def _parse(number: str | float, unit: str, mark: str) -> float:
    if not isinstance(number, str):
        return number
    if number.startswith("(") and number.endswith(")"):  # Accountants write losses so.
        number = f"-{number[1:-1]}"
    if _GROUPED[mark].fullmatch(number):
        number = number.translate(_GROUP_MARKS[mark])
    elif "_" in number or ("," if mark == "." else ".") in number:
        return math.nan
    try:
        return float(number.replace(mark, ".") + ("e-2" if unit == "%" else ""))
    except ValueError:
        return math.nan if unit else _TRUTH.get(number.casefold(), math.nan)
