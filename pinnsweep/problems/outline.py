"""All that a trained network needs of its problem, as plain data: the store keeps it, and runs no code."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinnsweep.errors import InputError, located
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.domain import Domain
from pinnsweep.problems.problem import Problem, spelt_derivative
from pinnsweep.problems.scope import Orders, Scope
from pinnsweep.problems.unknown import Unknown
from pinnsweep.symbolic.calculus import pull_back
from pinnsweep.symbolic.expression import Expr, Untraceable, lift, primitive, symbol
from pinnsweep.symbolic.program import Program


@dataclass(frozen=True)
class Outline:
    """The programs read (field, orders) for a derivative, and (name,) for anything else."""

    domain: Domain
    fields: list[str]
    quantities: Mapping[str, list[str]]  # by region: its fields and observables
    unknowns: Mapping[str, Unknown]
    transforms: Mapping[str, Program]
    observables: Mapping[str, Program | None]  # None where only the problem's own code can evaluate it
    periodic: Sequence[str] = ()  # the coordinates along which every field repeats smoothly

    @property
    def regions(self) -> dict[str, Geometry]:
        return self.domain.regions

    def record(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | self.domain.record()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Outline":
        def programs(name: str) -> dict[str, Any]:
            return {key: value and Program.from_record(value) for key, value in record[name].items()}

        return cls(
            domain=Domain.from_record(record),
            fields=record["fields"],
            quantities=record["quantities"],
            unknowns={name: Unknown(**each) for name, each in record["unknowns"].items()},
            transforms=programs("transforms"),
            observables=programs("observables"),
            periodic=tuple(record.get("periodic", ())),
        )

    def derivative(self, name: str) -> tuple[str, Orders] | None:
        return spelt_derivative(name, self.fields, self.domain)

    def during(self, start: float, end: float) -> "Outline":
        return dataclasses.replace(self, domain=self.domain.during(start, end))

    def transformed(self, field: str, orders: Orders) -> Program:
        """A derivative of a transformed field, in terms of the network's."""
        return _differentiated(self.transforms[field], orders, tuple(self.domain))


@functools.cache
def _differentiated(program: Program, orders: Orders, coordinates: tuple[str, ...]) -> Program:
    for axis in (axis for axis, order in enumerate(orders) for _ in range(order)):
        symbols = {name: symbol(name) for name in program.inputs}
        (value,) = program.run(symbols.__getitem__, lift, lambda op: functools.partial(primitive, op))
        moving = [name for name in symbols if len(name) == 2 or name == (coordinates[axis],)]
        partials = pull_back([value], [1], [symbols[name] for name in moving])
        program = Program.of([sum((each * _rate(name, axis) for name, each in zip(moving, partials)), lift(0))])
    return program


def _rate(name: tuple[Any, ...], axis: int) -> Expr:
    if len(name) == 1:
        return lift(1)
    return symbol((name[0], tuple(order + (index == axis) for index, order in enumerate(name[1]))))


def _traced(problem: Problem, function: Callable[..., Any]) -> Program:
    def value(name: str) -> Expr:
        if name in problem.data_functions:
            raise Untraceable(f"the data function '{name}'")
        return symbol((name,))

    return Program.of([Scope(problem, lambda *key: symbol(key), value).call(function)])


def outline_of(problem: Problem, quantities: Mapping[str, list[str]]) -> Outline:
    transforms, observables = {}, dict.fromkeys(problem.observables)
    for field, function in problem.transforms.items():
        with located(f"the transform of '{field}'"):
            try:
                transforms[field] = program = _traced(problem, function)
                _differentiated(program, (1,) * len(problem.domain), tuple(problem.domain))
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"it must be differentiable by the kernels, but uses {error}") from error
            if any(len(name) == 2 and any(name[1]) for name in program.inputs):
                raise InputError("it may ask for the network's fields, but not for their derivatives")
    for name, function in problem.observables.items():
        try:
            observables[name] = _traced(problem, function)
        except Exception:  # analysing it has already refused what is wrong with it
            continue
    periodic = tuple(name for name in problem.domain if _repeats_smoothly(problem, name))
    return Outline(problem.domain, problem.fields, quantities, problem.unknowns, transforms, observables, periodic)


def _repeats_smoothly(problem: Problem, coordinate: str) -> bool:
    """If the join names what must match, other fields or derivatives may jump there."""
    axis, extent = problem.domain.axis(coordinate), problem.domain[coordinate]
    spans_it = all(shape.bounds[axis] == extent for shape in problem.regions.values())
    return problem.periodicities.get(coordinate) == () and spans_it
