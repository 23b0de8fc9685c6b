"""Files that are either whole or absent."""

import abc
import contextlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pinnsweep.errors import SweepError


class Damaged(SweepError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged; run the sweep again to make up for it")
        self.path = path


def write_atomically(path: Path, write: Callable[[BinaryIO], object]) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise SweepError(
            f"cannot write {path}: {error.strerror or error}. What was stored is safe; "
            "mend that and run the same command again"
        ) from error


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, lambda file: file.write(json.dumps(value).encode()))


def read_json[Parsed](path: Path, parse: Callable[[Any], Parsed]) -> Parsed | None:
    """None if the file is missing, or is not what `parse` expects."""
    try:
        return parse(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError, LookupError, AttributeError):
        return None


def write_table(path: Path, table: pa.Table) -> None:
    write_atomically(path, lambda file: pq.write_table(table, file, write_page_checksum=True, write_statistics=False))


def read_table(path: Path, columns: Sequence[str] | Callable[[str], bool] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            names = list(filter(columns, file.schema_arrow.names)) if callable(columns) else columns
            table = file.read(names, use_threads=False)
            return table if names is None else table.select(list(names))
    except (PermissionError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise Damaged(path) from error


def numbered_files(folder: Path) -> dict[int, int]:
    """The size of each numbered table, in the order written."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as entries:
        sizes = {entry.name.removesuffix(".parquet"): entry for entry in entries}
    return dict(sorted((int(name), entry.stat().st_size) for name, entry in sizes.items() if name.isdigit()))


def numbered(folder: Path, number: int) -> Path:
    return folder / f"{number:08d}.parquet"


class RowLog[Row: tuple](abc.ABC):
    """Rows about runs, in numbered tables. A damaged one is passed over, and the next `run` makes its rows again."""

    name: str  # of its folder in the sweep's
    row_type: Any  # a named tuple, which begins with the run's key

    def __init__(self, sweep_folder: Path) -> None:
        self._folder, self._last_file = sweep_folder / self.name, 0
        self._rows: dict[tuple, Row] = {}
        self.refresh()

    @abc.abstractmethod
    def _identity(self, row: Row) -> tuple:
        """A later row replaces an earlier one that has the same."""

    def refresh(self) -> set[str]:
        """Take in the files written since the last look. Returns the runs that they concern."""
        keys = set()
        for number in (number for number in numbered_files(self._folder) if number > self._last_file):
            self._last_file = number
            with contextlib.suppress(Damaged):
                columns = read_table(numbered(self._folder, number), self.row_type._fields).to_pydict()
                self._rows |= {self._identity(row): row for row in map(self.row_type, *columns.values())}
                keys.update(columns["key"])
        return keys

    def append(self, rows: Sequence[Row]) -> None:
        if rows:
            columns = dict(zip(self.row_type._fields, map(list, zip(*rows))))
            write_table(numbered(self._folder, self._last_file + 1), pa.table(columns))
            self.refresh()
