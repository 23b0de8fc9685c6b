"""The store's own MLflow database. It is only a copy, so one that cannot be used is set aside and made anew.

MLflow takes seconds to load, and is needed only to make an empty database, once, and to judge one that it has not seen.
"""

import contextlib
import functools
import importlib.metadata
import itertools
import shutil
import sqlite3
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

import filelock

from pinnsweep.store.files import read_json, write_json
from pinnsweep.store.folder import Store
from pinnsweep.tracking.sqlite_tracker import KNOWN_REVISIONS, TABLES, SqliteTracker
from pinnsweep.tracking.tracker import Tracker

OpenClient = Callable[[Path], Tracker]  # through MLflow, on a database in the store's folder

_COMPANIONS = ("-journal", "-wal", "-shm")
# A copy is many small transactions. A power cut may then damage the file, and it is rebuilt.
NO_WAITING_FOR_DISK = "PRAGMA synchronous=OFF"


@functools.cache
def _mlflow_version() -> str:
    return importlib.metadata.version("mlflow")


def _empty_database() -> Path:
    return Path(__file__).with_name("__pycache__") / f"mlflow-{_mlflow_version()}.db"


def _connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=60))


def _revision(connection: sqlite3.Connection) -> str:
    return "".join(row[0] for row in connection.execute("SELECT version_num FROM alembic_version"))


def _seal(connection: sqlite3.Connection) -> int:
    """Of this schema and this MLflow. The database keeps it as its `user_version` once MLflow has opened it."""
    schema = connection.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY name").fetchall()
    return zlib.crc32(repr([_mlflow_version(), _revision(connection), schema]).encode()) >> 1


def _is_sealed(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA user_version").fetchone() == (_seal(connection),)


def _is_known(path: Path) -> bool:
    try:
        with _connect(path) as connection:
            return _is_sealed(connection) and _revision(connection) in KNOWN_REVISIONS
    except sqlite3.Error:
        return False


def needs_mlflow(store: Store) -> bool:
    return not _is_known(store.database if store.database.exists() else _empty_database())


def inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


class Database:
    def __init__(self, store: Store, open_client: OpenClient) -> None:
        self._store, self._path, self._open_client = store, store.database, open_client
        self._checked = store.folder / "mlflow.checked"  # how the file looked when it was last known to be whole
        self.set_aside: Path | None = None
        with filelock.FileLock(store.folder / "mlflow.lock"):  # sweeps share the database
            self.is_new = not self._is_usable()
            if self.is_new:
                self._make_anew()
            self._checked.unlink(missing_ok=True)
            self._file, self._connection = inode(self._path), sqlite3.connect(self._path, timeout=60)
            self._connection.execute(NO_WAITING_FOR_DISK)
            self._relocate_artifacts()
        is_known = _revision(self._connection) in KNOWN_REVISIONS
        self.tracker = SqliteTracker(self._connection) if is_known else open_client(self._path)

    def close(self) -> None:
        self._connection.close()

    def note_success(self) -> None:
        """Saves the next writer from reading all of a large file."""
        write_json(self._checked, self._look())

    def require_unreplaced(self) -> None:
        if inode(self._path) != self._file:
            raise FileNotFoundError(f"{self._path} was replaced")

    def analyse(self) -> None:
        """Without statistics, SQLite takes a hundred times longer to sort a large experiment."""
        self._connection.execute("ANALYZE")

    def _look(self) -> list[int]:
        status = self._path.stat()
        return [status.st_ino, status.st_size, status.st_mtime_ns]

    def _is_usable(self) -> bool:
        """Raises if that cannot be told now, as when it is locked."""
        if not self._path.exists():
            return False
        is_untouched = read_json(self._checked, list) == self._look()
        try:
            with _connect(self._path) as connection:
                if not is_untouched and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    return False
                for table in TABLES:  # MLflow would put an empty one in place of one that is lost
                    connection.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()
                with contextlib.suppress(sqlite3.OperationalError):  # it cannot change while a UI has it open
                    connection.execute("PRAGMA journal_mode=DELETE")  # WAL, as in format 1, is unsafe on a shared disk
                if _is_sealed(connection):
                    return True
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                return False
            raise
        try:
            self._open_and_seal(self._path)
        except Exception as error:
            if isinstance(error, ImportError) or "database is locked" in str(error):
                raise
            return False
        return True

    def _open_and_seal(self, path: Path) -> None:
        list(self._open_client(path).runs("0", "any"))
        with _connect(path) as connection:
            connection.execute(f"PRAGMA user_version = {_seal(connection)}")

    def _make_anew(self) -> None:
        folder, empty = self._store.folder, _empty_database()
        for leftover in folder.glob(".mlflow-*.partial*"):
            leftover.unlink()
        partial = folder / f".mlflow-{uuid.uuid4().hex}.partial"
        if _is_known(empty):
            shutil.copyfile(empty, partial)
        else:
            self._open_and_seal(partial)
            with _connect(partial) as connection, connection:  # MLflow's own first experiment
                connection.execute("UPDATE experiments SET artifact_location = 'file:///artifacts/' || name")
            with contextlib.suppress(OSError):  # in a read-only installation, each store makes its own
                empty.parent.mkdir(exist_ok=True)
                Path(shutil.copyfile(partial, empty.with_name(partial.name))).replace(empty)
        names = (folder / f"mlflow-old-{number}.db" for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        for suffix in (*_COMPANIONS, ""):
            if (old := Path(f"{self._path}{suffix}")).exists() and old.stat().st_size:
                old.replace(f"{aside}{suffix}")
        self.set_aside = aside if aside.exists() else None
        partial.replace(self._path)

    def _relocate_artifacts(self) -> None:
        """MLflow records absolute paths, which must follow a store that was moved or copied."""
        with self._connection as database:
            experiments = database.execute("SELECT experiment_id, name, artifact_location FROM experiments").fetchall()
            for number, name, old in experiments:
                new = self._store.artifacts(name)
                if old != new and old.startswith("file:") and old.split("/")[-2:] == new.split("/")[-2:]:
                    moved = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
                    database.execute(moved, (new, number))
                    moved = "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?"
                    database.execute(moved, (old, new, number))
