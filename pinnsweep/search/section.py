"""Reads one mapping of a sweep file, and names the key at fault."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.settings import Catalog, parse_number

MOST_RUNS = 1_000_000
_REQUIRED: Any = object()


def mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected `key: value` pairs, got {reprlib.repr(value)}")
    return value


class Section:
    def __init__(self, value: Any, keys: Iterable[str], kind: str = "key") -> None:
        self._values, valid = mapping(value), list(keys)
        for key in self._values:
            if key not in valid:
                raise unknown_name(kind, key, valid)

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
