"""Cuts the runs that are waiting into packs, sized by each kind of worker's memory and measured speed."""

import functools
import math
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from pinnsweep.models.windows import has_windows
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config, Run, values_of
from pinnsweep.training.cost import Cost, cost_of

# A GPU needs many runs at once. A core takes them in turn, so short packs cost it nothing and report sooner.
_PACK_SECONDS = {"gpu": 300.0, "cpu": 30.0}
_SHORTEST_SECONDS = 1.0  # below this, handing a pack over starts to show
_ASSUMED_FLOPS = {"gpu": 1e13, "cpu": 5e10}
_ASSUMED_MEMORY = 2**31
_MOST_RESULT_BYTES = 2**27
_MOST_CPU_RUNS = 256


@dataclass
class PendingPack:
    """Runs that could share a pack."""

    shape: Hashable
    start: int
    stop: int
    cost: Cost
    flops: float  # for one run
    is_probe: bool
    runs: deque[Run] = field(default_factory=deque)


class Packer:
    def __init__(self, formulation: Formulation) -> None:
        self._shape_names = formulation.catalog.shape_names()
        self._cost = functools.cache(lambda shape: cost_of(formulation, dict(zip(self._shape_names, shape))))
        self._pending: dict[Hashable, PendingPack] = {}
        self._speed: dict[Hashable, float] = dict(_ASSUMED_FLOPS.items())  # by kind, and by kind and shape
        self._most_runs: dict[Hashable, int] = {}
        self._round_flops = 0.0
        self.memory: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    @property
    def waiting_flops(self) -> float:
        return sum(pending.flops * len(pending.runs) for pending in self._pending.values())

    def flops(self, config: Config, start: float, stop: float) -> float:
        return self._cost(values_of(config, self._shape_names)).flops(start, stop)

    def add(self, work: Iterable[tuple[Run, int, int, bool]]) -> None:
        """Each run with the epochs to train it from and to, and whether only its metrics at the end are wanted."""
        for run, start, stop, is_probe in work:
            shape = values_of(run.config, self._shape_names)
            if (key := (shape, start, stop, is_probe, bool(run.parent))) not in self._pending:
                flops = self.flops(run.config, max(start, run.config["epochs"]) if run.parent else start, stop)
                self._pending[key] = PendingPack(shape, start, stop, self._cost(shape), flops, is_probe)
            self._pending[key].runs.append(run)
        self._round_flops = self.waiting_flops

    def clear(self) -> None:
        self._pending.clear()

    def take(self, kind: str, slots: Mapping[str, int]) -> PendingPack | None:
        """The next pack for a free worker, or None if the work is better left to faster ones."""
        # Long runs go first, and short ones fill the gaps.
        key, pending = max(self._pending.items(), key=lambda item: item[1].flops)
        speeds = {each: self._speed.get((each, pending.shape), self._speed[each]) for each in slots}
        total_speed = sum(speeds[each] * count for each, count in slots.items())
        seconds_left, run_seconds = self.waiting_flops / total_speed, pending.flops / speeds[kind]
        if kind == "cpu" and slots.get("gpu") and run_seconds > seconds_left:
            return None
        fair_share = self._round_flops / total_speed
        # Cores take ever smaller packs, so that they finish together. GPUs take equal ones, to stay full.
        seconds = min(fair_share, max(seconds_left / 2, _SHORTEST_SECONDS)) if kind == "cpu" else fair_share
        size = min(
            math.ceil(seconds / run_seconds - 1e-9),
            int(_PACK_SECONDS[kind] / run_seconds),
            int(self.memory.get(kind, _ASSUMED_MEMORY) / 2 / pending.cost.memory_bytes),
            int(_MOST_RESULT_BYTES / pending.cost.result_bytes),
            self._most_runs.get((kind, pending.shape), _MOST_CPU_RUNS if kind == "cpu" else len(pending.runs)),
        )
        size = 1 if has_windows(pending.runs[0].config) else size  # each such run takes a course of its own
        runs = deque(pending.runs.popleft() for _ in range(min(max(1, size), len(pending.runs))))
        if not pending.runs:
            del self._pending[key]
        return replace(pending, runs=runs)

    def measured(self, kind: str, pack: PendingPack, seconds: float) -> None:
        self._speed[kind] = self._speed[kind, pack.shape] = pack.flops * len(pack.runs) / max(seconds, 1e-6)

    def halve(self, kind: str, pack: PendingPack) -> None:
        self._most_runs[kind, pack.shape] = max(1, len(pack.runs) // 2)
