"""A problem and its evidence, analysed: the loss terms, what each needs, and the settings that follow."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, user_code
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.domain import describe_point
from pinnsweep.geometry.place import Place
from pinnsweep.problems.assembly import Assembly
from pinnsweep.problems.evidence import Evidence, Samples, synthesise
from pinnsweep.problems.numpy_scope import NumpyScope, exact_values
from pinnsweep.problems.outline import outline_of
from pinnsweep.problems.problem import Problem, qualified
from pinnsweep.problems.scope import NORMAL_PART, SLOPE
from pinnsweep.problems.terms import (
    MEASURED,
    Column,
    Derivative,
    Term,
    analyse,
    misfit_rule,
    quantity_rule,
    scopes_of,
    values_rule,
)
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

    def eased(self, config: Config, share: float) -> "Case":
        """A `share` of the way to the easier constants that the config's continuation starts from."""
        constants = tuple((name, value * config.get(f"ease.{name}", 1.0) ** share) for name, value in self.constants)
        return dataclasses.replace(self, constants=constants)

    @property
    def label(self) -> str:
        return "with " + (", ".join(f"const.{name} = {value:g}" for name, value in self.constants) or "this problem")


class Formulation:
    def __init__(
        self, problem: Problem, evidence: Evidence | None = None, modules: Mapping[str, Any] | None = None
    ) -> None:
        self.problem, self.evidence = problem, evidence or Evidence()
        assembly = Assembly(problem)
        quantities = problem.quantities
        self.needs_of = {name: analyse(problem, name, functools.partial(quantity_rule, name)) for name in quantities}
        by_region = {
            region: [name for name in quantities if not assembly.lacking(self.needs_of[name], region)]
            for region in problem.regions
        }
        self.outline = dataclasses.replace(outline_of(problem, by_region), modules=modules or {})
        self.terms = list(map(self._with_a_field, [*assembly.terms, *self._data_terms()]))
        self.priors = list(map(self._prior, problem.functions))  # they count only in training
        self.seamless, self.space = assembly.seamless, assembly.space
        self._require_used_unknowns()
        self.term_names = list(dict.fromkeys(term.name for term in (*self.terms, *self.priors)))
        probe = np.hstack([Place((shape,)).even_points(7) for shape in problem.regions.values()])
        reference = self.evidence.reference
        self.scored = list(
            reference.values if reference else exact_values(problem, probe, problem.constants, self.evidence.truth)
        )
        self.scored_fields = [name for name in self.scored if name in problem.fields]
        self.catalog = self._catalog()

    def reference(self, constants: Mapping[str, float]) -> Samples:
        if self.evidence.reference:
            return self.evidence.reference
        points = self.problem.domain.scoring_points()
        values = exact_values(self.problem, points, constants, self.evidence.truth)
        if lost := [name for name in self.scored if not np.isfinite(values.get(name, np.nan)).any()]:
            raise InputError(f"the exact {lost[0]} is not a number anywhere")
        return Samples(points, values)

    def rows_by_region(self, points: np.ndarray, quantity: str) -> dict[str, np.ndarray]:
        """For each region that has the quantity, the points whose value it gives."""
        regions = [region for region, quantities in self.outline.quantities.items() if quantity in quantities]
        owners = np.full(points.shape[1], -1)
        for region, mask in self.problem.domain.claims(points):
            if region in regions:
                owners[mask] = regions.index(region)
        return {region: np.flatnonzero(owners == number) for number, region in enumerate(regions)}

    def term_of(self, quantity: str, region: str) -> Term:
        """One whose residual is the field or the observable itself."""
        rule, place = functools.partial(quantity_rule, quantity), Place((self.problem.regions[region],))
        return Term(quantity, "score", rule, self.needs_of[quantity], (region,), place)

    def fixed_points(self, term: Term, count: int) -> np.ndarray:
        if term.rows and self.evidence.observations:
            return self.evidence.observations.points[:, term.rows]
        return term.integral.rule(count)[0] if term.integral else term.place.even_points(count)

    def columns(self, term: Term, points: np.ndarray, case: Case, with_slopes: bool = True) -> dict[Column, np.ndarray]:
        """The coordinates, data and normals that a term reads at these points.

        Without slopes, a derivative of data is left as the data themselves.
        """
        problem, constants, columns = self.problem, dict(case.constants), {}
        scopes = [NumpyScope(problem, at, constants, region) for at, region in zip(term.sides(points), term.regions)]
        normals = functools.cache(lambda: self._normals(term, points))
        for side, name in sorted(term.needs.values):
            if name == MEASURED:
                columns[Column(side, name)] = self.measured(term, case)
            elif name.startswith(NORMAL_PART):
                columns[Column(side, name)] = normals()[problem.domain.axis(name.removeprefix(NORMAL_PART))]
            elif name.startswith(SLOPE):
                columns[Column(side, name)] = scopes[side].slope(name.removeprefix(SLOPE), with_slopes)
            elif name in (*problem.domain, *problem.data_functions):
                columns[Column(side, name)] = scopes[side].get(name)
        return columns

    def evaluate(
        self,
        term: Term,
        points: np.ndarray,
        case: Case,
        derivatives: Mapping[Derivative, np.ndarray],
        unknowns: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """A term's residuals for given values [trials, points] of the derivatives: [components, trials, points]."""
        guesses = {name: unknown.guess for name, unknown in self.outline.trained.items()}
        columns, parameters = self.columns(term, points, case), dict(case.constants) | guesses | dict(unknowns or {})
        shape = np.broadcast_shapes((1, points.shape[1]), *(value.shape for value in derivatives.values()))

        def residuals(wrap: Callable[[Any], Any]) -> list[Any]:
            def value(side: int, name: str) -> Any:
                key = qualified(name, term.regions[side], parameters)
                return wrap(np.broadcast_to(parameters[key] if key else columns[Column(side, name)], shape))

            def derivative(*key: Any) -> Any:
                return wrap(np.broadcast_to(derivatives[key], shape))

            return term.residuals(scopes_of(self.problem, len(term.regions), derivative, value))

        with user_code(f"'{term.name}'"):
            return np.stack([np.broadcast_to(residual, shape) for residual in apply_to_arrays(residuals)])

    def measured(self, term: Term, case: Case) -> np.ndarray:
        return self._observed(term.quantity, case)[list(term.rows)]

    def observed(self, case: Case) -> dict[str, np.ndarray]:
        """A column for each coordinate, and for each measured quantity."""
        samples = self.evidence.observations
        assert samples
        return dict(zip(self.problem.domain, samples.points)) | {
            name: self._observed(name, case) for name in samples.values
        }

    def _observed(self, quantity: str, case: Case) -> np.ndarray:
        assert self.evidence.observations
        if not self.evidence.is_synthetic:
            return self.evidence.observations.values[quantity]
        return synthesise(self.problem, self.evidence, quantity, dict(case.constants), case.noise, case.data_seed)

    def _normals(self, term: Term, points: np.ndarray) -> np.ndarray:
        normals = self.problem.layout.normals(term.regions[0], self.space, points)
        if (is_off := np.isnan(normals).any(0)).any():
            at = describe_point(self.problem.domain, points[:, is_off.argmax()])
            raise InputError(
                f"'{term.name}' asks for the normal at {at}, which is on no boundary or interface in space"
            )
        return normals

    def _with_a_field(self, term: Term) -> Term:
        """A term that reads only unknowns is given a field to ignore, so that it needs no special case."""
        if term.needs.derivatives:
            return term
        key = (0, self.outline.quantities[term.regions[0]][0], (0,) * len(self.problem.domain))
        return dataclasses.replace(term, needs=dataclasses.replace(term.needs, derivatives=frozenset([key])))

    def _prior(self, name: str) -> Term:
        """Keeps an unknown function smooth, by holding each of its coefficients near zero."""
        if (own := f"smooth_{name}") in self.problem.statements:
            raise InputError(f"the name '{own}' is taken by the term that keeps {name} smooth; rename the function")
        rule = functools.partial(values_rule, tuple(self.problem.functions[name].coefficients))
        region, shape = next(iter(self.problem.regions.items()))
        corner = Cuboid(tuple((low, low) for low, _ in shape.bounds))
        return Term(own, "prior", rule, analyse(self.problem, own, rule), (region,), Place((corner,)))

    def _require_used_unknowns(self) -> None:
        unknowns, programs = self.outline.trained, self.outline.transforms.values()
        asked = [(name, term.regions[side]) for term in self.terms for side, name in term.needs.values]
        asked += [(key[0], region) for each in programs for key in each.inputs for region in self.problem.regions]
        used = {(qualified(*pair, unknowns) or "").partition("#")[0] for pair in asked}
        if unused := {*self.problem.unknowns, *self.problem.functions} - used:
            raise InputError(f"no equation, condition or observation depends on the unknown '{min(unused)}'")

    def _data_terms(self) -> Iterator[Term]:
        if not (observations := self.evidence.observations):
            return
        for quantity, values in observations.values.items():
            name, rule = f"data_{quantity}", functools.partial(misfit_rule, quantity)
            if name in self.problem.statements:
                raise InputError(f"the name '{name}' is taken by the term for the observations; rename the function")
            measured = np.flatnonzero(np.isfinite(values))
            by_region = self.rows_by_region(observations.points[:, measured], quantity)
            if strays := set(range(len(measured))).difference(*by_region.values()):
                point = describe_point(self.problem.domain, observations.points[:, measured[min(strays)]])
                raise InputError(f"'{quantity}' is observed at {point}, where no region has it")
            needs = analyse(self.problem, name, rule)
            for region, rows in by_region.items():
                if len(rows):
                    yield Term(name, "data", rule, needs, (region,), rows=tuple(measured[rows]))

    def _can_march(self) -> bool:
        """Whether the past alone decides the future, so that time can be solved a window at a time."""
        problem, domain = self.problem, self.problem.domain
        if not domain.time or domain.time in problem.periodicities or problem.trained or self.evidence.observations:
            return False
        axis, (start, _) = domain.time_axis, domain.times
        parts = [part for term in self.terms for part in term.place.parts]
        instants = {part.bounds[axis][0] for part in parts if not part.extents[axis]}
        equations = [term for term in self.terms if term.kind == "equation"]
        return (
            instants <= {start}
            and all(own.bounds[axis] == domain.times for own in problem.regions.values())
            and all(axis in part.free_axes for part in (*problem.regions.values(), *parts))
            and any(orders[axis] for term in equations for *_, orders in term.needs.derivatives)
        )

    def _default_points(self, term: Term) -> int:
        """Beyond the boxes that have a grid, a boundary may have very many pieces."""
        pieces = max(len(each.place) for each in self.terms if each.name == term.name)
        return term.count(1000, 100 if self.problem.domain.has_grid else max(100, 50 * pieces))

    def _catalog(self) -> Catalog:
        problem, terms = self.problem, self.terms
        named = (f"{term.name}.{component}" for term in terms for component in term.needs.components if component)
        local = [
            f"{field}.{region}"
            for region in filter(None, problem.regions)
            for field in problem.fields
            if field in self.outline.quantities[region]
        ]
        return Catalog(
            {
                **{f"{kind}_<field>": dict.fromkeys([*problem.fields, *local]) for kind in "wb"},
                "weight_<term>": dict.fromkeys([*self.term_names, *named]),
                "points_<term>": {term.name: self._default_points(term) for term in terms if not term.rows},
                "fourier.<coordinate>": dict.fromkeys(problem.domain),
                "const.<name>": problem.constants,
                "ease.<name>": dict.fromkeys(problem.constants),
                "guess.<unknown>": {name: unknown.guess for name, unknown in problem.unknowns.items()},
            },
            features={
                "an initial value problem": self._can_march(),
                "a time": bool(problem.domain.time),
                "a periodic coordinate": bool(self.outline.periodic),
                "regions": any(problem.regions),
                "unknowns": bool(problem.trained),
                "transforms": bool(problem.transforms),
                "synthetic observations": self.evidence.is_synthetic,
            },
            modules=self.outline.modules,
        )
