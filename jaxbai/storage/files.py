"""Writing a file whole or not at all, and saying what kind and version it is."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from jaxbai.numerics.arrays import Array

AnyPath: TypeAlias = str | PathLike[str]

VERSIONS = {"experiment": 1, "result": 2, "checkpoint": 1}


@contextmanager
def atomic(path: AnyPath) -> Iterator[IO[bytes]]:
    """Write beside `path` and then replace it, so that a crash leaves the last good file."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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
    path: AnyPath, kind: str, about: dict[str, Any], arrays: dict[str, Array]
) -> None:
    """A NumPy `.npz` file, whose entry `about` is JSON."""
    text = json.dumps(header(kind) | about, default=_as_json)
    with atomic(path) as file:
        np.savez(file, about=np.array(text.encode()), **arrays)


def read_archive(path: AnyPath, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        about = json.loads(archive["about"].item())
        check_header(about, kind)
        return about, {name: archive[name] for name in archive if name != "about"}


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
