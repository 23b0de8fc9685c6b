"""Starts MLflow's processes. The driver never imports MLflow, so these switches hold whatever it has loaded."""

import contextlib
import os
import re
import sqlite3
import subprocess
from types import TracebackType
from urllib.parse import quote

from pinnsweep.tracking.processes import QUIET_MLFLOW, child_environment, python_command
from pinnsweep.tracking.store import Store

URI_VARIABLE = "PINNSWEEP_MIRROR_URI"  # not an argument, which any user of the machine could read


def local_uri(store: Store) -> str:
    return f"sqlite:///{quote(str(store.database))}"


def relocate_artifacts(store: Store) -> None:
    """MLflow records absolute paths, which must follow a store that was moved or copied."""
    with contextlib.closing(sqlite3.connect(store.database, timeout=60)) as database, database:
        for number, name, old in database.execute(
            "SELECT experiment_id, name, artifact_location FROM experiments"
        ).fetchall():
            new = (store.folder / "artifacts" / name).as_uri()
            if old != new and old.startswith("file:") and old.split("/")[-2:] == new.split("/")[-2:]:
                database.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, number))
                moved = "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?"
                database.execute(moved, (old, new, number))


def without_credentials(text: str) -> str:
    return re.sub(
        r"(?<=://)\S*@|(?<=[?&])\w*(?:token|password|secret|key)\w*=[^\s&'\"]*", "***", text, flags=re.IGNORECASE
    )


class Mirror:
    """The one background writer of a sweep. It follows the ledger, so training never waits for it."""

    def __init__(self, store: Store, name: str, tracking_uri: str | None) -> None:
        environment = child_environment() | QUIET_MLFLOW | {URI_VARIABLE: tracking_uri or "", "OMP_NUM_THREADS": "1"}
        # A repeated request could create a run twice; the writer does its own retrying.
        environment |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
        self.log = store.sweep_folder(name) / "mlflow.log"
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                python_command("pinnsweep.tracking.mlflow_writer", store.folder, name),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
                process_group=0,
            )

    def finish(self, seconds: float | None = None) -> str | None:
        """Wait for it to catch up. Returns the cause if it could not."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"finish\n")
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return "the time limit came first"
        return None if status == 0 else self._process.stdout.read().strip() or f"see {self.log}"

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._process.kill()
        self._process.__exit__(None, None, None)


def ui_command(store: Store, port: int) -> tuple[list[str], dict[str, str]]:
    command = python_command("mlflow", "server", "--backend-store-uri", local_uri(store), "--workers", 1)
    command += ["--uvicorn-opts", "--log-level warning", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--artifacts-destination", str(store.folder / "artifacts")]
    return command, child_environment() | QUIET_MLFLOW
