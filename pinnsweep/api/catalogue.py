"""The verbs that need no store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.problems.loading import BUNDLED, load_problem
from pinnsweep.problems.numpy_scope import exact_values
from pinnsweep.problems.problem import Problem
from pinnsweep.search.pointfiles import read_samples
from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file
from pinnsweep.settings import parse_number


def list_bundled() -> pd.DataFrame:
    """The bundled sweeps and problems."""
    rows = [("sweep", name, parse_yaml_file(path)["description"]) for name, path in bundled_sweeps().items()]
    rows += [("problem", name, description) for name, (*_, description) in BUNDLED.items()]
    return pd.DataFrame(rows, columns=["kind", "name", "description"])


def reference(problem: str | Problem, at: Any, *, set: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A problem's exact or reference solution at some points. `set` changes constants, as in {"const.a": 1}."""
    loaded = load_problem(problem, Path.cwd())
    if loaded.problem.exact_solution is None:
        raise InputError(f"the problem '{loaded.name}' has no exact solution")
    domain, constants = loaded.problem.domain, dict(loaded.problem.constants)
    truth: dict[str, float] = {}
    names = {f"const.{name}": name for name in constants} | {f"truth.{name}": name for name in loaded.problem.unknowns}
    for key, value in (set or {}).items():
        if key not in names:
            raise InputError(f"--set: {unknown_name('constant', key, names)}")
        with located(f"--set: {key}"):
            (truth if key.startswith("truth.") else constants)[names[key]] = parse_number(value)
    points = read_samples(at, domain).points
    if not (values := exact_values(loaded.problem, points, constants, truth)):
        raise InputError("the exact solution needs the true value of each unknown: --set truth.NAME=VALUE")
    return pd.DataFrame(dict(zip(domain, points)) | values)
