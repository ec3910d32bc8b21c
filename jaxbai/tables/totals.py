"""Rows that total other rows, and so are no pulls.

Sums also hold by chance: 1 + 0 = 1, and 1 + 2 = 3. So besides the arithmetic a total needs a label
that says so, or numbers that chance would not give.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbai.numerics.arrays import HostArray
from jaxbai.tables.labels import Labels
from jaxbai.tables.numbers import Numbers

_SAYS_TOTAL = re.compile(
    r"\b(sub|sous|zwischen)?(tota+l(s|e|es|t|i)?|totaux|gesamt\w*|insgesamt|summe|итого|всего)\b"
    r"|[合总總小][计計]",
    re.IGNORECASE,
)
_MAY_BE_TOTAL = re.compile(
    r"\b(sum[am]*|som+[ae]|alle?|overall|combined|ergebnis|averages?|avg|mean|mittelwert|moyenne)\b",
    re.IGNORECASE,
)
_CLOSES_A_FILE = ("total", "totals", "grand total", "sum")
_MOST_TOTALS = 2**19


def find_totals(
    labels: Sequence[Labels], columns: Sequence[Numbers], in_file: bool
) -> tuple[HostArray, int]:
    """The rows of totals in order, and which labels tell of them. The first labels make groups."""
    groups, found = labels[0], np.zeros(0, int)
    if not columns:
        return found, 0
    for index, column in enumerate(labels):
        if len(found := _named_totals(column, groups, columns)):
            return found, index
    for rows in _suspects(groups, columns[0]):
        if _leaves_a_table(rows, groups) and _beyond_chance(rows, groups, columns):
            return rows, 0
    # The total of a table that was filtered afterwards no longer adds up.
    last = groups.codes[-1]
    closes = in_file and str(groups.names[last]).casefold() in _CLOSES_A_FILE
    if closes and groups.first_row(last) == len(groups.codes) - 1:
        return np.array([len(groups.codes) - 1]), 0
    return found, 0


class _Parts(NamedTuple):
    """What some rows would total: a row for each way of totalling, and a column for each row."""

    sums: HostArray
    counts: HostArray
    nonzero: HostArray


def _parts(rows: HostArray, groups: Labels, column: Numbers) -> _Parts:
    """The other rows: all, those just above, those just below, and those of a row's own group."""
    others = _others(rows, groups)
    between = Labels((None,) * (len(rows) + 1), np.cumsum(~others, dtype=np.int32))

    def ways(*factors: HostArray | Numbers) -> HostArray:
        sums, own = between.sums(others, *factors), groups.sums(others, *factors)
        return np.array(
            [np.full(len(rows), sums.sum()), sums[:-1], sums[1:], own[groups.codes[rows]]]
        )

    return _Parts(ways(column), ways(), ways(column.satisfies(lambda x: x != 0)))


def _others(rows: HostArray, groups: Labels) -> HostArray:
    others = np.ones(len(groups.codes), bool)
    others[rows] = False
    return others


def _named_totals(labels: Labels, groups: Labels, columns: Sequence[Numbers]) -> HostArray:
    """The rows of each label that speaks of a total, if every one is a sum or a mean of others."""
    says, may = (
        np.array([bool(words.search(str(name).replace("_", " "))) for name in labels.names])
        for words in (_SAYS_TOTAL, _MAY_BE_TOTAL)
    )
    sizes = labels.sums()
    for suspect in (says | may, says):  # An arm that is called "mean" must not hide a total.
        if not 0 < sizes[suspect].sum() <= _MOST_TOTALS:
            continue
        rows = np.flatnonzero(suspect[labels.codes])
        codes = labels.codes[rows]
        votes = sum(_sum_or_mean(rows, groups, column, says[codes]) for column in columns)
        # A total of counts may stand beside a rate, which is neither their sum nor their mean.
        unexplained = np.bincount(codes, 2 * np.max(votes, axis=0) < len(columns))
        found = rows[unexplained[codes] == 0]
        if len(found) and _leaves_a_table(found, groups):
            return found
    return np.zeros(0, int)


def _sum_or_mean(rows: HostArray, groups: Labels, column: Numbers, says: HostArray) -> HostArray:
    values, parts = column[rows], _parts(rows, groups, column)
    rounding = np.minimum(_last_place(values) / 2, abs(values) / 50) * (1 + 1e-9)
    is_sum = np.isclose(parts.sums, values, rtol=1e-3, atol=0)
    is_mean = abs(parts.sums / parts.counts.clip(1) - values) <= rounding
    is_mean &= ~np.isin(values, (0, 1))
    return (is_sum | is_mean) & np.where(says, parts.counts > 0, parts.nonzero > 1)


def _suspects(groups: Labels, column: Numbers) -> Iterator[HostArray]:
    """Sets of rows that stand where totals do."""
    sizes, sums = groups.sums(), groups.sums(column)
    halves = np.flatnonzero(np.isclose(2 * sums, sums.sum(), rtol=1e-9, atol=0) & (sums != 0))
    for suspect in (*(np.arange(len(sums)) == code for code in halves[:3]), sizes == 1):
        if 0 < sizes[suspect].sum() <= _MOST_TOTALS:
            yield np.flatnonzero(suspect[groups.codes])
    if sizes.min() > 2 and len(sizes) <= _MOST_TOTALS:  # Each group's last row, and its first.
        numbers = np.arange(len(column), dtype=np.int32)
        for order in (slice(None), slice(None, None, -1)):
            ends = np.zeros(len(sizes), np.int32)
            ends[groups.codes[order]] = numbers[order]
            if np.allclose(2 * column[ends], sums, rtol=1e-9, atol=0):
                yield np.sort(ends)


def _leaves_a_table(rows: HostArray, groups: Labels) -> bool:
    left = groups.sums() - np.bincount(groups.codes[rows], minlength=len(groups.names))
    return len(np.flatnonzero(left)) >= 2


def _beyond_chance(rows: HostArray, groups: Labels, columns: Sequence[Numbers]) -> bool:
    """Whether every row is an exact sum in every column, of many rows or to many digits."""
    exact: HostArray = np.array(True)
    digits = -1.0  # that match, and one more for each further column
    excess = 0.0  # the largest total, over the largest of the other rows
    for column in columns:
        values, parts = column[rows], _parts(rows, groups, column)
        exact = exact & np.isclose(parts.sums, values, rtol=1e-9, atol=0) & (parts.counts > 1)
        if not exact.any(axis=0).all():
            return False
        if len(telling := values[(exact & (parts.nonzero > 1)).any(axis=0) & (values != 0)]):
            digits += 2 + np.floor(np.log10(abs(telling) / _last_place(telling)) + 1e-9).max()
            largest = np.abs(column.extremes(_others(rows, groups))).max()
            excess = max(excess, abs(telling).max() / largest)
    n_others = len(groups.codes) - len(rows)
    if len(rows) > 1:
        suggestive = n_others >= 3 * len(rows) and excess > 1
    else:
        stands_out = (n_others >= 4 and excess >= 3) or (n_others >= 12 and excess > 1)
        suggestive = stands_out and rows[0] in (0, n_others)
    return digits >= 4 or suggestive


def _last_place(values: HostArray) -> HostArray:
    """The place of each number's last digit that is not zero: 0.01 for 0.25, and 100 for 300."""
    first = 10 ** np.floor(np.log10(np.maximum(abs(values), 1e-200)))
    place = first * 1e-9
    for digits in reversed(range(9)):
        units = values / (first * 10.0**-digits)
        place = np.where(
            abs(units - np.round(units)) < 1e-14 * abs(units), first * 10.0**-digits, place
        )
    return place
