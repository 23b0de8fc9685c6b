"""What the header of a column says: a name, a unit, and in COMSOL's exports a time, as in `u (K) @ t=0.2`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pinnsweep.errors import InputError

_UNIT = r"\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]"
_PARAMETERS = r"@\s*\w+=[^\s,;]+(?:[,;]\s*\w+=[^\s,;]+)*"
_HEADER = re.compile(rf"(?P<name>[^(\[/@]*?)\s*(?P<unit>{_UNIT}|/[^@]*?)?\s*(?P<parameters>{_PARAMETERS})?")
_SPACED_HEADER = re.compile(rf'"[^"]*"|[^\s(\[]+(?:\s*(?:{_UNIT})|\S)*(?:\s+{_PARAMETERS})?')
# Without C and F, which more often mean degrees.
_SI = re.compile(r"|1|-|m|kg|s|A|K|mol|cd|rad|sr|Hz|N|Pa|J|W|V|S|Wb|T|H|Ω|ohm")
_POWER = re.compile(r"(?<=[^\W\d]|\))(\^\(?-?\d\)?|-?[23]|-1|[⁻⁰¹²³⁴]+)")


@dataclass(frozen=True)
class Header:
    text: str
    name: str
    unit: str
    parameters: dict[str, str]

    @classmethod
    def of(cls, text: str) -> "Header":
        if not (match := _HEADER.fullmatch(text)):
            return cls(text, text, "", {})
        unit = match["unit"] or ""
        parameters = dict(re.findall(r"(\w+)=([^\s,;]+)", match["parameters"] or ""))
        return cls(text, match["name"], unit if unit.startswith("/") else unit[1:-1], parameters)


def split_at_spaces(line: str) -> list[str]:
    """A unit and a time stay with their name."""
    return [cell.strip('"') for cell in _SPACED_HEADER.findall(line)]


def names_all(cells: Sequence[str], coordinates: Sequence[str]) -> bool:
    headers = list(map(Header.of, cells))
    named = {name.lower() for header in headers for name in (header.name, *header.parameters)}
    return {name.lower() for name in coordinates} <= named


def require_plain_si(unit: str, where: str) -> None:
    """Nothing is converted, and a problem is most likely written in these."""
    if unit.startswith("/"):  # x/m may be in metres, but x/H is a ratio
        raise InputError(f"{where} may be a ratio; give the values in the problem's units, under the bare name")
    if not all(map(_SI.fullmatch, re.split(r"[\s*/·.()]+", _POWER.sub("", unit)))):
        raise InputError(
            f"{where} is in {unit.strip()}, and nothing is converted; give the values in the problem's units, and name "
            "no unit or a plain SI one"
        )
