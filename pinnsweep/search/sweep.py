"""Reads and checks a sweep. Nothing is started or written until this has passed."""

import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.errors import InputError, located
from pinnsweep.problems.fingerprint import fingerprint
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.loading import LoadedProblem, load_problem
from pinnsweep.search import section
from pinnsweep.search.section import MOST_RUNS, Section
from pinnsweep.search.stages import METHODS
from pinnsweep.search.stages.base import Context, Stage
from pinnsweep.search.stages.exhaustive import Single
from pinnsweep.search.stages.replicate import Replicate
from pinnsweep.search.sweepfile import find_sweep_file, parse_yaml_file
from pinnsweep.tracking.store import Store, parse_sweep_name
from pinnsweep.training.metrics import metric_names

_KEYS = ("name", "description", "problem", "objective", "seeds", "settings", "from", "stages")
_STAGE_KEYS = ("method", "name", "seeds", "settings", "from")
_SWEEP_LEVEL = ("name", "seeds", "objective")  # what --set may fix besides settings
_LIBRARIES = ("pinnsweep", "numpy", "scipy", "torch", "numba", "triton", "ray", "mlflow")


@dataclass(frozen=True)
class Sweep:
    name: str
    loaded: LoadedProblem
    formulation: Formulation
    context: Context
    stages: list[Stage]
    file: Path | None

    def record(self) -> dict[str, Any]:
        """The sweep, resolved, as the ledger keeps it."""
        problem, context = self.loaded.problem, self.context
        return {
            "name": self.name,
            "problem": self.loaded.name,
            "fingerprint": context.fingerprint,
            "domain": problem.domain,
            "fields": problem.fields,
            "objective": context.objective,
            "metrics": metric_names(self.formulation),
            "cases": context.catalog.case_names(),
            "settings": context.settings,
            "fixed": context.fixed,
            "stages": [stage.record() for stage in self.stages],
            "versions": {"python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES},
        }

    def sources(self) -> dict[str, bytes]:
        files = self.loaded.files
        copies = {f"problem/{path.relative_to(files[0].parent)}": path.read_bytes() for path in files}
        return copies | ({"sweep.yaml": self.file.read_bytes()} if self.file else {})


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None


def load_sweep(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None, store: Store | None = None
) -> Sweep:
    file = None if isinstance(source, Mapping) else find_sweep_file(source)
    label = "sweep" if isinstance(source, Mapping) else source
    with located(label):
        fields = Section(parse_yaml_file(file) if file else source, _KEYS)
        loaded = fields.get("problem", lambda value: load_problem(value, file.parent if file else Path.cwd()))
        with located("problem"):
            formulation = Formulation(loaded.problem)
            digest = fingerprint(formulation)
        catalog = formulation.catalog
        objective = section.one_of("metric", metric_names(formulation))
        parsers: dict[str, Any] = {"name": parse_sweep_name, "seeds": section.seeds, "objective": objective}
        defaults = {"name": None, "seeds": [0], "objective": "l2" if formulation.scored_fields else "val_loss"}
        own = {key: fields.get(key, parsers[key], defaults[key]) for key in _SWEEP_LEVEL}
        settings = catalog.defaults() | fields.get("settings", lambda value: section.settings(catalog, value), {})
    with located("--set"):
        given = Section(overrides or {}, [*_SWEEP_LEVEL, *catalog], "setting")
        own |= {key: given.get(key, parsers[key]) for key in _SWEEP_LEVEL if key in given}
        fixed = {name: given.get(name, setting.parse) for name, setting in catalog.items() if name in given}
    with located(label):
        with located("name"):
            name = own["name"] or parse_sweep_name(file.stem if file else loaded.name)
        context = Context(
            catalog, digest, own["objective"], settings | fixed, own["seeds"], fixed, "seeds" in given, store
        )
        shared = {"from": fields.get("from", section.text)} if "from" in fields else {}
        return Sweep(
            name, loaded, formulation, context, _stages(fields.get("stages", _list, []), shared, context), file
        )


def _list(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, (list, tuple)):
        raise InputError("expected a list, with a `- method: ...` item for each stage")
    return list(value or [])


def _stages(entries: list[Any], shared: Mapping[str, Any], context: Context) -> list[Stage]:
    stages: dict[str, Stage] = {}
    runs = 0
    for position, entry in enumerate(entries, 1):
        with located(f"stages[{position}]"):
            every_key = dict.fromkeys([*_STAGE_KEYS, *(key for kind in METHODS.values() for key in kind.keys)])
            kind = METHODS[Section(entry, every_key).get("method", section.one_of("method", METHODS))]
            fields = Section(entry if kind is Replicate and stages else {**shared, **entry}, [*_STAGE_KEYS, *kind.keys])
            name = fields.get(
                "name", section.text, f"{kind.method}-{position}" if kind.method in stages else kind.method
            )
            if name in stages:
                raise InputError(f"name: another stage is already named '{name}'")
            stages[name] = kind(name, fields, context, list(stages.values()))
            runs += stages[name].runs
    stages = stages or {"single": Single("single", Section(shared, _STAGE_KEYS), context, [])}
    if runs > MOST_RUNS:
        raise InputError(f"the sweep has {runs:,} runs; the limit is {MOST_RUNS:,}")
    return list(stages.values())
