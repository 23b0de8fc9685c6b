"""`ui`."""

import contextlib
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

from pinnsweep.errors import InputError, SweepError
from pinnsweep.tracking.mirror import relocate_artifacts, ui_command
from pinnsweep.tracking.store import Store


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _links(store: Store, root: str) -> list[str]:
    """MLflow opens on its pages for language models; these lead straight to each sweep's curves, best first."""
    with contextlib.closing(sqlite3.connect(store.database)) as database:
        experiments = dict(database.execute("SELECT name, experiment_id FROM experiments"))
    links = []
    for name in filter(experiments.__contains__, store.names()):
        order = {"orderByKey": f"metrics.`{store.read(name).plan.sweep['objective']}`", "orderByAsc": "true"}
        query = urlencode({"workflowType": "machine_learning", "compareRunsMode": "CHART"} | order)
        links.append(f"  {name}: {root}/#/experiments/{experiments[name]}/runs?{query}")
    return links


def ui(*, store: str | Path = "mlruns", port: int = 5000) -> None:
    """Serve the MLflow UI for a store on 127.0.0.1, until interrupted."""
    place, root = Store(store), f"http://127.0.0.1:{port}"
    if not place.database.exists():
        raise InputError(f"{place.folder} holds no MLflow database; run a sweep first, or pass --store")
    if _is_listening(port):
        raise InputError(f"port {port} is in use; choose another with --port")
    relocate_artifacts(place)
    command, environment = ui_command(place, port)
    with subprocess.Popen(command, env=environment, stdout=sys.__stderr__, cwd=place.folder) as server:
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                print(f"MLflow is at {root}; press Ctrl-C to stop it", *_links(place, root), sep="\n", flush=True)
            if server.wait():
                raise SweepError(f"MLflow's server ended with status {server.returncode}")
        finally:
            server.terminate()
