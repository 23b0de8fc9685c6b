"""Finds the table in a text file, a workbook or a dict of columns, and gives its cells as text."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError
from pinnsweep.search.pointfiles.headers import names_all
from pinnsweep.search.pointfiles.text import MOST_TITLE_ROWS, Table, read_text

UNCALCULATED = "a formula without a stored value"
_WORKBOOKS = (".xlsx", ".xlsm")
_LARGEST_FILE = 2**28


def table_cells(table: Any) -> pd.DataFrame:
    """Here and below: the columns are the header's cells, and the index holds row numbers as an editor counts."""
    try:
        names = list(table)
        arrays = np.broadcast_arrays(*(np.atleast_1d(table[name]) for name in names))
        rows = pd.DataFrame({position: array.ravel().astype(object) for position, array in enumerate(arrays)})
    except (TypeError, ValueError, LookupError):
        raise InputError("expected a file, or columns of equal length by name") from None
    return _as_text(rows.set_axis(rows.index + 1)).set_axis(list(map(str, names)), axis=1)


def file_cells(path: Path, coordinates: Sequence[str], quantities: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """Also the delimiter, if it has one."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("the file is larger than 256 MiB")
        is_workbook = path.suffix.lower() in _WORKBOOKS
        found = _sheet_cells(path, coordinates) if is_workbook else read_text(path, coordinates, quantities)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if found is None:
        raise InputError(f"no header row names the columns {', '.join(coordinates)}")
    header, rows, delimiter = found.header, _as_text(found.rows), found.delimiter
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
        for start in (at for at in rows.index[:MOST_TITLE_ROWS] if names_all(list(rows.loc[at]), coordinates)):
            found.setdefault(sheet.title, Table(list(rows.loc[start]), rows.loc[start + 1 :]))
    if len(found) > 1:
        raise InputError(f"the sheets {', '.join(found)} all hold points; keep one")
    return next(iter(found.values()), None)
