"""How well the searches do, on a 3 x 20 network with 400 points."""

import statistics
import time
from unittest import mock

import pinnsweep
from benchmarks.printing import header, row

SMALL = {"layers": 3, "width": 20, "points_momentum": 200, "points_mass": 200, "points_top": 50, "points_bottom": 50}
AFFINE = ("w_u", "w_p", "b_u", "b_p")
RANGE = {"log": [1e-5, 1e2]}


def _run(options, name, stages, seed=0):
    settings = SMALL | {"epochs": 5000, "scaling": "none"}
    sweep = {"name": name, "problem": "biot", "objective": "l2_stacked", "seeds": [seed], "settings": settings}
    pinnsweep.run(sweep | {"stages": stages}, store=options.store, progress=False)
    return lambda kind, stage: pinnsweep.table(name, kind, stage=stage, store=options.store)


def halving(options):
    """Halving against the full search, on 256 configs drawn from the paper's grid."""
    drawn = {"calls": 256, "space": dict.fromkeys(AFFINE, RANGE | {"num": 8})}
    header("search", "run-steps", "share", "winner", "its mean l2_stacked on 32 fresh seeds")
    for method in ("halving", "random"):
        table = _run(options, f"bench-{method}", [{"method": method, **drawn}, {"method": "replicate", "seeds": 32}])
        steps, winner = table("runs", method).epoch.sum(), table("best", method).iloc[0]
        error = table("best", "replicate").l2_stacked_mean[0]
        row(
            method,
            f"{steps:,}",
            f"{steps / 256 / 5000:.1%}",
            ", ".join(f"{winner[n]:g}" for n in AFFINE),
            f"{error:.3g}",
        )


def bayes(options):
    """Bayesian against random search: 64 calls over the paper's range, five times."""
    methods, best = ("bayes", "random"), []
    header("repeat", *methods)
    for repeat in range(5):
        search = {"calls": 64, "search_seed": repeat, "space": dict.fromkeys(AFFINE, RANGE)}
        table = _run(options, f"bench-bayes-{repeat}", [{"method": method, **search} for method in methods], repeat)
        best.append([table("best", method).l2_stacked_mean[0] for method in methods])
        row(repeat, *(f"{value:.3g}" for value in best[-1]))
    row("median", *(f"{statistics.median(values):.3g}" for values in zip(*best)))


def paper_search(options):
    """afpinn-biot at 2,000 epochs, with one seed and half the offsets on its grid; and its suggestions' time."""
    from pinnsweep.search.samplers import SAMPLERS
    from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file

    seconds, suggest = [], SAMPLERS["gp"]

    def timed(*arguments):
        started = time.perf_counter()
        points = suggest(*arguments)
        seconds.append(time.perf_counter() - started)
        return points

    sweep = parse_yaml_file(bundled_sweeps()["afpinn-biot"]) | {"name": "afpinn-biot-small", "seeds": 1}
    sweep["stages"][0]["space"] |= {name: [1e-4, 1e-2, 1, 1e2] for name in ("b_u", "b_p")}
    with mock.patch.dict(SAMPLERS, gp=timed):
        pinnsweep.run(sweep, set=SMALL | {"epochs": 2000}, store=options.store)
    header("stage", *AFFINE, "seeds", "mean l2_stacked")
    for stage in ("grid", "bayes"):
        best = pinnsweep.table(sweep["name"], stage=stage, store=options.store).iloc[0]
        row(stage, *(f"{best[name]:.3g}" for name in (*AFFINE, "seeds", "l2_stacked_mean")))
    best = pinnsweep.table(sweep["name"], store=options.store).iloc[0]
    row("replicate", *(f"{best[name]:.3g}" for name in (*AFFINE, "seeds", "l2_stacked_mean")))
    print(f"\n{len(seconds)} batches of suggestions took {sum(seconds):.0f} s.")
