"""The store's own MLflow database. It is only a copy, so one that cannot be used is set aside and made anew.

This runs in the writer's process, whose working folder is the store.
"""

import contextlib
import itertools
import sqlite3
import uuid
from pathlib import Path
from typing import Any

import filelock
from mlflow import MlflowClient
from sqlalchemy import event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import Pool

from pinnsweep.tracking.mirror import LOCAL_URI
from pinnsweep.tracking.store import Store

_COMPANIONS = ("-journal", "-wal", "-shm")
_METRIC_COLUMNS = ("key", "value", "timestamp", "step", "is_nan", "run_uuid")
# MLflow commits several times a run. A power cut may then damage the file, and it is rebuilt.
_NO_WAITING_FOR_DISK = "PRAGMA synchronous=OFF"


def follow_replacements(store: Store) -> None:
    """MLflow pools its connections for good, and they would go on leading to a file that was set aside."""

    @event.listens_for(Pool, "connect")
    def note(connection: sqlite3.Connection, record: Any) -> None:
        record.info["file"] = _inode(store.database)
        connection.execute(_NO_WAITING_FOR_DISK)

    @event.listens_for(Pool, "checkout")
    def check(connection: sqlite3.Connection, record: Any, proxy: Any) -> None:
        if record.info["file"] != _inode(store.database):
            raise DisconnectionError


def _inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


class Database:
    def __init__(self, store: Store) -> None:
        self._store, self._path = store, store.database
        self.set_aside: Path | None = None
        with filelock.FileLock(store.folder / "mlflow.lock"):  # sweeps share the database
            self.is_new = not self._is_usable()
            if self.is_new:
                self._make_anew()
            self._file, self._connection = _inode(self._path), sqlite3.connect(self._path, timeout=60)
            self._connection.execute(_NO_WAITING_FOR_DISK)
            self._relocate_artifacts()
        columns = {name for _, name, *_ in self._connection.execute("PRAGMA table_info(metrics)")}
        self.takes_points = columns == set(_METRIC_COLUMNS)  # another version of MLflow may keep them differently

    def close(self) -> None:
        self._connection.close()

    def require_unreplaced(self) -> None:
        if _inode(self._path) != self._file:
            raise FileNotFoundError(f"{self._path} was replaced")

    def insert_points(self, rows: list[tuple[str, float, int, int, bool, str]]) -> None:
        """Several times faster than MLflow's client."""
        with self._connection:
            self._connection.executemany(
                f"INSERT INTO metrics ({', '.join(_METRIC_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                rows,
            )

    def analyse(self) -> None:
        """Without statistics, SQLite takes a hundred times longer to sort a large experiment."""
        self._connection.execute("ANALYZE")

    def _is_usable(self) -> bool:
        """Raises if that cannot be told now, as when it is locked."""
        if not self._path.exists() or not self._path.stat().st_size:
            return False
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as connection:
                if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    return False
                with contextlib.suppress(sqlite3.OperationalError):  # it cannot change while a UI has it open
                    connection.execute("PRAGMA journal_mode=DELETE")  # WAL, as in format 1, is unsafe on a shared disk
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                return False
            raise
        try:
            client = MlflowClient(LOCAL_URI)
            client.search_runs([each.experiment_id for each in client.search_experiments(max_results=1)], max_results=1)
        except Exception as error:
            if "database is locked" in str(error):
                raise
            return False
        return True

    def _make_anew(self) -> None:
        folder = self._store.folder
        for leftover in folder.glob(".mlflow-*.partial*"):
            leftover.unlink()
        partial = folder / f".mlflow-{uuid.uuid4().hex}.partial"
        MlflowClient(f"sqlite:///{partial.name}")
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
