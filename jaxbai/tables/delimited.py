"""Text with a separator between its cells, compressed or not."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.common import get_handle

from jaxbai.tables.source import HEADER_WITHIN, Source, find_header, without_empty_rows

MAX_FILE_BYTES = 2 * 10**9
_SEPARATORS = ",;\t|"
_CHUNK_CHARACTERS = 2**19
_SPARE_COLUMNS = 2  # are read past the header's last, to notice a row that is too long


def delimited_source(path: Path, wanted: Sequence[Any], encoding: str) -> Source:
    file = _File(path, wanted, encoding)
    return Source(str(path), file.headers, file.chunks, file.place, separator=file.separator)


def require_size(name: object, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{name} is over {MAX_FILE_BYTES:,} bytes: count its repeated rows in a weight column"
        )


class _File:
    """A record is a row of cells, which takes several lines if a quoted cell does."""

    def __init__(self, path: Path, wanted: Sequence[Any], encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.piped = None if path.is_file() else path.read_bytes()  # A pipe can be read only once.
        with self._open() as text:
            head = text.read(4 * _CHUNK_CHARACTERS).removeprefix("\N{BYTE ORDER MARK}")
        if not head.strip():
            raise ValueError(f"{path} is empty")
        starts = [start for separator in _SEPARATORS for start in _first_rows(head, separator)]
        starts.sort(key=lambda start: (start[0], -len(start[2])))
        index, self.headers = find_header([row for _, _, row in starts] or [[]], wanted)
        self.header_lines, self.separator, _ = starts[index] if starts else (0, ",", [])
        line_length = max(len(head) // (head.count("\n") + 1), len(self.headers), 16)
        self.chunk_rows = _CHUNK_CHARACTERS // line_length + 2

    def chunks(self) -> Iterator[pd.DataFrame]:
        width, records = len(self.headers), 0
        with self._open_below_header() as text:
            # Given a header of this width, pandas pads shorter rows and cuts longer ones.
            text.pending = self.separator.join(map(str, range(width + _SPARE_COLUMNS))) + "\n"
            try:
                for cells in pd.read_csv(
                    text,
                    sep=self.separator,
                    usecols=range(width + _SPARE_COLUMNS),
                    index_col=False,
                    dtype=object,
                    na_filter=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    chunksize=self.chunk_rows,
                ):
                    records += len(cells)
                    self._require_no_more_cells(cells.iloc[:, width:])
                    yield without_empty_rows(cells.iloc[:, :width])
            except pd.errors.ParserError as error:
                self._require_paired_quotes()
                raise ValueError(
                    f"{self.place(records)} or below: look for a stray quotation mark ({error})"
                ) from None
            if text.lines > records:
                self._require_paired_quotes()

    def place(self, record: int) -> str:
        line, _ = next(islice(self._records(), record, None))
        return f"{self.path}, line {line}"

    def _require_no_more_cells(self, spare: pd.DataFrame) -> None:
        if len(used := without_empty_rows(spare)):
            line, cells = next(islice(self._records(), used.index[0], None))
            raise ValueError(
                f"{self.path}, line {line}: {len(cells)} fields, "
                f"but the header has {len(self.headers)}"
            )

    def _require_paired_quotes(self) -> None:
        """pandas lets a stray quotation mark take in every row down to the next one."""
        for _ in self._records():
            pass

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record with its first line, which pandas does not tell."""
        with self._open_below_header() as text, _cells_of_any_length():
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
            while True:
                line = self.header_lines + reader.line_num + 1
                try:
                    yield line, next(reader)
                except StopIteration:
                    return
                except csv.Error as error:
                    if self.header_lines + reader.line_num > line or "end of data" in str(error):
                        raise ValueError(
                            f"{self.path}, line {line}: {error}; look for a stray quotation mark"
                        ) from None
                    yield line, []  # Quotation marks within one line are only text.

    @contextmanager
    def _open(self) -> Iterator["_Text"]:
        source = self.path if self.piped is None else io.BytesIO(self.piped)
        with get_handle(source, "rb", compression="infer", is_text=False) as opened:
            try:
                text = _Text(opened.handle, self.encoding)
            except LookupError:
                raise ValueError(f"there is no encoding {self.encoding!r}") from None
            text.path = self.path
            try:
                yield text
            except UnicodeError as error:
                raise ValueError(
                    f"{self.path} is not {self.encoding} text ({error}): "
                    "save it as UTF-8 CSV, or give its encoding"
                ) from None

    @contextmanager
    def _open_below_header(self) -> Iterator["_Text"]:
        with self._open() as text:
            for _ in range(self.header_lines):
                text.readline()
            yield text


class _Text(io.TextIOWrapper):
    """Text that is checked and counted as pandas reads it, after whatever is `pending`."""

    path: Path
    pending = ""
    length = 0
    lines = 0
    _in_line = False

    def read(self, size: int | None = -1, /) -> str:
        text = super().read(size)
        if "\0" in text:  # pandas would end the cell there, without a word.
            raise ValueError(
                f"{self.path} holds null bytes: save it as UTF-8 CSV, or give its encoding"
            )
        self.length += len(text)
        require_size(self.path, self.length)
        if text:
            self.lines += text.count("\n", 0, -1) + (not self._in_line)
            self._in_line = not text.endswith("\n")
        text, self.pending = self.pending + text, ""
        return text


def _first_rows(head: str, separator: str) -> Iterator[tuple[int, str, list[str]]]:
    """The rows that may be the header, each after its last line and the separator."""
    lines = [line + "\n" for line in head.split("\n", 2 * HEADER_WITHIN)[: 2 * HEADER_WITHIN]]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # A cell too long for a title lies below the header.
        for row in islice(reader, HEADER_WITHIN):
            yield reader.line_num, separator, row


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    limit = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(limit)
