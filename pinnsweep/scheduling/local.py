"""Trains a small job in this process, and hands one that is not small to Ray."""

import time
from collections.abc import Callable, Iterator

from pinnsweep.isolation import one_thread
from pinnsweep.problems.formulation import Formulation
from pinnsweep.scheduling.messages import Event, Job, Pool
from pinnsweep.scheduling.worker import Worker

SMALL_JOB_SECONDS = 5  # about what Ray takes to start its workers and to end
_CORE_FLOPS = 1e11


class LocalPool:
    """One worker, which works while the driver waits for its next event."""

    def __init__(self, formulation: Formulation) -> None:
        self._formulation = formulation
        self._worker: Worker | None = None
        self._events: Iterator[Event] = iter(())

    def expect(self, flops: float) -> None:
        pass

    def slots(self) -> dict[str, int]:
        return {"cpu": 1}

    def submit(self, job: Job) -> None:
        self._worker = self._worker or Worker(self._formulation, "cpu")
        self._events = self._work(self._worker, job)

    def next_event(self) -> Event | None:
        return next(self._events, None)

    def _work(self, worker: Worker, job: Job) -> Iterator[Event]:
        """On one thread, as in a Ray worker, so that the results are the same."""
        events, limited = worker.work(job), one_thread(*worker.libraries(job))
        while True:
            with limited():
                event = next(events, None)
            if event is None:
                return
            yield event


class GrowingPool:
    """Starts in this process, and moves to Ray for good once the work ahead would outlast Ray's start."""

    def __init__(self, local: Pool | None, start_ray: Callable[[], Pool]) -> None:
        """Without a `local` pool, any work at all goes to Ray."""
        self._pool, self._is_local, self._start_ray = local, local is not None, start_ray
        self._most_flops = self._seconds = 0.0

    @property
    def used_ray(self) -> bool:
        return self._pool is not None and not self._is_local

    def expect(self, flops: float) -> None:
        self._most_flops = max(self._most_flops, flops)
        seconds = flops / _CORE_FLOPS
        if self._seconds > SMALL_JOB_SECONDS and flops < self._most_flops:  # it is slower than its operations suggest
            seconds = max(seconds, flops * self._seconds / (self._most_flops - flops))
        if self._pool is None or (self._is_local and seconds > SMALL_JOB_SECONDS):
            self._pool, self._is_local = self._start_ray(), False

    def slots(self) -> dict[str, int]:
        return self._pool.slots() if self._pool else {}

    def submit(self, job: Job) -> None:
        assert self._pool
        self._pool.submit(job)

    def next_event(self) -> Event | None:
        assert self._pool
        started = time.monotonic()
        event = self._pool.next_event()
        self._seconds += time.monotonic() - started
        return event
