"""The folder that holds every sweep's ledger, and MLflow's database."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.store.ledger import Ledger, plan_folders

_NAME = re.compile(r"\w[\w .+=,-]{0,79}(?<![ .])")


def parse_sweep_name(name: Any) -> str:
    """A name becomes a folder, so it cannot hold a path."""
    if not isinstance(name, (str, int)) or not _NAME.fullmatch(str(name)):
        raise InputError(
            f"{name!r} cannot name a sweep: start with a letter or digit, and use at most 80 letters, "
            "digits, spaces and . _ - + = ,"
        )
    return str(name)


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.database = self.folder / "mlflow.db"

    def sweep_folder(self, name: str) -> Path:
        return self.folder / "sweeps" / parse_sweep_name(name)

    def artifacts(self, name: str) -> str:
        """The address at which the store's MLflow database keeps a sweep's files."""
        return (self.folder / "artifacts" / name).as_uri()

    def names(self) -> list[str]:
        return sorted(folder.name for folder in self.folder.glob("sweeps/*/") if plan_folders(folder))

    def read(self, name: str) -> Ledger:
        ledger = Ledger(self.sweep_folder(name))
        if not ledger.plan_folders():
            if not self.names():
                raise InputError(f"{self.folder} holds no sweep; run one first, or pass --store")
            raise unknown_name(f"sweep in {self.folder}:", name, self.names())
        return ledger

    def is_running(self, name: str) -> bool:
        lock = self._lock(name)
        try:
            with lock.acquire(blocking=False):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # a read-only store
            return False

    @contextmanager
    def write(self, name: str) -> Iterator[Ledger]:
        lock = self._lock(name)
        try:
            self.sweep_folder(name).mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=1)  # `status` holds it for an instant
        except filelock.Timeout:
            raise InputError(f"the sweep '{name}' is already running in {self.folder}") from None
        except OSError as error:
            raise InputError(f"cannot use {self.folder} as a store: {error.strerror}") from None
        try:
            yield Ledger(self.sweep_folder(name), verify=True)
        finally:
            lock.release()

    def _lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.sweep_folder(name) / "driver.lock")
