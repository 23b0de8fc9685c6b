"""What runs inside Ray: a trial takes one pack from the mailbox and trains it."""

import asyncio
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ray import get, tune

from pinnsweep.search.workers.messages import Event, Report, Started
from pinnsweep.search.workers.pool import Setup
from pinnsweep.search.workers.shipping import receive
from pinnsweep.search.workers.worker import Worker


class Mailbox:
    """Holds packs until a trial comes for them.

    Tune ends a worker that has no trial, and copies every trial's config to disk. Trials that wait here
    keep their workers, with all that those have compiled, from one round of a search to the next.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, asyncio.Queue[tuple[int, bytes]]] = defaultdict(asyncio.Queue)
        self._taken: dict[str, int] = {}
        self._lost: set[str] = set()

    async def put(self, number: int, kind: str, job: bytes) -> None:
        self._waiting[kind].put_nowait((number, job))

    async def take(self, trial: str, kind: str) -> bytes | None:
        number, job = await self._waiting[kind].get()
        if trial in self._lost:
            self._waiting[kind].put_nowait((number, job))
            return None
        self._taken[trial] = number
        return job

    async def withdraw(self, kind: str) -> list[int]:
        """The jobs that wait for a kind of worker which has gone."""
        return [self._waiting[kind].get_nowait()[0] for _ in range(self._waiting[kind].qsize())]

    async def give_up(self, trial: str) -> int | None:
        """The job that a lost trial had, if any."""
        self._lost.add(trial)
        return self._taken.pop(trial, None)


class PackTrial(tune.Trainable):
    def setup(self, config: dict[str, Any], setup: Setup, mailbox: Any) -> None:
        if setup.home:
            os.environ["HOME"] = setup.home
        sys.path += [folder for folder in setup.import_path if folder not in sys.path]
        self._mailbox = mailbox
        self._worker = Worker(receive(setup.formulation), config["kind"])
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._events: Iterator[Event] | None = None
        return True

    def step(self) -> dict[str, Any]:
        if self._events is None:
            job = get(self._mailbox.take.remote(self.trial_id, self.config["kind"]))
            self._events = self._worker.work(pickle.loads(job))
        event = next(self._events)
        goes_on = isinstance(event, Started) or (isinstance(event, Report) and not event.last)
        return {"event": pickle.dumps(event), "done": not goes_on}
