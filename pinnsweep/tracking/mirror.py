"""Has the ledger copied to MLflow. Only a child process imports MLflow, so its switches hold and leak nowhere."""

import contextlib
import json
import os
import subprocess
from types import TracebackType
from typing import NoReturn

from pinnsweep.processes import QUIET_MLFLOW, child_environment, python_command
from pinnsweep.store.folder import Store
from pinnsweep.tracking.database import needs_mlflow
from pinnsweep.tracking.writer import Writer

URI_VARIABLE = "PINNSWEEP_MIRROR_URI"  # not an argument, which any user of the machine could read


class Mirror:
    """Copies one sweep; or without a name, brings the store's database up to date with every sweep."""

    def __init__(self, store: Store, name: str | None = None, tracking_uri: str | None = None) -> None:
        self._store, self._name, self._uri = store, name, tracking_uri
        self.log = (store.sweep_folder(name) if name else store.folder) / "mlflow.log"
        self.notes: list[str] = []
        self.link = ""
        self._process: subprocess.Popen | None = None
        if tracking_uri or needs_mlflow(store):
            self.follow()

    def follow(self) -> subprocess.Popen:
        """From now on in a background process, so that training never waits for it."""
        if self._process is None:
            environment = child_environment() | QUIET_MLFLOW | {URI_VARIABLE: self._uri or "", "OMP_NUM_THREADS": "1"}
            # A repeated request could create a run twice; the writer does its own retrying.
            environment |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
            command = python_command("pinnsweep.tracking.process", self._store.folder, *filter(None, [self._name]))
            with self.log.open("wb") as log:
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=log, env=environment, process_group=0
                )
        return self._process

    def finish(self, seconds: float | None = None) -> str | None:
        """Wait for MLflow to catch up. Returns the cause if it could not."""
        if self._process is None and seconds is None and self._copied_here():
            return None
        process = self.follow()
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), b"finish\n")
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return "the time limit came first"
        notes, self.link, cause = json.load(process.stdout) if status == 0 else ([], "", "its writer ended early")
        self.notes += notes
        return cause and f"{cause} (see {self.log})"

    def _copied_here(self) -> bool:
        """That is quicker than starting a process. Whatever goes wrong is left to one, which may load MLflow."""
        writer = Writer(self._store, self._name, None, _no_client)
        writer.finishing.set()
        self.notes = writer.notes
        try:
            writer.attempt()
        except Exception:
            return False
        return True

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._process:
            self._process.kill()
            self._process.__exit__(None, None, None)


def _no_client(place: object) -> NoReturn:
    raise ImportError("MLflow is not loaded in the user's process")


def ui_command(store: Store, port: int) -> tuple[list[str], dict[str, str]]:
    """To be run in the store's folder: versions of SQLAlchemy disagree on how to quote a path."""
    command = python_command(
        "mlflow", "server", "--backend-store-uri", f"sqlite:///{store.database.name}", "--workers", 1
    )
    command += ["--uvicorn-opts", "--log-level warning", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--artifacts-destination", str(store.folder / "artifacts")]
    return command, child_environment() | QUIET_MLFLOW
