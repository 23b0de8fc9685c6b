"""Shares a problem's statements out among its regions, and joins the regions up."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

from pinnsweep.errors import InputError
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.box import Box, shared_face
from pinnsweep.geometry.place import Place
from pinnsweep.problems.problem import Problem, Statement, qualified
from pinnsweep.problems.terms import Needs, Rule, Term, analyse, interface_rule, jump_rule, plain_rule, quantity_rule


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
        if not needs.derivatives:
            raise InputError(
                f"'{name}' asks for no field ({', '.join(self._problem.fields)}), so training cannot change it"
            )
        for _, named in statement.places:
            for position, region in enumerate(named):
                if missing := self.lacking(needs, region, position if is_interface else 0):
                    raise InputError(f"'{name}' asks for '{missing[0]}', which the region '{region}' does not have")
        if is_interface:
            return [
                Term(name, "interface", rule, needs, pair, Place((Box(face),))) for (face,), pair in statement.places
            ]
        terms = []
        for region, shape in self._problem.regions.items():
            boxes = (box for place, named in statement.places if region in (named or [region]) for box in place)
            place = Place.of(map(shape.within, boxes))
            if place and not self.lacking(needs, region):
                terms.append(Term(name, statement.kind, rule, needs, (region,), place))
        if not terms:
            raise InputError(f"'{name}' holds nowhere: its place touches no region that has what it asks for")
        return terms

    def _continuities(self) -> Iterator[Term]:
        problem, stated = self._problem, [set(term.regions) for term in self.terms if term.kind == "interface"]
        for pair in itertools.combinations(problem.regions, 2):
            face = shared_face(*(problem.regions[region] for region in pair))
            if not face or not set.intersection(*(set(self.region_fields[region]) for region in pair)):
                continue
            has_own = set(pair) in stated
            if problem.continuities is None and not has_own:
                self._join_seamlessly(pair)
            if problem.continuities or not has_own:
                axis = next(axis for axis, (low, high) in enumerate(face.bounds) if low == high)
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
            for pair in itertools.product(problem.regions, repeat=2):
                ends = (problem.domain.box.face(axis, side).bounds for side in (0, 1))
                start, end = (problem.regions[region].within(face) for region, face in zip(pair, ends))
                # The part of the lower end that lies opposite the second region's part of the upper one.
                face = start and end and Box(Box(end.bounds).with_interval(axis, (low, high))).within(start.bounds)
                if face:
                    if not names and pair[0] != pair[1]:
                        self._join_seamlessly(pair)
                    yield from self._joint(f"periodic_{coordinate}", "periodic", names, pair, face, axis, shift)

    def _joint(
        self, name: str, kind: str, names: Sequence[str], pair: Sequence[str], face: Geometry, axis: int, shift: tuple
    ) -> list[Term]:
        shared = [each for each in names or self._smooth(pair, axis) if all(self.has(region, each) for region in pair)]
        if not shared:
            return []
        rule: Rule = functools.partial(jump_rule, tuple(dict.fromkeys(shared)))
        return [Term(name, kind, rule, analyse(self._problem, name, rule, 2), tuple(pair), Place((face,)), shift)]

    def _smooth(self, pair: Sequence[str], axis: int) -> list[str]:
        """Each field, and its normal derivatives below the order of the equations."""
        used = [key for term in self._equations if term.regions[0] in pair for key in term.needs.derivatives]
        normal = [int(each == axis) for each in range(len(self._problem.domain))]
        return [
            self._problem.spell(field, [order * each for each in normal])
            for field in self._problem.fields
            for order in range(max([1, *(orders[axis] for _, name, orders in used if name == field)]))
        ]
