"""`solve`."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

from pinnsweep.diagnosis.correction import estimate_errors
from pinnsweep.errors import NotSolved
from pinnsweep.isolation import one_thread, plain_torch
from pinnsweep.models.estimate import DEFAULT_TOLERANCE
from pinnsweep.models.model import Model
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.problems.formulation import Case
from pinnsweep.problems.problem import Problem
from pinnsweep.search.stages.auto import Auto
from pinnsweep.search.sweep import DEFAULT_TIME_LIMIT, load_sweep
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer


@plain_torch()
def solve(
    problem: Problem | str,
    *,
    observations: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: str | float = DEFAULT_TIME_LIMIT,
    set: Mapping[str, Any] | None = None,
) -> Model:
    """Search, in this process and with no store, until the estimated error is under `tolerance`.

    `problem` and `observations` are as in a sweep, and `set` fixes settings. Rather than return a wrong model, it
    raises `NotSolved`, whose `model` is the best that it found.
    """
    started = time.monotonic()
    keys: dict[str, Any] = {"name": "solve", "problem": problem, "tolerance": tolerance, "time_limit": time_limit}
    keys |= {"stages": [{"method": "auto"}]} | ({} if observations is None else {"observations": observations})
    sweep = load_sweep(keys, set)
    (stage,), trainer, deadline = sweep.stages, Trainer(sweep.formulation), started + (sweep.time_limit or 0)
    assert isinstance(stage, Auto)
    search, models = stage.attempts({}), list[Model]()
    with one_thread("scipy.linalg")():
        scaling, attempts = trainer.scaling(Case.of(search.first.config)), [search.first]
        while attempts and time.monotonic() < deadline:
            run = Run("", attempts[0].config, stage.seeds[0])
            pack = Pack((run,), 0, last_epoch(run.config), is_estimated=True)
            segments = [each for done in trainer.train(pack, deadline - time.monotonic()) for each in done.segments]
            estimate, last = None, segments[-1] if segments else None
            if last and last.weights is not None and last.outcome != "diverged":
                model, estimate = Model(sweep.formulation.outline, run.config, scaling, last.weights), last.estimate
                if not estimate and run.config["finish_error"]:  # the time limit has cut a long finish short
                    (estimate,) = estimate_errors(sweep.formulation, Case.of(run.config, run.seed), [model])
                if estimate:
                    models.append(dataclasses.replace(model, estimate=estimate, tolerance=sweep.context.tolerance))
            seconds, reason = sum(each.seconds for each in segments), last.reason if last else ""
            search.tell([(attempts[0]._replace(seconds=seconds, reason=reason), estimate)])
            attempts = search.propose(1, scaling, deadline - time.monotonic())
    best = min(models, key=lambda model: model.estimate.badness, default=None)  # type: ignore[union-attr]
    if best is None or not best.solved:
        raise NotSolved(best.verdict if best else "Not solved: no attempt finished within the time limit.", best)
    return best
