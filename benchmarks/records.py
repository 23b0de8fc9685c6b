"""The public problems against the best published errors. A reference only scores a search, after it has ended."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import exp, linspace, pi, sin
from scipy.io import loadmat

import pinnsweep
from benchmarks.jobs import run_job
from benchmarks.printing import header, row
from benchmarks.references import grid, periodic
from pinnsweep.problems.bundled.burgers import cole_hopf


class Record(NamedTuple):
    goal: float
    tolerance: float  # under the goal, since an estimate may be off by half
    reference: Callable[[], dict] | None = None  # a closed form, or a solver of our own
    file: Callable[[Path], dict] | None = None
    time_limit: str = "5m"
    observations: Callable[[Path], dict] | None = None


def _place_of(name):
    return ("flows", name) if name in ("cavity_100", "cavity_1000", "backward_step") else (name, "problem")


def problem_of(name):
    module, attribute = _place_of(name)
    return getattr(importlib.import_module(f"benchmarks.published.{module}"), attribute)


def _formula(solution, **axes):
    return lambda: (points := grid(**axes)) | solution(**points)


def _scattered(name, solution):
    def table():
        domain = problem_of(name).domain
        points = dict(zip(domain, domain.everywhere.drawn_points(20_000, 7)[0]))
        return points | {"u": solution(np.array([own for axis, own in points.items() if axis != "t"]), points.get("t"))}

    return table


def _spectral(name, linear, rest, start, **resolution):
    """On the grid of the public file."""
    return lambda: periodic(
        problem_of(name), linear, rest, start, at=linspace(*problem_of(name).domain["x"], 512), **resolution
    )


def _jaxpi(stem):
    def read(folder):
        file = loadmat(folder / f"jaxpi2/{stem}.mat")
        return grid(t=file["t"], x=file["x"]) | {"u": file["usol"].ravel()}

    return read


def _pinnacle(folder, stem):
    return np.loadtxt(folder / f"pinnacle/{stem}.dat", comments="%", encoding="utf-8")


def _comsol(stem, *names):
    """The names are those of its first columns."""
    return lambda folder: dict(zip(names, _pinnacle(folder, stem).T))


def _burgers_file(folder):
    file = loadmat(folder / "raissi/burgers_shock.mat")
    return grid(x=file["x"], t=file["t"]) | {"u": file["usol"].ravel()}


def _schrodinger_file(folder):
    file = loadmat(folder / "raissi/NLS.mat")
    return grid(x=file["x"], t=file["tt"]) | {"u": file["uu"].real.ravel(), "v": file["uu"].imag.ravel()}


def _cavity_file(folder):
    file = loadmat(folder / "jaxpi2/ldc_Re1000.mat")
    return grid(x=file["x"], y=file["y"]) | {"speed": np.hypot(file["u"], file["v"]).ravel()}


def _long_heat_file(folder):
    table = _pinnacle(folder, "heat_longtime")
    (x, y), values = np.repeat(table[:, :2].T, 501, axis=1), table[:, 2:]
    return {"x": x, "y": y, "t": np.tile(linspace(0, 100, 501), len(table)), "u": values.ravel()}


def _heated(x, y, t):
    return {"u": exp(-t) * sin(pi * x) * sin(pi * y), "a": 2 + sin(pi * x) * sin(pi * y)}


def _sensors(folder):
    points = _comsol("heatinv_points", "x", "y", "t")(folder)
    return points | {"u": _heated(**points)["u"] + np.random.default_rng(0).normal(0, 0.1, len(points["t"]))}


def _string(x, t):
    return {"u": sin(pi * x) * np.cos(2 * pi * t) + sin(4 * pi * x) * np.cos(8 * pi * t) / 2}


def _ripples(x, y, t):
    return {"u": sin(20 * pi * x) * sin(pi * y) * exp(-1.0016 * t)}


_front = _formula(functools.partial(cole_hopf, nu=0.01 / pi), x=linspace(-1, 1, 256), t=linspace(0, 0.99, 100))
_phases = _spectral(
    "allen_cahn", lambda d: 1e-4 * d**2, lambda u, *_: 5 * u * (1 - u**2), lambda x: x**2 * np.cos(pi * x),
    modes=16_384, steps=2000, times=201,
)  # fmt: skip
_solitons = _spectral(
    "kdv", lambda d: -(0.022**2) * d**3, lambda u, u_x, *_: -u * u_x, lambda x: np.cos(pi * x), steps=20_000, times=201
)
_chaos = _spectral(
    "kuramoto_sivashinsky", lambda d: -100 * (d**2 / 16**2 + d**4 / 16**4), lambda u, u_x, *_: -6.25 * u * u_x,
    lambda x: np.cos(x) * (1 + sin(x)), steps=100_000, times=251,
)  # fmt: skip
_carried = _formula(lambda x, t: {"u": sin(x - 80 * t)}, x=linspace(0, 2 * pi, 101), t=linspace(0, 1, 201))
_cooling = _formula(_ripples, x=linspace(0, 1, 161), y=linspace(0, 1, 11), t=linspace(0, 5, 11))
_diffusivity = _formula(_heated, x=linspace(-1, 1, 41), y=linspace(-1, 1, 41), t=linspace(0, 1, 11))

RECORDS = {
    "burgers": Record(1e-6, 5e-7, _front, _burgers_file),
    "allen_cahn": Record(1e-5, 5e-6, _phases, _jaxpi("allen_cahn")),
    "kdv": Record(1e-5, 5e-6, _solitons, _jaxpi("kdv")),
    "advection": Record(1e-6, 5e-7, _carried),
    "wave": Record(4e-6, 2e-6, _formula(_string, x=linspace(0, 1, 101), t=linspace(0, 1, 101))),
    "schrodinger": Record(4e-5, 2e-5, file=_schrodinger_file),
    "kuramoto_sivashinsky": Record(3e-2, 1.5e-2, _chaos, _jaxpi("ks_chaotic"), "30m"),
    "two_scale_heat": Record(1e-3, 5e-4, _cooling),
    "long_heat": Record(0.1, 5e-2, None, _long_heat_file, "30m"),
    "cavity_100": Record(5e-4, 2.5e-4, file=_comsol("lid_driven_a4", "x", "y", "u", "v")),
    "cavity_1000": Record(5e-2, 2.5e-2, file=_cavity_file),
    "backward_step": Record(1e-2, 5e-3, file=_comsol("ns_0_obstacle", "x", "y", "u", "v", "p")),
    "laplace": Record(1e-4, 5e-5, file=_comsol("poisson1_cg_data", "x", "y", "u")),
    "screened_poisson": Record(3e-4, 1.5e-4, file=_comsol("poisson_boltzmann2d", "x", "y", "u")),
    "poisson_5d": Record(1e-5, 5e-6, _scattered("poisson_5d", lambda x, _: sin(pi * x / 2).sum(0))),
    "heat_5d": Record(5e-5, 2.5e-5, _scattered("heat_5d", lambda x, t: exp((x**2).sum(0) / 2 + t))),
    "inverse_heat": Record(2.3e-2, 1e-2, _diffusivity, observations=_sensors),
}


def sweep_of(name, folder=None):
    record, (module, attribute) = RECORDS[name], _place_of(name)
    problem = f"{Path(__file__).with_name('published') / module}.py:{attribute}"
    sweep = {"problem": problem, "tolerance": record.tolerance, "time_limit": record.time_limit}
    if record.observations:
        sweep["observations"] = {column: own.tolist() for column, own in record.observations(folder).items()}
    return sweep


def _relative(values, table):
    """One L2 norm over all fields and all points."""
    ours, theirs = (np.concatenate([each[name] for name in values]) for each in (values, table))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def error_of(model, table):
    domain = model.outline.domain
    points = {axis: table[axis].clip(*domain[axis]) for axis in domain}
    values = model(**points) | {name: model.function(name, points) for name in model.outline.functions}
    values |= {"speed": np.hypot(values["u"], values["v"])} if "speed" in table else {}
    return _relative({name: own for name, own in values.items() if name in table and name not in domain}, table)


def records(options):
    """A sweep of only `problem`, `tolerance`, `time_limit` and any observations, on each public problem."""
    header("problem", "goal", "l2", "on the file", "our reference on the file", "verdict", "attempts", "wall s")
    for name in options.only or RECORDS:
        record = RECORDS[name]
        if not options.files and (record.observations or not record.reference):
            row(name, f"{record.goal:g}", "needs --files", *[""] * 5)
            continue
        with run_job(sweep_of(name, options.files)) as job:
            model, runs = pinnsweep.model("bench", store=job.store), job.table("runs")
        own = record.reference and record.reference()
        file = options.files and record.file and record.file(options.files)
        floor = own and file and _relative({"u": own["u"]}, file)
        errors = own and error_of(model, own), file and error_of(model, file), floor
        figures = (f"{each:.1e}" if each else "" for each in errors)
        if options.keep:
            runs.to_csv(Path(options.keep, f"{name}.csv"))
        verdict = f"{model.verdict.partition(':')[0]}, {model.error_estimate:.1e}"
        row(name, f"{record.goal:g}", *figures, verdict, f"{len(runs)}: {runs.variant.iloc[0]}", f"{job.wall:.0f}")
