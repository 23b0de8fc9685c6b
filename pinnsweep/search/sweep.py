"""Reads and checks a sweep. Nothing is started or written until this has passed."""

import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.allowance import usable_memory
from pinnsweep.errors import InputError, SweepError, located
from pinnsweep.losses.metrics import metric_names
from pinnsweep.problems.checks import require_initial_conditions, require_sound_case
from pinnsweep.problems.fingerprint.description import Describer, Description
from pinnsweep.problems.fingerprint.watching import files_read
from pinnsweep.problems.formulation import Case, Constants, Formulation
from pinnsweep.problems.loading import LoadedProblem, load_problem
from pinnsweep.search import section
from pinnsweep.search.identity import Identifier
from pinnsweep.search.observations import read_evidence
from pinnsweep.search.section import MOST_RUNS, Section
from pinnsweep.search.stages import METHODS
from pinnsweep.search.stages.base import Context, Stage
from pinnsweep.search.stages.exhaustive import Single
from pinnsweep.search.sweepfile import find_sweep_file, parse_yaml_file
from pinnsweep.settings import Config, values_of
from pinnsweep.store.folder import Store, parse_sweep_name
from pinnsweep.store.record import SweepRecord
from pinnsweep.training.limits import require_feasible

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
    descriptions: Mapping[Constants, Description]  # of each case that its stages may train on
    data_files: Mapping[Path, str | None]  # those that its functions read when called; stamped, unless they write them
    other_files: list[Path]  # those that were read once, at the start
    time_limit: float | None
    peak_bytes: float  # of its largest run

    @property
    def formulation(self) -> Formulation:
        return self.context.formulation

    def record(self) -> SweepRecord:
        context, evidence = self.context, self.formulation.evidence
        first = next(iter(context.fingerprints.values()))
        return SweepRecord(
            name=self.name,
            problem=self.loaded.name,
            fingerprint=first,
            other_fingerprints={constants: each for constants, each in context.fingerprints.items() if each != first},
            outline=self.formulation.outline,
            truth=evidence.truth,
            observations=("synthetic" if evidence.is_synthetic else "measured") if evidence.observations else None,
            objective=context.objective,
            metrics=metric_names(self.formulation),
            cases=context.catalog.case_names(),
            settings=context.settings,
            fixed=context.fixed,
            stages=[stage.record() for stage in self.stages],
            versions={"python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES},
        )

    def require_unchanged_files(self) -> None:
        """What is trained after an edit would be stored under the key of the problem as it was."""
        for path, then in self.data_files.items():
            if then and _stamp(path) != then:
                raise SweepError(f"{path} changed while the sweep ran; run the same command again to go on")

    def sources(self) -> dict[str, bytes]:
        files, copies = self.loaded.files, {"sweep.yaml": self.file.read_bytes()} if self.file else {}
        for number, path in enumerate(dict.fromkeys([*files, *self.data_files, *self.other_files])):
            is_beside = files and path.is_relative_to(files[0].parent)
            if path.stat().st_size <= _LARGEST_COPY:
                copies[
                    f"problem/{path.relative_to(files[0].parent)}" if is_beside else f"data/{number}-{path.name}"
                ] = path.read_bytes()
        return copies


def _stamp(path: Path) -> str:
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}" if path.exists() else "gone"


@functools.cache
def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def load_sweep(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    store: Store | None = None,
    memory: float | None = None,
) -> Sweep:
    """`memory` is what a worker has, if it is not this machine's."""
    file = None if isinstance(source, Mapping) else find_sweep_file(source)
    label, folder = "sweep" if isinstance(source, Mapping) else source, file.parent if file else Path.cwd()
    with located(label):
        fields = Section(parse_yaml_file(file) if file else source, _KEYS)
        written: set[Path] = set()  # logs and caches, which change without any edit
        with files_read([folder, Path.cwd()], written) as read_once:
            loaded = fields.get("problem", lambda value: load_problem(value, folder))
        evidence = read_evidence(fields, loaded.problem, folder)
        home = loaded.files[0].parent if loaded.files else folder
        folders = [home, folder, Path.cwd()]
        with located("problem"), files_read(folders, written) as read:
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
        listed = fields.get("files", lambda patterns: _files(patterns, folder), [])
        seeds, stated = own["seeds"] or [0], {*settings, *fixed}
        context = Context(
            formulation, objective, complete, seeds, fixed, stated, "seeds" in given, store, memory or usable_memory()
        )
        shared = {"from": fields.get("from", section.text)} if "from" in fields else {}
        stages, peak_bytes = _stages(fields.get("stages", _list, []), shared, context)
        cases = [Case(each) for each in dict.fromkeys(each for stage in stages for each in stage.constants)]
        tables = [each.file.resolve() for each in (evidence.observations, evidence.reference) if each and each.file]
        with located("problem"):
            describer = Describer(formulation, loaded, folders)
            read += [*map(Path.resolve, listed), *_read_only_once(formulation, cases[0], folders, written)]
            read += [path for path in describer.named_files if path not in written]
            descriptions = {
                case.constants: _described(formulation, describer, case, [*read_once, *read]) for case in cases
            }
    identifier = store and Identifier(formulation, describer, store.sweep_folder(name), tables)
    for constants, each in descriptions.items():
        context.fingerprints[constants] = (
            identifier.fingerprint(Case(constants), each) if identifier else each.fingerprint
        )
    every_file = dict.fromkeys(path for each in descriptions.values() for path in each.files)
    called = [path for path in every_file if path in read or path not in read_once]
    data_files = {path: None if path in written else _stamp(path) for path in called}
    other_files = [*describer.code_files, *read_once, *tables]
    return Sweep(
        name, loaded, context, stages, file, descriptions, data_files, other_files, own["time_limit"], peak_bytes
    )


def _read_only_once(formulation: Formulation, case: Case, folders: list[Path], written: set[Path]) -> list[Path]:
    """The files that the problem keeps in a cache. Later cases may use them unseen, so they count for all."""
    reads = []
    for _ in range(2):
        with located(case.label), files_read(folders, written) as read:
            require_sound_case(formulation, case)
        reads.append(read)
    return [path for path in reads[0] if path not in reads[1]]


def _described(formulation: Formulation, describer: Describer, case: Case, files: list[Path]) -> Description:
    with located(case.label):
        description = describer.describe(case, files)
        require_sound_case(formulation, case)
    return description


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


def _stages(entries: list[Any], shared: Mapping[str, Any], context: Context) -> tuple[list[Stage], float]:
    """Also the memory of the largest run."""
    stages: dict[str, Stage] = {}
    peaks = []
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
            stages[name] = kind(name, fields, context, list(stages.values()))
            peaks.append(_check(stages[name]))
    if not stages:
        stages["single"] = Single("single", Section(shared, _STAGE_KEYS), context, [])
        peaks.append(_check(stages["single"]))
    if (runs := sum(stage.runs for stage in stages.values())) > MOST_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MOST_RUNS:,}")
    return list(stages.values()), max(peaks)


def _check(stage: Stage) -> float:
    """Returns the memory of its largest run."""
    formulation = stage.context.formulation
    if stage.runs and formulation.evidence.reference and any(name.startswith("const.") for name in stage.space):
        raise InputError("space: a `reference` file holds for one set of constants, so they cannot be searched")
    shape_names, shapes = formulation.catalog.shape_names(), {}
    for config in stage.extreme_configs():
        _require_guesses_inside(formulation, config)
        shapes[values_of(config, shape_names)] = config
    return max(require_feasible(formulation, config, stage.context.memory) for config in shapes.values())


def _require_guesses_inside(formulation: Formulation, config: Config) -> None:
    for name, unknown in formulation.outline.unknowns.items() if config.get("unknowns") == "trained" else ():
        with located(f"guess.{name}"):
            unknown.to_free(config[f"guess.{name}"])
