"""The ledger's error estimates. Each holds for one run at one epoch."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.store.files import Damaged, numbered, numbered_files, read_table, write_table


class Estimated(NamedTuple):
    key: str
    epoch: int
    val_loss: float  # as logged there: a run that is lost and comes out differently loses its estimate too
    estimate: ErrorEstimate


class EstimateLog:
    """A damaged file is passed over, and the next `run` makes its estimates again."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._last_file = folder / "estimates", 0
        self._records: dict[tuple[str, int], tuple[float, str]] = {}
        self.refresh()

    def refresh(self) -> set[str]:
        """Take in the files written since the last look. Returns the runs that they concern."""
        keys = set()
        for number in (number for number in numbered_files(self.folder) if number > self._last_file):
            self._last_file = number
            try:
                columns = read_table(numbered(self.folder, number), Estimated._fields).to_pydict()
            except Damaged:
                continue
            self._records |= {(key, epoch): (loss, text) for key, epoch, loss, text in zip(*columns.values())}
            keys.update(columns["key"])
        return keys

    def find(self, key: str, epoch: int, logged: Mapping[str, float]) -> ErrorEstimate | None:
        val_loss, text = self._records.get((key, epoch), (None, ""))
        return ErrorEstimate.from_record(json.loads(text)) if text and val_loss == logged.get("val_loss") else None

    def append(self, estimates: Sequence[Estimated]) -> None:
        if estimates:
            rows = [(*each[:-1], json.dumps(dataclasses.asdict(each.estimate))) for each in estimates]
            columns = dict(zip(Estimated._fields, map(list, zip(*rows))))
            write_table(numbered(self.folder, self._last_file + 1), pa.table(columns))
            self.refresh()
