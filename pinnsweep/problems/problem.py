"""The `Problem` that users write."""

import itertools
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from pinnsweep.errors import InputError, located, require_known, unknown_name
from pinnsweep.geometry.base import MOST_COORDINATES, Bounds, parse_interval
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.domain import Domain, default_time, parse_place
from pinnsweep.geometry.layout import Layout
from pinnsweep.geometry.primitives import Box
from pinnsweep.geometry.shape import Shape
from pinnsweep.problems.spelling import Orders, spelling, spelt
from pinnsweep.problems.unknown import Unknown
from pinnsweep.problems.unknown_function import UnknownFunction
from pinnsweep.settings import AUTO, parse_number

Function = TypeVar("Function", bound=Callable[..., Any])
Ranges = Mapping[str, tuple[float, float]]

HIGHEST_ORDER = 4
_KEYWORDS = ("on", "region", "equals", "name")  # these stand beside coordinates, as arguments


class Where(NamedTuple):
    """A place as it was stated. No regions stand for wherever the function applies."""

    boxes: tuple[Bounds, ...]
    regions: tuple[str, ...]
    on: tuple[str, ...] = ()  # names of boundaries


@dataclass(frozen=True)
class Statement:
    """A residual function, and where it must vanish."""

    kind: str  # "equation", "condition", "interface" or "integral"
    function: Callable[..., Any]
    equals: float | str | None = None  # an integral's target
    places: list[Where] = field(default_factory=list)


class Problem:
    """A system of differential equations on a shape, or on several regions of one. A dict of ranges is a box.

    Decorated functions ask for what they need by argument name: coordinates, fields, derivatives such as
    `u_xt`, constants, unknowns, data functions and observables. Fields, and each constant or unknown, may be
    given as a dict by region. `time` names the coordinate that is time: by default t, if there is one.
    """

    def __init__(
        self,
        domain: Ranges | Shape,
        fields: Sequence[str] | Mapping[str, Sequence[str]],
        constants: Mapping[str, float | Mapping[str, float]] | None = None,
        unknowns: Mapping[str, Unknown | Mapping[str, Unknown]] | None = None,
        regions: Mapping[str, Ranges | Shape] | None = None,
        time: str | None = AUTO,
    ) -> None:
        self.domain = Domain({}, {}, None)  # so far, for the checks of names
        self.fields: list[str] = []
        self.constants: dict[str, float] = {}  # one that differs by region is `name.region`, here and below
        self.unknowns: dict[str, Unknown] = {}
        self.functions: dict[str, UnknownFunction] = {}
        self.statements: dict[str, Statement] = {}
        self.data_functions: dict[str, Callable[..., Any]] = {}
        self.observables: dict[str, Callable[..., Any]] = {}
        self.transforms: dict[str, Callable[..., Any]] = {}
        self.metrics: dict[str, Callable[..., Any]] = {}
        self.continuities: tuple[str, ...] | None = None
        self.periodicities: dict[str, tuple[str, ...]] = {}
        self.exact_solution: Callable[..., Any] | None = None
        self.domain = self._read_domain(domain, regions, time)
        self.regions = self.domain.regions
        self.region_fields = self._read_fields(fields)
        self._read_by_region("constant", constants, parse_number, self.constants)
        self._read_unknowns(unknowns or {})

    def equation(self, function: Function | None = None, /, region: Any = None, **where: Any) -> Any:
        """Decorate a residual that vanishes inside the domain, or inside the given regions or ranges."""
        if "on" in where:
            raise InputError("an equation holds inside the domain; for a boundary, use @problem.condition(on=...)")
        decorate = self._decorator("equation", self._where(where, region))
        return decorate(function) if function else decorate

    def condition(
        self, function: None = None, /, region: Any = None, on: Any = None, **where: Any
    ) -> Callable[[Function], Function]:
        """Decorate a residual that vanishes on faces. A number is a face, a list several, a tuple a range.

        `on` names boundaries, or is "boundary" for all of it, in space.
        """
        if function or not (where or on):
            raise InputError("a condition needs a place, as in @problem.condition(x=0) or on='boundary'")
        place = self._where(where, region, on)
        if not on and all(Cuboid(bounds).is_volume for bounds in place.boxes):
            raise InputError(
                f"the condition at {where} lies on no face: a tuple is a range; write a list, as in x=[0, 1], "
                "for several faces, or use @problem.equation for a part of the interior"
            )
        return self._decorator("condition", place)

    def integral(
        self, function: Function | None = None, /, equals: Any = 0, region: Any = None, on: Any = None, **where: Any
    ) -> Any:
        """Decorate a function whose integral over space, at every time, equals a number, a constant or an unknown."""
        with located("equals"):
            if isinstance(equals, str):
                require_known(
                    "constant or unknown", [equals], (n for n in [*self.constants, *self.unknowns] if "." not in n)
                )
            target = equals if isinstance(equals, str) else parse_number(equals)
        decorate = self._decorator("integral", self._where(where, region, on), target)
        return decorate(function) if function else decorate

    def interface(self, first: str, second: str) -> Callable[[Function], Function]:
        """Decorate a residual of two sides, such as `left.T - right.T`, that vanishes where two regions meet.

        There the normal points from the first side to the second.
        """
        pair = self._named_regions([first, second])
        if first == second or not self.layout.interface(first, second):
            raise InputError(f"the regions '{first}' and '{second}' share no face")
        return self._decorator("interface", Where((), pair))

    def continuous(self, *names: str) -> None:
        """Make fields, derivatives or observables continuous across every interface that has them on both sides.

        With no names: each field, and its normal derivatives below the order of the equations.
        """
        self.continuities = (*(self.continuities or ()), *_flattened(names))

    def periodic(self, coordinate: str, *names: str) -> None:
        """Join the two ends of a coordinate, as `continuous` joins regions."""
        if coordinate not in self.domain:
            raise unknown_name("coordinate", coordinate, self.domain)
        self.periodicities[coordinate] = (*self.periodicities.get(coordinate, ()), *_flattened(names))

    def data(self, function: Function) -> Function:
        """Decorate a NumPy function of coordinates and constants, which residuals can then ask for."""
        self.data_functions[self._fresh(function.__name__)] = function
        return function

    def observable(self, function: Function) -> Function:
        """Decorate a derived quantity, such as a flux, which can be asked for, measured and predicted."""
        self.observables[self._fresh(function.__name__)] = function
        return function

    def transform(self, function: Function) -> Function:
        """Decorate a function, named after a field, that builds it from the network's output: a hard constraint."""
        if function.__name__ not in self.fields:
            raise unknown_name("field to transform", function.__name__, self.fields)
        self.transforms[function.__name__] = function
        return function

    def exact(self, function: Function) -> Function:
        """Decorate the exact solution: NumPy in, a dict by field out. It scores runs and never trains them."""
        self.exact_solution = function
        return function

    def metric(self, function: Function) -> Function:
        """Decorate a function of a trained model that returns a number: a column of the results, or an objective."""
        _require_identifier(name := str(getattr(function, "__name__", function)))
        self.metrics[name] = function
        return function

    def names(self) -> list[str]:
        parameters = dict.fromkeys(name.partition(".")[0] for name in (*self.constants, *self.unknowns))
        return [*self.domain, *self.fields, *parameters, *self.data_functions, *self.derived]

    @property
    def derived(self) -> list[str]:
        """The quantities that are computed at a point, other than the fields."""
        return [*self.observables, *self.functions]

    @property
    def quantities(self) -> list[str]:
        return [*self.fields, *self.derived]

    @property
    def trained(self) -> dict[str, Unknown]:
        return with_coefficients(self.unknowns, self.functions)

    def derivative(self, name: str) -> tuple[str, Orders] | None:
        """The field and the orders, if `name` is a field or spells a derivative of one. A declared name wins."""
        return spelt(name, self.fields, list(self.domain)) if name in self.fields or name not in self.names() else None

    def spell(self, stem: str, orders: Sequence[int]) -> str:
        return spelling(stem, orders, self.domain, self.names())

    def _read_domain(self, given: Any, regions: Mapping[str, Any] | None, time: str | None) -> Domain:
        extents = given.ranges if isinstance(given, Shape) else given
        if not isinstance(extents, Mapping) or not 1 <= len(extents) <= MOST_COORDINATES:
            raise InputError(f"domain: expected a shape or 1 to {MOST_COORDINATES} coordinates, as in {{'x': (0, 1)}}")
        for name, extent in extents.items():
            with located(f"coordinate '{name}'"):
                if self._fresh(name) in _KEYWORDS:
                    raise InputError("this name is that of an argument; choose another")
                if not isinstance(given, Shape):
                    parse_interval(extent)
        if time not in (AUTO, None, *extents):
            raise InputError(f"time: {unknown_name('coordinate', time, extents)}")
        whole = given if isinstance(given, Shape) else Box(**given)
        self.layout = Layout(whole, {name: _read_region(name, each, whole) for name, each in (regions or {}).items()})
        ranges = dict(zip(extents, self.layout.whole.bounds))
        return Domain(ranges, self.layout.regions, default_time(ranges) if time == AUTO else time)

    def _read_unknowns(self, given: Mapping[str, Any]) -> None:
        functions = {name: each for name, each in given.items() if isinstance(each, Unknown) and each.of}
        numbers = {name: each for name, each in given.items() if name not in functions}
        self._read_by_region("unknown", numbers, _as_unknown, self.unknowns)
        for name, unknown in functions.items():
            with located(f"unknown '{name}'"):
                require_known("coordinate", unknown.of, self.domain)
                ranges = {axis: self.domain[axis] for axis in unknown.of}
                self.functions[name] = UnknownFunction(self._fresh(name), unknown, ranges)

    def _read_fields(self, fields: Any) -> dict[str, list[str]] | None:
        lists = list(fields.values()) if isinstance(fields, Mapping) else [fields]
        if not lists or any(isinstance(each, str) or not each for each in lists):
            raise InputError(f"fields: expected a list of names, as in ['u'], got {fields!r}")
        union = list(dict.fromkeys(itertools.chain(*lists))) if isinstance(fields, Mapping) else list(fields)
        for name in union:
            self.fields.append(self._fresh(name))
        if not isinstance(fields, Mapping):
            return None
        if bare := set(self.regions) - set(self._named_regions(list(fields))):
            raise InputError(f"fields: the region '{min(bare)}' has none")
        return {region: list(fields[region]) for region in self.regions}

    def _read_by_region(self, kind: str, given: Any, parse: Callable[[Any], Any], into: dict[str, Any]) -> None:
        for name, value in (given or {}).items():
            with located(f"{kind} '{name}'"):
                self._fresh(name)
                if isinstance(value, Mapping):
                    into |= {f"{name}.{region}": parse(value[region]) for region in self._named_regions(list(value))}
                else:
                    into[name] = parse(value)

    def _named_regions(self, given: Any) -> tuple[str, ...]:
        names = () if given is None else (given,) if isinstance(given, str) else tuple(given)
        for name in names:
            if not name or name not in self.regions:
                raise unknown_name("region", name, filter(None, self.regions))
        return names

    def _fresh(self, name: Any) -> str:
        _require_identifier(name)
        if name in self.names():
            raise InputError(f"the name '{name}' is declared twice")
        return name

    def _where(self, where: Mapping[str, Any], region: Any, on: Any = None) -> Where:
        names = () if on is None else tuple(on) if isinstance(on, (list, tuple)) else (on,)
        require_known("boundary", names, self.layout.names)
        return Where(parse_place(self.domain, where), self._named_regions(region), names)

    def _decorator(self, kind: str, place: Where, equals: float | str | None = None) -> Callable[[Function], Function]:
        def decorate(function: Function) -> Function:
            name = str(getattr(function, "__name__", function))
            _require_identifier(name)
            statement = self.statements.setdefault(name, Statement(kind, function, equals))
            if statement.function is not function or (statement.kind == "interface") != (kind == "interface"):
                raise InputError(f"two functions are named '{name}'; each loss term needs its own name")
            if statement.equals != equals:
                raise InputError(f"'{name}' is stacked with another target or kind; write a function for each")
            statement.places.append(place)  # stacked decorators add up
            return function

        return decorate


def _read_region(name: str, given: Any, whole: Shape) -> Shape:
    with located(f"region '{name}'"):
        _require_identifier(name)
        if isinstance(given, Shape):
            return given
        if not isinstance(given, Mapping):
            raise InputError("expected a shape, or ranges as in {'x': (0, 0.5)}")
        (bounds,) = parse_place(whole.ranges, {axis: parse_interval(each) for axis, each in given.items()})
        return Box(**dict(zip(whole.ranges, bounds)))  # type: ignore[arg-type]


def with_coefficients(unknowns: Mapping[str, Unknown], functions: Mapping[str, UnknownFunction]) -> dict[str, Unknown]:
    """All that is trained with the network, in the order in which its weights hold them."""
    return {**unknowns, **{name: own for each in functions.values() for name, own in each.coefficients.items()}}


def qualified(name: str, region: str, among: Mapping[str, Any]) -> str | None:
    """The constant or unknown that a plain name means in a region."""
    return next((key for key in (name, f"{name}.{region}") if key in among), None)


def _flattened(names: Sequence[Any]) -> list[str]:
    flat = [name for each in names for name in (each if isinstance(each, (list, tuple)) else [each])]
    return [getattr(name, "__name__", str(name)) for name in flat]  # an observable may be given as its function


def _as_unknown(value: Any) -> Unknown:
    if isinstance(value, Unknown) and value.of:
        raise InputError("an unknown function cannot be given by region; give each region's a name of its own")
    return value if isinstance(value, Unknown) else Unknown(value)


def _require_identifier(name: Any) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot be used as a name: it must be a Python identifier")
