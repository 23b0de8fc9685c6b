"""Search spaces: a set of choices, or a range, for each searched setting."""

import itertools
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.search import section
from pinnsweep.search.section import MOST_RUNS, Section
from pinnsweep.settings import Argument, Catalog, Setting, parse_number


@dataclass(frozen=True)
class Dimension:
    """It has `choices` unless it is a range without `num`."""

    choices: tuple[Any, ...] = ()
    bounds: tuple[float, float] = (0, 0)
    log: bool = False
    whole: bool = False

    def at(self, fraction: float) -> Any:
        """The value at this quantile."""
        if self.choices:
            return self.choices[min(int(fraction * len(self.choices)), len(self.choices) - 1)]
        low, high = self.bounds
        margin = 0.5 * self.whole  # gives the end values of a whole-number range their full share
        return self.tidy(_between(low - margin, high + margin, fraction, self.log))

    def holds(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return not isinstance(value, str) and self.bounds[0] <= value <= self.bounds[1]  # `auto` is in no range

    def ends(self) -> tuple[Any, ...]:
        """The lowest and the highest number, or every choice where some are words."""
        values = self.choices or self.bounds
        return values if any(isinstance(value, str) for value in values) else tuple({min(values), max(values)})

    def tidy(self, value: float) -> Any:
        """Rounded, so that 1e-2 on a grid is the 0.01 that a user types, and has the same key."""
        low, high = self.bounds
        if self.whole:
            return int(min(max(round(value), low), high))
        is_zero = not self.log and abs(value) < 1e-13 * (high - low)
        return 0.0 if is_zero else min(max(float(f"{value:.12g}"), low), high)


Space = Mapping[str, Dimension]


def _between(low: float, high: float, fraction: float, log: bool) -> float:
    if log:
        return math.copysign(abs(low) ** (1 - fraction) * abs(high) ** fraction, low)
    return low * (1 - fraction) + high * fraction


def parse_space(catalog: Catalog, value: Any) -> dict[str, Dimension]:
    if not value:
        raise InputError("it is empty; give at least one setting to search, as in `lr: [1e-3, 1e-2]`")
    space = {}
    for name, given in section.mapping(value).items():
        setting = catalog.find(name)
        with located(name):
            if not setting.keyed:
                raise InputError("it does not change the result, so it cannot be searched")
            space[name] = _parse_range(setting, given) if isinstance(given, Mapping) else _parse_choices(setting, given)
    return space


def _parse_choices(setting: Setting, given: Any) -> Dimension:
    values = list(given) if isinstance(given, (list, tuple, range, np.ndarray)) else [given]
    if not values:
        raise InputError("the list of choices is empty")
    return Dimension(tuple(dict.fromkeys(map(setting.parse, values))))


def _parse_range(setting: Setting, given: Any) -> Dimension:
    fields = Section(given, ["log", "linear", "num"])
    if ("log" in fields) == ("linear" in fields) or setting.kind not in (int, float, object):
        raise InputError("expected a list of choices or, for a number, {log: [low, high]} or {linear: [low, high]}")
    log, kind = "log" in fields, setting.kind
    if isinstance(setting, Argument):  # `omega=30` does not make it a whole number
        ends = given["log" if log else "linear"]
        is_whole = kind is not float and isinstance(ends, (list, tuple)) and all(isinstance(end, int) for end in ends)
        kind = int if is_whole else float

    def parse_bounds(value: Any) -> tuple[float, float]:
        if not isinstance(value, (list, tuple)) or len(value) != 2:
            raise InputError("expected [low, high]")
        low, high = (parse_number(end, kind, setting.bounds) for end in value)
        if log and low <= 0 <= high:
            raise InputError(f"a log range cannot reach or cross 0, got [{low:g}, {high:g}]; use `linear`, or a list")
        if not low < high:
            raise InputError(f"the range [{low:g}, {high:g}] is empty; the lower end comes first")
        return low, high

    line = Dimension((), fields.get("log" if log else "linear", parse_bounds), log, kind is int)
    steps = np.linspace(0, 1, fields.get("num", section.count, 0)).tolist()
    choices = dict.fromkeys(line.tidy(_between(*line.bounds, step, log)) for step in steps)
    return Dimension(tuple(choices), line.bounds, log, line.whole)


def grid_size(space: Space) -> int:
    for name, dimension in space.items():
        if not dimension.choices:
            raise InputError(f"space: {name}: a range here needs `num`, its number of points")
    size = math.prod(len(dimension.choices) for dimension in space.values())
    if size > MOST_RUNS:
        raise InputError(f"space: the grid has {size:,} points; the limit is {MOST_RUNS:,} runs")
    return size


def distinct_points(space: Space) -> Any:
    """A whole number, or infinity."""
    return math.prod(
        len(each.choices) or (each.bounds[1] - each.bounds[0] + 1 if each.whole else math.inf)
        for each in space.values()
    )


def grid(space: Space) -> list[dict[str, Any]]:
    return [dict(zip(space, values)) for values in itertools.product(*(each.choices for each in space.values()))]


def sample(space: Space, count: int, seed: int) -> list[dict[str, Any]]:
    """Distinct random points, or all there are. A larger count extends a smaller one's list."""
    generators = [np.random.default_rng([seed, zlib.crc32(name.encode())]) for name in space]
    points: dict[tuple[Any, ...], None] = {}
    for _ in range(50):
        columns = [
            map(each.at, generator.random(count).tolist()) for each, generator in zip(space.values(), generators)
        ]
        points |= dict.fromkeys(zip(*columns) if space else [()])
        if len(points) >= min(count, distinct_points(space)):
            break
    return [dict(zip(space, values)) for values in itertools.islice(points, count)]
