"""`ui`."""

import contextlib
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import psutil

from pinnsweep.errors import InputError, SweepError
from pinnsweep.store.folder import Store
from pinnsweep.store.summary import awaits_figures, current_summary, stored_version
from pinnsweep.tracking.mirror import Mirror, ui_command
from pinnsweep.tracking.view import TRAINING_PAGES, view_link
from pinnsweep.waiting import announced

_POLL_SECONDS, _SECONDS_TO_STOP = 1, 3


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _new_links(store: Store, root: str, printed: set[str]) -> list[str]:
    """To each sweep that has come into MLflow since the last call."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(store.database)) as database:
        experiments = dict(database.execute("SELECT name, experiment_id FROM experiments"))
        new = [name for name in store.names() if name in experiments and name not in printed]
        printed.update(new)
        return [f"  {name}: {view_link(root, experiments[name], name)}" for name in new]
    return []


def _draw_missing_figures(store: Store, tried: set[str | None]) -> bool:
    """Those that small jobs have left out of their summaries. Returns whether there were any."""
    before = len(tried)
    for name in store.names():
        folder = store.sweep_folder(name)
        if awaits_figures(folder) and stored_version(folder) not in tried and not store.is_running(name):
            from pinnsweep.api.summarising import Selection, summarise  # slow to load

            tried.add(stored_version(folder))
            with contextlib.suppress(InputError, SweepError), announced(f"Drawing the figures of {name}"):
                if current_summary(ledger := store.read(name)):
                    summarise(Selection(ledger), with_figures=True)
    return len(tried) > before


def _update_database(store: Store) -> None:
    try:
        with Mirror(store) as mirror, announced("Bringing MLflow's database up to date"):
            cause = mirror.finish()
        notes = mirror.notes
    except OSError as error:  # a read-only store
        notes, cause = [], str(error)
    if cause and not store.database.exists():
        raise SweepError(f"cannot make {store.database}: {cause}")
    for note in [*notes, *([f"MLflow may be behind the ledger: {cause}"] if cause else [])]:
        print(note, file=sys.stderr)


def ui(*, store: str | Path = "mlruns", port: int = 5000) -> None:
    """Serve the MLflow UI for a store on 127.0.0.1, until interrupted."""
    place, root = Store(store), f"http://127.0.0.1:{port}"
    if not place.names():
        raise InputError(f"{place.folder} holds no sweep; run one first, or pass --store")
    if _is_listening(port):
        raise InputError(f"port {port} is in use; choose another with --port")
    tried, printed = set[str | None](), set[str]()
    _draw_missing_figures(place, tried)
    _update_database(place)
    command, environment = ui_command(place, port)
    with subprocess.Popen(command, env=environment, stdout=sys.__stderr__, cwd=place.folder) as server:
        try:
            with announced("Starting MLflow's server"):
                while server.poll() is None and not _is_listening(port):
                    time.sleep(0.2)
            if server.poll() is None:
                print(
                    f"MLflow is at {root}/#/experiments?{urlencode(TRAINING_PAGES)} ; press Ctrl-C to stop it",
                    flush=True,
                )
            while server.poll() is None:
                for link in _new_links(place, root, printed) if printed != set(place.names()) else ():
                    print(link, flush=True)
                time.sleep(_POLL_SECONDS)
                if _draw_missing_figures(place, tried):
                    _update_database(place)
            if server.returncode:
                raise SweepError(f"MLflow's server ended with status {server.returncode}")
        finally:
            family = [server, *psutil.Process(server.pid).children(recursive=True)] if server.poll() is None else []
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(_SECONDS_TO_STOP)
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
