"""All-or-nothing writes to a GeoPackage that other programs may have open, and the ways in which they fail."""

from __future__ import annotations

import glob
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pyogrio.errors import DataLayerError, DataSourceError

from ..errors import LayerError, OutputError
from ..files import DISK_FULL, explained_os_errors
from .blobs import add_spatial_functions

T = TypeVar("T")

# Long enough for another run to finish writing a large plant.
LOCK_WAIT_S = 20.0
_SIDECARS = ("-journal", "-wal", "-shm")
_LOCKED = "is locked by another program. Save your edits in QGIS or close it there, and run again."
_CAUSES = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: "is on a disk that is full or has failed. Free some space, or choose another place.",
    sqlite3.SQLITE_READONLY: "is read-only. Make it writable, or choose another name.",
    sqlite3.SQLITE_CANTOPEN: "can't be opened. Check its permissions, or choose another file.",
    sqlite3.SQLITE_NOTADB: "is not a GeoPackage. Choose another file.",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup, or choose another file.",
}


@contextmanager
def explained(path: Path, error_type: type[OutputError | LayerError]) -> Iterator[None]:
    """Turn SQLite's and the system's errors into one that names the file, the cause and the remedy."""
    try:
        with explained_os_errors(path, error_type):
            yield
    except (DataSourceError, DataLayerError) as error:  # GDAL's, on defining layers in a scratch file
        raise error_type(
            f"{path} can't be written: the temporary folder {tempfile.gettempdir()} is full or has failed. "
            "Free some space there."
        ) from error
    except NotImplementedError as error:  # Shapely's, on reading a curve
        raise error_type(f"{path} has a layer with curves. Straighten them with Segmentize in QGIS.") from error
    except sqlite3.Error as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = _CAUSES.get(primary_code, f"can't be used ({error}). Choose another file.")
        raise error_type(f"{path} {cause}") from error


def connect(path: Path, wait_s: float) -> closing[sqlite3.Connection]:
    """Open a connection that begins no transaction by itself. Closing it undoes an unfinished one."""
    db = sqlite3.connect(path, timeout=wait_s, isolation_level=None)
    add_spatial_functions(db)
    return closing(db)


def _work_in_memory(db: sqlite3.Connection) -> None:
    """With the defaults, a large write reads each page several times, and journals each row on disk."""
    db.execute("PRAGMA cache_size = -64000")  # in KiB
    db.execute("PRAGMA temp_store = MEMORY")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open one consistent view of a file."""
    if not path.is_file():
        raise LayerError(f"{path} does not exist. Give a GeoPackage that PV Inspection wrote.")
    with explained(path, LayerError), connect(path, LOCK_WAIT_S) as db:
        db.execute("PRAGMA query_only = ON")
        db.execute("BEGIN")
        yield db


@contextmanager
def working_copy(path: Path | None) -> Iterator[sqlite3.Connection]:
    """Open a copy of a file that can be changed and is then thrown away. It is empty without a `path`."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.gpkg")
        with explained(path or copy, LayerError), connect(copy, 0) as db:
            db.execute("PRAGMA synchronous = OFF")
            if path:
                _copy_into(db, path)
            db.execute("BEGIN")
            yield db


def _copy_into(db: sqlite3.Connection, source: Path) -> None:
    with reading(source) as original:
        original.execute("SELECT count(*) FROM sqlite_master")  # Takes the lock, which `backup` would await for ever.
        original.backup(db)
    db.execute("PRAGMA journal_mode = OFF")


def _remove_abandoned_drafts(path: Path) -> None:
    """Delete the drafts of runs that were killed. One that can be locked has no writer any more."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        try:
            with connect(draft, 0) as db:
                db.execute("PRAGMA journal_mode = OFF")
                db.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                continue
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _create(path: Path, write: Callable[[sqlite3.Connection], T], source: Path | None) -> T:
    """Write a draft beside the file, and give it the file's name once it is whole."""
    with _draft_beside(path) as draft:
        with connect(draft, LOCK_WAIT_S) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if source:
                _copy_into(db, source)
            _work_in_memory(db)
            db.execute("BEGIN EXCLUSIVE")
            written = write(db)
            db.execute("COMMIT")
        if path.exists() and path.stat().st_size:
            raise FileExistsError(path)
        for suffix in _SIDECARS:  # SQLite would apply the log of a deleted namesake to the new file
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        draft.replace(path)
        return written


def _back_up(db: sqlite3.Connection, path: Path, suffix: str) -> None:
    with _draft_beside(path) as draft:
        with connect(draft, LOCK_WAIT_S) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            copy.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        draft.replace(path.with_name(path.name + suffix))


def _update(path: Path, write: Callable[[sqlite3.Connection], T], backup: str | None, wait_s: float) -> T:
    """Change the file in place, since renaming over one that QGIS has open corrupts it.

    The change goes through a write-ahead log. A rollback journal is as safe, but after a crash it makes the file
    unreadable to GDAL until some program has opened it for writing.
    """
    with connect(path, wait_s) as db:
        db.execute("BEGIN EXCLUSIVE")
        in_log_mode = db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        if not in_log_mode:
            # Alone in the file, SQLite needs no shared memory for the log, which network drives lack.
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("ROLLBACK")
        if backup:
            _back_up(db, path, backup)
        try:
            if not in_log_mode:
                db.execute("PRAGMA journal_mode = MEMORY")  # for the switch itself, which changes two bytes
                if db.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
                    db.execute("PRAGMA journal_mode = DELETE")
            _work_in_memory(db)
            db.execute("BEGIN IMMEDIATE")
            written = write(db)
            db.execute("COMMIT")
            return written
        finally:
            # Back to one self-contained file, unless QGIS is using the log as well.
            with suppress(sqlite3.OperationalError):
                db.rollback()
                db.execute("PRAGMA busy_timeout = 0")
                db.execute("PRAGMA journal_mode = MEMORY")


def commit(
    path: Path,
    write: Callable[[sqlite3.Connection], T],
    source: Path | None = None,
    backup: str | None = None,
    wait_s: float | None = None,
) -> T:
    """Run `write` on the file so that all of its changes are stored or none.

    A new file starts as a copy of `source`. An existing one is first copied to its own name with the suffix `backup`.
    """
    with explained(path, OutputError):
        target = path.resolve()
        _remove_abandoned_drafts(target)
        if not target.exists() or not target.stat().st_size:
            with suppress(FileExistsError):  # another run got there first
                return _create(target, write, source)
        return _update(target, write, backup, LOCK_WAIT_S if wait_s is None else wait_s)
