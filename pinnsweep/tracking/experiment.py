"""Where a sweep's runs go in MLflow, and the names that MLflow accepts."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pinnsweep.store.folder import Store
from pinnsweep.store.keys import digest
from pinnsweep.store.origin import Origin, read_origin
from pinnsweep.tracking.tracker import LoggedRun, Tracker

ORIGIN_TAG = "pinnsweep.origin"
LONGEST_NAME, LONGEST_TEXT = 250, 5000


@dataclass(frozen=True)
class Experiment:
    """On a server, other sweeps and other stores may send their runs there too."""

    tracker: Tracker
    id: str
    name: str
    sweep: str
    origin: Origin | None
    is_local: bool

    @classmethod
    def open(cls, tracker: Tracker, store: Store, sweep: str, is_local: bool) -> "Experiment":
        name = sweep if is_local else os.environ.get("MLFLOW_EXPERIMENT_NAME") or sweep
        while not (found := tracker.find_experiment(name)):
            artifacts = store.artifacts(name) if is_local else None
            tracker.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        if found.is_deleted:
            tracker.restore_experiment(found.id)
        return cls(tracker, found.id, name, sweep, read_origin(store.sweep_folder(sweep)), is_local)

    @property
    def tags(self) -> dict[str, str]:
        """For each run that is created."""
        return {} if self.is_local or not self.origin else {"sweep": self.sweep, ORIGIN_TAG: self.origin.id}

    def owns(self, run: LoggedRun) -> bool:
        return self.is_local or (self.origin is not None and run.tags.get(ORIGIN_TAG) == self.origin.id)


def mlflow_name(name: str) -> str:
    """A Python name may hold marks that MLflow refuses, such as the dot over a Q; they are spelt by their codes."""
    spelt = re.sub(r"[^\w.\- ]", lambda match: f"_u{ord(match[0]):04x}", name)
    return spelt if len(spelt) <= LONGEST_NAME else f"{spelt[: LONGEST_NAME - 17]}-{digest(name)}"


def mlflow_params(params: Mapping[str, Any]) -> dict[str, str]:
    return {mlflow_name(name): as_typed(value)[:LONGEST_TEXT] for name, value in params.items()}


def as_typed(value: Any) -> str:
    """MLflow compares params as text, and people type 1 and 1e-5, not 1.0 and 1e-05."""
    return re.sub(r"\.0$|(?<=e)\+|(?<=e-)0", "", str(value)) if isinstance(value, float) else str(value)
