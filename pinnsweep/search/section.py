"""Reads one mapping of a sweep file, and names the key at fault."""

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pinnsweep.errors import InputError, located, require_known, unknown_name
from pinnsweep.settings import Catalog, parse_number

MOST_RUNS = 1_000_000
_REQUIRED: Any = object()


def mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected `key: value` pairs, got {reprlib.repr(value)}")
    return value


class Section:
    def __init__(self, value: Any, keys: Iterable[str], kind: str = "key") -> None:
        self._values = mapping(value)
        require_known(kind, self._values, keys)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, parse: Callable[[Any], Any], default: Any = _REQUIRED) -> Any:
        if key not in self._values:
            if default is _REQUIRED:
                raise InputError(f"the key '{key}' is missing")
            return default
        with located(key):
            return parse(self._values[key])


def count(value: Any) -> int:
    return parse_number(value, int, (1, MOST_RUNS))


def seed(value: Any) -> int:
    return parse_number(value, int, (0, 2**32))


def seeds(value: Any) -> list[int]:
    """A count stands for the seeds from 0."""
    if isinstance(value, (list, tuple)) and value:
        return list(dict.fromkeys(map(seed, value)))
    return list(range(count(value)))


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)) or not str(value).strip():
        raise InputError(f"expected a name, got {reprlib.repr(value)}")
    if len(str(value)) > 100 or not str(value).isprintable():
        raise InputError("a name is one line of at most 100 characters")
    return str(value)


def one_of(kind: str, valid: Iterable[str]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in list(valid):
            raise unknown_name(kind, reprlib.repr(value) if isinstance(value, (list, dict)) else value, valid)
        return value

    return parse


def settings(catalog: Catalog, value: Any) -> dict[str, Any]:
    parsed = {}
    for name, given in mapping({} if value is None else value).items():
        setting = catalog.find(name)
        with located(name):
            parsed[name] = setting.parse(given)
    return parsed


def by_unknown(names: Iterable[str], value: Any, parse: Callable[[Any], Any]) -> dict[str, Any]:
    """An unknown that differs by region is `a.left: 1` or `a: {left: 1}`; a plain `a: 1` covers all its regions."""
    valid = list(names)
    parsed: dict[str, Any] = {}
    for key, given in mapping(value).items():
        for name, each in (
            {f"{key}.{region}": v for region, v in given.items()}.items()
            if isinstance(given, Mapping)
            else [(key, given)]
        ):
            if not (meant := [full for full in valid if name in (full, full.partition(".")[0])]):
                raise unknown_name("parameter", name, valid)
            with located(name):
                parsed |= dict.fromkeys(meant, parse(each))
    return parsed


def duration(value: Any) -> float:
    """In seconds."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    parts = re.findall(r"(\d+\.?\d*) ?([smhd]?)", written := str(value).strip())
    if not re.fullmatch(r"(\d+\.?\d* ?[smhd] ?)+|\d+\.?\d*", written) or not any(float(number) for number, _ in parts):
        raise InputError(f"expected a time such as 90s, 45m or 1h30m, got {reprlib.repr(value)}")
    return sum(float(number) * units.get(unit, 1) for number, unit in parts)
