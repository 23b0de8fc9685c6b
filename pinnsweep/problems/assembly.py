"""Shares a problem's statements out among its regions, and joins the regions up."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.geometry.base import Geometry, with_interval
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.place import Place
from pinnsweep.problems.integral import Integral
from pinnsweep.problems.problem import Problem, Statement, Where, qualified
from pinnsweep.problems.spelling import NORMAL, spelling
from pinnsweep.problems.terms import (
    Needs,
    Rule,
    Term,
    analyse,
    integral_rule,
    interface_rule,
    jump_rule,
    plain_rule,
    quantity_rule,
)

_COMPARED_POINTS = 256


def require_one_material(problem: Problem, pair: Sequence[str], constants: Mapping[str, float]) -> None:
    """Any constant counts, wherever it is used: a conductivity may stand only in a flux, or in a condition."""
    parameters = {**constants, **{name: name for name in problem.unknowns}}  # two unknowns are never equal
    for name in dict.fromkeys(key.partition(".")[0] for key in parameters):
        first, second = (parameters.get(qualified(name, region, parameters) or "") for region in pair)
        if first != second:
            raise _unjoined(pair, name)


def _unjoined(pair: Sequence[str], difference: str) -> InputError:
    return InputError(
        f"the regions '{pair[0]}' and '{pair[1]}' differ in {difference}, but nothing joins them; add "
        "@problem.interface, or name the fields and fluxes that must match in problem.continuous(...) and in any "
        "problem.periodic(...)"
    )


class Assembly:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._parameters = problem.constants | problem.unknowns
        self.seamless: list[Sequence[str]] = []  # pairs of regions that are joined as if they were one material
        self.region_fields = problem.region_fields or dict.fromkeys(problem.regions, problem.fields)
        statements = problem.statements.items()
        self._equations = [term for item in statements if item[1].kind == "equation" for term in self._stated(*item)]
        if not self._equations:
            raise InputError("the problem has no equation; decorate one with @problem.equation")
        used = {orders for term in self._equations for *_, orders in term.needs.derivatives}
        timeless = [name for name in problem.domain if name != problem.domain.time]
        # A coordinate along which no equation differentiates is a parameter.
        self.space = [name for name in timeless if any(each[problem.domain.axis(name)] for each in used)] or timeless
        if problem.region_fields is None and len(problem.regions) > 1:
            self.region_fields = {region: self._fields_in_equations(region) for region in problem.regions}
        self.terms = [term for item in statements for term in self._stated(*item)]
        joints = [*self._continuities(), *self._periodicities()]
        self.terms += joints
        joined = {region for term in self.terms if len(term.regions) == 2 for region in term.regions}
        if problem.continuities is not None and (alone := [each for each in problem.regions if each not in joined]):
            where = f"'{alone[0]}' to no other region; is there a gap?" if alone[0] else "regions, but there are none"
            raise InputError(f"problem.continuous(...) joins {where}")
        if taken := {term.name for term in joints} & problem.statements.keys():
            raise InputError(
                f"the name '{min(taken)}' is taken by the term that joins regions or ends; rename the function"
            )

    def lacking(self, needs: Needs, region: str, side: int = 0) -> list[str]:
        """What a function asks for and the region does not have."""
        names = {name for each, name in needs.values if each == side}
        by_region = {key.partition(".")[0] for key in self._parameters} & names
        missing = [name for name in by_region if not qualified(name, region, self._parameters)]
        return sorted([*missing, *(needs.fields(side) - set(self.region_fields[region]))])

    def has(self, region: str, quantity: str) -> bool:
        return not self.lacking(analyse(self._problem, quantity, functools.partial(quantity_rule, quantity)), region)

    def _fields_in_equations(self, region: str) -> list[str]:
        used = {field for term in self._equations if term.regions == (region,) for field in term.needs.fields()}
        if not used:
            absent = ", ".join(sorted({name for term in self._equations for name in self.lacking(term.needs, region)}))
            raise InputError(f"no equation holds in the region '{region}'" + (f", which lacks {absent}" * bool(absent)))
        return [field for field in self._problem.fields if field in used]

    def _stated(self, name: str, statement: Statement) -> list[Term]:
        is_interface = statement.kind == "interface"
        rule = functools.partial(interface_rule if is_interface else plain_rule, statement.function)
        needs = analyse(self._problem, name, rule, 1 + is_interface)
        if not needs.derivatives and not needs.observables & self._problem.functions.keys():
            raise InputError(
                f"'{name}' asks for no field ({', '.join(self._problem.fields)}), so training cannot change it"
            )
        for where in statement.places:
            for position, region in enumerate(where.regions):
                if missing := self.lacking(needs, region, position if is_interface else 0):
                    raise InputError(f"'{name}' asks for '{missing[0]}', which the region '{region}' does not have")
        if is_interface:
            pairs = (where.regions for where in statement.places)
            return [Term(name, "interface", rule, needs, pair, self._problem.layout.interface(*pair)) for pair in pairs]
        places = self._places(
            name, statement, [each for each in self._problem.regions if not self.lacking(needs, each)]
        )
        if statement.kind == "integral":
            return self._integrals(name, statement, places)
        return [Term(name, statement.kind, rule, needs, (region,), place) for region, place in places.items()]

    def _places(self, name: str, statement: Statement, regions: Sequence[str]) -> dict[str, Place]:
        """Every boundary that it names must be met."""
        parts: dict[str, list[Geometry]] = {region: [] for region in regions}
        for where in statement.places:
            for boundary in where.on or [None]:
                found = {region: self._parts(where, boundary, region) for region in regions}
                if boundary and not any(found.values()):
                    raise InputError(f"'{name}' holds nowhere on '{boundary}': no such boundary lies within its place")
                for region, own in found.items():
                    parts[region] += own
        if not any(parts.values()):
            raise InputError(f"'{name}' holds nowhere: its place touches no region that has what it asks for")
        return {region: Place.of(own) for region, own in parts.items() if own}

    def _parts(self, where: Where, boundary: str | None, region: str) -> list[Geometry]:
        problem, boxes = self._problem, where.boxes if region in (where.regions or [region]) else ()
        if boundary is None:
            return list(filter(None, map(problem.regions[region].within, boxes)))
        return [part for box in boxes for part in problem.layout.boundary(region, boundary, self.space, box)]

    def _integrals(self, name: str, statement: Statement, places: Mapping[str, Place]) -> list[Term]:
        others = [axis for axis, each in enumerate(self._problem.domain) if each not in self.space]
        with located(f"'{name}'"):
            if not self.space:
                raise InputError("an integral is over space, and the domain has only time")
            integrals = Integral.over(list(places.values()), others)
        rule = functools.partial(integral_rule, statement.function, integrals[0].measure, statement.equals or 0.0)
        needs = analyse(self._problem, name, rule)
        return [
            Term(name, "integral", rule, needs, (region,), each.place, integral=each)
            for region, each in zip(places, integrals)
        ]

    def _continuities(self) -> Iterator[Term]:
        problem, stated = self._problem, [set(term.regions) for term in self.terms if term.kind == "interface"]
        for pair in itertools.combinations(problem.regions, 2):
            face = problem.layout.interface(*pair)
            if not face or not set.intersection(*(set(self.region_fields[region]) for region in pair)):
                continue
            has_own = set(pair) in stated
            if problem.continuities is None and not has_own:
                self._join_seamlessly(pair)
            if problem.continuities or not has_own:
                flat = np.flatnonzero(np.all([part.extents == 0 for part in face.parts], axis=0))
                axis = int(flat[0]) if len(flat) and len(problem.domain) - 1 == face.parts[0].dimension else None
                joined = self._joint("continuity", "interface", problem.continuities or (), pair, face, axis, ())
                if not joined and not has_own:
                    raise InputError("nothing joins the regions '{}' and '{}'; add @problem.interface".format(*pair))
                yield from joined

    def _join_seamlessly(self, pair: Sequence[str]) -> None:
        """Right only if one equation is merely split, so that its solution is as smooth across the cut as anywhere."""
        first, second = ([term.name for term in self._equations if term.regions == (region,)] for region in pair)
        if first != second:
            raise _unjoined(pair, "their equations")
        require_one_material(self._problem, pair, self._problem.constants)
        self.seamless.append(pair)

    def _periodicities(self) -> Iterator[Term]:
        problem = self._problem
        for coordinate, names in problem.periodicities.items():
            axis = problem.domain.axis(coordinate)
            low, high = problem.domain[coordinate]
            shift = tuple((high - low) * (each == axis) for each in range(len(problem.domain)))
            is_joined = False
            for pair in itertools.product(problem.regions, repeat=2):
                ends = (problem.domain.box.face(axis, side).bounds for side in (0, 1))
                start, end = (problem.regions[region].within(face) for region, face in zip(pair, ends))
                if start and end and (face := _opposite(start, end, axis, coordinate)):
                    if not names and pair[0] != pair[1]:
                        self._join_seamlessly(pair)
                    is_joined = True
                    yield from self._joint(
                        f"periodic_{coordinate}", "periodic", names, pair, Place((face,)), axis, shift
                    )
            if not is_joined:
                raise InputError(f"problem.periodic: the two ends of {coordinate} have no faces that lie opposite")

    def _joint(
        self,
        name: str,
        kind: str,
        names: Sequence[str],
        pair: Sequence[str],
        face: Place,
        axis: int | None,
        shift: tuple,
    ) -> list[Term]:
        """`axis` is that of the face's normal, if it has only one."""
        shared = [each for each in names or self._smooth(pair, axis) if all(self.has(region, each) for region in pair)]
        if not shared:
            return []
        rule: Rule = functools.partial(jump_rule, tuple(dict.fromkeys(shared)))
        return [Term(name, kind, rule, analyse(self._problem, name, rule, 2), tuple(pair), face, shift)]

    def _smooth(self, pair: Sequence[str], axis: int | None) -> list[str]:
        """Each field, and its normal derivatives below the order of the equations."""
        problem, names = self._problem, []
        used = [key for term in self._equations if term.regions[0] in pair for key in term.needs.derivatives]
        axes = list(map(problem.domain.axis, self.space)) if axis is None else [axis]
        normal = NORMAL if axis is None else list(problem.domain)[axis]
        for field in problem.fields:
            highest = max([1, *(sum(orders[each] for each in axes) for _, name, orders in used if name == field)])
            names += [spelling(field, [order], [normal], problem.names()) for order in range(highest)]
        return names


def _opposite(start: Geometry, end: Geometry, axis: int, coordinate: str) -> Geometry | None:
    """The part of one region's lower end that lies opposite another's upper end."""
    if isinstance(start, Cuboid) and isinstance(end, Cuboid):
        return start.within(with_interval(end.bounds, axis, start.bounds[axis]))
    points = Place((start,)).even_points(_COMPARED_POINTS)
    points[axis] = end.bounds[axis][0]
    is_met = end.contains(points)
    if is_met.any() and not (is_met.all() and math.isclose(start.measure, end.measure, rel_tol=1e-3)):
        raise InputError(f"the two ends of {coordinate} differ in shape, so they cannot be joined")
    return start if is_met.all() else None
