"""A problem and its evidence, analysed: the loss terms, what each needs, and the settings that follow."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, user_code
from pinnsweep.problems.assembly import Assembly
from pinnsweep.problems.evidence import Evidence, Samples, synthesise
from pinnsweep.problems.frame import frame_of
from pinnsweep.problems.geometry import even_points, inside, scoring_grid
from pinnsweep.problems.problem import Problem, qualified
from pinnsweep.problems.scope import NumpyScope, exact_values
from pinnsweep.problems.terms import MEASURED, Derivative, Term, analyse, misfit_rule, quantity_rule, scopes_of
from pinnsweep.settings import AUTO, Catalog, Config, constants_of
from pinnsweep.symbolic.program import apply_to_arrays

Constants = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Case:
    """What fixes the problem that a run solves."""

    constants: Constants
    noise: float = 0.0
    data_seed: int = 0

    @classmethod
    def of(cls, config: Config, seed: int = 0) -> "Case":
        noise, data_seed = config.get("noise", 0.0), config.get("data_seed", AUTO)
        return cls(
            tuple(constants_of(config).items()), noise, 0 if not noise else seed if data_seed == AUTO else data_seed
        )

    @property
    def label(self) -> str:
        return "with " + (", ".join(f"const.{name} = {value:g}" for name, value in self.constants) or "this problem")


class Formulation:
    def __init__(self, problem: Problem, evidence: Evidence | None = None) -> None:
        self.problem, self.evidence = problem, evidence or Evidence()
        assembly = Assembly(problem)
        quantities = [*problem.fields, *problem.observables]
        self.needs_of = {name: analyse(problem, name, functools.partial(quantity_rule, name)) for name in quantities}
        by_region = {
            region: [name for name in quantities if not assembly.lacking(self.needs_of[name], region)]
            for region in problem.regions
        }
        self.frame = frame_of(problem, by_region)
        self.terms = [*assembly.terms, *self._data_terms()]
        self.seamless = assembly.seamless
        self._require_used_unknowns()
        self.term_names = list(dict.fromkeys(term.name for term in self.terms))
        probe = np.hstack([even_points((box,), 7) for box in problem.regions.values()])
        reference = self.evidence.reference
        self.scored = list(
            reference.values if reference else exact_values(problem, probe, problem.constants, self.evidence.truth)
        )
        self.scored_fields = [name for name in self.scored if name in problem.fields]
        self.catalog = self._catalog()

    def reference(self, constants: Mapping[str, float]) -> Samples:
        if self.evidence.reference:
            return self.evidence.reference
        points = scoring_grid(self.problem.box)
        return Samples(points, exact_values(self.problem, points, constants, self.evidence.truth))

    def homes(self, samples: Samples, quantity: str) -> dict[str, np.ndarray]:
        """By region, the rows that hold a value. On an interface, the first region that has the quantity counts."""
        homeless, rows = np.isfinite(samples.values[quantity]), {}
        for region, box in self.problem.regions.items():
            if quantity in self.frame.quantities[region]:
                rows[region] = np.flatnonzero(homeless & inside(box, samples.points))
                homeless[rows[region]] = False
        return rows

    def fixed_points(self, term: Term, count: int) -> np.ndarray:
        if term.rows and self.evidence.observations:
            return self.evidence.observations.points[:, term.rows]
        return even_points(term.place, count)

    def columns(self, term: Term, points: np.ndarray, case: Case) -> dict[str, np.ndarray]:
        """The coordinates and data that a term reads at these points, as `side.name`."""
        problem, constants = self.problem, dict(case.constants)
        scopes = [NumpyScope(problem, at, constants, region) for at, region in zip(term.sides(points), term.regions)]
        return {
            f"{side}.{name}": self.measured(term, case) if name == MEASURED else scopes[side].get(name)
            for side, name in sorted(term.needs.values)
            if name in (*problem.domain, *problem.data_functions, MEASURED)
        }

    def evaluate(
        self,
        term: Term,
        points: np.ndarray,
        case: Case,
        derivatives: Mapping[Derivative, np.ndarray],
        unknowns: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """A term's residuals for given values [trials, points] of the derivatives: [components, trials, points]."""
        guesses = {name: unknown.guess for name, unknown in self.problem.unknowns.items()}
        columns, parameters = self.columns(term, points, case), dict(case.constants) | guesses | dict(unknowns or {})
        shape = np.broadcast_shapes((1, points.shape[1]), *(value.shape for value in derivatives.values()))

        def residuals(wrap: Callable[[Any], Any]) -> list[Any]:
            def value(side: int, name: str) -> Any:
                key = qualified(name, term.regions[side], parameters)
                return wrap(np.broadcast_to(parameters[key] if key else columns[f"{side}.{name}"], shape))

            def derivative(*key: Any) -> Any:
                return wrap(np.broadcast_to(derivatives[key], shape))

            return term.residuals(scopes_of(self.problem, len(term.regions), derivative, value))

        with user_code(f"'{term.name}'"):
            return np.stack([np.broadcast_to(residual, shape) for residual in apply_to_arrays(residuals)])

    def measured(self, term: Term, case: Case) -> np.ndarray:
        assert self.evidence.observations
        values = self.evidence.observations.values[term.quantity]
        if self.evidence.is_synthetic:
            constants = dict(case.constants)
            values = synthesise(self.problem, self.evidence, term.quantity, constants, case.noise, case.data_seed)
        return values[list(term.rows)]

    def _require_used_unknowns(self) -> None:
        unknowns, programs = self.problem.unknowns, self.frame.transforms.values()
        asked = [(name, term.regions[side]) for term in self.terms for side, name in term.needs.values]
        asked += [(key[0], region) for each in programs for key in each.inputs for region in self.problem.regions]
        for name in sorted(set(unknowns) - {qualified(*pair, unknowns) for pair in asked}):
            raise InputError(f"no equation, condition or observation depends on the unknown '{name}'")

    def _data_terms(self) -> Iterator[Term]:
        observations = self.evidence.observations
        for quantity, values in observations.values.items() if observations else ():
            assert observations
            name, rule, homes = (
                f"data_{quantity}",
                functools.partial(misfit_rule, quantity),
                self.homes(observations, quantity),
            )
            if name in self.problem.statements:
                raise InputError(f"the name '{name}' is taken by the term for the observations; rename the function")
            for row in sorted(set(np.flatnonzero(np.isfinite(values))).difference(*homes.values())):
                point = ", ".join(
                    f"{axis} = {at:g}" for axis, at in zip(self.problem.domain, observations.points[:, row])
                )
                raise InputError(f"'{quantity}' is observed at {point}, where no region has it")
            needs = analyse(self.problem, name, rule)
            yield from (
                Term(name, "data", rule, needs, (region,), rows=tuple(rows))
                for region, rows in homes.items()
                if len(rows)
            )

    def _catalog(self) -> Catalog:
        problem, terms = self.problem, self.terms
        named = (f"{term.name}.{component}" for term in terms for component in term.needs.components if component)
        local = [
            f"{field}.{region}"
            for region in filter(None, problem.regions)
            for field in problem.fields
            if field in self.frame.quantities[region]
        ]
        return Catalog(
            {
                **{f"{kind}_<field>": dict.fromkeys([*problem.fields, *local]) for kind in "wb"},
                "weight_<term>": dict.fromkeys([*self.term_names, *named]),
                "points_<term>": {term.name: term.count(1000, 100) for term in terms if not term.rows},
                "const.<name>": problem.constants,
                "guess.<unknown>": {name: unknown.guess for name, unknown in problem.unknowns.items()},
            },
            features={
                "regions": any(problem.regions),
                "unknowns": bool(problem.unknowns),
                "transforms": bool(problem.transforms),
                "synthetic observations": self.evidence.is_synthetic,
            },
        )
