"""Turns a table's cells into points and values, and refuses any that could be read two ways."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError, located
from pinnsweep.geometry.base import Interval
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.problems.evidence import Samples
from pinnsweep.search.pointfiles.cells import UNCALCULATED, file_cells, table_cells
from pinnsweep.search.pointfiles.headers import Header, require_plain_si
from pinnsweep.search.pointfiles.text import NUMBER

_NOT_MEASURED = r"(?i:[+-]?nan)|NA|<NA>|"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def samples_of(source: Any, domain: Mapping[str, Interval], quantities: Sequence[str]) -> Samples:
    is_file = isinstance(source, (str, Path))
    with located(source) if is_file else contextlib.nullcontext():
        cells, delimiter = file_cells(Path(source), list(domain), quantities) if is_file else (table_cells(source), "")
        texts, ignored = _by_name(cells, list(domain), quantities)
        numbers = _numbers(texts, delimiter)
        for name, extent in domain.items():
            _require_inside(name, numbers[name], extent, texts.index)
        values = {name: numbers[name] for name in quantities if np.isfinite(numbers.get(name, np.nan)).any()}
        if quantities and not values:
            raise InputError(f"no column has values of {' or '.join(quantities)}; the header is {_listed(cells)}")
        return Samples(np.array([numbers[name] for name in domain]), values, Path(source) if is_file else None, ignored)


def _listed(cells: pd.DataFrame) -> str:
    return ", ".join([*cells.columns[:12], *["..."] * (cells.shape[1] > 12)])


def _by_name(
    cells: pd.DataFrame, coordinates: list[str], quantities: Sequence[str]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A column for each known name, and the other names. A column for each time becomes a set of rows for each."""
    headers, known = list(map(Header.of, cells.columns)), [*coordinates, *quantities]
    places = [tuple(item for item in header.parameters.items() if item[0] in coordinates) for header in headers]
    blocks, used = [], set()
    for place in dict.fromkeys(filter(None, places)) or [()]:
        present = {index: header for index, header in enumerate(headers) if places[index] in ((), place)}
        block: dict[str, Any] = dict(place)
        for name in (name for name in known if name not in dict(place)):
            matches = _matches(name, present, known)
            if len(matches) > 1 or (name in coordinates and not matches):
                raise InputError(f"{len(matches)} columns are named '{name}'; the header is {_listed(cells)}")
            for index in matches:
                require_plain_si(headers[index].unit, f"the column '{headers[index].text}'")
                block[name] = cells.iloc[:, index]
                used.add(index)
        blocks.append(pd.DataFrame(block))
    ignored = dict.fromkeys(header.name for index, header in enumerate(headers) if header.name and index not in used)
    return pd.concat(blocks).fillna(""), tuple(ignored)


def _matches(name: str, headers: Mapping[int, Header], known: list[str]) -> list[int]:
    """Letter case is ignored, except where it tells two names apart, as with t and T."""
    exact = [index for index, header in headers.items() if header.name == name]
    loose = [at for at, header in headers.items() if header.name.lower() == name.lower() and header.name not in known]
    matches = exact or loose
    bare = [index for index in matches if headers[index].text == headers[index].name]
    return bare if len(bare) == 1 else matches  # beside `x`, a column `x/L` is something else


def _numbers(texts: pd.DataFrame, delimiter: str) -> dict[str, np.ndarray]:
    cells = texts.stack().astype(str).str.replace("\N{MINUS SIGN}", "-")  # by row and name
    is_missing, is_number = cells.str.fullmatch(_NOT_MEASURED), cells.str.fullmatch(NUMBER)
    plain = cells.where(is_number, "nan").str.replace(",", ".").str.replace("[dD]", "e", regex=True)
    values = plain.to_numpy(object).astype(float)
    for (row, name), text in cells[~is_missing.to_numpy() & ~np.isfinite(values)].head(1).items():
        if text == UNCALCULATED:
            raise InputError(f"row {row}: column '{name}' holds {text}; open the workbook in Excel and save it")
        raise InputError(f"row {row}: '{text}' in column '{name}' is not a plain number")
    _require_one_decimal_mark(cells, delimiter)
    return dict(zip(texts.columns, values.reshape(texts.shape).T.copy()))


def _require_one_decimal_mark(cells: pd.Series, delimiter: str) -> None:
    """1,250 is refused unless the rest of the file shows that its comma is a decimal one."""
    marked = {mark: cells[cells.str.contains(mark, regex=False).to_numpy()] for mark in ",."}
    for doubtful in (marked[mark] for mark in (",." if delimiter == ";" else ",")):
        if len(doubtful) and (all(map(len, marked.values())) or doubtful.str.fullmatch(_GROUPED).all()):
            (row, name), text = doubtful.index[0], doubtful.iloc[0]
            raise InputError(
                f"row {row}: '{text}' in column '{name}' is ambiguous; "
                "use one decimal mark throughout, and no thousands separator"
            )


def _require_inside(name: str, values: np.ndarray, extent: Interval, rows: pd.Index) -> None:
    if not (is_inside := Cuboid((extent,)).contains(values[None])).all():
        index = is_inside.argmin()
        if np.isnan(values[index]):
            raise InputError(f"row {rows[index]}: the coordinate '{name}' is empty")
        raise InputError(
            f"row {rows[index]}: {name} = {values[index]:g} lies outside the domain, "
            f"which runs from {extent[0]:g} to {extent[1]:g}"
        )
