"""What runs inside Ray: a trial takes one pack from the mailbox and trains it."""

import os
import pickle
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from ray import get, tune

from pinnsweep.scheduling.messages import Event, Report, Started
from pinnsweep.scheduling.ray.pool import Setup
from pinnsweep.scheduling.ray.shipping import receive
from pinnsweep.scheduling.worker import Worker


class PackTrial(tune.Trainable):
    def setup(self, config: dict[str, Any], setup: Setup, mailbox: Any) -> None:
        if (own := version("pinnsweep")) != setup.version:
            raise RuntimeError(f"this node has pinnsweep {own}, but the driver has {setup.version}")
        if setup.home:
            os.environ["HOME"] = setup.home
        sys.path += [folder for folder in setup.import_path if folder not in sys.path]
        self._mailbox = mailbox
        self._worker = Worker(receive(setup.formulation, setup.secret), config["kind"], setup.secret)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._events: Iterator[Event] | None = None
        return True

    def step(self) -> dict[str, Any]:
        if self._events is None:
            if self._worker.is_spoilt:  # only a new process gets a new CUDA context
                os._exit(1)
            job = get(self._mailbox.take.remote(self.trial_id, self.config["kind"]))
            self._events = self._worker.work(pickle.loads(job))
        event = next(self._events)
        goes_on = isinstance(event, Started) or (isinstance(event, Report) and not event.progress.last)
        return {"event": pickle.dumps(event), "done": not goes_on}
