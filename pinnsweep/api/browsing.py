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
from pinnsweep.tracking.experiment import mlflow_name
from pinnsweep.tracking.mirror import Mirror, ui_command
from pinnsweep.waiting import announced

_POLL_SECONDS, _SECONDS_TO_STOP = 1, 3


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _links(store: Store, root: str) -> list[str]:
    """MLflow opens on its pages for language models; these lead straight to each sweep's curves, best first."""
    with contextlib.closing(sqlite3.connect(store.database)) as database:
        experiments = dict(database.execute("SELECT name, experiment_id FROM experiments"))
    links = []
    for name in filter(experiments.__contains__, store.names()):
        order = {}
        with contextlib.suppress(InputError, SweepError):  # one sweep that cannot be read hides no other
            sweep = store.read(name).plan.sweep
            order = {
                "orderByKey": f"metrics.`{mlflow_name(sweep.objective)}`",
                "orderByAsc": str(sweep.sign > 0).lower(),
            }
        query = urlencode({"workflowType": "machine_learning", "compareRunsMode": "CHART"} | order)
        links.append(f"  {name}: {root}/#/experiments/{experiments[name]}/runs?{query}")
    return links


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
    tried: set[str | None] = set()
    _draw_missing_figures(place, tried)
    _update_database(place)
    command, environment = ui_command(place, port)
    with subprocess.Popen(command, env=environment, stdout=sys.__stderr__, cwd=place.folder) as server:
        try:
            with announced("Starting MLflow's server"):
                while server.poll() is None and not _is_listening(port):
                    time.sleep(0.2)
            if server.poll() is None:
                print(f"MLflow is at {root}; press Ctrl-C to stop it", *_links(place, root), sep="\n", flush=True)
            while server.poll() is None:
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
