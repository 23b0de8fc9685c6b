"""All that a trained network needs of its problem, as plain data: the store keeps it, and runs no code."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from pinnsweep.errors import InputError, located
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.domain import Domain
from pinnsweep.problems.problem import Problem, with_coefficients
from pinnsweep.problems.scope import NORMAL_PART, SLOPE, Scope
from pinnsweep.problems.spelling import Orders, spelt
from pinnsweep.problems.unknown import Unknown
from pinnsweep.problems.unknown_function import UnknownFunction
from pinnsweep.symbolic.calculus import push_forward
from pinnsweep.symbolic.expression import Expr, Untraceable, lift, symbol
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
    functions: Mapping[str, UnknownFunction] = dataclasses.field(default_factory=dict)  # also among the observables
    # A sweep has the classes of the networks that are modules; a store has only what each computes, by its recipe.
    modules: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    graphs: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def regions(self) -> dict[str, Geometry]:
        return self.domain.regions

    @functools.cached_property
    def trained(self) -> dict[str, Unknown]:
        return with_coefficients(self.unknowns, self.functions)

    def record(self) -> dict[str, Any]:
        functions = {name: dataclasses.asdict(each.unknown) for name, each in self.functions.items()}
        plain = dataclasses.replace(self, domain=Domain({}, {}, None), functions={}, modules={}, graphs={})
        own = {name: value for name, value in dataclasses.asdict(plain).items() if name not in ("modules", "graphs")}
        return own | self.domain.record() | {"functions": functions}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Outline":
        def programs(name: str) -> dict[str, Any]:
            return {key: value and Program.from_record(value) for key, value in record[name].items()}

        domain = Domain.from_record(record)
        return cls(
            domain=domain,
            fields=record["fields"],
            quantities=record["quantities"],
            unknowns={name: Unknown(**each) for name, each in record["unknowns"].items()},
            transforms=programs("transforms"),
            observables=programs("observables"),
            periodic=tuple(record.get("periodic", ())),
            functions={
                name: UnknownFunction(name, Unknown(**each), {axis: domain[axis] for axis in each["of"]})
                for name, each in record.get("functions", {}).items()
            },
        )

    def derivative(self, name: str) -> tuple[str, Orders] | None:
        """The quantity and the orders, if `name` is one that a model can give, or spells a derivative of one."""
        known = [*self.fields, *(each for each, program in self.observables.items() if program)]
        return spelt(name, known, list(self.domain)) if name in known or name not in self.observables else None

    def observed(self, name: str, orders: Orders) -> Program | None:
        """A derivative of an observable, in terms of the fields'."""
        program = self.observables.get(name)
        return program and _differentiated(program, orders, tuple(self.domain))

    def during(self, start: float, end: float) -> "Outline":
        return dataclasses.replace(self, domain=self.domain.during(start, end))

    def transformed(self, field: str, orders: Orders) -> Program:
        """A derivative of a transformed field, in terms of the network's."""
        return _differentiated(self.transforms[field], orders, tuple(self.domain))


@functools.cache
def _differentiated(program: Program, orders: Orders, coordinates: tuple[str, ...]) -> Program:
    (value,) = program.apply(symbol, lift(0))
    for axis in (axis for axis, order in enumerate(orders) for _ in range(order)):
        value = push_forward(value, functools.partial(_rate, axis, coordinates[axis]))
    return Program.of([value])


def _rate(axis: int, coordinate: str, name: tuple[Any, ...]) -> Expr:
    if len(name) == 1:
        return lift(name == (coordinate,))
    return symbol((name[0], tuple(order + (index == axis) for index, order in enumerate(name[1]))))


def _traced(problem: Problem, read: Callable[[Scope], Any]) -> Program:
    def value(name: str) -> Expr:
        if name in problem.data_functions or name.startswith((SLOPE, NORMAL_PART)):
            raise Untraceable("the normal" if name.startswith(NORMAL_PART) else f"the data function '{name}'")
        return symbol((name,))

    return Program.of([read(Scope(problem, lambda *key: symbol(key), value))])


def outline_of(problem: Problem, quantities: Mapping[str, list[str]]) -> Outline:
    transforms, observables = {}, dict.fromkeys(problem.derived)
    for field, function in problem.transforms.items():
        with located(f"the transform of '{field}'"):
            try:
                transforms[field] = program = _traced(problem, methodcaller("call", function))
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"it must be differentiable by the kernels, but uses {error}") from error
            if any(len(name) == 2 and any(name[1]) for name in program.inputs):
                raise InputError("it may ask for the network's fields, but not for their derivatives")
    for name in problem.derived:
        try:
            observables[name] = _traced(problem, methodcaller("get", name))
        except Exception:  # analysing it has already refused what is wrong with it
            continue
    periodic = tuple(name for name in problem.domain if _repeats_smoothly(problem, name))
    return Outline(
        problem.domain,
        problem.fields,
        quantities,
        problem.unknowns,
        transforms,
        observables,
        periodic,
        problem.functions,
    )


def _repeats_smoothly(problem: Problem, coordinate: str) -> bool:
    """If the join names what must match, other fields or derivatives may jump there."""
    axis, extent = problem.domain.axis(coordinate), problem.domain[coordinate]
    spans_it = all(shape.bounds[axis] == extent for shape in problem.regions.values())
    return problem.periodicities.get(coordinate) == () and spans_it
