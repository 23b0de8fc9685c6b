"""Refuses a config that could never be trained, and names the settings to blame."""

from collections.abc import Callable

from pinnsweep.errors import InputError
from pinnsweep.optimisers.base import Workload, finish_of
from pinnsweep.parts import FINISHES, load_part
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config
from pinnsweep.training.cost import Cost, cost_of

_LARGEST_RECORD = 2**31  # of one run in the ledger: Parquet's limit for a page
_LONGEST_STEP = 1e15  # operations: hours on a core, within which nothing can be reported or saved
_GIB = 2**30


def require_feasible(formulation: Formulation, config: Config, memory: float) -> float:
    """Returns the bytes that one run needs, which may be at most `memory`."""
    cost = cost_of(formulation, config)
    _require_room_for_finish(config, cost.work)

    def refusal(reason: str, size: Callable[[Cost], float]) -> InputError:
        return InputError(f"{_largest_settings(formulation, config, size)}: {reason}")

    if cost.peak_bytes > memory:
        reason = f"one run needs about {cost.peak_bytes / _GIB:,.1f} GiB of memory, and there are {memory / _GIB:,.1f}"
        raise refusal(reason, lambda each: each.peak_bytes)
    if cost.result_bytes > _LARGEST_RECORD:
        reason = f"one run's state and history take {cost.result_bytes / _GIB:,.1f} GiB, and the store holds at most 2"
        raise refusal(reason, lambda each: each.result_bytes)
    if cost.epoch_flops > _LONGEST_STEP:
        reason = f"a single step takes {cost.epoch_flops:.0e} operations, and the limit is {_LONGEST_STEP:.0e}"
        raise refusal(reason, lambda each: each.epoch_flops)
    return cost.peak_bytes


def _require_room_for_finish(config: Config, work: Workload) -> None:
    if (finish := finish_of(config)) is None:
        return
    if work.size > finish.most_parameters:
        roomier = " or ".join(name for name, each in FINISHES.items() if work.size <= load_part(each).most_parameters)
        raise InputError(
            f"finish: {config['finish']} is dense, and takes at most {finish.most_parameters:,} parameters, but width "
            f"{config['width']} and {config['layers']} layers make {work.size:,}; use {roomier}, or a smaller network"
        )
    if reason := finish.refusal(work):
        raise InputError(f"finish: {config['finish']} {reason}")


def _largest_settings(formulation: Formulation, config: Config, size: Callable[[Cost], float]) -> str:
    """Those whose return to the default would save the most."""
    whole, savings = size(cost_of(formulation, config)), {}
    for name, default in formulation.catalog.defaults().items():
        if config[name] != default:
            # The layers that a region owns are counted, and so cannot stay when their number changes.
            changed = {**config, name: default, **({"unshared": "1"} if name == "layers" else {})}
            savings[name] = 1 - size(cost_of(formulation, changed)) / whole
    most = max(savings.values(), default=0)
    blamed = [name for name, saving in savings.items() if saving > 0.25 * most > 0] or ["layers", "width"]
    return ", ".join(f"{name} = {config[name]}" for name in blamed)
