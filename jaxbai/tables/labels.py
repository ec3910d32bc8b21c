"""Columns of names, as people type them."""

import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from jaxbai.numerics.arrays import HostArray

_BLOCK = 2**17  # rows


def blocks(n_rows: int) -> Iterator[slice]:
    """Rows some at a time, for work that would otherwise copy whole columns."""
    return (slice(start, start + _BLOCK) for start in range(0, n_rows, _BLOCK))


class Column(Protocol):
    """Numbers, of which a slice gives an array."""

    def __getitem__(self, rows: slice, /) -> HostArray: ...


class Labels(NamedTuple):
    """The distinct names in sorted order, and for each row the position of its name."""

    names: tuple[Any, ...]
    codes: HostArray

    def sums(self, *factors: Column) -> HostArray:
        """For each name, the sum over its rows of the factors' product. Without any, its rows."""
        sums = np.zeros(len(self.names))
        for block in blocks(len(self.codes)):
            product = np.ones(len(self.codes[block]))
            for factor in factors:
                product *= factor[block]
            sums += np.bincount(self.codes[block], product, len(sums))
        return sums

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def of_rows(self, rows: HostArray) -> "Labels":
        """Only these rows, and the names that they use."""
        codes = self.codes[rows]
        used = np.flatnonzero(Labels(self.names, codes).sums())
        renumbered = np.zeros(len(self.names), codes.dtype)
        renumbered[used] = np.arange(len(used))
        return Labels(tuple(self.names[code] for code in used), renumbered[codes])


class LabelReader:
    """Gathers a column chunk by chunk. A missing label becomes the empty text."""

    def __init__(self, as_text: bool) -> None:
        self._as_text = as_text
        self._codes: dict[Any, int] = {}
        self._chunks: list[HostArray] = []

    def add(self, column: pd.Series) -> None:
        positions, distinct = pd.factorize(column, sort=not self._as_text)
        names = (
            [tidy(str(name)) for name in distinct.tolist()] if self._as_text else distinct.tolist()
        )
        if (positions < 0).any():
            names.append("")
        codes = [self._codes.setdefault(name, len(self._codes)) for name in names]
        self._chunks.append(np.array(codes, code_type(len(self._codes)))[positions])

    def labels(self) -> Labels:
        """A frame comes as one chunk, in the order that pandas gives to its type of label."""
        names = sorted(self._codes) if self._as_text else list(self._codes)
        rank = np.argsort([self._codes[name] for name in names]).astype(code_type(len(names)))
        return Labels(tuple(names), np.concatenate([rank[chunk] for chunk in self._chunks]))


def code_type(n_codes: int) -> np.dtype[Any]:
    return np.min_scalar_type(-1 - n_codes)


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    if not (text.isascii() and text.isprintable()):
        visible = (
            now for before, now in zip(" " + text, text, strict=False) if _shows(now, before)
        )
        text = unicodedata.normalize("NFC", "".join(visible))
    return " ".join(text.split())


def _shows(character: str, before: str) -> bool:
    if character in "\N{ZWNJ}\N{ZWJ}" or "\N{TAG SPACE}" <= character <= "\N{CANCEL TAG}":
        return before >= "\N{ARABIC NUMBER SIGN}"  # They shape emoji, and scripts from Arabic on.
    return unicodedata.category(character) != "Cf"
