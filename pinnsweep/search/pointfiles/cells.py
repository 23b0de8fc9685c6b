"""Finds the table in a text file, a workbook or a dict of columns, and gives its cells as text."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError
from pinnsweep.search.pointfiles.headers import names_all, require_plain_si, split_at_spaces

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eEdD][+-]?[0-9]+)?"
UNCALCULATED = "a formula without a stored value"
_DELIMITERS = (",", ";", "\t", "|", " ")
_WORKBOOKS = (".xlsx", ".xlsm")
_MOST_TITLE_ROWS = 50
_LARGEST_FILE = 2**28

Table = tuple[list[str], pd.DataFrame, str]  # the header, the rows below it, and their delimiter


def table_cells(table: Any) -> pd.DataFrame:
    """Here and below: the columns are the header's cells, and the index holds row numbers as an editor counts."""
    try:
        names = list(table)
        arrays = np.broadcast_arrays(*(np.atleast_1d(table[name]) for name in names))
        rows = pd.DataFrame({position: array.ravel().astype(object) for position, array in enumerate(arrays)})
    except (TypeError, ValueError, LookupError):
        raise InputError("expected a file, or columns of equal length by name") from None
    return _as_text(rows.set_axis(rows.index + 1)).set_axis(list(map(str, names)), axis=1)


def file_cells(path: Path, coordinates: Sequence[str], has_values: bool) -> tuple[pd.DataFrame, str]:
    """Also the delimiter, if it has one. A list of points with no values may do without a header."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("the file is larger than 256 MiB")
        found = (_sheet_cells if path.suffix.lower() in _WORKBOOKS else _text_cells)(path, coordinates)
        found = found or (None if has_values else _bare_cells(path, coordinates))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if found is None:
        raise InputError(f"no header row names the columns {', '.join(coordinates)}")
    header, rows, delimiter = found
    rows = rows[(rows != "").any(axis=1)].reindex(columns=range(max(len(header), rows.shape[1])), fill_value="")
    if rows.empty:
        raise InputError("there are no rows under the header")
    if (is_long := (rows.iloc[:, len(header) :] != "").any(axis=1)).any():
        raise InputError(f"row {is_long.idxmax()} has more cells than the header; do its numbers have decimal commas?")
    if delimiter == " " and (is_short := rows[len(header) - 1] == "").any():
        raise InputError(
            f"row {is_short.idxmax()} has fewer cells than the header has words, so its columns are in doubt"
        )
    return rows.iloc[:, : len(header)].set_axis(header, axis=1), delimiter


def _as_text(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.where(rows.notna(), "").astype(str).apply(lambda column: column.str.strip())


def _sheet_cells(path: Path, coordinates: Sequence[str]) -> Table | None:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path) as archive:
            values, formulas = (openpyxl.load_workbook(path, data_only=each) for each in (True, False))
            # Programs that write formulas but cannot work them out store 0, and ask Excel to do it.
            is_uncalculated = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"this is not an Excel workbook: {error}") from None
    found: dict[str, Table] = {}
    for sheet in values:
        for written in (cell for row in formulas[sheet.title] for cell in row if cell.data_type == "f"):
            cell = sheet[written.coordinate]
            if cell.data_type == "n" and (cell.value is None or (is_uncalculated and cell.value == 0)):
                cell.value = UNCALCULATED
        rows = _as_text(pd.DataFrame(sheet.values, dtype=object)).rename(lambda position: position + 1)
        for start in (at for at in rows.index[:_MOST_TITLE_ROWS] if names_all(list(rows.loc[at]), coordinates)):
            found.setdefault(sheet.title, (list(rows.loc[start]), rows.loc[start + 1 :], ""))
    if len(found) > 1:
        raise InputError(f"the sheets {', '.join(found)} all hold points; keep one")
    return next(iter(found.values()), None)


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx")
    return text.split("\n")


def _bare_cells(path: Path, coordinates: Sequence[str]) -> Table | None:
    lines = [] if path.suffix.lower() in _WORKBOOKS else _lines(path)
    for delimiter in (each for each in _DELIMITERS for line in lines[:1] if _is_row(line, each, len(coordinates))):
        warnings.warn(f"{path} has no header; its columns are taken as {', '.join(coordinates)}", stacklevel=2)
        return list(coordinates), _parsed(lines, 1, delimiter, len(coordinates)), delimiter
    return None


def _is_row(line: str, delimiter: str, columns: int) -> bool:
    cells = _split(line, delimiter)
    return len(cells) == columns and all(re.fullmatch(rf"{NUMBER}(?<!,)|(?i:-?nan?)|", each) for each in cells)


def _text_cells(path: Path, coordinates: Sequence[str]) -> Table | None:
    lines = _lines(path)
    for start, line in enumerate(lines[:_MOST_TITLE_ROWS], 1):
        if (unit := re.fullmatch(r'%\s*Length unit[:,]\s*"?(.*?)[",\s]*', line)) and unit[1] not in ("null", "none"):
            require_plain_si(unit[1], "the length")
        for header, delimiter in _layouts(line, lines[start:], coordinates):
            return header, _parsed(lines[start:], start + 1, delimiter, len(header)), delimiter
    return None


def _layouts(line: str, below: list[str], coordinates: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """If this line is the header: its cells, and the rows' delimiter, which NumPy's `savetxt` lets differ."""
    bare = line.lstrip("#% ")
    splits = {each: split_at_spaces(bare) if each == " " else _split(bare, each) for each in _DELIMITERS}
    if not (fitting := [each for each, cells in splits.items() if names_all(cells, coordinates)]):
        return
    own = max(fitting, key=lambda each: len(splits[each]) if each != " " else 0)
    header, first = splits[own], next((each for each in below if each.strip() and not _is_comment(each)), "")
    yield from ((header, each) for each in (own, *_DELIMITERS) if _is_row(first, each, len(header)))
    if own != " " or re.match(NUMBER, first.lstrip()):  # or it is a title that mentions the names
        yield header, own


def _split(line: str, delimiter: str) -> list[str]:
    """One line, to see whether it fits. A delimiter within quotes splits nothing."""
    if delimiter == " ":
        return line.split()
    cells = re.split(
        rf'{re.escape(delimiter)}(?=(?:[^"]*"[^"]*")*[^"]*$)' if '"' in line else re.escape(delimiter), line
    )
    return [cell.strip().strip('"').strip() for cell in cells]


def _is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith(("#", "%"))


def _parsed(lines: list[str], first_number: int, delimiter: str, columns: int) -> pd.DataFrame:
    def is_remark(line: str) -> bool:
        """Not if it has a row's cells, and the mark is part of the first, as in `#3` or Excel's `#N/A`."""
        is_row = re.match(r'\s*"?#[^\s#]', line) and len(cells := _split(line, delimiter)) == columns
        return not is_row or bool(re.fullmatch(NUMBER, cells[0][1:]) and is_numeric_first)

    plain = (each for each in lines if each.strip() and not _is_comment(each))
    is_numeric_first = any(re.fullmatch(NUMBER, _split(each, delimiter)[0]) for each in itertools.islice(plain, 1))
    lines = ["" if _is_comment(line) and is_remark(line) else line for line in lines]
    widths = [len(line.split()) if delimiter == " " else line.count(delimiter) + 1 for line in lines]
    try:
        rows = pd.read_csv(
            io.StringIO("\n".join(["-", *lines, ""])),  # pandas drops leading empty lines
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(max([columns, *widths]) + columns),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        opened = next((at for at, line in enumerate(lines, first_number) if line.count('"') % 2), None)
        raise InputError(_unclosed(opened) if opened else f"this is not a CSV file: {error}") from None
    rows = rows.loc[:, (rows != "").any().iloc[::-1].cummax().iloc[::-1]]
    breaks = sum((rows[each].str.count("\n") for each in rows), pd.Series(0, rows.index))  # within quoted cells
    numbers = first_number + np.arange(len(rows)) + (breaks.cumsum() - breaks).to_numpy()
    for number, count in zip(numbers[breaks > 0] - first_number, breaks[breaks > 0]):
        # A second stray quote closes the first, and the rows between would pass for one long note.
        if any(widths[number + step] >= columns <= widths[number] for step in range(1, count + 1)):
            raise InputError(_unclosed(number + first_number))
    return _as_text(rows.set_axis(numbers))


def _unclosed(row: int) -> str:
    return f'row {row} opens a quote (") that it does not close, so the rows below would be lost; remove or close it'
