"""A problem during one window of its time. A later window starts from where the one before it ended."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.geometry.place import Place
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.scope import Scope
from pinnsweep.problems.terms import Column, Derivative, Needs, Term

HANDOVER = "#handover"  # the term that takes the place of the initial conditions; no user can spell it

Earlier = Callable[[Iterable[Derivative], str, np.ndarray], Mapping[Derivative, np.ndarray]]  # keys, region, points


class Window(Formulation):
    def __init__(self, whole: Formulation, start: float, end: float, earlier: Earlier | None) -> None:
        """The first window has no `earlier` one."""
        vars(self).update(vars(whole))
        self._earlier, self.outline, self.problem = earlier, whole.outline.during(start, end), copy.copy(whole.problem)
        self.problem.domain, self.problem.regions = self.outline.domain, self.outline.regions
        self.terms = [*filter(None, map(self._narrowed, whole.terms))]
        self.terms += [self._handover(region) for region in self.outline.regions if earlier]
        self.term_names = list(dict.fromkeys(term.name for term in self.terms))
        self.scored, self.scored_fields = [], []

    def columns(self, term: Term, points: np.ndarray, case: Case, with_slopes: bool = True) -> dict[Column, np.ndarray]:
        if term.name != HANDOVER:
            return super().columns(term, points, case, with_slopes)
        assert self._earlier
        values = self._earlier(term.needs.derivatives, term.regions[0], points)
        return {Column(0, f"#{self.problem.spell(*key[1:])}"): each for key, each in values.items()}

    def _narrowed(self, term: Term) -> Term | None:
        axis, (start, end), parts = self.outline.domain.time_axis, self.outline.domain.times, []
        for part in term.place.parts:
            low, high = part.bounds[axis]
            if max(low, start) < min(high, end) or (low == high and not self._earlier):
                parts.append(part.along(axis, (max(low, start), min(high, end))))
        place = Place(tuple(parts))
        integral = term.integral and dataclasses.replace(term.integral, place=place)
        return dataclasses.replace(term, place=place, integral=integral) if parts else None

    def _handover(self, region: str) -> Term:
        """Each field, and its derivatives in time below the order of the equations."""
        domain, axis = self.outline.domain, self.outline.domain.time_axis
        used = [key for term in self.terms if term.kind == "equation" for key in term.needs.derivatives]
        keys = [
            (0, field, tuple(order * (each == axis) for each in range(len(domain))))
            for field in self.outline.fields
            if field in self.outline.quantities[region]
            for order in range(max([1, *(orders[axis] for _, name, orders in used if name == field)]))
        ]
        names = [self.problem.spell(*key[1:]) for key in keys]
        needs = Needs(("",) * len(keys), frozenset(keys), frozenset((0, f"#{name}") for name in names))
        face = domain.regions[region].along(axis, (domain.times[0],) * 2)
        return Term(HANDOVER, "condition", functools.partial(_jumps, names), needs, (region,), Place((face,)))


def _jumps(names: Sequence[str], scopes: Sequence[Scope]) -> list[Any]:
    return [scopes[0].get(name) - scopes[0].value(f"#{name}") for name in names]
