"""CSV files and DataFrames, as `Table`s."""

import csv
import io
import unicodedata
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbai.tables.columns import Table, find_column, only_column

MAX_FILE_BYTES = 2 * 10**9
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows


def frame_table(frame: pd.DataFrame, names: dict[str, Any]) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a pandas DataFrame; got {type(frame).__name__}")
    headers = list(frame.columns)
    columns = {
        role: frame.iloc[:, only_column(headers, name, "the frame")] for role, name in names.items()
    }
    return Table(columns, lambda row: f"row {frame.index[row]}")


def csv_table(path: Path, names: dict[str, str], encoding: str) -> tuple[Table, str]:
    """The table, and the decimal marks that its numbers may use."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} is over {MAX_FILE_BYTES:,} bytes: count its repeated rows in a weight column"
        )
    try:
        text = path.read_text(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}): save it as UTF-8 CSV, or give its encoding"
        ) from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds null bytes: save it as UTF-8 CSV, or give its encoding")
    separator, headers, header_lines = _find_header(text, list(names.values()), str(path))
    positions = {role: only_column(headers, name, str(path)) for role, name in names.items()}

    def rows() -> Any:
        return _reader(
            "".join(text.split("\n", header_lines)[header_lines:]), separator, strict=True
        )

    def where(record: int) -> str:
        reader = rows()
        for _ in islice(reader, record):
            pass
        return f"{path}, line {header_lines + reader.line_num + 1}"

    cells: dict[str, list[str]] = {role: [] for role in names}
    wanted = [(cells[role].append, position) for role, position in positions.items()]
    blank, width, record = [], len(headers), -1
    try:
        for record, row in enumerate(rows()):
            if len(row) != width or not row[0].strip():
                if not "".join(row).strip():
                    blank.append(record)
                    continue
                if "".join(row[width:]).strip() or len(row) <= max(positions.values()):
                    raise ValueError(
                        f"{where(record)}: {len(row)} fields, but the header has {width}"
                    )
            for append, position in wanted:
                append(row[position])
    except csv.Error as error:
        raise ValueError(f"{where(record + 1)}: {error}; look for a stray quotation mark") from None

    records = np.delete(np.arange(record + 1), blank)
    columns = {
        role: pd.Series(cells[role], dtype=object, name=headers[positions[role]]) for role in names
    }
    table = Table(columns, lambda row: where(int(records[row])))
    columns["arm"] = _tidy_labels(table)
    # In a comma-separated file a comma can be in a number only if that number is quoted.
    numbers = (cells[role] for role in names if role != "arm")
    plain = separator == "," and not any("," in "".join(column) for column in numbers)
    return table, "." if plain else ".,"


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(text: str, wanted: list[str], source: str) -> tuple[str, list[str], int]:
    """The separator, the header and its last line: the row that has most of the wanted names."""
    candidates = []
    for separator in _SEPARATORS:
        reader = _reader(text[:100_000], separator)
        for row in islice(reader, _HEADER_WITHIN):
            headers = [header.strip() for header in row]
            while headers and not headers[-1]:
                headers.pop()
            found = sum(bool(find_column(headers, name)) for name in wanted)
            rank = (found, 0 if found else len(headers), -reader.line_num, len(headers))
            candidates.append((rank, separator, headers, reader.line_num))
    if not candidates:
        raise ValueError(f"{source} is empty")
    return max(candidates)[1:]


def _tidy_labels(table: Table) -> pd.Series:
    """Labels as text, without the differences that nobody can see."""
    column = table.columns["arm"]
    codes, distinct = pd.factorize(column)
    labels = [unicodedata.normalize("NFC", " ".join(label.split())) for label in distinct]
    spellings: dict[str, str] = {}
    for code, label in enumerate(labels):
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            reason = (
                f"but {other!r} elsewhere. Spell it one way, or keep both with Empirical.from_frame"
            )
            raise table.refuse("arm", int(np.argmax(codes == code)), reason)
    if (
        len(codes)
        and labels[codes[-1]].casefold() in ("total", "grand total", "sum")
        and (codes == codes[-1]).sum() == 1
    ):
        raise table.refuse("arm", len(codes) - 1, "which looks like a row of totals. Remove it")
    return pd.Series(np.array(labels, object)[codes], dtype=object, name=column.name)
