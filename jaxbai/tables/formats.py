"""A DataFrame, or a file of the format that its extension names, as a `Source`."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbai.tables.delimited import delimited_source, require_size
from jaxbai.tables.source import HEADER_WITHIN, Source, find_header, without_empty_rows

_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
_DAMAGE = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def frame_source(frame: pd.DataFrame) -> Source:
    return _whole("the frame", frame, "row", is_file=False)


def file_source(path: Path, wanted: Sequence[Any], encoding: str) -> Source:
    require_size(path, path.stat().st_size)
    compressed = path.suffix.lower() in _COMPRESSIONS
    extension = (path.with_suffix("") if compressed else path).suffix.lower()
    if extension in (".parquet", ".pq"):
        with _reading(path, "Parquet", extra="parquet"):
            frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        return _whole(str(path), _counted_from_one(frame), f"{path}, row")
    if extension in (".jsonl", ".ndjson"):
        with _reading(path, "JSON Lines"):
            frame = pd.read_json(
                path,
                lines=True,
                dtype=False,
                convert_axes=False,
                convert_dates=False,
                precise_float=True,
                encoding="utf-8-sig" if encoding == "utf-8" else encoding,
            )
        return _whole(str(path), _counted_from_one(frame), f"{path}, record")
    if extension in (".xlsx", ".xlsm", ".xls", ".ods"):
        with _reading(path, "a spreadsheet", extra="excel"):
            sheet = pd.read_excel(
                path, header=None, dtype=object, na_filter=False, engine="calamine"
            )
        if sheet.empty:
            raise ValueError(f"the first sheet of {path} is empty")
        index, headers = find_header(sheet.head(HEADER_WITHIN).to_numpy(), wanted)
        rows = _counted_from_one(sheet).iloc[index + 1 :, : len(headers)]
        return _whole(str(path), without_empty_rows(rows).set_axis(headers, axis=1), f"{path}, row")
    return delimited_source(path, wanted, encoding)


@contextmanager
def naming_damage(path: object) -> Iterator[None]:
    """A compressed file can turn out to be damaged at any row."""
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} cannot be unpacked: {error}") from error


@contextmanager
def _reading(path: Path, kind: str, extra: str | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each reader has exceptions of its own.
        if extra and isinstance(error, ImportError):
            raise ImportError(f"to read {path}, install the extra jaxbai[{extra}]") from error
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from error


def _counted_from_one(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(range(1, len(frame) + 1))


def _whole(name: str, frame: pd.DataFrame, row: str, is_file: bool = True) -> Source:
    return Source(
        name, list(frame.columns), lambda: [frame], lambda index: f"{row} {index}", is_file
    )
