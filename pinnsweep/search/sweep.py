"""Reads and checks a sweep. Nothing is started or written until this has passed."""

import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.allowance import usable_memory
from pinnsweep.errors import InputError, located
from pinnsweep.losses.metrics import metric_names
from pinnsweep.models.estimate import DEFAULT_TOLERANCE, estimate_names
from pinnsweep.problems.checks import require_initial_conditions
from pinnsweep.problems.fingerprint.description import Describer, Description, code_digest
from pinnsweep.problems.fingerprint.reach import Reach
from pinnsweep.problems.formulation import Case, Constants, Formulation
from pinnsweep.problems.loading import LoadedProblem, load_problem
from pinnsweep.problems.statement import stated
from pinnsweep.search import section
from pinnsweep.search.identity import Identifier
from pinnsweep.search.modules import find_modules
from pinnsweep.search.observations import read_evidence
from pinnsweep.search.section import MOST_RUNS, Section
from pinnsweep.search.sources import Sources
from pinnsweep.search.stages import METHODS
from pinnsweep.search.stages.base import Context, Stage
from pinnsweep.search.stages.exhaustive import Single
from pinnsweep.search.sweepfile import find_sweep_file, parse_yaml_file
from pinnsweep.settings import ARGUMENT, Config, parse_number, values_of
from pinnsweep.store.folder import Store, parse_sweep_name
from pinnsweep.store.keys import digest
from pinnsweep.store.record import DIRECTIONS, SweepRecord
from pinnsweep.training.limits import require_feasible

_KEYS = (
    "name", "description", "problem", "observations", "reference", "truth", "files",
    "objective", "direction", "seeds", "settings", "tolerance", "time_limit", "from", "stages",
)  # fmt: skip
DEFAULT_TIME_LIMIT = 300.0  # seconds, for an `auto` stage
_STAGE_KEYS = ("method", "name", "seeds", "settings", "from")
_LIBRARIES = ("pinnsweep", "numpy", "scipy", "torch", "numba", "triton", "ray", "mlflow")


@dataclass(frozen=True)
class Sweep:
    name: str
    loaded: LoadedProblem
    context: Context
    stages: list[Stage]
    file: Path | None
    descriptions: Mapping[Constants, Description]  # of each case that its stages may train on
    sources: Sources
    time_limit: float | None
    peak_bytes: float  # of its largest run
    ranks_by_estimate: bool
    metric_codes: Mapping[str, str]  # a digest of each of the problem's own metrics
    description: str

    @property
    def formulation(self) -> Formulation:
        return self.context.formulation

    def record(self) -> SweepRecord:
        context, evidence = self.context, self.formulation.evidence
        first, catalog = next(iter(context.fingerprints.values())), context.catalog
        modules = self.formulation.outline.modules.values()
        typical = (config for stage in self.stages for config in stage.typical_configs())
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
            tolerance=context.tolerance,
            ranks_by_estimate=self.ranks_by_estimate,
            direction="minimise" if context.sign > 0 else "maximise",
            description=self.description,
            statement=stated(self.formulation),
            defaults=context.catalog.defaults(),
            own_metrics=self.metric_codes,
            modules=digest([[each.code for each in modules], list(map(context.signature, typical))]) if modules else "",
            unread={
                network: [name for name in catalog if not catalog.is_read(name, network)]
                for network in catalog["network"].choices
            },
        )

    def copies(self) -> dict[str, bytes]:
        """Of its files, for the store."""
        modules = dict.fromkeys(path for each in self.formulation.outline.modules.values() for path in each.code_files)
        networks = {f"networks/{number}-{path.name}": path.read_bytes() for number, path in enumerate(modules)}
        return (
            networks
            | ({"sweep.yaml": self.file.read_bytes()} if self.file else {})
            | self.sources.copies(self.loaded.files)
        )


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
    workers: int = 1,
) -> Sweep:
    """`memory` is what a worker has, if it is not this machine's."""
    file = None if isinstance(source, Mapping) else find_sweep_file(source)
    label, folder = "sweep" if isinstance(source, Mapping) else source, file.parent if file else Path.cwd()
    with located(label):
        fields = Section(content := parse_yaml_file(file) if file else source, _KEYS)
        sources = Sources(folder)
        with sources.watching(sources.at_start):
            loaded = fields.get("problem", lambda value: load_problem(value, folder))
        sources.folders.insert(0, loaded.files[0].parent if loaded.files else folder)
        evidence = read_evidence(fields, loaded.problem, folder)
        modules = find_modules([content, overrides], folder)
        sources.when_called += [path for each in modules.values() for path in each.files]
        with located("problem"), sources.watching(sources.when_called):
            formulation = Formulation(loaded.problem, evidence, modules)
            require_initial_conditions(formulation)
            metrics = metric_names(formulation)
        catalog = formulation.catalog
        parsers: dict[str, Any] = {"name": parse_sweep_name, "seeds": section.seeds, "time_limit": section.duration}
        parsers["objective"] = section.one_of(
            "metric", [*metrics, *estimate_names(formulation.outline), *loaded.problem.metrics]
        )
        parsers["direction"] = section.one_of("direction", DIRECTIONS)
        parsers["tolerance"] = lambda value: parse_number(value, float, (1e-15, 1))
        own = {key: fields.get(key, parse, None) for key, parse in parsers.items()}
        settings = fields.get("settings", lambda value: section.settings(catalog, value), {})
    with located("--set"):
        given = Section(overrides or {}, [*parsers, *catalog], "setting")
        own |= {key: given.get(key, parse) for key, parse in parsers.items() if key in given}
        fixed = {name: given.get(name, setting.parse) for name, setting in catalog.items() if name in given}
    with located(label):
        with located("name"):
            name = own["name"] or parse_sweep_name(file.stem if file else loaded.name)
        objective = own["objective"] or ("l2" if formulation.scored_fields else "val_loss")
        if (sign := DIRECTIONS[own["direction"] or "minimise"]) < 0 and not own["objective"]:
            raise InputError(f"direction: that would rank the highest {objective} first; name an `objective`")
        complete = catalog.defaults() | settings | fixed
        sources.when_called += fields.get("files", lambda patterns: _files(patterns, folder), [])
        seeds, given_names = own["seeds"] or [0], {*settings, *fixed}
        limits = memory or usable_memory(), own["tolerance"] or DEFAULT_TOLERANCE, workers, sign
        context = Context(formulation, objective, complete, seeds, fixed, given_names, "seeds" in given, store, *limits)
        shared = {"from": fields.get("from", section.text)} if "from" in fields else {}
        stages, peak_bytes = _stages(fields.get("stages", _list, []), shared, context)
        cases = [Case(each) for each in dict.fromkeys(each for stage in stages for each in stage.constants)]
        with located("problem"):
            describer = Describer(formulation, loaded, sources.folders)
            descriptions = sources.describe(formulation, describer, cases)
    sources.at_start += formulation.evidence.files
    identifier = Identifier(formulation, describer, store.sweep_folder(name)) if store else None
    for case, description in zip(cases, descriptions.values()):
        fingerprint = identifier.fingerprint(case, description) if identifier else description.fingerprint
        context.fingerprints[case.constants] = fingerprint
    # An `auto` stage picks without the reference, so that its winner is the run that it vouches for.
    by_estimate = not own["objective"] and (objective == "val_loss" or any(each.needs_estimates for each in stages))
    # An observable that only a metric reads is no part of the problem's fingerprint.
    observables = digest(formulation.outline.record()["observables"])
    codes = {
        key: code_digest(Reach([each, observables], sources.folders[0])) for key, each in loaded.problem.metrics.items()
    }
    return Sweep(
        name,
        loaded,
        context,
        stages,
        file,
        descriptions,
        sources,
        own["time_limit"],
        peak_bytes,
        by_estimate,
        codes,
        fields.get("description", lambda text: str(text or ""), loaded.description),
    )


def _list(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, (list, tuple)):
        raise InputError("expected a list, each item on a line that starts with `-`")
    return list(value or [])


def _files(patterns: Any, folder: Path) -> list[Path]:
    files: list[Path] = []
    for pattern in map(str, _list(patterns)):
        matches = [Path(pattern)] if Path(pattern).is_absolute() else sorted(folder.glob(pattern))
        if not (matches := [path for path in matches if path.is_file()]):
            raise InputError(f"no file matches '{pattern}'")
        files += map(Path.resolve, matches)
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
        fixes_training = "from" in shared or any(map(context.catalog.concerns_training, context.stated))
        name, kind = ("single", Single) if fixes_training else ("auto", METHODS["auto"])
        stages[name] = kind(name, Section(shared, _STAGE_KEYS), context, [])
        peaks.append(_check(stages[name]))
    _require_effect(list(stages.values()), context)
    if (runs := sum(stage.runs for stage in stages.values())) > MOST_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MOST_RUNS:,}")
    return list(stages.values()), max(peaks)


def _require_effect(stages: list[Stage], context: Context) -> None:
    """A setting that none of the sweep's networks reads would be searched in vain."""
    if not context.formulation.outline.modules:
        return
    catalog, configs = context.catalog, [config for stage in stages for config in stage.extreme_configs()]
    networks, defaults = list(dict.fromkeys(config["network"] for config in configs)), catalog.defaults()
    for name in (name for name in catalog if any(config[name] != defaults[name] for config in configs)):
        if not any(catalog.is_read(name, network) for network in networks):
            own = [each for each in catalog if each.startswith(ARGUMENT) and catalog.is_read(each, networks[0])]
            raise InputError(
                f"{name}: it has no effect on {' or '.join(networks)}, which takes: {', '.join(own) or 'no argument'}"
            )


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
