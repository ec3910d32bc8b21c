"""A log in an SQLite file, which the processes of one machine can share."""

import errno
import json
import sqlite3
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxbai.core.checks import require
from jaxbai.live import cache
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.driver import Driver
from jaxbai.live.log import Log, Outcome
from jaxbai.storage.files import AnyPath, check_header, header, reading

KIND = "experiment database"
_SCHEMA = (
    """CREATE TABLE parts (
        kind TEXT, number INTEGER, revision INTEGER NOT NULL, content BLOB NOT NULL,
        checksum INTEGER NOT NULL, PRIMARY KEY (kind, number))""",
    "CREATE INDEX by_revision ON parts (revision)",
)
_LONGEST_WAIT = 600  # seconds, for another process's transaction
_SMALL_STATE = 2**16  # bytes, which are cached at every step. Larger states are, less often.


class Store:
    """Parts are the settings, pages of the log, the progress, and a cache of the policy's state.

    Each transaction gives the parts that it writes a new revision, so a process reads only those
    that it has not seen.
    """

    def __init__(self, path: AnyPath, create: bool) -> None:
        self.path, target = path, Path(path).resolve()
        if not (target.parent.is_dir() if create else target.exists()):
            raise FileNotFoundError(
                f"cannot write {path}: there is no folder {target.parent}"
                if create
                else f"there is no experiment at {path}: to start one, give its settings too"
            )
        with self._naming_errors():
            self._connection = sqlite3.connect(
                target, timeout=_LONGEST_WAIT, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._connection.close)
            self._connection.execute("PRAGMA synchronous = EXTRA")
        self._driver: Driver | None = None
        self._revision = self._cached_steps = 0
        self._target = target

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._target, False)  # A copy opens the same file.

    def settings(self) -> dict[str, Any] | None:
        """None while the file is empty."""
        with self._transaction(write=False), reading(self.path, KIND):
            if self._is_empty():
                return None
            about = json.loads(self._part("settings") or b"{}")
            check_header(about, KIND)
            return about

    def create(self, driver: Driver, lease: float) -> bool:
        """Write a new experiment, unless the file holds one."""
        about = json.dumps(header(KIND) | driver.config.description | {"lease": lease}).encode()
        with self._transaction(write=True):
            if not self._is_empty():
                return False
            for statement in _SCHEMA:
                self._connection.execute(statement)
            self._put([("settings", 0, about)], 0)
            self._write(driver, about_to_start=True)
        self._driver = driver
        return True

    @contextmanager
    def session(self, config: ExperimentConfig, write: bool) -> Iterator[Driver]:
        """The experiment as it now stands. With `write`, what changes is durable on leaving."""
        # Should anything fail, what is in memory is in doubt, and the next session reads it anew.
        driver, self._driver = self._driver, None
        with self._transaction(write=False):
            driver = self._read(config, driver)
        if not write:
            self._driver = driver
            yield driver
            return
        driver.stepper  # noqa: B018  A long replay must not hold up other processes.
        with self._transaction(write=True):
            driver = self._read(config, driver)
            before = _progress(driver.log)
            try:
                yield driver
            except Exception:
                if _progress(driver.log) == before and not _changed_pages(driver.log):
                    self._driver = driver  # The input was refused.
                raise
            if _progress(driver.log) != before or _changed_pages(driver.log):
                self._write(driver)
        self._driver = driver

    def _read(self, config: ExperimentConfig, driver: Driver | None) -> Driver:
        log, since = (Log(), 0) if driver is None else (driver.log, self._revision)
        with reading(self.path, KIND):
            progress = json.loads(self._part("progress") or b"{}")
            if progress["revision"] == since:
                return driver or Driver(config, log)
            require(progress["revision"] > since, "it has been replaced by an older one")
            pages = self._connection.execute(
                "SELECT kind, number, content, checksum FROM parts INDEXED BY by_revision "
                "WHERE revision > ? AND kind IN ('pulls', 'steps')",
                (since,),
            )
            for kind, number, content, checksum in sorted(pages):
                getattr(log, kind).set_page(number, _verified(kind, number, content, checksum))
            sizes = [log.pulls.size, log.steps.size]
            require(sizes == progress["sizes"], "some of its pulls are missing")
            log.applied = progress["applied"]
            log.outcome = progress["outcome"] and Outcome(*progress["outcome"])
            self._revision = progress["revision"]
            if driver is not None:
                return driver
            version, _, state = (self._part("state") or b"").partition(b"\n")
            usable = version.decode() == cache.code_version(config)
            snapshot = cache.from_bytes(state) if usable else None
        self._cached_steps = snapshot.steps if snapshot else -1
        return Driver(config, log, snapshot)

    def _write(self, driver: Driver, about_to_start: bool = False) -> None:
        log, revision = driver.log, self._revision + 1
        parts = [(kind, page, getattr(log, kind).page(page)) for kind, page in _changed_pages(log)]
        parts.append(("progress", 0, json.dumps(_progress(log) | {"revision": revision}).encode()))
        snapshot = driver.stepper.snapshot
        size = sum(leaf.nbytes for leaf in snapshot.leaves)
        due = about_to_start or (snapshot.steps - self._cached_steps) * _SMALL_STATE >= size
        if (due or log.outcome) and (version := cache.code_version(driver.config)):
            parts.append(("state", 0, f"{version}\n".encode() + cache.to_bytes(snapshot)))
            self._cached_steps = snapshot.steps
        self._put(parts, revision)
        self._revision = revision
        log.pulls.changed.clear()
        log.steps.changed.clear()

    def _put(self, parts: list[tuple[str, int, bytes]], revision: int) -> None:
        self._connection.executemany(
            "REPLACE INTO parts VALUES (?, ?, ?, ?, ?)",
            (
                (kind, number, revision, content, _checksum(kind, number, content))
                for kind, number, content in parts
            ),
        )

    def _part(self, kind: str) -> bytes | None:
        rows = self._connection.execute(
            "SELECT content, checksum FROM parts WHERE kind = ? AND number = 0", (kind,)
        ).fetchall()
        return _verified(kind, 0, *rows[0]) if rows else None

    def _is_empty(self) -> bool:
        return not self._connection.execute("SELECT name FROM sqlite_master").fetchall()

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[None]:
        with self._naming_errors():
            try:
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            number = {
                sqlite3.SQLITE_FULL: errno.ENOSPC,
                sqlite3.SQLITE_IOERR: errno.EIO,
                sqlite3.SQLITE_BUSY: errno.ETIMEDOUT,
                sqlite3.SQLITE_READONLY: errno.EACCES,
                sqlite3.SQLITE_CANTOPEN: errno.EACCES,
            }.get(code)
            if number is None:
                hint = ". Experiment.load reads JSON" * (code == sqlite3.SQLITE_NOTADB)
                message = f"{self.path} cannot be read as a jaxbai {KIND}: {error}{hint}"
                raise ValueError(message) from error
            hint = " (is the disk full?)" * (number == errno.EIO)
            message = f"cannot use {self.path}: {error}{hint}. This call has changed nothing"
            raise OSError(number, message) from error


def _progress(log: Log) -> dict[str, Any]:
    sizes = [log.pulls.size, log.steps.size]
    return {"sizes": sizes, "applied": log.applied, "outcome": log.outcome}


def _changed_pages(log: Log) -> list[tuple[str, int]]:
    kinds = ("pulls", "steps")
    return [(kind, page) for kind in kinds for page in sorted(getattr(log, kind).changed)]


def _checksum(kind: str, number: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(f"{kind} {number}".encode()))


def _verified(kind: str, number: int, content: bytes, checksum: int) -> bytes:
    if _checksum(kind, number, content) != checksum:
        raise ValueError(f"it is damaged, in part {number} of its {kind}")
    return content
