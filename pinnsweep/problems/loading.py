"""Finds a problem by its bundled name, or in a user's file."""

import importlib
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.errors import InputError, describe_failure, is_library_file, unknown_name
from pinnsweep.problems.problem import Problem

# Each with its module, its variable and its description.
BUNDLED = {
    "biot": ("biot", "problem", "One-dimensional consolidation by Biot's theory."),
    "tpm": ("tpm", "problem", "The same column by the nonlinear theory of porous media."),
    "burgers": ("burgers", "problem", "The viscous Burgers equation."),
    "burgers-split": ("burgers", "split", "Burgers' equation on three regions."),
    "burgers-inverse": ("burgers", "inverse", "The same, with an unknown viscosity."),
    "wave": ("wave", "problem", "A string that swings in two modes."),
    "allen-cahn": ("allen_cahn", "problem", "A mixture that separates into two phases."),
    "slab": ("slab", "problem", "Two layers whose conductivity depends on the temperature."),
    "slab-inverse": ("slab", "inverse", "The same, with each layer's exponent unknown."),
    "conduction": ("conduction", "problem", "A square of two materials."),
    "conduction-inverse": ("conduction", "inverse", "The same, with both conductivities unknown."),
    "exchanger": ("exchanger", "problem", "A counter-flow heat exchanger with plug flow, in SI units."),
    "exchanger-developing": ("exchanger", "developing", "The same, with no-slip walls and developing flow."),
    "holed-plate": ("holed_plate", "problem", "A steel plate with a hole, in tension."),
    "obstacle": ("obstacle", "problem", "Steady flow past a cylinder in a channel."),
    "drum": ("drum", "problem", "The lowest mode of a drum with a hole."),
    "conductivity": ("conductivity", "problem", "A rod whose conductivity is an unknown function."),
}


@dataclass(frozen=True)
class LoadedProblem:
    problem: Problem
    name: str
    files: tuple[Path, ...] = ()  # its own file first, then the local modules that it imported
    description: str = ""  # the first paragraph of its file's docstring


def load_problem(source: str | Problem, folder: Path) -> LoadedProblem:
    """`source` is a bundled name, `file.py:variable`, or `file.py` if that holds one problem."""
    if isinstance(source, Problem):
        return LoadedProblem(source, "problem")
    if not isinstance(source, str):
        raise InputError(f"expected a bundled name or file.py:variable, got {source!r}")
    filename, _, variable = (source, "", "") if source.endswith(".py") else source.rpartition(":")
    if filename:
        return _load_file((folder / Path(filename).expanduser()).resolve(), variable)
    if source not in BUNDLED:
        raise InputError(f"{unknown_name('problem', source, BUNDLED)}, or file.py:variable")
    home, variable, _ = BUNDLED[source]
    module = importlib.import_module(f"pinnsweep.problems.bundled.{home}")
    return LoadedProblem(getattr(module, variable), source, (Path(str(module.__file__)),), _summary(module.__doc__))


def run_file(path: Path) -> tuple[dict[str, Any], list[Path]]:
    """The names that it defines; and the file itself, with the local modules that it imported."""
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    try:
        with _local_imports(path.parent) as imported:
            names = runpy.run_path(str(path), run_name="__problem__")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{path.name}: {describe_failure(error).replace('pinnsweep.errors.InputError: ', '')}"
        ) from error
    return names, [path, *imported]


def _load_file(path: Path, variable: str) -> LoadedProblem:
    names, files = run_file(path)
    problems = {name: value for name, value in names.items() if isinstance(value, Problem)}
    if not variable and len(problems) != 1:
        raise InputError(f"{path.name} holds {len(problems)} problems; name one, as in {path.name}:variable")
    variable = variable or next(iter(problems))
    if variable not in problems:
        raise unknown_name(f"problem in {path.name}:", variable, problems)
    return LoadedProblem(problems[variable], variable, tuple(files), _summary(names.get("__doc__")))


def _summary(docstring: object) -> str:
    return str(docstring or "").strip().partition("\n\n")[0]


@contextmanager
def _local_imports(folder: Path) -> Iterator[list[Path]]:
    """Let modules in the folder be imported, then forget them.

    The next load then sees any edits, and their functions travel to the workers by value.
    """
    imported: list[Path] = []
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield imported
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(folder))
        for name in sorted(set(sys.modules) - before, reverse=True):  # a package after its modules
            members = getattr(sys.modules[name], "__dict__", {})
            places = [members["__file__"]] if members.get("__file__") else list(members.get("__path__", []))
            if any(Path(place).is_relative_to(folder) and not is_library_file(place) for place in places):
                imported += [Path(place) for place in places if Path(place).is_file()]
                del sys.modules[name]
