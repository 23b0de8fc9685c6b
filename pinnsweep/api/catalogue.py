"""The verbs that need no store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.problems.loading import BUNDLED, load_problem
from pinnsweep.problems.pointfile import read_points
from pinnsweep.problems.problem import Problem
from pinnsweep.problems.scope import NumpyScope
from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file
from pinnsweep.settings import parse_number


def list_bundled() -> pd.DataFrame:
    """The bundled sweeps and problems."""
    rows = [("sweep", name, parse_yaml_file(path)["description"]) for name, path in bundled_sweeps().items()]
    rows += [("problem", name, description) for name, description in BUNDLED.items()]
    return pd.DataFrame(rows, columns=["kind", "name", "description"])


def points_at(at: Any, domain: Mapping[str, tuple[float, float]]) -> np.ndarray:
    """From a file, or from a DataFrame or dict with a column per coordinate."""
    if isinstance(at, (str, Path)):
        return read_points(Path(at), domain)
    if missing := [name for name in domain if name not in at]:
        raise InputError(f"at: no column for the coordinate '{missing[0]}'")
    return np.array(np.broadcast_arrays(*(np.asarray(at[name], float) for name in domain))).reshape(len(domain), -1)


def reference(problem: str | Problem, at: Any, *, set: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A problem's exact or reference solution at some points. `set` changes constants, as in {"const.a": 1}."""
    loaded = load_problem(problem, Path.cwd())
    if loaded.problem.exact_solution is None:
        raise InputError(f"the problem '{loaded.name}' has no exact solution")
    domain, constants = loaded.problem.domain, dict(loaded.problem.constants)
    names = {f"const.{name}": name for name in constants}
    for key, value in (set or {}).items():
        if key not in names:
            raise InputError(f"--set: {unknown_name('constant', key, names)}")
        with located(f"--set: {key}"):
            constants[names[key]] = parse_number(value)
    points = points_at(at, domain)
    return pd.DataFrame(dict(zip(domain, points)) | NumpyScope(loaded.problem, points, constants).exact())
