"""Writing a file whole or not at all, and saying what kind and version it is."""

import errno
import json
import os
import shutil
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from jaxbai.numerics.arrays import HostArray

AnyPath: TypeAlias = str | PathLike[str]

VERSIONS = {"experiment": 2, "experiment database": 1, "result": 2, "checkpoint": 2}


@contextmanager
def atomic(path: AnyPath) -> Iterator[IO[bytes]]:
    """Write beside `path` and then replace it, so that a crash leaves the last good file."""
    target = Path(path).resolve()
    _require_place(path, target)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")  # The target's name may be the longest.
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: AnyPath) -> None:
    """Refuse before the work a file that could not be written after it. Nothing is changed."""
    target = Path(path).resolve()
    _require_place(path, target)
    if Path(path).exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if target.is_file() or not Path(path).exists():  # and so no pipe or device
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise type(error)(f"cannot write {path}: {error.strerror}") from None


def _require_place(path: AnyPath, target: Path) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder, so name a file")


def _sync_folder(folder: Path) -> None:
    """Until this is done, a power cut can undo a rename."""
    with suppress(PermissionError):  # Windows does not open folders.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot sync one.
                raise
        finally:
            os.close(descriptor)


def header(kind: str) -> dict[str, Any]:
    written_by = {name: version(name) for name in ("jaxbai", "jax")}
    return {"format": f"jaxbai {kind}", "version": VERSIONS[kind], "written_by": written_by}


def check_header(content: Any, kind: str) -> None:
    if content["format"] != f"jaxbai {kind}":
        raise ValueError(f"its format is {content['format']!r:.80}")
    if content["version"] > VERSIONS[kind]:
        raise ValueError(
            f"its version, {content['version']}, is newer than {VERSIONS[kind]}: upgrade jaxbai"
        )


@contextmanager
def reading(path: AnyPath, kind: str) -> Iterator[None]:
    """Whatever is wrong inside the file becomes one error that names it."""
    damage = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
    try:
        yield
    except (*damage, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} cannot be read as a jaxbai {kind}: {reason}") from error


def write_archive(
    path: AnyPath, kind: str, about: dict[str, Any], arrays: dict[str, HostArray]
) -> None:
    """A NumPy `.npz` file, whose entry `about` is JSON."""
    text = json.dumps(header(kind) | about, default=_as_json)
    with atomic(path) as file:
        entries: dict[str, Any] = {"about": np.array(text.encode()), **arrays}
        np.savez(file, **entries)


def read_archive(path: AnyPath, kind: str) -> tuple[dict[str, Any], dict[str, HostArray]]:
    with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        about = json.loads(archive["about"].item())
        check_header(about, kind)
        return about, {name: archive[name] for name in archive if name != "about"}


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
