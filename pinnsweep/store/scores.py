"""The ledger's values of the problem's own metrics. Each holds for one run, epoch and version of its code."""

from collections.abc import Mapping
from typing import NamedTuple

from pinnsweep.store.files import RowLog


class Scored(NamedTuple):
    key: str
    epoch: int
    val_loss: float  # as logged there: a run that is lost and comes out differently loses its scores too
    code: str  # a digest of the metric
    value: float
    written_at: float
    files: str  # that the metric has read, each with a digest, as JSON


class ScoreLog(RowLog[Scored]):
    name, row_type = "scores", Scored

    def _identity(self, row: Scored) -> tuple:
        return row.key, row.epoch, row.code

    def find(self, key: str, epoch: int, logged: Mapping[str, float], codes: Mapping[str, str]) -> dict[str, Scored]:
        """By name, those of the `codes` that are stored."""
        rows = {name: self._rows.get((key, epoch, code)) for name, code in codes.items()}
        return {name: row for name, row in rows.items() if row and row.val_loss == logged.get("val_loss")}
