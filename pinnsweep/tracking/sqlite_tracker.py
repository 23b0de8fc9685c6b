"""The tracker for a store's own database. It writes the rows that MLflow's client would, without loading MLflow."""

import math
import shutil
import sqlite3
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from pinnsweep.tracking.tracker import LoggedExperiment, LoggedRun, Point

# The revisions of MLflow's schema that these statements were checked against. Any other goes through its client.
KNOWN_REVISIONS = ("a8f7c2d654e9",)
TABLES = ("experiments", "experiment_tags", "runs", "tags", "params", "metrics", "latest_metrics")

_POINT = "(key, value, timestamp, step, is_nan, run_uuid) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT"
_KEEP_LATEST = """(key, run_uuid) DO UPDATE SET value = excluded.value, timestamp = excluded.timestamp,
    step = excluded.step, is_nan = excluded.is_nan WHERE (excluded.step, excluded.timestamp) > (step, timestamp)"""
_NEW_RUN = """INSERT INTO runs (run_uuid, name, start_time, artifact_uri, experiment_id, status, lifecycle_stage,
    source_type, source_name, entry_point_name, source_version, user_id)
    SELECT :id, :name, :time, artifact_location || '/' || :id || '/artifacts', experiment_id, 'RUNNING', 'active',
    'UNKNOWN', '', '', '', 'unknown' FROM experiments WHERE experiment_id = :experiment"""
_RUNS = """SELECT run_uuid, status, lifecycle_stage,
    (SELECT value FROM latest_metrics m WHERE m.run_uuid = runs.run_uuid AND m.key = 'loss' AND NOT is_nan)
    FROM runs JOIN tags USING (run_uuid) WHERE experiment_id = ? AND tags.key = ?"""


def _now() -> int:
    return int(1000 * time.time())


class SqliteTracker:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._database = connection

    def find_experiment(self, name: str) -> LoggedExperiment | None:
        found = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ? AND workspace = 'default'"
        for number, stage in self._rows(found, name):
            tags = dict(self._rows("SELECT key, value FROM experiment_tags WHERE experiment_id = ?", number))
            return LoggedExperiment(str(number), tags, stage == "deleted")
        return None

    def create_experiment(self, name: str, artifacts: str | None, tags: Mapping[str, str]) -> None:
        columns = "name, artifact_location, lifecycle_stage, creation_time, last_update_time"
        with self._database as database:
            values = (name, artifacts, _now(), _now())
            number = database.execute(
                f"INSERT INTO experiments ({columns}) VALUES (?, ?, 'active', ?, ?)", values
            ).lastrowid
            self._tag("experiment_tags", "experiment_id", str(number), tags)

    def restore_experiment(self, experiment: str) -> None:
        with self._database as database:
            restored = "SET lifecycle_stage = 'active', {} WHERE experiment_id = ?"
            database.execute("UPDATE experiments " + restored.format("last_update_time = ?"), (_now(), experiment))
            database.execute("UPDATE runs " + restored.format("deleted_time = NULL"), (experiment,))

    def tag_experiment(self, experiment: str, key: str, value: str) -> None:
        with self._database:
            self._tag("experiment_tags", "experiment_id", experiment, {key: value})

    def runs(self, experiment: str, tag: str) -> Iterator[LoggedRun]:
        for run, status, stage, loss in self._rows(_RUNS, experiment, tag):
            tags = dict(self._rows("SELECT key, value FROM tags WHERE run_uuid = ?", run))
            yield LoggedRun(run, status, tags, stage == "deleted", math.nan if loss is None else loss)

    def create_run(self, experiment: str, name: str, milliseconds: int, tags: Mapping[str, str]) -> str:
        run = uuid.uuid4().hex
        with self._database as database:
            database.execute(_NEW_RUN, {"id": run, "name": name, "time": milliseconds, "experiment": experiment})
            self._tag("tags", "run_uuid", run, {**tags, "mlflow.runName": name})
        return run

    def log(self, run: str, points: Sequence[Point], params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        """MLflow stores NaN as a flagged 0, and infinity as the largest number. A metric's points come in order."""
        largest = sys.float_info.max
        rows = [
            (metric, 0.0 if value != value else min(max(value, -largest), largest), stamp, step, value != value, run)
            for metric, value, stamp, step in points
        ]
        with self._database as database:
            database.executemany(f"INSERT INTO metrics {_POINT} DO NOTHING", rows)
            latest = {row[0]: row for row in rows}.values()
            database.executemany(f"INSERT INTO latest_metrics {_POINT} {_KEEP_LATEST}", latest)
            new_params = "INSERT INTO params (key, value, run_uuid) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            database.executemany(new_params, [(*param, run) for param in params.items()])
            self._tag("tags", "run_uuid", run, tags)

    def end_run(self, run: str, status: str, milliseconds: int) -> None:
        with self._database as database:
            database.execute("UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", (status, milliseconds, run))

    def delete_run(self, run: str) -> None:
        with self._database as database:
            deleted = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
            database.execute(deleted, (_now(), run))

    def upload(self, run: str, folder: Path) -> None:
        shutil.copytree(folder, self._artifacts(run), dirs_exist_ok=True)

    def file_sizes(self, run: str, names: Iterable[str]) -> list[int | None]:
        paths = map(self._artifacts(run).joinpath, names)
        return [path.stat().st_size if path.is_file() else None for path in paths]

    def is_unavailable(self, error: Exception, experiment: str) -> bool:
        return isinstance(error, sqlite3.Error) and not isinstance(error, sqlite3.IntegrityError)

    def _rows(self, query: str, *values: object) -> list[tuple]:
        """All at once: an open cursor would keep other processes from writing."""
        return self._database.execute(query, values).fetchall()

    def _tag(self, table: str, owner_column: str, owner: str, tags: Mapping[str, str]) -> None:
        self._database.executemany(
            f"INSERT INTO {table} (key, value, {owner_column}) VALUES (?, ?, ?) "
            f"ON CONFLICT (key, {owner_column}) DO UPDATE SET value = excluded.value",
            [(*tag, owner) for tag in tags.items()],
        )

    def _artifacts(self, run: str) -> Path:
        ((uri,),) = self._rows("SELECT artifact_uri FROM runs WHERE run_uuid = ?", run)
        return Path(url2pathname(urlparse(uri).path))
