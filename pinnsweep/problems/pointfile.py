"""Reads tables of points, as people save them."""

import contextlib
import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.problems.evidence import Samples
from pinnsweep.problems.geometry import Interval, inside

_DELIMITERS = (",", ";", "\t", "|", " ")
_MOST_TITLE_ROWS = 50
_LARGEST_FILE = 2**28
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class _Cells:
    header: list[str]
    rows: dict[int, list[str]]  # by row number, as an editor counts
    delimiter: str


def read_samples(source: Any, domain: Mapping[str, Interval], quantities: Sequence[str] = ()) -> Samples:
    """From a file, or from a DataFrame or dict of columns. Columns of other names are ignored.

    If `quantities` are given, at least one of them must have values.
    """
    is_file = isinstance(source, (str, Path))
    with located(source) if is_file else contextlib.nullcontext():
        cells = _read_cells(Path(source), list(domain)) if is_file else _table_cells(source)
        known = [*domain, *quantities]
        positions = {name: _position(cells.header, name, known, name in domain) for name in known}
        numbers = _numbers(cells, {name: index for name, index in positions.items() if index is not None})
        for name, extent in domain.items():
            _require_inside(name, numbers[name], extent, list(cells.rows))
        values = {name: numbers[name] for name in quantities if np.isfinite(numbers.get(name, np.nan)).any()}
        if quantities and not values:
            raise InputError(
                f"no column has values of {' or '.join(quantities)}; the header is {', '.join(cells.header)}"
            )
        ignored = tuple(cell for index, cell in enumerate(cells.header) if cell and index not in positions.values())
        return Samples(np.array([numbers[name] for name in domain]), values, Path(source) if is_file else None, ignored)


def _text(value: Any) -> str:
    return "" if value is None or value != value else str(value).strip()


def _table_cells(table: Any) -> _Cells:
    try:
        columns = np.broadcast_arrays(*(np.atleast_1d(table[name]) for name in table))
    except (TypeError, ValueError, IndexError):
        raise InputError("expected a file, or columns of equal length by name") from None
    rows = zip(*(map(_text, column.ravel().tolist()) for column in columns))
    return _Cells([str(name) for name in table], dict(enumerate(map(list, rows), 1)), "")


def _read_cells(path: Path, required: list[str]) -> _Cells:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("the file is larger than 256 MiB")
        cells = (
            _sheet_cells(path, required) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_cells(path, required)
        )
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if cells is None:
        raise InputError(f"no header row names the columns {', '.join(required)}; name them just so, without units")
    if not cells.rows:
        raise InputError("there are no rows under the header")
    return cells


def _sheet_cells(path: Path, required: list[str]) -> _Cells | None:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"this is not an Excel workbook: {error}") from None
    found = {}
    for sheet in workbook:
        rows = [list(map(_text, row)) for row in sheet.values]
        if (start := next((at for at, row in enumerate(rows[:_MOST_TITLE_ROWS], 1) if _holds(row, required)), 0)) > 0:
            body = {number: row for number, row in enumerate(rows[start:], start + 1) if any(row)}
            found[sheet.title] = _Cells(rows[start - 1], body, "")
    if len(found) > 1:
        raise InputError(f"the sheets {', '.join(found)} all hold points; keep one")
    return next(iter(found.values()), None)


def _text_cells(path: Path, required: list[str]) -> _Cells | None:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx")
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:_MOST_TITLE_ROWS], 1):
        # The header tells the delimiter: the one that splits it into the most cells, among them our names.
        splits = {each: _split([line.lstrip("#% ")], each)[0][1] for each in _DELIMITERS if line.strip("#% \n")}
        if fitting := [each for each, cells in splits.items() if _holds(cells, required)]:
            delimiter = max(fitting, key=lambda each: len(splits[each]) if each != " " else 0)
            if delimiter != " " or _starts_with_number(lines[start:]):  # or it is a title that mentions the names
                rows = {start + number: row for number, row in _split(lines[start:], delimiter) if any(row)}
                return _Cells(splits[delimiter], rows, delimiter)
    return None


def _starts_with_number(lines: list[str]) -> bool:
    first = next((line.split() for line in lines if line.strip()), [""])
    return bool(_NUMBER.fullmatch(first[0]))


def _split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(
        map(str.lstrip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True
    )
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"this is not a CSV file: {error}") from None


def _holds(header: list[str], names: list[str]) -> bool:
    return {name.lower() for name in names} <= {cell.lower() for cell in header}


def _position(header: list[str], name: str, known: list[str], is_required: bool) -> int | None:
    """Letter case is ignored, except where it tells two names apart, as with t and T."""
    exact = [index for index, cell in enumerate(header) if cell == name]
    loose = [index for index, cell in enumerate(header) if cell.lower() == name.lower() and cell not in known]
    matches = exact or loose
    if len(matches) > 1 or (is_required and not matches):
        raise InputError(f"{len(matches)} columns are named '{name}'; the header is {', '.join(header)}")
    for cell in [] if matches else header:
        if re.fullmatch(rf"{name}\s*[\[(/].*", cell, re.IGNORECASE):
            raise InputError(f"name the column '{cell}' just '{name}', with its values in the problem's units")
    return matches[0] if matches else None


def _numbers(cells: _Cells, columns: Mapping[str, int]) -> dict[str, np.ndarray]:
    texts: dict[tuple[str, int], str] = {}
    for number, row in cells.rows.items():
        if any(row[len(cells.header) :]):
            raise InputError(f"row {number} has more cells than the header; do its numbers have decimal commas?")
        if cells.delimiter == " " and len(list(filter(None, row))) != len(list(filter(None, cells.header))):
            raise InputError(f"row {number} has fewer cells than the header has words, so its columns are in doubt")
        for name, index in columns.items():
            text = texts[name, number] = row[index].replace("\N{MINUS SIGN}", "-") if index < len(row) else ""
            if text and not (_NUMBER.fullmatch(text) and math.isfinite(float(text.replace(",", ".")))):
                raise InputError(f"row {number}: '{text}' in column '{name}' is not a plain number")
    _require_one_decimal_mark(texts, cells.delimiter)
    return {
        name: np.array([float(texts[name, number].replace(",", ".") or math.nan) for number in cells.rows])
        for name in columns
    }


def _require_one_decimal_mark(texts: Mapping[tuple[str, int], str], delimiter: str) -> None:
    """1,250 is refused unless the rest of the file shows that its comma is a decimal one."""
    marked = {mark: [(key, text) for key, text in texts.items() if mark in text] for mark in ",."}
    doubtful = ",." if delimiter == ";" else ","
    for mark in doubtful:
        if marked[mark] and (all(marked.values()) or all(_GROUPED.fullmatch(text) for _, text in marked[mark])):
            (name, number), text = marked[mark][0]
            raise InputError(
                f"row {number}: '{text}' in column '{name}' is ambiguous; "
                "use one decimal mark throughout, and no thousands separator"
            )


def _require_inside(name: str, values: np.ndarray, extent: Interval, rows: list[int]) -> None:
    for index in np.flatnonzero(~inside((extent,), values[None])):
        if np.isnan(values[index]):
            raise InputError(f"row {rows[index]}: the coordinate '{name}' is empty")
        raise InputError(
            f"row {rows[index]}: {name} = {values[index]:g} lies outside the domain, "
            f"which runs from {extent[0]:g} to {extent[1]:g}"
        )
