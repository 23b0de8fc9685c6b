"""Gives users' functions their arguments by name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pinnsweep.errors import InputError, describe_failure, require_known, unknown_name
from pinnsweep.problems.derivatives import NeedsSymbols, Variable, d
from pinnsweep.problems.problem import HIGHEST_ORDER, Problem
from pinnsweep.problems.spelling import NORMAL, Orders, spelt
from pinnsweep.symbolic.expression import Expr, Untraceable, symbol
from pinnsweep.symbolic.program import Program

# Columns that no user can spell: the normal's part along a coordinate, and a derivative of data.
NORMAL_PART, SLOPE = "#normal ", "#slope "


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
        self._observed: dict[str, Any] = {}
        self.observables: set[str] = set()  # that have been asked for

    def call(self, function: Callable[..., Any]) -> Any:
        problem = self._problem

        def called(scopes: Sequence[Scope]) -> Any:
            return call_by_name(
                function, lambda name: name in problem.names() or bool(problem.derivative(name)), scopes[0].get
            )

        return with_derivatives(called, [self])

    def get(self, name: str) -> Any:
        value = self._look_up(name)
        if isinstance(value, Expr) or not hasattr(value, "requires_grad"):
            return value
        from pinnsweep.symbolic.operand import own_copy  # torch is slow to load

        return own_copy(value)

    def _look_up(self, name: str) -> Any:
        problem, axes = self._problem, list(self._problem.domain)
        stems = [*problem.quantities, *problem.data_functions]
        if name in problem.names() and name not in stems:
            return self.value(name)
        if found := spelt(name, stems, axes):
            return self._differentiated(*found)
        if NORMAL not in axes and (found := spelt(name, stems, [*axes, NORMAL])):
            return self._along_normal(found[0], found[1][:-1], found[1][-1])
        if (axis := name.removeprefix(f"{NORMAL}_")) in axes and axis != problem.domain.time:
            return self.value(NORMAL_PART + axis)
        slopes = [f"{field}_{axis * order}" for field in problem.fields for order in (1, 2) for axis in axes]
        raise unknown_name("argument", name, [*problem.names(), *slopes])

    def _differentiated(self, stem: str, orders: Orders) -> Any:
        problem = self._problem
        if sum(orders) > HIGHEST_ORDER:
            raise InputError(f"'{problem.spell(stem, orders)}': derivatives go up to order {HIGHEST_ORDER}")
        if stem in problem.fields:
            return self._derivative(stem, orders)
        if stem in problem.data_functions:
            return self.value(SLOPE + problem.spell(stem, orders) if any(orders) else stem)
        if not any(orders):
            return self._observe(stem)
        return _on_variables(lambda scopes: d(scopes[0].get(stem), *_along(problem, orders)), [self])

    def _along_normal(self, stem: str, orders: Orders, times: int) -> Any:
        if not times:
            return self._differentiated(stem, orders)
        domain = self._problem.domain
        return sum(
            self.value(NORMAL_PART + name)
            * self._along_normal(stem, (*orders[:axis], orders[axis] + 1, *orders[axis + 1 :]), times - 1)
            for axis, name in enumerate(domain)
            if name != domain.time
        )

    def _observe(self, name: str) -> Any:
        if name in self._pending:
            raise InputError(f"the observable '{name}' is defined in terms of itself")
        if name not in self._observed:
            self.observables.add(name)
            self._pending.append(name)
            try:
                function = self._problem.functions.get(name)
                self._observed[name] = (
                    function.value(self.value) if function else self.call(self._problem.observables[name])
                )
            finally:
                self._pending.pop()
        return self._observed[name]

    def _symbolic(self, side: int) -> "Scope":
        problem = self._problem

        def derivative(stem: str, orders: Orders) -> Expr:
            return symbol(Variable("varying", side, stem, _along(problem, orders)))

        def value(name: str) -> Expr:
            data = spelt(name.removeprefix(SLOPE), problem.data_functions, list(problem.domain))
            if data and (name.startswith(SLOPE) or name in problem.data_functions):
                return derivative(*data)
            kind = "coordinate" if name in problem.domain else "normal" if name.startswith(NORMAL_PART) else "fixed"
            return symbol(Variable(kind, side, name))  # type: ignore[arg-type]

        scope = Scope(problem, derivative, value)
        scope._pending, scope.observables = self._pending, self.observables
        return scope

    def _read(self, variable: Variable) -> Any:
        if variable.kind != "varying":
            return self.value(variable.name)
        require_known("coordinate", variable.along, self._problem.domain)
        return self._differentiated(variable.name, tuple(map(variable.along.count, self._problem.domain)))


def with_derivatives(rule: Callable[[Sequence[Scope]], Any], scopes: Sequence[Scope]) -> Any:
    """Applies a rule that may use `d`."""
    try:
        return rule(scopes)
    except NeedsSymbols:
        return _on_variables(rule, scopes)


def _on_variables(rule: Callable[[Sequence[Scope]], Any], scopes: Sequence[Scope]) -> Any:
    """Finds the rule's formulas, and evaluates those in the scopes."""
    try:
        result = rule([scope._symbolic(side) for side, scope in enumerate(scopes)])
        is_single = not isinstance(result, (Mapping, list, tuple))
        parts = [result] if is_single else list(result.values() if isinstance(result, Mapping) else result)
        if any(part is None for part in parts):  # the caller has the better message for that
            return result
        program = Program.of(parts)
    except Untraceable as error:
        raise InputError(
            "a function that is differentiated, or that calls d(...), may use only what is compiled; move the rest "
            "into a data function, or the derivative into an observable. This is not compiled: "
            + describe_failure(error).partition(": ")[2]
        ) from error
    values = {variable: scopes[variable.side]._read(variable) for variable in program.inputs}
    like = next(iter(values.values())) if values else scopes[0].value(next(iter(scopes[0]._problem.domain)))
    found = program.apply(values.__getitem__, like)
    return found[0] if is_single else dict(zip(result, found)) if isinstance(result, Mapping) else found


def _along(problem: Problem, orders: Orders) -> tuple[str, ...]:
    return tuple(sorted(name for name, order in zip(problem.domain, orders) for _ in range(order)))


class Side:
    """One side of an interface: its attributes are the names of a scope."""

    def __init__(self, scope: Scope) -> None:
        self.__scope = scope

    def __getattr__(self, name: str) -> Any:
        return self.__scope.get(name)
