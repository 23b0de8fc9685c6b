"""How helper processes are started."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}


def python_command(module: str, *arguments: object) -> list[str]:
    """-P keeps the files of the working folder from shadowing libraries."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def child_environment() -> dict[str, str]:
    """Lets a child process import this very package, even if it is not installed."""
    root, environment = Path(__file__).parents[1], dict(os.environ)
    own = [] if root.name == "site-packages" else [str(root)]
    if folders := [*own, *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]:
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))  # a child may work elsewhere
    return environment


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """For helper processes. The collector finds nothing in a library's modules, but takes long to look."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
