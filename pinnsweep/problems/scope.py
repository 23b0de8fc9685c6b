"""Gives users' functions their arguments by name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, require_known, unknown_name, user_code
from pinnsweep.problems.problem import HIGHEST_ORDER, Problem
from pinnsweep.symbolic.expression import Expr

Orders = tuple[int, ...]


def call_by_name(function: Callable[..., Any], knows: Callable[[str], bool], supply: Callable[[str], Any]) -> Any:
    """A parameter that means nothing to us keeps its default, if it has one."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"'{parameter}' cannot be given by name; list each argument")
        if knows(name) or parameter.default is parameter.empty:
            arguments[name] = supply(name)
    return function(**arguments)


class Scope:
    """The names that a residual may ask for, at one set of points."""

    def __init__(self, problem: Problem, derivative: Callable[[str, Orders], Any], value: Callable[[str], Any]) -> None:
        self._problem, self._derivative, self.value = problem, derivative, value
        self._pending: list[str] = []
        self.observed: dict[str, Any] = {}

    def call(self, function: Callable[..., Any]) -> Any:
        problem = self._problem
        return call_by_name(function, lambda name: name in problem.names() or bool(problem.derivative(name)), self.get)

    def get(self, name: str) -> Any:
        value = self._look_up(name)
        if isinstance(value, Expr) or not hasattr(value, "requires_grad"):
            return value
        from pinnsweep.symbolic.operand import own_copy  # torch is slow to load

        return own_copy(value)

    def _look_up(self, name: str) -> Any:
        problem = self._problem
        if derivative := problem.derivative(name):
            if sum(derivative[1]) > HIGHEST_ORDER:
                raise InputError(f"'{name}': derivatives go up to order {HIGHEST_ORDER}")
            return self._derivative(*derivative)
        if name in problem.observables:
            return self._observe(name)
        if name not in problem.names():
            stem, _, letters = name.rpartition("_")
            if stem in (*problem.observables, *problem.data_functions) and set(letters) <= set(problem.domain):
                raise InputError(f"'{name}': only fields have derivatives; write it out by the chain rule")
            slopes = [
                f"{field}_{axis * order}" for field in problem.fields for order in (1, 2) for axis in problem.domain
            ]
            raise unknown_name("argument", name, [*problem.names(), *slopes])
        return self.value(name)

    def _observe(self, name: str) -> Any:
        if name in self._pending:
            raise InputError(f"the observable '{name}' is defined in terms of itself")
        if name not in self.observed:
            self._pending.append(name)
            self.observed[name] = self.call(self._problem.observables[name])
            self._pending.pop()
        return self.observed[name]


class Side:
    """One side of an interface: its attributes are the names of a scope."""

    def __init__(self, scope: Scope) -> None:
        self.__scope = scope

    def __getattr__(self, name: str) -> Any:
        return self.__scope.get(name)


class NumpyScope:
    """The names that data functions and the exact solution may ask for, in one region."""

    def __init__(self, problem: Problem, points: np.ndarray, constants: Mapping[str, float], region: str = "") -> None:
        self._problem, self._count, self._constants, self._region = problem, points.shape[1], constants, region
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
        result, valid = self._call(function, parameters), [*problem.fields, *problem.observables]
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
    return {name: values[name] for name in (*problem.fields, *problem.observables) if name in values}
