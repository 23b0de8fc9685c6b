"""The `Problem` that users write."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pinnsweep.errors import InputError, located
from pinnsweep.problems.geometry import Box, Place, is_volume, parse_interval, parse_place
from pinnsweep.settings import parse_number

Function = TypeVar("Function", bound=Callable[..., Any])

HIGHEST_ORDER = 4


@dataclass(frozen=True)
class Statement:
    """An equation or a condition: a residual function, and where it must vanish."""

    function: Callable[..., Any]
    place: Place


class Problem:
    """A system of differential equations on a box.

    Decorated functions ask for what they need by argument name: coordinates, fields, derivatives such as
    `u_xt`, constants, data functions and observables.
    """

    def __init__(
        self,
        domain: Mapping[str, tuple[float, float]],
        fields: Sequence[str],
        constants: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(domain, Mapping) or not 1 <= len(domain) <= 4:
            raise InputError("domain: expected 1 to 4 coordinates, as in {'x': (0, 1)}")
        if isinstance(fields, str) or not fields:
            raise InputError(f"fields: expected a list of names, as in ['u'], got {fields!r}")
        self.domain: dict[str, tuple[float, float]] = {}
        self.fields: list[str] = []
        self.constants: dict[str, float] = {}
        self.statements: dict[str, Statement] = {}
        self.data_functions: dict[str, Callable[..., Any]] = {}
        self.observables: dict[str, Callable[..., Any]] = {}
        self.exact_solution: Callable[..., Any] | None = None
        for name, extent in domain.items():
            with located(f"coordinate '{name}'"):
                if len(self._fresh(name)) != 1:
                    raise InputError("must be a single letter, so that derivatives can be written u_xt")
                self.domain[name] = parse_interval(extent)
        for name in sorted(fields, key=lambda name: len(str(name))):  # u before u_x, whatever their order
            self.fields.append(self._fresh(name))
        self.fields = list(fields)
        for name, value in (constants or {}).items():
            with located(f"constant '{name}'"):
                self.constants[self._fresh(name)] = parse_number(value)

    @property
    def box(self) -> Box:
        return tuple(self.domain.values())

    def equation(self, function: Function | None = None, /, **where: Any) -> Any:
        """Decorate a residual that vanishes inside the domain, or inside the given ranges."""
        return self._state(function, where) if function else lambda function: self._state(function, where)

    def condition(self, function: None = None, /, **where: Any) -> Callable[[Function], Function]:
        """Decorate a residual that vanishes on faces. A number is a face, a list several, a tuple a range."""
        if function or not where:
            raise InputError("a condition needs a place, as in @problem.condition(x=0)")
        if is_volume(parse_place(self.domain, where)):
            raise InputError(
                f"the condition at {where} lies on no face: a tuple is a range; write a list, as in x=[0, 1], "
                "for several faces, or use @problem.equation for a part of the interior"
            )
        return lambda function: self._state(function, where)

    def data(self, function: Function) -> Function:
        """Decorate a NumPy function of coordinates and constants, which residuals can then ask for."""
        self.data_functions[self._fresh(function.__name__)] = function
        return function

    def observable(self, function: Function) -> Function:
        """Decorate a derived quantity, such as a flux, which residuals can then ask for."""
        self.observables[self._fresh(function.__name__)] = function
        return function

    def exact(self, function: Function) -> Function:
        """Decorate the exact solution: NumPy in, a dict by field out. It scores runs and never trains them."""
        self.exact_solution = function
        return function

    def names(self) -> list[str]:
        return [*self.domain, *self.fields, *self.constants, *self.data_functions, *self.observables]

    def derivative(self, name: str) -> tuple[str, tuple[int, ...]] | None:
        """The field and the order in each coordinate, if `name` spells a field or one of its derivatives."""
        field, _, letters = (name, "", "") if name in self.fields else name.rpartition("_")
        if field in self.fields and set(letters) <= set(self.domain) and not name.endswith(f"{field}_"):
            return field, tuple(letters.count(coordinate) for coordinate in self.domain)
        return None

    def _fresh(self, name: Any) -> str:
        _require_identifier(name)
        if name in self.names():
            raise InputError(f"the name '{name}' is declared twice")
        if clash := self.derivative(name):
            raise InputError(f"'{name}' also spells a derivative of the field '{clash[0]}'; rename it")
        return name

    def _state(self, function: Function, where: Mapping[str, Any]) -> Function:
        name = getattr(function, "__name__", function)
        _require_identifier(name)
        earlier = self.statements.get(str(name), Statement(function, ()))
        if earlier.function is not function:
            raise InputError(f"two equations or conditions are named '{name}'; each loss term needs its own name")
        place = dict.fromkeys(earlier.place + parse_place(self.domain, where))  # stacked decorators add up
        self.statements[str(name)] = Statement(function, tuple(place))
        return function


def _require_identifier(name: Any) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot be used as a name: it must be a Python identifier")
