"""The engine's part of `doctor`: it checks and times executors on bundled problems."""

import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.executors.base import State, Unsupported, first_line
from pinnsweep.executors.checking import disagreement
from pinnsweep.executors.choice import executor_class, executors_for
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.loading import load_problem
from pinnsweep.settings import Run
from pinnsweep.training.descent import Descent
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

# Between them: five streams, every activation, an interface, an unknown and an integral.
_SHAPES = {"biot": (4, 40, "tanh"), "slab": (2, 20, "sin"), "drum": (2, 7, "silu")}
_CHECKED_RUNS = 5
_PAPER = {"layers": 12, "width": 40, "points_top": 50, "points_bottom": 50}
_TIMED_RUNS = {"cpu": 1, "cuda": 528}


class Finding(NamedTuple):
    subject: str
    result: str
    is_sound: bool = True


def _runs(problem: str, count: int, **settings: Any) -> tuple[Formulation, tuple[Run, ...]]:
    formulation = Formulation(load_problem(problem, Path.cwd()).problem)
    config = formulation.catalog.resolved(formulation.catalog.defaults() | {"scaling": "none"} | settings)
    return formulation, tuple(Run("", config, seed) for seed in range(count))


def check_executors(device: str) -> Iterator[Finding]:
    """Whatever has been remembered of them."""
    for name in executors_for(device):
        results, is_sound = [], True
        for problem, (layers, width, activation) in _SHAPES.items():
            formulation, runs = _runs(problem, _CHECKED_RUNS, layers=layers, width=width, activation=activation)
            batches = TrainingPoints(BatchMaker(formulation, lambda _: Scaling()), runs).drawn()
            network = network_for(formulation.outline, runs[0].config)
            state = State(np.array([network.initial_weights(run.seed) for run in runs], np.float32))
            try:
                error, wrong = disagreement(executor_class(name)(network, batches, len(batches), state, device))
                results.append(f"{problem} {error:.0e}" + (f" (WRONG {wrong})" if wrong else ""))
                is_sound &= not wrong
            except (Unsupported, ImportError) as error:
                results.append(f"{problem} not held ({first_line(error)})")
            except Exception as error:
                results, is_sound = [*results, f"{problem} FAILED ({first_line(error)})"], False
        yield Finding(f"{name} on {device}", f"errors against float64: {', '.join(results)}", is_sound)


def time_the_paper(device: str) -> Finding:
    formulation, runs = _runs("biot", _TIMED_RUNS[device], **_PAPER)
    trainer, pack = Trainer(formulation, device), Pack(runs, 0, runs[0].config["epochs"])
    descent = Descent(trainer.maker, pack, device, trainer.journal(pack))
    timer = timeit.Timer(lambda: descent.optimiser.advance(descent.executor, 0, 20, np.ones(len(runs), bool)))
    seconds = min(timer.repeat(4, 1)) / 20 / len(runs)
    return Finding(f"run-step on {device}", f"{seconds * 1e6:,.1f} µs ({descent.executor.name}, a pack of {len(runs)})")
