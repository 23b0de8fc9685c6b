"""Starts MLflow's processes. The driver never imports MLflow, so these switches hold whatever it has loaded."""

import contextlib
import json
import os
import re
import subprocess
from types import TracebackType

from pinnsweep.tracking.keys import digest
from pinnsweep.tracking.processes import QUIET_MLFLOW, child_environment, python_command
from pinnsweep.tracking.store import Store

URI_VARIABLE = "PINNSWEEP_MIRROR_URI"  # not an argument, which any user of the machine could read
LOCAL_URI = "sqlite:///mlflow.db"  # relative to the store: versions of SQLAlchemy disagree on how to quote a path
LONGEST_NAME = 250


def mlflow_name(name: str) -> str:
    """A Python name may hold marks that MLflow refuses, such as the dot over a Q; they are spelt by their codes."""
    spelt = re.sub(r"[^\w.\- ]", lambda match: f"_u{ord(match[0]):04x}", name)
    return spelt if len(spelt) <= LONGEST_NAME else f"{spelt[: LONGEST_NAME - 17]}-{digest(name)}"


def without_credentials(text: str) -> str:
    return re.sub(
        r"(?<=://)\S*@|(?<=[?&])\w*(?:token|password|secret|key)\w*=[^\s&'\"]*", "***", text, flags=re.IGNORECASE
    )


class Mirror:
    """The one background writer of a sweep. It follows the ledger, so training never waits for it.

    Without a name, it brings the store's database up to date with every sweep.
    """

    def __init__(self, store: Store, name: str | None = None, tracking_uri: str | None = None) -> None:
        environment = child_environment() | QUIET_MLFLOW | {URI_VARIABLE: tracking_uri or "", "OMP_NUM_THREADS": "1"}
        # A repeated request could create a run twice; the writer does its own retrying.
        environment |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
        self.log = (store.sweep_folder(name) if name else store.folder) / "mlflow.log"
        self.notes: list[str] = []
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                python_command("pinnsweep.tracking.mlflow_writer", store.folder, *filter(None, [name])),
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
        self.notes, cause = json.load(self._process.stdout) if status == 0 else ([], "its writer ended early")
        return cause and f"{cause} (see {self.log})"

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._process.kill()
        self._process.__exit__(None, None, None)


def ui_command(store: Store, port: int) -> tuple[list[str], dict[str, str]]:
    """To be run in the store's folder."""
    command = python_command("mlflow", "server", "--backend-store-uri", LOCAL_URI, "--workers", 1)
    command += ["--uvicorn-opts", "--log-level warning", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--artifacts-destination", str(store.folder / "artifacts")]
    return command, child_environment() | QUIET_MLFLOW
