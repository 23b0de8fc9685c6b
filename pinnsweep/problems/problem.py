"""The `Problem` that users write."""

import itertools
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.geometry.base import Bounds, Geometry, Interval
from pinnsweep.geometry.box import Box, shared_face
from pinnsweep.geometry.domain import Domain, default_time, parse_interval, parse_place
from pinnsweep.problems.unknown import Unknown
from pinnsweep.settings import AUTO, parse_number

Function = TypeVar("Function", bound=Callable[..., Any])

HIGHEST_ORDER = 4


@dataclass(frozen=True)
class Statement:
    """A residual function, and where it must vanish. No regions stand for wherever it applies."""

    kind: str  # "equation", "condition" or "interface"
    function: Callable[..., Any]
    places: list[tuple[tuple[Bounds, ...], tuple[str, ...]]] = field(default_factory=list)


class Problem:
    """A system of differential equations on a box, or on several regions of one.

    Decorated functions ask for what they need by argument name: coordinates, fields, derivatives such as
    `u_xt`, constants, unknowns, data functions and observables. Fields, and each constant or unknown, may be
    given as a dict by region. `time` names the coordinate that is time: by default t, if there is one.
    """

    def __init__(
        self,
        domain: Mapping[str, tuple[float, float]] | tuple[Sequence[str], Geometry],
        fields: Sequence[str] | Mapping[str, Sequence[str]],
        constants: Mapping[str, float | Mapping[str, float]] | None = None,
        unknowns: Mapping[str, Unknown | Mapping[str, Unknown]] | None = None,
        regions: Mapping[str, Mapping[str, tuple[float, float]]] | None = None,
        time: str | None = AUTO,
    ) -> None:
        self.domain = Domain({}, {}, None)  # so far, for the checks of names
        self.fields: list[str] = []
        self.constants: dict[str, float] = {}  # one that differs by region is `name.region`, here and below
        self.unknowns: dict[str, Unknown] = {}
        self.statements: dict[str, Statement] = {}
        self.data_functions: dict[str, Callable[..., Any]] = {}
        self.observables: dict[str, Callable[..., Any]] = {}
        self.transforms: dict[str, Callable[..., Any]] = {}
        self.continuities: tuple[str, ...] | None = None
        self.periodicities: dict[str, tuple[str, ...]] = {}
        self.exact_solution: Callable[..., Any] | None = None
        self.domain = self._read_domain(domain, regions, time)
        self.regions = self.domain.regions
        self.region_fields = self._read_fields(fields)
        self._read_by_region("constant", constants, parse_number, self.constants)
        self._read_by_region("unknown", unknowns, _as_unknown, self.unknowns)

    def equation(self, function: Function | None = None, /, region: Any = None, **where: Any) -> Any:
        """Decorate a residual that vanishes inside the domain, or inside the given regions or ranges."""
        decorate = self._decorator("equation", parse_place(self.domain, where), self._named_regions(region))
        return decorate(function) if function else decorate

    def condition(self, function: None = None, /, region: Any = None, **where: Any) -> Callable[[Function], Function]:
        """Decorate a residual that vanishes on faces. A number is a face, a list several, a tuple a range."""
        if function or not where:
            raise InputError("a condition needs a place, as in @problem.condition(x=0)")
        place = parse_place(self.domain, where)
        if all(Box(bounds).is_volume for bounds in place):
            raise InputError(
                f"the condition at {where} lies on no face: a tuple is a range; write a list, as in x=[0, 1], "
                "for several faces, or use @problem.equation for a part of the interior"
            )
        return self._decorator("condition", place, self._named_regions(region))

    def interface(self, first: str, second: str) -> Callable[[Function], Function]:
        """Decorate a residual of two sides, such as `left.T - right.T`, that vanishes where two regions meet."""
        pair = self._named_regions([first, second])
        if not (face := shared_face(self.regions[first], self.regions[second])):
            raise InputError(f"the regions '{first}' and '{second}' share no face")
        return self._decorator("interface", (face.bounds,), pair)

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

    def names(self) -> list[str]:
        parameters = dict.fromkeys(name.partition(".")[0] for name in (*self.constants, *self.unknowns))
        return [*self.domain, *self.fields, *parameters, *self.data_functions, *self.observables]

    def derivative(self, name: str) -> tuple[str, tuple[int, ...]] | None:
        return spelt_derivative(name, self.fields, self.domain)

    def spell(self, field: str, orders: Sequence[int]) -> str:
        return f"{field}_{''.join(axis * order for axis, order in zip(self.domain, orders))}" if any(orders) else field

    def _read_domain(self, given: Any, regions: Mapping[str, Any] | None, time: str | None) -> Domain:
        """`given` is a dict of ranges, or the names of the coordinates and a shape."""
        shape = given[-1] if isinstance(given, tuple) and given and isinstance(given[-1], Geometry) else None
        extents = dict(zip(given[0], shape.bounds, strict=True)) if shape else given
        if not isinstance(extents, Mapping) or not 1 <= len(extents) <= 4:
            raise InputError("domain: expected 1 to 4 coordinates, as in {'x': (0, 1)}")
        ranges = {}
        for name, extent in extents.items():
            with located(f"coordinate '{name}'"):
                if len(self._fresh(name)) != 1:
                    raise InputError("must be a single letter, so that derivatives can be written u_xt")
                ranges[name] = parse_interval(extent)
        if time not in (AUTO, None, *ranges):
            raise InputError(f"time: {unknown_name('coordinate', time, ranges)}")
        shape = shape or Box(tuple(ranges.values()))
        parts = _read_regions(regions, ranges, shape) if regions else {"": shape}
        return Domain(ranges, parts, default_time(ranges) if time == AUTO else time)

    def _read_fields(self, fields: Any) -> dict[str, list[str]] | None:
        lists = list(fields.values()) if isinstance(fields, Mapping) else [fields]
        if not lists or any(isinstance(each, str) or not each for each in lists):
            raise InputError(f"fields: expected a list of names, as in ['u'], got {fields!r}")
        union = list(dict.fromkeys(itertools.chain(*lists))) if isinstance(fields, Mapping) else list(fields)
        for name in sorted(union, key=lambda name: len(str(name))):  # u before u_x, whatever their order
            self.fields.append(self._fresh(name))
        self.fields = union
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
        if clash := self.derivative(name):
            raise InputError(f"'{name}' also spells a derivative of the field '{clash[0]}'; rename it")
        return name

    def _decorator(
        self, kind: str, place: tuple[Bounds, ...], regions: tuple[str, ...]
    ) -> Callable[[Function], Function]:
        def decorate(function: Function) -> Function:
            name = str(getattr(function, "__name__", function))
            _require_identifier(name)
            statement = self.statements.setdefault(name, Statement(kind, function))
            if statement.function is not function or (statement.kind == "interface") != (kind == "interface"):
                raise InputError(f"two functions are named '{name}'; each loss term needs its own name")
            statement.places.append((place, regions))  # stacked decorators add up
            return function

        return decorate


def _read_regions(regions: Mapping[str, Any], domain: Mapping[str, Interval], whole: Geometry) -> dict[str, Geometry]:
    shapes: dict[str, Geometry] = {}
    for name, ranges in regions.items():
        with located(f"region '{name}'"):
            _require_identifier(name)
            if not isinstance(ranges, Mapping):
                raise InputError("expected ranges, as in {'x': (0, 0.5)}")
            (bounds,) = parse_place(domain, {axis: parse_interval(each) for axis, each in ranges.items()})
            if (shape := Box(bounds) if isinstance(whole, Box) else whole.within(bounds)) is None:
                raise InputError("it lies outside the domain")
            shapes[name] = shape
    for first, second in itertools.combinations(shapes, 2):
        if shapes[second].within(shapes[first].bounds):
            raise InputError(f"the regions '{first}' and '{second}' overlap")
    return shapes


def spelt_derivative(name: str, fields: Sequence[str], domain: Domain) -> tuple[str, tuple[int, ...]] | None:
    """The field and the order in each coordinate, if `name` spells a field or one of its derivatives."""
    field, _, letters = (name, "", "") if name in fields else name.rpartition("_")
    if field in fields and set(letters) <= set(domain) and not name.endswith(f"{field}_"):
        return field, tuple(letters.count(coordinate) for coordinate in domain)
    return None


def qualified(name: str, region: str, among: Mapping[str, Any]) -> str | None:
    """The constant or unknown that a plain name means in a region."""
    return next((key for key in (name, f"{name}.{region}") if key in among), None)


def _flattened(names: Sequence[Any]) -> list[str]:
    flat = [name for each in names for name in (each if isinstance(each, (list, tuple)) else [each])]
    return [getattr(name, "__name__", str(name)) for name in flat]  # an observable may be given as its function


def _as_unknown(value: Any) -> Unknown:
    return value if isinstance(value, Unknown) else Unknown(value)


def _require_identifier(name: Any) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot be used as a name: it must be a Python identifier")
