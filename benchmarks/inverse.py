"""The TPINN paper's slab, as an inverse problem."""

from benchmarks.jobs import run_job
from benchmarks.printing import header, row
from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file

CRAMER_RAO = {"a.left": 0.0312, "a.right": 0.0243}  # at 1% noise, with the conditions used


def _sweep(name, noise, seeds):
    sweep = parse_yaml_file(bundled_sweeps()[name])
    return sweep | {"seeds": seeds, "stages": [stage | {"space": {"noise": [noise]}} for stage in sweep["stages"]]}


def slab(options):
    """Six seeds on clean data, and 100 data sets with 1% noise."""
    with run_job(_sweep("tpinn-slab-inverse", 0, 6)) as job:
        print(f"\nClean data: the largest error is {job.table('estimates').max_rel_error.max():.4%}; {job.wall:.0f} s.")
    header("unknown", "mean", "deviation", "over the Cramér-Rao bound", "95% intervals that hold the truth")
    with run_job(sweep := _sweep("tpinn-slab-inverse", 0.01, 100)) as job:
        runs = job.table("runs")
    for name, bound in CRAMER_RAO.items():
        values, truth = runs[name], sweep["truth"]["a"][name.removeprefix("a.")]
        held = (abs(values - truth) < runs[f"ci_{name}"]).sum()
        row(name, f"{values.mean():.4f}", f"{values.std():.4f}", f"{values.std() / bound:.2f}", held)


def genetic(options):
    """Four runs of the genetic algorithm on clean data, beside the direct estimate."""
    with run_job(_sweep("tpinn-slab-genetic", 0, 4)) as job:
        header("seed", *CRAMER_RAO, "forward runs", "seconds")
        for seed, runs in job.table("runs", stage="genetic").groupby("seed"):
            fittest = runs.loc[(runs.loss_data_T + runs.loss_data_q).idxmin()]
            row(seed, *(f"{fittest[name]:.3f}" for name in CRAMER_RAO), len(runs), f"{runs.seconds.sum():.0f}")
        header("stage", "unknown", "mean", "largest error", "seconds an estimate")
        for each in job.table("estimates").itertuples():
            row(each.stage, each.unknown, f"{each.mean:.4f}", f"{each.max_rel_error:.3%}", f"{each.seconds:.1f}")
