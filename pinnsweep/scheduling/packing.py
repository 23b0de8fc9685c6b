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
# Below these, a GPU is no faster for having less to do: to set up a pack, and for a step of one layer.
_GPU_START_SECONDS, _GPU_LAYER_SECONDS = 2.0, 2e-5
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
    leg: int  # where this pack ends: at `stop`, or on a GPU, before a finish
    runs: deque[Run] = field(default_factory=deque)


class Packer:
    def __init__(self, formulation: Formulation) -> None:
        self._shape_names = formulation.catalog.shape_names()
        self._cost = functools.cache(lambda shape: cost_of(formulation, dict(zip(self._shape_names, shape))))
        self._pending: dict[Hashable, PendingPack] = {}
        self._speed: dict[Hashable, float] = dict(_ASSUMED_FLOPS.items())  # by kind, and by kind and shape
        self._most_runs: dict[Hashable, int] = {}
        self._round_flops, self._has_real_gpus = 0.0, True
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
                self._pending[key] = PendingPack(shape, start, stop, self._cost(shape), flops, is_probe, stop)
            self._pending[key].runs.append(run)
        self._round_flops = self.waiting_flops

    def clear(self) -> None:
        self._pending.clear()

    def take(self, kind: str, slots: Mapping[str, int]) -> PendingPack | None:
        """The next pack for a free worker, or None if the work is better left to faster ones."""
        cores, has_both = slots.get("cpu", 0), len(slots) > 1
        for_cores = {key for key, each in self._pending.items() if has_both and self._suits_cores(each, cores)}
        open_to_it = self._pending.keys() - for_cores if kind == "gpu" else for_cores or self._pending.keys()
        if not open_to_it:
            return None
        # Long runs go first, and short ones fill the gaps.
        key, pending = max(
            (item for item in self._pending.items() if item[0] in open_to_it), key=lambda item: item[1].flops
        )
        if kind == "gpu" and cores:
            pending = self._before_finish(pending)
        sharing = {"cpu": cores} if key in for_cores else slots
        speeds = {each: self._speed.get((each, pending.shape), self._speed[each]) for each in sharing}
        total_speed = sum(speeds[each] * count for each, count in sharing.items())
        seconds_left, run_seconds = self.waiting_flops / total_speed, pending.flops / speeds[kind]
        is_gpu = kind == "gpu" and self._has_real_gpus
        if kind == "cpu" and "gpu" in sharing and self._has_real_gpus and run_seconds > seconds_left:
            return None
        fair_share = self._round_flops / total_speed
        # Cores take ever smaller packs, so that they finish together. GPUs take equal ones, to stay full.
        seconds = fair_share if is_gpu else min(fair_share, max(seconds_left / 2, _SHORTEST_SECONDS))
        memory = self.memory.get(kind, _ASSUMED_MEMORY) - is_gpu * pending.cost.stash_bytes
        size = min(
            math.ceil(seconds / run_seconds - 1e-9),
            int(_PACK_SECONDS["gpu" if is_gpu else "cpu"] / run_seconds),
            int(memory / 2 / pending.cost.memory_bytes),
            int(_MOST_RESULT_BYTES / pending.cost.result_bytes),
            self._most_runs.get((kind, pending.shape), len(pending.runs) if is_gpu else _MOST_CPU_RUNS),
        )
        size = 1 if has_windows(pending.runs[0].config) else size  # each such run takes a course of its own
        runs = deque(pending.runs.popleft() for _ in range(min(max(1, size), len(pending.runs))))
        if not pending.runs:
            del self._pending[key]
        return replace(pending, runs=runs)

    def needs_gpu(self, kind: str, pack: PendingPack) -> bool:
        is_long = pack.flops * len(pack.runs) > _SHORTEST_SECONDS * self._speed["cpu"]
        return kind == "gpu" and self._has_real_gpus and len(pack.runs) > 1 and is_long

    def take_gpus_for_cores(self) -> None:
        """A worker's GPU has proved unusable, so packs must be small enough for the core that stands in for it."""
        self._has_real_gpus, self._speed["gpu"] = False, self._speed["cpu"]

    def _before_finish(self, pending: PendingPack) -> PendingPack:
        leg = min(pending.stop, pending.cost.epochs)
        return replace(pending, leg=leg, flops=pending.cost.flops(pending.start, leg))

    def _suits_cores(self, pending: PendingPack, cores: int) -> bool:
        """Finishes and windows do, and whatever the cores would end sooner than a GPU."""
        descent, first = self._before_finish(pending), pending.runs[0]
        if descent.leg <= pending.start or first.parent or has_windows(first.config):
            return True
        if pending.is_probe and descent.leg < pending.stop:
            return True
        steps = (descent.leg - pending.start) * (first.config["layers"] + 1) * _GPU_LAYER_SECONDS
        on_gpus = _GPU_START_SECONDS + max(steps, len(pending.runs) * descent.flops / _ASSUMED_FLOPS["gpu"])
        speed = self._speed.get(("cpu", pending.shape), self._speed["cpu"])
        return self._has_real_gpus and math.ceil(len(pending.runs) / cores) * descent.flops / speed < on_gpus

    def measured(self, kind: str, pack: PendingPack, seconds: float) -> None:
        self._speed[kind] = self._speed[kind, pack.shape] = pack.flops * len(pack.runs) / max(seconds, 1e-6)

    def halve(self, kind: str, pack: PendingPack) -> None:
        self._most_runs[kind, pack.shape] = max(1, len(pack.runs) // 2)
