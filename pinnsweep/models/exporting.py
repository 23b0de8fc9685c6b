"""A trained model as a `torch.export` program, which loads without pinnsweep."""

import json
from pathlib import Path

import torch

from pinnsweep.models.fields import PhysicalFields
from pinnsweep.models.model import Model


class _Fields(torch.nn.Module):
    """points [count, coordinates] -> fields [count, fields], in physical units and float64."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        model(**{name: low for name, (low, _) in model.outline.domain.items()})  # finds its steps before the tracing
        self.register_buffer("weights", torch.tensor(model.weights, dtype=torch.float64))
        self.register_buffer("one", torch.ones(1, dtype=torch.float64))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        outline, coordinates = self._model.outline, (points * self.one).T  # the product takes float32 as well
        result = torch.stack([torch.full_like(coordinates[0], torch.nan) for _ in outline.fields])
        for region, inside in outline.domain.claims(coordinates):
            # A region's formulas may be undefined outside it, and a NaN there would reach the derivatives here.
            bounds = outline.regions[region].bounds
            held = torch.stack(
                [torch.where(inside, row, (low + high) / 2) for row, (low, high) in zip(coordinates, bounds)]
            )
            known = self._model.point_values(self.weights, [region], [held], ((0,) * len(bounds),))
            fields = PhysicalFields(outline, self._model.config, [region], known)
            rows = [
                fields.quantity(name) if name in outline.quantities[region] else old
                for name, old in zip(outline.fields, result)
            ]
            result = torch.where(inside, torch.stack(rows), result)
        return result.T


def export_model(model: Model, path: Path) -> None:
    example = torch.zeros(7, len(model.outline.domain), dtype=torch.float64)
    program = torch.export.export(_Fields(model), (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    names: dict[str, object] = {
        "coordinates": list(model.outline.domain),
        "fields": model.outline.fields,
        "unknowns": model.unknowns,
    }
    if model.estimate:
        names |= {"error_estimate": model.error_estimate, "solved": model.solved, "verdict": model.verdict}
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={"pinnsweep.json": json.dumps(names)})
