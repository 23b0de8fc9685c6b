"""Where the user wants a sweep trained, and the pool that follows from it."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pinnsweep.allowance import usable_cores, usable_memory
from pinnsweep.errors import InputError
from pinnsweep.scheduling.local import GrowingPool, LocalPool
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.ray.pool import Cluster, RayPool
from pinnsweep.scheduling.ray.shipping import ship
from pinnsweep.search.sweep import Sweep

_PRIVATE_RAY = "local"  # as an address: a private Ray, however small the job
_ASSUMED_CLUSTER = 16  # cores


@dataclass(frozen=True)
class Resources:
    """For `cpus` and `gpus`, None means all."""

    address: str | None
    cpus: int | None
    gpus: int | None

    def __post_init__(self) -> None:
        if self.cpus == 0 and (self.gpus == 0 or not (self.gpus or self.is_cluster)):
            raise InputError("--cpus 0 leaves no worker")
        if self.address and "://" in self.address:
            raise InputError(
                "--address: pinnsweep must run on a node of the cluster, and takes no URL. Log in to one and pass "
                "`--address auto`, or send the command there with `ray job submit`"
            )

    @property
    def is_cluster(self) -> bool:
        return bool(self.address) and self.address != _PRIVATE_RAY

    @property
    def memory(self) -> float:
        """For one run. That of a cluster's nodes is not known yet."""
        return math.inf if self.is_cluster else usable_memory()

    @property
    def workers(self) -> int:
        """Before Ray can tell."""
        return max(1, (_ASSUMED_CLUSTER if self.is_cluster else usable_cores()) if self.cpus is None else self.cpus)

    def shipment(self, sweep: Sweep) -> bytes:
        """Made for a small job too, so that a problem which works there will work on Ray."""
        return ship(sweep.formulation, [*sweep.loaded.files, *sweep.sources.when_called] if self.is_cluster else None)

    @contextlib.contextmanager
    def pool(
        self, sweep: Sweep, shipment: bytes, log: Path, display: Display, before_ray: Callable[[], object]
    ) -> Iterator[GrowingPool]:
        with contextlib.ExitStack() as cleanup:

            def start_ray() -> RayPool:
                before_ray()
                return cleanup.enter_context(RayPool(shipment, self._cluster(sweep, display), log))

            yield GrowingPool(None if self.address or self.gpus else LocalPool(sweep.formulation), start_ray)

    def _cluster(self, sweep: Sweep, display: Display) -> Cluster:
        if self.is_cluster:
            return Cluster(self.address, self.cpus, self.gpus)
        # Ray would count every core of the machine, whatever this process may use.
        cores, fitting = usable_cores() if self.cpus is None else self.cpus, max(1, int(self.memory / sweep.peak_bytes))
        if fitting < cores:
            display.note(f"The memory holds only {fitting} of the largest runs at a time")
        return Cluster(None, min(cores, fitting), self.gpus)
