"""Brings MLflow up to date with the ledger, and keeps it so until it is told to finish."""

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Collection
from typing import Any

import filelock

from pinnsweep.errors import InputError, SweepError
from pinnsweep.settings import varying
from pinnsweep.store.files import numbered_files
from pinnsweep.store.folder import Store
from pinnsweep.store.keys import digest
from pinnsweep.store.ledger import Ledger, PlannedRun, plan_folders, planned_runs
from pinnsweep.store.plans import Plan
from pinnsweep.store.summary import stored_version
from pinnsweep.tracking.database import Database
from pinnsweep.tracking.experiment import Experiment
from pinnsweep.tracking.runs import RunCopier
from pinnsweep.tracking.summary_run import copy_summary, withdraw_stale_summaries
from pinnsweep.tracking.tracker import Tracker
from pinnsweep.tracking.view import save_view, view_link

_POLL_SECONDS, _RETRY_SECONDS, _LAST_TRIES = 2, 5, 2
_STATE_TAG = "pinnsweep.ledger"  # on an experiment of the store's database: the ledger's state when it was copied


class Writer:
    def __init__(self, store: Store, name: str | None, uri: str | None, open_client: Callable[[Any], Tracker]) -> None:
        """Without a `name`, it sees to every sweep. `open_client` takes a server's address, or a database's path."""
        self._store, self._name, self._uri, self._open_client = store, name, uri, open_client
        self._owes_others = name is None
        self.finishing = threading.Event()
        self.notes: list[str] = []
        self.link = ""  # on a server

    def run(self) -> str | None:
        """Returns why MLflow is behind, if it is."""
        last_tries = 0
        while True:
            last_tries += self.finishing.is_set()
            try:
                self.attempt()
                return None
            except Exception as error:
                cause = without_credentials(str(error) or type(error).__name__)
                print(f"{type(error).__name__}: {cause}", file=sys.stderr, flush=True)
                if last_tries == _LAST_TRIES:
                    return cause.splitlines()[0][:500]
            self.finishing.wait(_RETRY_SECONDS)

    def attempt(self) -> None:
        with contextlib.ExitStack() as cleanup:
            database = None if self._uri else Database(self._store, self._open_client)
            if database:
                cleanup.callback(database.close)
            tracker = database.tracker if database else self._open_client(self._uri)
            if database and database.set_aside:
                self.notes.append(
                    f"MLflow's database could not be used, and is rebuilt from the ledger. The old one, with any notes "
                    f"made in the UI, is {database.set_aside}"
                )
            self._owes_others |= bool(database and database.is_new)
            if self._name:
                with self._lock(self._name):
                    self._follow(tracker, database, self._name)
            for name in self._store.names() if self._owes_others else ():
                # One that is running has its own writer, and one that cannot be read says so when it is used.
                with contextlib.suppress(filelock.Timeout, InputError, SweepError), self._lock(name).acquire(timeout=0):
                    if self._is_behind(tracker, name):
                        self._follow(tracker, database, name)
            if database:
                database.note_success()

    def _lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._store.sweep_folder(name) / "mlflow.lock")

    def _state(self, name: str) -> str:
        folder = self._store.sweep_folder(name)
        tables = [
            folder / "segments",
            *(folder / name for name in ("estimates", "scores")),
            *(plan / "rounds" for plan in plan_folders(folder)),
        ]
        return digest([list(map(numbered_files, tables)), stored_version(folder)])

    def _is_behind(self, tracker: Tracker, name: str) -> bool:
        found = tracker.find_experiment(name)
        return not found or (not found.is_deleted and found.tags.get(_STATE_TAG) != self._state(name))

    def _follow(self, tracker: Tracker, database: Database | None, name: str) -> None:
        ledger = self._store.read(name)
        experiment = Experiment.open(tracker, self._store, name, is_local=database is not None)
        self.link = (
            view_link(without_login(self._uri), experiment.id, name)
            if self._uri and self._uri.startswith("http")
            else ""
        )
        withdraw_stale_summaries(experiment, ledger)
        copy, news = RunCopier(experiment, ledger, database), _News(ledger)
        while True:
            final, state = self.finishing.is_set(), self._state(name)
            for planned, plan, varied in news.take():
                copy.copy(ledger.result(planned), plan, varied)
            if news.has_new_rounds:
                copy.mark_current(news.current)
                save_view(experiment, news.latest)
            if final:
                break
            self.finishing.wait(_POLL_SECONDS)
        copy.finish()
        copy_summary(experiment, ledger)
        if copy.rejections:
            raise SweepError(f"it rejected {len(copy.rejections)} runs, the first with: {copy.rejections[0]}")
        if database:
            tracker.tag_experiment(experiment.id, _STATE_TAG, state)


Described = tuple[PlannedRun, Plan, list[str]]  # with the settings that vary in its stage: they make up its name


class _News:
    """The runs that may have changed since the last look."""

    def __init__(self, ledger: Ledger) -> None:
        self._segments, self._logs, self._plans = (
            ledger.segments,
            (ledger.scores, ledger.estimates),
            list(ledger.plans()),
        )
        self._planned: dict[str, Described] = {}
        self._unread, self.has_new_rounds = self._plans, False

    @property
    def latest(self) -> Plan:
        return self._plans[-1]

    @property
    def current(self) -> Collection[str]:
        return self.latest.runs()

    def take(self) -> list[Described]:
        segments = self._segments
        stale = {
            key for log in (*self._logs, segments) for key in log.refresh()
        }  # the reverse of the order in which they are written
        stored = {*segments.chains, *segments.failures}
        self.has_new_rounds = any(plan.refresh() for plan in self._plans[-1:]) or bool(self._unread)
        if self.has_new_rounds:
            for plan in self._unread or self._plans[-1:]:  # a run belongs to the latest plan that used it
                self._planned |= _described_runs(plan)
            stale, self._unread = stored, []
        return [self._planned[key] for key in segments.in_written_order(stale & stored & self._planned.keys())]


def _described_runs(plan: Plan) -> dict[str, Described]:
    varied = {
        stage: varying(each.run.config for batch in rounds for each in batch) for stage, rounds in plan.rounds.items()
    }
    return {key: (planned, plan, varied[planned.stages[0]]) for key, planned in planned_runs(plan).items()}


def without_login(uri: str) -> str:
    return re.sub(r"(?<=://)\S*@", "", uri).partition("?")[0]


def without_credentials(text: str) -> str:
    return re.sub(
        r"(?<=://)\S*@|(?<=[?&])\w*(?:token|password|secret|key)\w*=[^\s&'\"]*", "***", text, flags=re.IGNORECASE
    )
