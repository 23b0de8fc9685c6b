"""A problem, analysed: its loss terms, the derivatives that each needs, and its settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located, user_code
from pinnsweep.problems.geometry import Place, even_points, is_discrete, is_volume
from pinnsweep.problems.problem import Problem, Statement
from pinnsweep.problems.scope import NumpyScope, Orders, Scope
from pinnsweep.settings import Catalog
from pinnsweep.symbolic.program import apply_to_arrays

_PROBE_SHAPE = (2, 7)  # runs and points


@dataclass(frozen=True)
class Term:
    name: str
    function: Callable[..., Any]
    place: Place
    components: tuple[str, ...]  # empty strings, unless the function returns a dict
    derivatives: frozenset[tuple[str, Orders]]
    values: frozenset[str]  # the coordinates, constants and data that it reads

    def residuals(self, scope: Scope) -> list[Any]:
        return [residual for _, residual in _components(scope.call(self.function))]

    def default_points(self) -> int:
        return len(self.place) if is_discrete(self.place) else 1000 if is_volume(self.place) else 100


class Formulation:
    def __init__(self, problem: Problem) -> None:
        if not problem.statements:
            raise InputError("the problem has no equation; decorate one with @problem.equation")
        self.problem = problem
        self.terms = [_analyse(problem, name, statement) for name, statement in problem.statements.items()]
        probe = NumpyScope(problem, even_points((problem.box,), 7), problem.constants)
        self.scored_fields = list(probe.exact())
        weights = [name for term in self.terms for name in (term.name, *_named_components(term))]
        self.catalog = Catalog(
            {
                "w_<field>": dict.fromkeys(problem.fields),
                "b_<field>": dict.fromkeys(problem.fields),
                "weight_<term>": dict.fromkeys(weights),
                "points_<term>": {term.name: term.default_points() for term in self.terms},
                "const.<name>": problem.constants,
            }
        )

    def columns(self, term: Term, points: np.ndarray, constants: Mapping[str, float]) -> dict[str, np.ndarray]:
        """The coordinates and data that a term reads at these points."""
        scope = NumpyScope(self.problem, points, constants)
        return {name: scope.get(name) for name in sorted(term.values - set(constants))}

    def evaluate(
        self,
        term: Term,
        points: np.ndarray,
        constants: Mapping[str, float],
        derivatives: Mapping[tuple[str, Orders], np.ndarray],
    ) -> np.ndarray:
        """A term's residuals for given values [trials, points] of the derivatives: [components, trials, points]."""
        values = {**self.columns(term, points, constants), **constants}
        shape = np.broadcast_shapes((1, points.shape[1]), *(value.shape for value in derivatives.values()))

        def residuals(wrap: Callable[[Any], Any]) -> list[Any]:
            def full(array: Any) -> Any:
                return wrap(np.broadcast_to(array, shape))

            return term.residuals(
                Scope(self.problem, lambda *key: full(derivatives[key]), lambda name: full(values[name]))
            )

        with user_code(f"'{term.name}'"):
            return np.stack([np.broadcast_to(residual, shape) for residual in apply_to_arrays(residuals)])


def _named_components(term: Term) -> list[str]:
    return [f"{term.name}.{component}" for component in term.components if component]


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


def _analyse(problem: Problem, name: str, statement: Statement) -> Term:
    """Call the function on made-up values, to learn what it asks for and returns."""
    asked: dict[Any, np.ndarray] = {}
    names: list[str] = []
    generator = np.random.default_rng(0)

    def residuals(wrap: Callable[[Any], Any]) -> list[Any]:
        def supply(key: Any) -> Any:
            return wrap(asked.setdefault(key, generator.uniform(0.1, 0.9, _PROBE_SHAPE)))

        pairs = _components(Scope(problem, lambda *key: supply(key), supply).call(statement.function))
        names[:] = [component for component, _ in pairs]
        return [residual for _, residual in pairs]

    with user_code(f"'{name}'"), located(f"'{name}'"):
        before = apply_to_arrays(residuals)
        for values in asked.values():
            values.flat[1:] = generator.uniform(0.1, 0.9, values.size - 1)
        _require_pointwise(before, apply_to_arrays(residuals))
        derivatives = frozenset(key for key in asked if isinstance(key, tuple))
        if not derivatives:
            raise InputError(f"it asks for no field ({', '.join(problem.fields)}), so training cannot change it")
    return Term(name, statement.function, statement.place, tuple(names), derivatives, frozenset(asked) - derivatives)


def _require_pointwise(before: list[np.ndarray], after: list[np.ndarray]) -> None:
    """Between the two, every input changed but those of the first point of the first run."""
    for first, second in zip(before, after):
        if first.shape not in ((), _PROBE_SHAPE):
            raise InputError(f"a residual has shape {first.shape} where its arguments have {_PROBE_SHAPE}")
        if not np.allclose(first.flat[0], second.flat[0], rtol=1e-9, atol=0, equal_nan=True):
            raise InputError("a residual must be pointwise, but this one mixes points or runs (a sum or a mean?)")
