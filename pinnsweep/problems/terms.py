"""A loss term in one region, or on one interface, and how its needs are found."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.errors import InputError, located, user_code
from pinnsweep.geometry.place import NOWHERE, Place
from pinnsweep.problems.integral import Integral
from pinnsweep.problems.problem import Problem
from pinnsweep.problems.scope import Scope, Side, with_derivatives
from pinnsweep.problems.spelling import Orders
from pinnsweep.symbolic.expression import symbol
from pinnsweep.symbolic.program import Program, apply_to_arrays

Derivative = tuple[int, str, Orders]  # side, field, orders
Rule = Callable[[Sequence[Scope]], Any]  # a scope for each side -> the residuals, as a user returns them

MEASURED = "#measured"  # the column that a data term compares with; no user can spell it
_PROBE_SHAPE = (2, 7)  # runs and points


class Column(NamedTuple):
    """Names the values of a coordinate, or of data, at a term's points."""

    side: int
    name: str


@dataclass(frozen=True)
class Needs:
    components: tuple[str, ...]  # empty strings, unless the function returns a dict
    derivatives: frozenset[Derivative]
    values: frozenset[tuple[int, str]]  # by side: the coordinates, constants, unknowns and data that it reads
    observables: frozenset[str] = frozenset()

    def fields(self, side: int = 0) -> set[str]:
        return {field for each, field, _ in self.derivatives if each == side}


@dataclass(frozen=True, eq=False)
class Term:
    """A function that holds in several regions makes a term of its name in each; their losses add up."""

    name: str
    kind: str  # "equation", "condition", "interface", "periodic", "integral", "data", "prior" or "score"
    rule: Rule
    needs: Needs
    regions: tuple[str, ...]  # by side
    place: Place = NOWHERE
    shift: tuple[float, ...] = ()  # from the first side's points to the second's, if they differ
    rows: tuple[int, ...] = ()  # a data term's rows of the observations
    integral: Integral | None = None

    @property
    def label(self) -> str:
        return f"{self.name} ({' | '.join(self.regions)})" if any(self.regions) else self.name

    @property
    def quantity(self) -> str:
        """What a data term measures."""
        return self.name.removeprefix("data_")

    @property
    def is_sampled(self) -> bool:
        return not (self.rows or self.integral or self.place.is_discrete)

    @property
    def fixed_count(self) -> int:
        """Its points, if they are not sampled: one for each observation, or for each point of its place."""
        return self.integral.default_count if self.integral else len(self.rows or self.place)

    def count(self, in_volume: int, on_faces: int) -> int:
        if not self.is_sampled:
            return self.fixed_count
        return in_volume if self.place.is_volume else on_faces

    def sides(self, points: np.ndarray) -> list[np.ndarray]:
        return [points, points + np.array(self.shift)[:, None] if self.shift else points][: len(self.regions)]

    def residuals(self, scopes: Sequence[Scope]) -> list[Any]:
        return [residual for _, residual in _components(self.rule(scopes))]


def plain_rule(function: Callable[..., Any], scopes: Sequence[Scope]) -> Any:
    return _real(scopes[0].call(function))


def interface_rule(function: Callable[..., Any], scopes: Sequence[Scope]) -> Any:
    return _real(with_derivatives(lambda sides: function(*map(Side, sides)), scopes))


def integral_rule(function: Callable[..., Any], measure: float, equals: float | str, scopes: Sequence[Scope]) -> Any:
    """The integral less its target is the mean of this."""
    (_, integrand), *others = _components(plain_rule(function, scopes))
    if others:
        raise InputError("an integral has one integrand; write a function for each")
    return measure * integrand - (scopes[0].get(equals) if isinstance(equals, str) else equals)


def values_rule(names: Sequence[str], scopes: Sequence[Scope]) -> Any:
    return list(map(scopes[0].value, names))


def _real(result: Any) -> Any:
    for _, residual in _components(result):
        kind = str(getattr(residual, "dtype", ""))
        if "bool" in kind or getattr(residual, "op", "") in ("eq", "lt", "le"):
            raise InputError("it returns a comparison, which training cannot change; return left - right")
        if "complex" in kind:
            raise InputError("its residual is complex; make the real and imaginary parts two fields, and return both")
    return result


def jump_rule(names: Sequence[str], scopes: Sequence[Scope]) -> Any:
    return {name: scopes[0].get(name) - scopes[1].get(name) for name in names}


def quantity_rule(name: str, scopes: Sequence[Scope]) -> Any:
    return scopes[0].get(name)


def misfit_rule(name: str, scopes: Sequence[Scope]) -> Any:
    return scopes[0].get(name) - scopes[0].value(MEASURED)


def scopes_of(problem: Problem, sides: int, derivative: Callable[..., Any], value: Callable[..., Any]) -> list[Scope]:
    """Both functions take the side first."""
    return [
        Scope(problem, functools.partial(derivative, side), functools.partial(value, side)) for side in range(sides)
    ]


def traced(problem: Problem, term: Term) -> Program | None:
    """Its residuals, which read a `Derivative` or (side, name); None if only torch can evaluate them."""

    def read(*key: Any) -> Any:
        return symbol(key)

    try:
        return Program.of(term.residuals(scopes_of(problem, len(term.regions), read, read)))
    except Exception:  # analysing it has already refused what is wrong with it
        return None


def _components(result: Any) -> list[tuple[str, Any]]:
    if isinstance(result, Mapping):
        if not all(isinstance(name, str) and name.isidentifier() for name in result):
            raise InputError(f"the names of its components must be identifiers, got {list(result)}")
        pairs = list(result.items())
    else:
        pairs = [("", residual) for residual in (result if isinstance(result, (tuple, list)) else [result])]
    if not pairs or any(residual is None for _, residual in pairs):
        raise InputError("it returns no residual; is a `return` missing?")
    return pairs


def analyse(problem: Problem, name: str, rule: Rule, sides: int = 1) -> Needs:
    """Call the function on made-up values, to learn what it asks for and returns."""
    asked: dict[Any, np.ndarray] = {}
    names: list[str] = []
    observed: set[str] = set()
    generator = np.random.default_rng(0)

    def residuals(wrap: Callable[[Any], Any]) -> list[Any]:
        def supply(*key: Any) -> Any:
            return wrap(asked.setdefault(key, generator.uniform(0.1, 0.9, _PROBE_SHAPE)))

        pairs = _components(rule(scopes := scopes_of(problem, sides, supply, supply)))
        observed.update(*(scope.observables for scope in scopes))
        names[:] = [component for component, _ in pairs]
        return [residual for _, residual in pairs]

    with user_code(f"'{name}'"), located(f"'{name}'"):
        for held in (0, -1):  # the first point of the first run, then the last of the last
            before = apply_to_arrays(residuals)
            for values in asked.values():
                values[:] = np.where(values == values.flat[held], values, generator.uniform(0.1, 0.9, _PROBE_SHAPE))
            _require_pointwise(before, apply_to_arrays(residuals), held)
    derivatives = frozenset(key for key in asked if len(key) == 3)
    return Needs(tuple(names), derivatives, frozenset(asked) - derivatives, frozenset(observed))


def _require_pointwise(before: list[np.ndarray], after: list[np.ndarray], held: int) -> None:
    """Between the two, every input changed but those of the held point."""
    for first, second in zip(before, after):
        if first.shape not in ((), _PROBE_SHAPE):
            raise InputError(f"a residual has shape {first.shape} where its arguments have {_PROBE_SHAPE}")
        if not np.allclose(first.flat[held], second.flat[held], rtol=1e-9, atol=0, equal_nan=True):
            raise InputError(
                "a residual must be pointwise, but this one mixes points or runs (a sum, a mean or an index?)"
            )
