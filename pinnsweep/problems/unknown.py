"""A parameter of the equations that is trained with the network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pinnsweep.errors import InputError
from pinnsweep.settings import parse_number


@dataclass(frozen=True)
class Unknown:
    """It stays strictly inside `bounds`, where None is no bound. With `log` it is positive, and moves by factors.

    With `of`, a coordinate or a list of them, it is an unknown function.
    """

    guess: float
    bounds: tuple[float | None, float | None] | None = None
    log: bool = False
    of: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.bounds is not None and (not isinstance(self.bounds, (tuple, list)) or len(self.bounds) != 2):
            raise InputError(f"bounds: expected (low, high), got {self.bounds!r}")
        ends = [
            None if end is None or end in (math.inf, -math.inf) else parse_number(end)
            for end in self.bounds or [None] * 2
        ]
        object.__setattr__(self, "bounds", tuple(ends))
        object.__setattr__(self, "guess", parse_number(self.guess))
        if not isinstance(self.of, (str, tuple, list)):
            raise InputError(f"of: expected a coordinate's name or a list of them, got {self.of!r}")
        object.__setattr__(self, "of", (self.of,) if isinstance(self.of, str) else tuple(self.of))
        self.to_free(self.guess)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.bounds or (None, None)
        floor = 0.0 if self.log else -math.inf
        return floor if low is None else max(low, floor), math.inf if high is None else high

    @property
    def _in_logs(self) -> bool:
        """Near a single bound, or a bound at zero, the plain maps already move by factors."""
        return self.log and self.limits[0] > 0 and self.limits[1] < math.inf

    def _ends(self) -> tuple[float, float]:
        low, high = self.limits
        return (math.log(low), math.log(high)) if self._in_logs else (low, high)

    def to_free(self, value: float) -> float:
        """Its position on the unbounded scale on which it is trained."""
        if not self.limits[0] < value < self.limits[1]:
            raise InputError("the guess {:g} must lie strictly between {:g} and {:g}".format(value, *self.limits))
        (low, high), value = self._ends(), math.log(value) if self._in_logs else value
        if math.isinf(low) and math.isinf(high):
            return value
        return (math.log(value - low) if math.isfinite(low) else 0) - (
            math.log(high - value) if math.isfinite(high) else 0
        )

    def inside(self, value: float) -> float:
        """Rounding may have put a trained value on a bound."""
        low, high = self.limits
        return min(max(value, math.nextafter(low, high)), math.nextafter(high, low))

    def from_free(self, free: Any) -> Any:
        """The inverse, on a tensor."""
        low, high = self._ends()
        if math.isfinite(low) and math.isfinite(high):
            free = low + (high - low) / (1 + (-free.clamp(-40.0, 40.0)).exp())
        elif math.isfinite(low) or math.isfinite(high):
            free = low + free.exp() if math.isfinite(low) else high - (-free).exp()
        return free.exp() if self._in_logs else free

    def unit(self, value: float) -> float:
        """A natural step on the unbounded scale, near this value."""
        return abs(value) or 1.0 if self.limits == (-math.inf, math.inf) else 1.0
