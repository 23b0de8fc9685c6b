"""Gives data functions and the exact solution their arguments by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, require_known, unknown_name, user_code
from pinnsweep.problems.differences import by_differences
from pinnsweep.problems.problem import Problem
from pinnsweep.problems.scope import call_by_name
from pinnsweep.problems.spelling import spelt


class NumpyScope:
    """The names that data functions and the exact solution may ask for, in one region."""

    def __init__(self, problem: Problem, points: np.ndarray, constants: Mapping[str, float], region: str = "") -> None:
        self._problem, self._points, self._constants, self._region = problem, points, constants, region
        self._count = points.shape[1]
        own = {
            key.partition(".")[0]: value for key, value in constants.items() if key.partition(".")[2] in ("", region)
        }
        self._values: dict[str, Any] = dict(zip(problem.domain, points)) | own
        self._pending: list[str] = []

    def get(self, name: str) -> Any:
        if name not in self._values:
            if name not in self._problem.data_functions or name in self._pending:
                raise unknown_name("argument", name, sorted(self._names() - set(self._pending)))
            self._pending.append(name)
            self._values[name] = self._column(name, self._call(self._problem.data_functions[name], {}))
            self._pending.pop()
        value = self._values[name]
        return value.copy() if isinstance(value, np.ndarray) else value  # a function may write into it

    def slope(self, name: str, is_wanted: bool = True) -> np.ndarray:
        """A derivative of data, by its spelling; or if that is not wanted, the data themselves."""
        problem, region = self._problem, self._region
        found = spelt(name, problem.data_functions, list(problem.domain))
        assert found
        if not is_wanted:
            return self.get(found[0])

        def data(points: np.ndarray) -> np.ndarray:
            return NumpyScope(problem, points, self._constants, region).get(found[0])

        return by_differences(data, self._points, problem.regions[region].bounds, found[1])

    def exact(self, truth: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Empty if there is no exact solution, or if it needs an unknown whose true value is not given."""
        problem, function = self._problem, self._problem.exact_solution
        if function is None:
            return {}
        asked = inspect.signature(function).parameters
        if any(key not in truth and key.partition(".")[0] in asked for key in problem.unknowns):
            return {}
        parameters: dict[str, Any] = {"region": self._region} if self._region else {}
        for key, value in {**self._constants, **truth}.items():
            name, _, region = key.partition(".")
            parameters[name] = parameters.get(name, {}) | {region: value} if region else value
        result, valid = self._call(function, parameters), problem.quantities
        if not isinstance(result, Mapping) or not result:
            raise InputError(f"the exact solution must return a dict by field, as in {{'{valid[0]}': ...}}")
        require_known("field in the exact solution", result, valid)
        return {name: self._column(f"the exact {name}", result[name]) for name in valid if name in result}

    def _names(self) -> set[str]:
        return {*self._values, *self._problem.data_functions}

    def _call(self, function: Callable[..., Any], extra: Mapping[str, Any]) -> Any:
        with user_code(f"'{function.__name__}'"), np.errstate(all="ignore"):
            known = {*self._names(), *extra}
            return call_by_name(
                function, known.__contains__, lambda name: extra[name] if name in extra else self.get(name)
            )

    def _column(self, what: str, values: Any) -> np.ndarray:
        array = np.asarray(values)
        if array.shape not in ((), (self._count,)) or array.dtype.kind not in "fiub":
            raise InputError(
                f"{what} must be a real number for each of the {self._count} points, "
                f"but has shape {array.shape} and type {array.dtype}"
            )
        return np.broadcast_to(array, self._count).astype(float)


def exact_values(
    problem: Problem, points: np.ndarray, constants: Mapping[str, float], truth: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """NaN where it is not known."""
    values: dict[str, np.ndarray] = {}
    for region, mask in problem.domain.claims(points):
        if mask.any():
            for name, column in NumpyScope(problem, points[:, mask], constants, region).exact(truth).items():
                values.setdefault(name, np.full(points.shape[1], np.nan))[mask] = column
    return {name: values[name] for name in problem.quantities if name in values}
