"""What `auto` knows of its best attempt so far, and the changes that its remedies share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config

Changes = Mapping[str, Any]

MANY_CYCLES = 2
FEWEST_EPOCHS = 1000  # a finish does nearly as well after these as after the default's
SOAP = {"optimiser": "soap", "lr": 1e-2, "lr_decay": 0.1}
QUICK_START = {"embed": "periodic", "epochs": FEWEST_EPOCHS, **SOAP}
_LOST = 0.3  # an error beyond which a run has missed the solution altogether, and not just its details
_CORNER = 0.02  # of the extents


@dataclass(frozen=True)
class Findings:
    formulation: Formulation
    config: Config
    estimate: ErrorEstimate
    scaling: Scaling  # the pilot's
    tolerance: float

    @property
    def is_lost(self) -> bool:
        return min(self.estimate.by_field.values()) > _LOST or bool(self.estimate.doubt)

    @property
    def is_wavy(self) -> bool:
        return max(self.estimate.cycles.values(), default=0) >= MANY_CYCLES

    @property
    def focus(self) -> Changes:
        """A finish draws its points where the residual is large, but misses a corner that is too small for them."""
        domain, peak = self.formulation.outline.domain, self.estimate.peak
        edges = sum(abs(np.subtract(domain[name], peak[name])).min() < _CORNER * np.ptp(domain[name]) for name in peak)
        return {"resample": "focused"} if edges >= min(2, len(domain)) else {}

    @property
    def with_defaults(self) -> "Findings":
        return replace(self, config=self.formulation.catalog.defaults())

    def shape(self, layers: int, width: float) -> Changes:
        """`width` suits a single field."""
        return {"layers": layers, "width": round(width * len(self.formulation.outline.fields) ** 0.25)}

    def points(self, factor: float, on_faces: float = 1.0) -> Changes:
        terms = {term.name: term for term in self.formulation.terms if term.is_sampled}
        return {
            f"points_{name}": round(self.config[f"points_{name}"] * factor * (1 if term.place.is_volume else on_faces))
            for name, term in terms.items()
        }

    def weighed_equations(self, factor: float) -> Changes:
        names = {f"weight_{term.name}" for term in self.formulation.terms if term.kind == "equation"}
        return {name: rounded(self.config[name] * factor) for name in names}

    def wider(self, steps: int) -> int:
        return round(self.config["width"] * 1.3**steps)


# The number is 1 at first, and grows each time that it has not helped. The first change is the point of the remedy.
Remedy = Callable[[Findings, int], Changes]


def rounded(value: float) -> float:
    return float(f"{value:.2g}")
