"""The driver's end of Ray.

Ray lives in a child process. Its switches must be set before it is imported and cannot be undone, so this
keeps them out of the user's process; and if the driver is killed, the child is left to end Ray's processes.
"""

import contextlib
import os
import pickle
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import TracebackType

from pinnsweep.errors import InputError, SweepError
from pinnsweep.processes import child_environment, python_command
from pinnsweep.scheduling.messages import Event, Job

_NO_USAGE_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_QUIET_RAY = _NO_USAGE_REPORTS | {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would copy the project and install it for each worker
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the ledger is the record
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_CONNECT_SECONDS = 22
_LONGEST_TEMPORARY_FOLDER = 20  # Ray puts sockets deep inside it, and their paths are limited


@dataclass(frozen=True)
class Cluster:
    """With no address, a private Ray. At most this many CPUs and GPUs are used; None means all."""

    address: str | None = None
    cpus: int | None = None
    gpus: int | None = None


@dataclass(frozen=True)
class Setup:
    cluster: Cluster
    scratch: Path
    formulation: bytes
    home: str | None  # these two are restored on a private Ray's workers
    import_path: list[str]
    version: str
    secret: str = field(default_factory=secrets.token_hex)  # names the folder for shipped files on each node


class RayPool:
    def __init__(self, shipment: bytes, cluster: Cluster, log: Path) -> None:
        self._cluster, self._log = cluster, log
        self._formulation = shipment
        self._import_path = list(map(os.path.abspath, sys.path))
        self._slots: dict[str, int] = {}
        self._started_at, self._has_answered = 0.0, False
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "RayPool":
        with self._cleanup:
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._cleanup.close()

    def slots(self) -> dict[str, int]:
        return self._slots

    def submit(self, job: Job) -> None:
        with contextlib.suppress(ConnectionError):  # next_event will say why
            self._connection.send((job.number, job.kind, pickle.dumps(job)))

    def next_event(self) -> Event | None:
        try:
            message = self._connection.recv() if self._connection.poll(1) else None
        except (EOFError, ConnectionError):
            raise SweepError(f"Ray stopped unexpectedly; see {self._log}") from None
        if isinstance(message, (InputError, SweepError)):
            raise message
        if isinstance(message, dict):
            self._slots, self._has_answered = message, True
            return None
        if self._cluster.address and not self._has_answered and time.monotonic() - self._started_at > _CONNECT_SECONDS:
            raise SweepError(f"no Ray cluster answers at {self._cluster.address}; see {self._log}")
        return message

    def expect(self, flops: float) -> None:
        """Its workers are started once, whatever comes."""

    def _start(self) -> None:
        self._started_at = time.monotonic()
        parent = tempfile.gettempdir()
        scratch = Path(
            tempfile.mkdtemp(prefix="pinn-", dir=parent if len(parent) <= _LONGEST_TEMPORARY_FOLDER else "/tmp")
        )
        self._cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        local = not self._cluster.address
        environment = child_environment() | _QUIET_RAY
        if local:
            environment |= private_ray_environment(scratch)
        self._connection, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            process = subprocess.Popen(
                python_command("pinnsweep.scheduling.ray.process", theirs.fileno()),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self._cleanup.callback(_stop, process, self._connection)
        home, import_path = (os.environ.get("HOME"), self._import_path) if local else (None, [])
        self._connection.send(Setup(self._cluster, scratch, self._formulation, home, import_path, version("pinnsweep")))


def private_ray_environment(scratch: Path) -> dict[str, str]:
    """Keeps a local Ray on loopback, closed to other users, and from calling out."""
    # Ray asks cloud metadata addresses where it is running unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return _NO_USAGE_REPORTS | {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is what keeps Ray on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # it takes precedence over a token file
    }


def _stop(process: subprocess.Popen, connection: Connection) -> None:
    connection.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # all that is left of the group that the child led
    process.wait()
