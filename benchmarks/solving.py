"""How accurately problems are solved with no scale set by hand, and how well runs are ranked."""

import functools
import timeit
from pathlib import Path

from numpy.linalg import norm

from benchmarks.jobs import run_job
from benchmarks.printing import header, row
from benchmarks.searches import AFFINE, SMALL
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.problems.formulation import Case
from pinnsweep.search.sweep import load_sweep
from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file
from pinnsweep.store.folder import Store

ERRORS = ("l2", "l2_u", "l2_p")
CASES = {
    "long_domain": {},
    "clamped_beam": {},
    "thin_layer": {},
    "boundary_layer": {},
    "two_materials": {},
    "far_unknown": {"truth": {"A": 7.8e8}, "observations": {"measured": "D", "points": 20}},
    "fast_wave": {},
}


def cases(options):
    """The problems of benchmarks/cases.py, with default settings."""
    header("problem", "l2", "largest error", "wall s")
    for name, keys in CASES.items():
        with run_job({"problem": f"{Path(__file__).with_name('cases.py')}:{name}", **keys}) as job:
            result = job.table("runs").iloc[0]
            largest = f"{result.filter(like='max_err').max():.1e}"
            row(
                name,
                f"{result.l2:.1e}",
                largest + (f"; A = {result.A:.6g}" if "A" in result else ""),
                f"{job.wall:.0f}",
            )


def scaling(options):
    """Automatic scales against the paper's, on Biot's problem with 5,000 epochs and 8 seeds."""
    stages = {
        "vanilla": {"scaling": "none"},
        "w = b = 0.01": {"scaling": "none", **dict.fromkeys(AFFINE, 1e-2)},
        "auto": {},
        "auto, SI units": {"const.alpha": 1e7, "const.beta": 1e-7, "const.a": 1e4},
    }
    entries = [
        {"name": name, "method": "grid", "settings": own, "space": {"lr": [1e-3]}} for name, own in stages.items()
    ]
    header("scales", *(f"mean {name}" for name in ERRORS), "seconds a run")
    with run_job({"problem": "biot", "seeds": 8, "stages": entries}) as job:
        for name in stages:
            runs = job.table("runs", stage=name)
            row(name, *(f"{runs[each].mean():.2e}" for each in ERRORS), f"{runs.seconds.mean():.1f}")
    sweep = load_sweep({"problem": "biot"})
    seconds = timeit.repeat(
        lambda: find_scaling(sweep.formulation, Case.of(sweep.context.settings)), number=1, repeat=2
    )
    print("\nThe pilot takes {:.1f} s with its compilation, and {:.1f} s without.".format(*seconds))


def ranking(options):
    """The pick without a reference, of 100 random configs that differ in scales, weights, rate and width."""
    weights, sizes = {"log": [1e-2, 1e2]}, {"log": [1e-3, 10]}
    column = {"w_u": sizes, "w_p": sizes, "weight_top": weights, "weight_mass": weights}
    problems = {
        "biot": (SMALL, column),
        "tpm": (SMALL, column),
        "burgers": ({"epochs": 6000}, {"w_u": sizes, "weight_start": weights, "weight_momentum": weights}),
        "slab": ({"points_conduction": 30}, {"w_T": sizes, "weight_ends": weights, "weight_continuity": weights}),
    }
    header("problem", "best l2", "the pick's, over that", "val_loss's", "runs estimated", "share of the time")
    for problem, (settings, space) in problems.items():
        space = space | {"lr": {"log": [3e-4, 1e-2]}, "width": [10, 20]}
        stage = {"method": "random", "calls": 100, "space": space}
        sweep = {
            "problem": f"{Path(__file__).with_name('blind.py')}:{problem}",
            "settings": {"epochs": 3000} | settings,
        }
        with run_job(sweep | {"stages": [stage]}) as job:
            runs, ledger = job.table("runs").query("status == 'finished'"), Store(job.store).read("bench")
            models = {
                each.run.key: ledger.model(each.run) for each in ledger.results() if each.run.key in set(runs.run)
            }
        l2 = runs.run.map(lambda key: _l2(problem, models[key]))  # noqa: B023
        spent = sorted(model.estimate.seconds for model in models.values() if model.estimate)
        ratios = (f"{l2[pick] / l2.min():.2f}" for pick in (runs.index[0], runs.val_loss.idxmin()))
        row(problem, f"{l2.min():.1e}", *ratios, len(spent), f"{sum(spent[:-1]) / job.wall:.1%}")


def _l2(problem, model):
    exact = _exact(problem)
    values = model(**dict(zip(model.outline.domain, exact.points)))
    shares = [norm(values[name] - exact.values[name]) / norm(exact.values[name]) for name in model.outline.fields]
    return norm(shares) / len(shares) ** 0.5


@functools.cache
def _exact(problem):
    formulation = load_sweep({"problem": problem}).formulation
    return formulation.reference(formulation.problem.constants)


def polish(options):
    """A search and a second-order finish for its best run."""
    header("sweep", "best l2 after Adam", "after polish", "wall s")
    for name in ("biot-polish", "burgers-polish"):
        with run_job(parse_yaml_file(bundled_sweeps()[name])) as job:
            errors = (job.table("runs", stage=stage).l2.min() for stage in ("grid", "polish"))
            row(name, *(f"{error:.1e}" for error in errors), f"{job.wall:.0f}")
            if options.keep:
                job.store.rename(Path(options.keep, name))


def finishes(options):
    """Each finish after 2,000 epochs of Adam, on one seed."""
    steps = {"broyden": 2000, "gauss-newton": 40, "lbfgs": 2000}
    variants = {name: {"finish": name, "finish_steps": count} for name, count in steps.items()}
    header("problem", *(f"{name}: l2, seconds" for name in steps))
    for problem in ("biot", "burgers"):
        sweep = {"problem": problem, "settings": {"epochs": 2000}}
        with run_job(sweep | {"stages": [{"method": "compare", "variants": variants}]}) as job:
            means = job.table("runs").groupby("variant")[["l2", "seconds"]].mean()
        row(problem, *(f"{means.l2[name]:.1e}, {means.seconds[name]:.0f}" for name in steps))
