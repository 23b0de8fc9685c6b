"""The ledger's error estimates. Each holds for one run at one epoch."""

import dataclasses
import json
from collections.abc import Mapping
from typing import NamedTuple

from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.store.files import RowLog


class Estimated(NamedTuple):
    key: str
    epoch: int
    val_loss: float  # as logged there: a run that is lost and comes out differently loses its estimate too
    estimate: str  # as JSON

    @classmethod
    def of(cls, key: str, epoch: int, val_loss: float, estimate: ErrorEstimate) -> "Estimated":
        return cls(key, epoch, val_loss, json.dumps(dataclasses.asdict(estimate)))


class EstimateLog(RowLog[Estimated]):
    name, row_type = "estimates", Estimated

    def _identity(self, row: Estimated) -> tuple:
        return row.key, row.epoch

    def find(self, key: str, epoch: int, logged: Mapping[str, float]) -> ErrorEstimate | None:
        row = self._rows.get((key, epoch))
        return (
            ErrorEstimate.from_record(json.loads(row.estimate))
            if row and row.val_loss == logged.get("val_loss")
            else None
        )
