"""Times pinnsweep and its peers on the same work."""

import importlib.util
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.printing import header, row
from benchmarks.shapes import EPOCHS, SCORINGS, SHAPES, find
from benchmarks.timing import in_child

GRID_RUNS = 12_288
GPU_PACK = 528
WHOLE_JOB_SECONDS = 30


def micro(seconds):
    return f"{seconds * 1e6:,.{0 if seconds > 1e-4 else 1}f}"


def rates(name, options, **arguments):
    """Ours and JAX's."""
    on_cpu = options.device == "cpu"
    ours = in_child("benchmarks.ours.rate", on_cpu, name=name, device=options.device, **arguments)
    platforms = {"JAX_PLATFORMS": options.device}
    return ours, in_child("benchmarks.peer_jax.rate", on_cpu, platforms, name=name, **arguments)


def paper(options):
    """One Adam step of one run of the paper's network."""
    on_cpu = options.device == "cpu"
    runs = 2 if on_cpu else GPU_PACK
    ours, jax = rates("paper", options, runs=runs, budget=6)
    backend = {"DDE_BACKEND": "pytorch"} | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {})
    timings = {
        "pinnsweep": ours,
        "JAX": jax,
        "DeepXDE": in_child("benchmarks.peer_deepxde.rate", on_cpu, backend, budget=6),
    }
    if not on_cpu:
        timings["pinnsweep, tf32"] = in_child(
            "benchmarks.ours.rate", name="paper", device="cuda", runs=runs, dtype="tf32"
        )
    header("program", "µs per run-step", "time over ours", "the grid, projected (hours)")
    for name, timing in timings.items():
        if timing:
            seconds = timing["seconds"]
            row(name, micro(seconds), f"{seconds / ours['seconds']:.2f}", f"{seconds * GRID_RUNS * EPOCHS / 3600:,.1f}")
        else:
            row(name, "not measured", "", "")


def _command_overhead(shape, seconds, through, options):
    """What the engine's rate does not explain is overhead. A long job is cut to two seconds, and kept on Ray."""
    from benchmarks.jobs import run_job

    runs = shape.pack * len(shape.sizes)
    is_whole = seconds * runs * EPOCHS < WHOLE_JOB_SECONDS
    epochs = EPOCHS if is_whole else max(1, int(2 / seconds / runs))
    workers = {"cpus": 1, "gpus": 0} if options.device == "cpu" else {"gpus": 1}
    settings = shape.settings(shape.formulation()) | {"epochs": epochs}
    stage = {"method": "grid", "space": {"layers": list(shape.layers), "width": list(shape.widths)}}
    sweep = {"problem": shape.reference, "seeds": shape.pack, "settings": settings, "stages": [stage], **shape.evidence}
    with run_job(sweep, through, **workers, **({} if is_whole else {"address": "local"})) as job:
        return job.wall - runs * epochs * seconds


def shapes(options):
    """Shapes that the engine was not tuned on."""
    has_ray = importlib.util.find_spec("ray") and not options.engine_only
    header(
        "shape",
        "layers x width",
        "points",
        "pack",
        "ours µs",
        "JAX µs",
        "ratio",
        "ours start s",
        "JAX start s",
        "job ratio",
    )
    ratios, job_ratios = [], []
    for index, (name, shape) in enumerate(SHAPES.items()):
        if options.only and name not in options.only:
            continue
        ours, jax = rates(name, options)
        cells = [micro(ours["seconds"]) + ("" if ours["executor"] != "torch" else " (torch)")]
        if jax:
            ratios.append(jax["seconds"] / ours["seconds"])
            cells += [micro(jax["seconds"]), f"{ratios[-1]:.2f}"]
        if jax and has_ray:
            through, steps = ("cli", "api")[index % 2], EPOCHS * shape.pack * len(shape.sizes)
            start = _command_overhead(shape, ours["seconds"], through, options)
            job_ratios.append((jax["start"] + steps * jax["seconds"]) / (start + steps * ours["seconds"]))
            cells += [f"{start:.1f} ({through.upper()})", f"{jax['start']:.1f}", f"{job_ratios[-1]:.2f}"]
        row(name, *shape.describe(), *cells)
    for label, values in (("ratio", ratios), ("job ratio", job_ratios)):
        if values:
            print(f"\n{label}: geometric mean {statistics.geometric_mean(values):.2f}, lowest {min(values):.2f}")


def curved(options):
    """A step on a plate with a hole, and on the full square with as many points. The best of five turns each."""
    header("holed µs", "square µs", "ratio")
    on_cpu, names = options.device == "cpu", ("holed-plate", "unholed")
    turns = [
        [in_child("benchmarks.ours.rate", on_cpu, name=name, device=options.device) for name in names] for _ in range(5)
    ]
    holed, square = (min(each["seconds"] for each in own) for own in zip(*turns))
    row(micro(holed), micro(square), f"{holed / square:.2f}")


def modules(options):
    """A step of a modified MLP of 4 x 64, on Burgers' equation with 2,000 points."""
    on_cpu = options.device == "cpu"
    ours, jax = rates("modified", options, budget=3)
    backend = {"DDE_BACKEND": "pytorch"} | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {})
    deepxde = in_child("benchmarks.peer_deepxde.modified_rate", on_cpu, backend, budget=3)
    header("program", "µs", "time over ours")
    for name, timing in {"pinnsweep": ours, "JAX": jax, "DeepXDE": deepxde}.items():
        row(
            name,
            *(
                [micro(timing["seconds"]), f"{timing['seconds'] / ours['seconds']:.2f}"]
                if timing
                else ["not measured", ""]
            ),
        )


def methods(options):
    """What each training method adds to a step of the default network, on Burgers' equation."""
    variants = {
        "adam": {},
        "balance": {"balance": "gradient"},
        "causal": {"causal": 1.0},
        "soap": {"optimiser": "soap"},
    }
    times = in_child("benchmarks.ours.step_times", True, name="default", variants=variants)
    header("method", "µs", "over Adam alone")
    for name, seconds in times.items():
        row(name, micro(seconds), f"{seconds / times['adam']:.2f}")


def sweep(options):
    """Full-length runs with the paper's settings, four to a core: vanilla PINNs on the TPM problem."""
    from benchmarks.jobs import run_job

    cores, shape = len(os.sched_getaffinity(0)), find("paper-tpm")
    bare = in_child("benchmarks.ours.rate", True, name="paper-tpm", device="cpu", budget=10)["seconds"]
    settings = shape.settings(shape.formulation()) | {"layers": 12, "width": 40, "epochs": EPOCHS}
    grid = {
        "problem": "tpm",
        "seeds": 4 * cores,
        "settings": settings,
        "stages": [{"method": "grid", "space": {"w_u": [1]}}],
    }
    with run_job(grid, gpus=0) as job:
        header("runs", "wall s", f"{cores} cores over the bare engine on one", "wall time outside training")
        speedup, outside = 4 * cores * EPOCHS * bare / job.wall, 1 - job.training / cores / job.wall
        row(4 * cores, f"{job.wall:.0f}", f"{speedup:.2f}", f"{outside:.1%}")
        if options.keep:
            job.store.rename(Path(options.keep, "sweep"))


def overhead(options):
    """The paper's grid with 51 log points a run, and next to no training."""
    from benchmarks.jobs import CLI, run_job, timed
    from pinnsweep.scheduling.ray.pool import private_ray_environment
    from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file

    grid = parse_yaml_file(bundled_sweeps()["afpinn-grid"]) | {"name": "bench"}
    grid["settings"] |= {"layers": 1, "width": 2, "epochs": SCORINGS - 1, "log_every": 1}
    grid["settings"] |= {name: 8 for name in grid["settings"] if name.startswith("points_")}
    header("measure", "value")
    with tempfile.TemporaryDirectory(prefix="pinn-") as folder:
        environment = private_ray_environment(Path(folder))
        stock = in_child("benchmarks.peer_tune.throughput", False, environment, folder=folder, trials=8, metrics=13)
    row("stock Tune, runs/s", f"{stock:.2f}" if stock else "not measured")
    with run_job(grid) as job:
        row("pinnsweep, runs/s", f"{GRID_RUNS / job.wall:.1f}")
        row("driver memory, MB", f"{job.driver_memory / 1e6:.0f}")
        row("the same with its Ray and MLflow helpers, MB", f"{job.total_memory / 1e6:.0f}")
        for label, arguments in (
            ("table best", ["table", "bench", "best", "--store", job.store]),
            ("--help", ["--help"]),
        ):
            row(f"`{label}`, s", f"{statistics.median(timed([*CLI, *arguments]) for _ in range(5)):.2f}")
        row("store, MB", f"{sum(path.stat().st_size for path in job.store.rglob('*')) / 1e6:.0f}")
        if options.keep:
            job.store.rename(Path(options.keep, "overhead"))


def precision(options):
    """Whether rounded products change the result."""
    header("problem", "dtype", "mean l2_stacked of 64 seeds", "standard error", "seconds")
    for problem in ("biot", "burgers"):
        for dtype in ("float32", "tf32"):
            mean, error, seconds = in_child(
                "benchmarks.ours.final_errors", problem=problem, device="cuda", dtype=dtype, seeds=64
            )
            row(problem, dtype, f"{mean:.3e}", f"{error:.1e}", f"{seconds:.0f}")
