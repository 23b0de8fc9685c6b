"""Reads tables of points, as people save them."""

import csv
import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.problems.geometry import Interval

_DELIMITERS = (",", ";", "\t", "|", " ")
_MOST_TITLE_ROWS = 50
_LARGEST_FILE = 2**30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class _Cells:
    header: list[str]
    rows: dict[int, list[str]]  # by row number, as an editor counts
    delimiter: str


def read_points(path: Path, domain: Mapping[str, Interval]) -> np.ndarray:
    """[coordinates, points]. Other columns are ignored."""
    with located(path):
        cells = _read_cells(path, list(domain))
        columns = {name: _position(cells.header, name, list(domain)) for name in domain}
        numbers = _numbers(cells, columns)
        for name, extent in domain.items():
            _require_inside(name, numbers[name], extent, list(cells.rows))
        return np.array(list(numbers.values()))


def _read_cells(path: Path, required: list[str]) -> _Cells:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("the file is larger than 1 GiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8'")
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        # The header tells the delimiter: the one that splits it into the most cells, among them our names.
        splits = {each: _split([line.lstrip("# ")], each)[0][1] for each in _DELIMITERS if line.strip("# \n")}
        fitting = [each for each, cells in splits.items() if _holds(cells, required)]
        if fitting:
            delimiter = max(fitting, key=lambda each: len(splits[each]) if each != " " else 0)
            if delimiter == " " and not _starts_with_number(lines[start + 1 :]):
                continue  # a title that happens to mention the coordinates
            rows = {start + 1 + number: row for number, row in _split(lines[start + 1 :], delimiter) if any(row)}
            if not rows:
                raise InputError("there are no rows under the header")
            return _Cells(splits[delimiter], rows, delimiter)
    raise InputError(f"no header row names the columns {', '.join(required)}")


def _starts_with_number(lines: list[str]) -> bool:
    return bool(_NUMBER.match(next((line.strip() for line in lines if line.strip()), "")))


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


def _position(header: list[str], name: str, known: list[str]) -> int:
    """Letter case is ignored, except where it tells two names apart, as with t and T."""
    exact = [index for index, cell in enumerate(header) if cell == name]
    loose = [index for index, cell in enumerate(header) if cell.lower() == name.lower() and cell not in known]
    matches = exact or loose
    if len(matches) != 1:
        raise InputError(f"{len(matches)} columns are named '{name}'; the header is {', '.join(header)}")
    return matches[0]


def _numbers(cells: _Cells, columns: Mapping[str, int]) -> dict[str, np.ndarray]:
    texts: dict[tuple[str, int], str] = {}
    for number, row in cells.rows.items():
        if any(row[len(cells.header) :]):
            raise InputError(f"row {number} has more cells than the header; do its numbers have decimal commas?")
        for name, index in columns.items():
            text = texts[name, number] = row[index].replace("\N{MINUS SIGN}", "-") if index < len(row) else ""
            if text and not _NUMBER.fullmatch(text):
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
    slack = 1e-6 * (extent[1] - extent[0])  # 3.141593 stands for pi
    for index in np.flatnonzero(~((values >= extent[0] - slack) & (values <= extent[1] + slack))):
        if np.isnan(values[index]):
            raise InputError(f"row {rows[index]}: the coordinate '{name}' is empty")
        raise InputError(
            f"row {rows[index]}: {name} = {values[index]:g} lies outside the domain, "
            f"which runs from {extent[0]:g} to {extent[1]:g}"
        )
