"""Refuses a config that could never be trained, and names the settings to blame."""

import contextlib
from collections.abc import Callable

from pinnsweep.errors import InputError, located
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.models.modules.smoothness import require_smooth
from pinnsweep.optimisers.base import Workload, finish_of, finish_steps
from pinnsweep.parts import FINISHES, MODULES, load_part
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import AUTO, Config, is_eased
from pinnsweep.training.cost import Cost, cost_of

_LARGEST_RECORD = 2**31  # of one run in the ledger: Parquet's limit for a page
_LONGEST_STEP = 1e15  # operations: hours on a core, within which nothing can be reported or saved
_FEWEST_EASING_STEPS = 10
_GIB = 2**30


def require_feasible(formulation: Formulation, config: Config, memory: float) -> float:
    """Returns the bytes that one run needs, which may be at most `memory`."""
    cost = cost_of(formulation, config)
    _require_room_for_finish(config, cost.work)
    _require_derivatives(formulation, config)
    if is_eased(config) and finish_steps(config) < _FEWEST_EASING_STEPS:
        raise InputError(f"ease: continuation needs a finish of at least {_FEWEST_EASING_STEPS} steps, to end in")
    if formulation.priors and config["scaling"] != AUTO:
        raise InputError("scaling: an unknown function needs `auto`, which weighs its smoothness against the noise")

    limits: list[tuple[Callable[[Cost], float], float, str]] = [
        (
            lambda each: each.peak_bytes / _GIB,
            memory / _GIB,
            "one run needs about {:,.1f} GiB of memory, and there are {:,.1f}",
        ),
        (
            lambda each: each.result_bytes / _GIB,
            _LARGEST_RECORD / _GIB,
            "one run's state and history take {:,.1f} GiB, and the store holds at most {:g}",
        ),
        (
            lambda each: each.epoch_flops,
            _LONGEST_STEP,
            "a single step takes {:.0e} operations, and the limit is {:.0e}",
        ),
    ]
    if exceeded := [(size, reason.format(size(cost), most)) for size, most, reason in limits if size(cost) > most]:
        blamed = {name for size, _ in exceeded for name in _largest_settings(formulation, config, size)}
        settings = ", ".join(f"{name} = {value}" for name, value in config.items() if name in blamed)
        raise InputError(f"{settings}: {'; '.join(reason for _, reason in exceeded)}")
    return cost.peak_bytes


def _require_derivatives(formulation: Formulation, config: Config) -> None:
    """Of a user's module; ours are smooth."""
    if (name := config.get("network")) in formulation.outline.modules.keys() - MODULES.keys():
        network = ModuleNetwork.of(formulation.outline, config)
        for axis, coordinate in enumerate(formulation.outline.domain):
            if order := max(orders[axis] for term in formulation.terms for *_, orders in term.needs.derivatives):
                with located(f"network {name}"):
                    require_smooth(network, axis, order, coordinate)


def _require_room_for_finish(config: Config, work: Workload) -> None:
    if (finish := finish_of(config)) is None:
        return
    if work.size > finish.most_parameters:
        roomier = " or ".join(name for name, each in FINISHES.items() if work.size <= load_part(each).most_parameters)
        raise InputError(
            f"finish: {config['finish']} is dense, and takes at most {finish.most_parameters:,} parameters, but the "
            f"network has {work.size:,}; use {roomier}, or a smaller network"
        )
    if reason := finish.refusal(work):
        raise InputError(f"finish: {config['finish']} {reason}")


def _largest_settings(formulation: Formulation, config: Config, size: Callable[[Cost], float]) -> list[str]:
    """Those whose return to the default would save the most."""
    whole, savings = size(cost_of(formulation, config)), {}
    for name, default in formulation.catalog.defaults().items():
        if config[name] != default and name != "network":
            # The layers that a region owns are counted, and so cannot stay when their number changes.
            changed = {**config, name: default, **({"unshared": "1"} if name == "layers" else {})}
            with contextlib.suppress(InputError):  # a module's argument may have no default
                savings[name] = 1 - size(cost_of(formulation, changed)) / whole
    most = max(savings.values(), default=0)
    return [name for name, saving in savings.items() if saving > 0.25 * most > 0] or ["layers", "width"]
