"""The process that feeds MLflow. It ends when told to and caught up, or at once if the driver dies.

Its arguments are a store and the sweep to follow. Without a sweep, it brings the store's database up to date.
"""

import contextlib
import json
import logging
import os
import sys
import threading
from typing import Any

import filelock

from pinnsweep.errors import InputError, SweepError
from pinnsweep.settings import varying
from pinnsweep.tracking.files import numbered_files
from pinnsweep.tracking.keys import digest
from pinnsweep.tracking.ledger import Ledger, Use, plan_folders, uses_of
from pinnsweep.tracking.mirror import LOCAL_URI, URI_VARIABLE, without_credentials
from pinnsweep.tracking.plans import Plan
from pinnsweep.tracking.processes import quick_imports
from pinnsweep.tracking.store import Store

with quick_imports():
    from mlflow import MlflowClient

    from pinnsweep.tracking.database import Database, follow_replacements
    from pinnsweep.tracking.mlflow_copy import Experiment, MlflowCopy
    from pinnsweep.tracking.mlflow_summary import copy_summary, withdraw_stale_summaries
    from pinnsweep.tracking.throttling import wait_when_throttled

_POLL_SECONDS, _RETRY_SECONDS, _LAST_TRIES = 2, 5, 2
_STATE_TAG = "pinnsweep.ledger"  # on an experiment of the store's database: the ledger's state when it was copied


class Writer:
    def __init__(self, store: Store, name: str | None, uri: str | None) -> None:
        self._store, self._name, self._uri = store, name, uri
        self._owes_others = name is None
        self.finishing = threading.Event()
        self.notes: list[str] = []

    def run(self) -> str | None:
        """Returns why MLflow is behind, if it is."""
        last_tries = 0
        while True:
            last_tries += self.finishing.is_set()
            try:
                self._attempt()
                return None
            except Exception as error:
                cause = without_credentials(str(error) or type(error).__name__)
                print(f"{type(error).__name__}: {cause}", file=sys.stderr, flush=True)
                if last_tries == _LAST_TRIES:
                    return cause.splitlines()[0][:500]
            self.finishing.wait(_RETRY_SECONDS)

    def _attempt(self) -> None:
        with contextlib.ExitStack() as cleanup:
            with quick_imports():
                database = None if self._uri else cleanup.enter_context(contextlib.closing(Database(self._store)))
                client = MlflowClient(self._uri or LOCAL_URI)
            if database and database.set_aside:
                self.notes.append(
                    f"MLflow's database could not be used, and is rebuilt from the ledger. The old one, with any notes "
                    f"made in the UI, is {database.set_aside}"
                )
            self._owes_others |= bool(database and database.is_new)
            if self._name:
                with self._lock(self._name):
                    self._follow(client, database, self._name)
            for name in self._store.names() if self._owes_others else ():
                # One that is running has its own writer, and one that cannot be read says so when it is used.
                with contextlib.suppress(filelock.Timeout, InputError, SweepError), self._lock(name).acquire(timeout=0):
                    if self._is_behind(client, name):
                        self._follow(client, database, name)

    def _lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._store.sweep_folder(name) / "mlflow.lock")

    def _state(self, name: str) -> str:
        folder = self._store.sweep_folder(name)
        tables = [folder / "segments", *(plan / "rounds" for plan in plan_folders(folder))]
        return digest([list(map(numbered_files, tables)), (folder / "summary").exists()])

    def _is_behind(self, client: MlflowClient, name: str) -> bool:
        found = client.get_experiment_by_name(name)
        return not found or (found.lifecycle_stage == "active" and found.tags.get(_STATE_TAG) != self._state(name))

    def _follow(self, client: MlflowClient, database: Database | None, name: str) -> None:
        ledger = self._store.read(name)
        experiment = Experiment.open(client, self._store, name, is_local=database is not None)
        withdraw_stale_summaries(experiment, ledger)
        copy, news = MlflowCopy(experiment, ledger, database), _News(ledger)
        while True:
            final, state = self.finishing.is_set(), self._state(name)
            for use, plan, varied in news.take():
                copy.copy(ledger.result(use), plan, varied)
            if final:
                break
            self.finishing.wait(_POLL_SECONDS)
        copy.finish()
        copy_summary(experiment, ledger)
        if copy.rejections:
            raise SweepError(f"it rejected {len(copy.rejections)} runs, the first with: {copy.rejections[0]}")
        if database:
            client.set_experiment_tag(experiment.id, _STATE_TAG, state)


Described = tuple[Use, Plan, list[str]]  # with the settings that vary in its stage: they make up its name


class _News:
    """The runs that may have changed since the last look."""

    def __init__(self, ledger: Ledger) -> None:
        self._segments, self._plans = ledger.segments, list(ledger.plans())
        self._uses: dict[str, Described] = {}
        self._unread = self._plans

    def take(self) -> list[Described]:
        segments = self._segments
        stale = segments.refresh()  # before the plan, which is always written first
        stored = {*segments.chains, *segments.failures}
        if any(plan.refresh() for plan in self._plans[-1:]) or self._unread:
            for plan in self._unread or self._plans[-1:]:  # a run belongs to the latest plan that used it
                self._uses |= _described_uses(plan)
            stale, self._unread = stored, []
        return [self._uses[key] for key in segments.in_written_order(stale & stored & self._uses.keys())]


def _described_uses(plan: Plan) -> dict[str, Described]:
    varied = {
        stage: varying(each.run.config for batch in rounds for each in batch) for stage, rounds in plan.rounds.items()
    }
    return {key: (use, plan, varied[use.stages[0]]) for key, use in uses_of(plan).items()}


def _watch_driver(finishing: threading.Event) -> None:
    while os.read(0, 64):
        finishing.set()
    os._exit(1)


def _record_without_credentials(*arguments: Any, **keywords: Any) -> logging.LogRecord:
    record = logging.LogRecord(*arguments, **keywords)
    record.msg, record.args, record.exc_info = without_credentials(record.getMessage()), None, None
    return record


def main() -> None:
    store, uri = Store(sys.argv[1]), os.environ[URI_VARIABLE] or None
    writer = Writer(store, next(iter(sys.argv[2:]), None), uri)
    logging.setLogRecordFactory(_record_without_credentials)
    threading.Thread(target=_watch_driver, args=(writer.finishing,), daemon=True).start()
    if uri:
        wait_when_throttled()
    else:
        os.chdir(store.folder)
        follow_replacements(store)
    with contextlib.redirect_stdout(sys.stderr):
        cause = writer.run()
    print(json.dumps([writer.notes, cause]), flush=True)


if __name__ == "__main__":
    os.nice(10)  # like Ray's workers, it gives way to the UI
    main()
    os._exit(0)  # all is written, and unloading MLflow takes a second
