"""Files that are either whole or absent."""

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
