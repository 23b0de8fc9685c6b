"""The Ray actor from which trials fetch their packs."""

import asyncio
from collections import defaultdict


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
