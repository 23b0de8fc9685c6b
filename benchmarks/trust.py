"""Whether the verdict can be trusted: searches with nothing set, and the estimate against the true error."""

import functools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import pinnsweep
from benchmarks import cases, general, hard, unseen
from benchmarks.jobs import run_job
from benchmarks.printing import header, row
from benchmarks.solving import CASES
from pinnsweep.executors.base import State
from pinnsweep.isolation import one_thread
from pinnsweep.models.model import Model
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.search.sweep import load_sweep
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

TOLERANCE = 1e-2
BUNDLED = ("biot", "tpm", "burgers", "burgers-split", "slab", "conduction")
SETS = {"hard": hard, "unseen": unseen, "general": general}


def sweep_of(name):
    for module in SETS.values():
        if name in module.REFERENCES:
            observations = module.OBSERVATIONS[name]() if name in module.OBSERVATIONS else {}
            given = {"observations": {column: own.tolist() for column, own in observations.items()}}
            tolerance = {"tolerance": general.TOLERANCES[name]} if module is general else {}
            return {"problem": f"{module.__file__}:{name}"} | tolerance | (given if observations else {})
    return {"problem": f"{cases.__file__}:{name}", **CASES[name]} if name in CASES else {"problem": name}


@functools.cache
def reference_of(name):
    if compute := (hard.REFERENCES | unseen.REFERENCES | general.REFERENCES).get(name):
        return compute()
    formulation = load_sweep(sweep_of(name)).formulation
    exact = formulation.reference(formulation.problem.constants)
    return dict(zip(formulation.problem.domain, exact.points)) | dict(exact.values)


def errors_of(name, model):
    """Over the fields that the reference has: the worst relative L2 error, the worst true error, and its estimate."""
    table = reference_of(name)
    fields = [field for field in model.outline.fields if field in table]
    values = model(*fields, **{axis: table[axis] for axis in model.outline.domain})
    if "E" in model.unknowns:  # a mode's sign is arbitrary
        values = {field: own * np.sign(own @ table[field]) for field, own in values.items()}
    misses = {field: np.sqrt(np.nanmean((values[field] - table[field]) ** 2)) for field in fields}
    l2 = max(miss / np.sqrt(np.nanmean(table[field] ** 2)) for field, miss in misses.items())
    true = max(miss / np.nanstd(table[field]) for field, miss in misses.items())
    return l2, true, max(map(model.estimate.by_field.get, fields))


def _searches(names, options):
    header("problem", "verdict", "first l2", "l2", "true error", "its estimate", "attempts", "wall s", "unknowns")
    for name in (name for name in names if not options.only or name in options.only):
        with run_job(sweep_of(name)) as job:
            model, runs = pinnsweep.model("bench", store=job.store), job.table("runs").query("status == 'finished'")
            first = pinnsweep.model("bench", run=runs.query("variant == 'first'").run.iloc[0], store=job.store)
        best, errors = runs.iloc[0], (f"{each:.1e}" for each in (errors_of(name, first)[0], *errors_of(name, model)))
        if truth := general.TRUE_UNKNOWNS.get(name):
            unknowns = f"E is {abs(best.E / truth - 1):.0e} off"
        else:
            unknowns = ", ".join(f"{best[each]:.4g} ± {best[f'ci_{each}']:.2g}" for each in model.unknowns)
        for function in model.outline.functions:
            table = reference_of(name)
            miss = np.linalg.norm(model.function(function, table) - table[function]) / np.linalg.norm(table[function])
            unknowns += f"{function} is {miss:.1%} off"
        row(name, model.verdict.partition(":")[0], *errors, f"{len(runs)}: {best.variant}", f"{job.wall:.0f}", unknowns)


def hard_problems(options):
    """A sweep of only `problem` and any observations, on problems that one default run gets wrong."""
    _searches(hard.REFERENCES, options)


def unseen_problems(options):
    """The same, on problems that nothing was tuned on."""
    _searches(unseen.REFERENCES, options)


def general_problems(options):
    """With only `tolerance` set: curved domains, integrals, unknown functions and many coordinates."""
    _searches(general.REFERENCES, options)


def _good_and_bad_runs(name):
    """The first attempt of `auto`, early on, before its finish and after it."""
    sweep = load_sweep(sweep_of(name))
    trainer, run = Trainer(sweep.formulation), Run("", sweep.stages[0].config({}, {}), 0)
    start, state, rows = 0, None, []
    with one_thread("scipy.linalg")():
        for stop in (500, run.config["epochs"], last_epoch(run.config)):
            segment = trainer.segments(Pack((run,), start, stop, state, is_estimated=True))[-1]
            start, state = stop, State(segment.weights[None], {key: own[None] for key, own in segment.state.items()})
            if estimate := segment.estimate:
                model = Model(
                    sweep.formulation.outline, run.config, trainer.maker.scaling(run), segment.weights, estimate
                )
                rows.append((name, stop, *errors_of(name, model)[1:], model.solved, estimate.seconds))
    return rows


def estimates(options):
    """The estimate against the true error, on three runs of each problem."""
    groups = {"hard": [*hard.REFERENCES], "bundled and awkward": [*BUNDLED, *CASES], "unseen": [*unseen.REFERENCES]}
    names = [name for own in groups.values() for name in own if not options.only or name in options.only]
    header("problem", "epoch", "true error", "estimate", "ratio", "called solved", "seconds")
    rows = []
    with ProcessPoolExecutor(2) as pool:
        for name, epoch, true, estimate, solved, seconds in (
            own for each in pool.map(_good_and_bad_runs, names) for own in each
        ):
            row(name, epoch, f"{true:.1e}", f"{estimate:.1e}", f"{estimate / true:.2f}", solved, f"{seconds:.1f}")
            rows.append((name, true, max(estimate / true, true / estimate), solved, seconds))
    table = pd.DataFrame(rows, columns=["name", "true", "factor", "solved", "seconds"])
    header("problems", "runs", "within 1.5x", "3x", "10x", "over 10% and solved", "under 0.1% and unsolved", "median s")
    for label, own in (groups | {"all": names}).items():
        runs = table[table.name.isin(own)]
        shares = (f"{(runs.factor <= factor).mean():.0%}" for factor in (1.5, 3, 10))
        wrong, right = runs[runs.true > 0.1], runs[runs.true < TOLERANCE / 10]
        verdicts = f"{wrong.solved.sum()} of {len(wrong)}", f"{(~right.solved).sum()} of {len(right)}"
        row(label, len(runs), *shares, *verdicts, f"{runs.seconds.median():.1f}")
