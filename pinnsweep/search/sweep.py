"""Reads and checks a sweep. Nothing is started or written until this has passed."""

import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.errors import InputError, located
from pinnsweep.problems.checks import require_finite_residuals, require_initial_conditions
from pinnsweep.problems.fingerprint import fingerprint
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.loading import LoadedProblem, load_problem
from pinnsweep.problems.watching import files_read
from pinnsweep.search import section
from pinnsweep.search.evidence import read_evidence
from pinnsweep.search.section import MOST_RUNS, Section
from pinnsweep.search.stages import METHODS
from pinnsweep.search.stages.base import Context, Stage
from pinnsweep.search.stages.exhaustive import Single
from pinnsweep.search.sweepfile import find_sweep_file, parse_yaml_file
from pinnsweep.settings import Config
from pinnsweep.tracking.store import Store, parse_sweep_name
from pinnsweep.training.cost import require_feasible
from pinnsweep.training.metrics import metric_names

_KEYS = (
    "name", "description", "problem", "observations", "reference", "truth", "files",
    "objective", "seeds", "settings", "time_limit", "from", "stages",
)  # fmt: skip
_STAGE_KEYS = ("method", "name", "seeds", "settings", "from")
_LIBRARIES = ("pinnsweep", "numpy", "scipy", "torch", "numba", "triton", "ray", "mlflow")
_LARGEST_COPY = 2**26


@dataclass(frozen=True)
class Sweep:
    name: str
    loaded: LoadedProblem
    context: Context
    stages: list[Stage]
    file: Path | None
    data_files: list[Path]  # those that the problem's functions read when they are called
    other_files: list[Path]  # those that were read once, at the start
    time_limit: float | None

    @property
    def formulation(self) -> Formulation:
        return self.context.formulation

    def record(self) -> dict[str, Any]:
        """The sweep, resolved, as the ledger keeps it."""
        context, evidence = self.context, self.formulation.evidence
        return {
            "name": self.name,
            "problem": self.loaded.name,
            "fingerprint": context.fingerprint,
            "frame": self.formulation.frame.record(),
            "truth": evidence.truth,
            "observations": evidence.observations and ("synthetic" if evidence.is_synthetic else "measured"),
            "objective": context.objective,
            "metrics": metric_names(self.formulation),
            "cases": context.catalog.case_names(),
            "settings": context.settings,
            "fixed": context.fixed,
            "stages": [stage.record() for stage in self.stages],
            "versions": {"python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES},
        }

    def sources(self) -> dict[str, bytes]:
        files, copies = self.loaded.files, {"sweep.yaml": self.file.read_bytes()} if self.file else {}
        for number, path in enumerate(dict.fromkeys([*files, *self.data_files, *self.other_files])):
            is_beside = files and path.is_relative_to(files[0].parent)
            if path.stat().st_size <= _LARGEST_COPY:
                copies[
                    f"problem/{path.relative_to(files[0].parent)}" if is_beside else f"data/{number}-{path.name}"
                ] = path.read_bytes()
        return copies


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def load_sweep(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None, store: Store | None = None
) -> Sweep:
    file = None if isinstance(source, Mapping) else find_sweep_file(source)
    label, folder = "sweep" if isinstance(source, Mapping) else source, file.parent if file else Path.cwd()
    with located(label):
        fields = Section(parse_yaml_file(file) if file else source, _KEYS)
        with files_read([folder, Path.cwd()]) as read_once:
            loaded = fields.get("problem", lambda value: load_problem(value, folder))
        evidence = read_evidence(fields, loaded.problem, folder)
        home = loaded.files[0].parent if loaded.files else folder
        with located("problem"), files_read([home, folder, Path.cwd()]) as read:
            formulation = Formulation(loaded.problem, evidence)
            require_initial_conditions(formulation)
            metrics = metric_names(formulation)
        catalog = formulation.catalog
        parsers: dict[str, Any] = {"name": parse_sweep_name, "seeds": section.seeds, "time_limit": section.duration}
        parsers["objective"] = section.one_of("metric", metrics)
        own = {key: fields.get(key, parse, None) for key, parse in parsers.items()}
        settings = fields.get("settings", lambda value: section.settings(catalog, value), {})
    with located("--set"):
        given = Section(overrides or {}, [*parsers, *catalog], "setting")
        own |= {key: given.get(key, parse) for key, parse in parsers.items() if key in given}
        fixed = {name: given.get(name, setting.parse) for name, setting in catalog.items() if name in given}
    with located(label):
        with located("name"):
            name = own["name"] or parse_sweep_name(file.stem if file else loaded.name)
        objective, complete = (
            own["objective"] or ("l2" if formulation.scored_fields else "val_loss"),
            catalog.defaults() | settings | fixed,
        )
        with located("problem"), files_read([home, folder, Path.cwd()]) as read_by_data:
            require_finite_residuals(formulation, Case.of(complete))
        listed = fields.get("files", lambda patterns: _files(patterns, folder), [])
        digest, data_files = fingerprint(formulation, home, [*read, *read_by_data, *listed])
        stated = {*settings, *fixed}
        context = Context(
            formulation, digest, objective, complete, own["seeds"] or [0], fixed, stated, "seeds" in given, store
        )
        shared = {"from": fields.get("from", section.text)} if "from" in fields else {}
        stages = _stages(fields.get("stages", _list, []), shared, context)
    samples = [each.file.resolve() for each in (evidence.observations, evidence.reference) if each and each.file]
    return Sweep(
        name, loaded, context, stages, file, data_files, [*map(Path.resolve, read_once), *samples], own["time_limit"]
    )


def _list(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, (list, tuple)):
        raise InputError("expected a list, each item on a line that starts with `-`")
    return list(value or [])


def _files(patterns: Any, folder: Path) -> list[Path]:
    files = []
    for pattern in map(str, _list(patterns)):
        matches = [Path(pattern)] if Path(pattern).is_absolute() else sorted(folder.glob(pattern))
        if not (matches := [path for path in matches if path.is_file()]):
            raise InputError(f"no file matches '{pattern}'")
        files += matches
    return files


def _stages(entries: list[Any], shared: Mapping[str, Any], context: Context) -> list[Stage]:
    stages: dict[str, Stage] = {}
    for position, entry in enumerate(entries, 1):
        with located(f"stages[{position}]"):
            every_key = dict.fromkeys([*_STAGE_KEYS, *(key for kind in METHODS.values() for key in kind.keys)])
            kind = METHODS[Section(entry, every_key).get("method", section.one_of("method", METHODS))]
            continues = bool(stages) and "top" in kind.keys  # then the sweep's `from` has been seen to already
            fields = Section(entry if continues else {**shared, **entry}, [*_STAGE_KEYS, *kind.keys])
            name = fields.get(
                "name", section.text, f"{kind.method}-{position}" if kind.method in stages else kind.method
            )
            if name in stages:
                raise InputError(f"name: another stage is already named '{name}'")
            stages[name] = _checked(kind(name, fields, context, list(stages.values())))
    stages = stages or {"single": _checked(Single("single", Section(shared, _STAGE_KEYS), context, []))}
    if (runs := sum(stage.runs for stage in stages.values())) > MOST_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MOST_RUNS:,}")
    return list(stages.values())


def _checked(stage: Stage) -> Stage:
    formulation = stage.context.formulation
    if stage.runs and formulation.evidence.reference and any(name.startswith("const.") for name in stage.space):
        raise InputError("space: a `reference` file holds for one set of constants, so they cannot be searched")
    for config in stage.extreme_configs():
        require_feasible(formulation, config)
        _require_guesses_inside(formulation, config)
    return stage


def _require_guesses_inside(formulation: Formulation, config: Config) -> None:
    for name, unknown in formulation.frame.unknowns.items() if config.get("unknowns") == "trained" else ():
        with located(f"guess.{name}"):
            unknown.to_free(config[f"guess.{name}"])
