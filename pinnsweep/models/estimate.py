"""How wrong a trained model is thought to be, and the verdict that follows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pinnsweep.geometry.domain import describe_point
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.outline import Outline

ERROR_ESTIMATE = "error_estimate"
DEFAULT_TOLERANCE = 1e-2


@dataclass(frozen=True)
class ErrorEstimate:
    by_field: Mapping[str, float]  # the rms error, over the field's variation about its mean
    peak: Mapping[str, float]  # the point at which the worst field's error is largest
    doubt: str = ""  # why the problem is not solved, whatever the tolerance
    cycles: Mapping[str, float] = field(default_factory=dict)  # of the corrected fields, along each coordinate
    scaling: Scaling | None = None  # that the corrected fields imply
    seconds: float = 0.0
    # For each unknown function: the independent ways [ways, coefficients] in which the noise could move it.
    bands: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)

    @property
    def worst(self) -> float:
        return max(self.by_field.values())

    @property
    def badness(self) -> tuple[bool, float]:
        return bool(self.doubt), self.worst

    @property
    def metrics(self) -> dict[str, float]:
        return {ERROR_ESTIMATE: self.worst} | {f"{ERROR_ESTIMATE}_{name}": own for name, own in self.by_field.items()}

    def meets(self, tolerance: float) -> bool:
        return self.worst <= tolerance and not self.doubt

    def verdict(self, tolerance: float) -> str:
        """One plain line."""
        name, outcome = max(self.by_field, key=self.by_field.__getitem__), "Solved"
        if not self.meets(tolerance):
            outcome = f"Not solved, since {self.doubt}" if self.doubt else "Not solved"
        if math.isinf(self.worst):
            return f"{outcome}: the error is beyond estimating."
        near = describe_point(self.peak, (float(f"{value:.3g}") for value in self.peak.values()))
        return (
            f"{outcome}: the estimated error is {self.worst:.1e} (tolerance {tolerance:g}), "
            f"largest in {name} near {near}."
        )

    @classmethod
    def beyond_reach(cls, fields: list[str]) -> "ErrorEstimate":
        return cls(dict.fromkeys(fields, math.inf), {})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "ErrorEstimate":
        """From `dataclasses.asdict`, by way of JSON."""
        return cls(**{**record, "scaling": record["scaling"] and Scaling.from_record(record["scaling"])})


def estimate_names(outline: Outline) -> list[str]:
    return [ERROR_ESTIMATE, *(f"{ERROR_ESTIMATE}_{name}" for name in (*outline.fields, *outline.functions))]
