"""A trained model as a `torch.export` program, which loads without pinnsweep."""

import json
from pathlib import Path

import torch

from pinnsweep.models.batch import HeadInputs
from pinnsweep.models.forward import forward_layers
from pinnsweep.problems.geometry import SLACK_OF_POINTS
from pinnsweep.settings import constants_of
from pinnsweep.symbolic.program import torch_operation
from pinnsweep.training.model import Model
from pinnsweep.training.view import View, input_map, network_for, run_scalars


class _Fields(torch.nn.Module):
    """points [count, coordinates] -> fields [count, fields], in physical units and float64."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self._network = model, network_for(model.frame, model.config)
        self.register_buffer("weights", torch.tensor(model.weights, dtype=torch.float64))
        self.register_buffer("one", torch.ones(1, dtype=torch.float64))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        frame, coordinates = self._model.frame, (points * self.one).T  # the product takes float32 as well
        result = torch.stack([torch.full_like(coordinates[0], torch.nan) for _ in frame.fields])
        for region, box in reversed(frame.regions.items()):  # on an interface, the region named first counts
            inside = coordinates[0] == coordinates[0]
            for row, (low, high) in zip(coordinates, box if region else ()):
                slack = SLACK_OF_POINTS * (high - low)
                inside = inside & (row >= low - slack) & (row <= high + slack)
            # A region's formulas may be undefined outside it, and a NaN there would reach the derivatives here.
            held = [torch.where(inside, row, (low + high) / 2) for row, (low, high) in zip(coordinates, box)]
            view = self._view(region, torch.stack(held))
            rows = [
                view.quantity(name) if name in frame.quantities[region] else old
                for name, old in zip(frame.fields, result)
            ]
            result = torch.where(inside, torch.stack(rows), result)
        return result.T

    def _view(self, region: str, coordinates: torch.Tensor) -> View:
        frame, config, value = self._model.frame, self._model.config, (0,) * len(coordinates)
        centres, radii = (each.tolist() for each in input_map(frame, config, region))
        inputs = torch.stack([(row - centre) / radius for row, centre, radius in zip(coordinates, centres, radii)])
        position = list(frame.regions).index(region)
        *_, (_, (outputs,)) = forward_layers(self._network, self.weights, inputs, (value,), position, torch_operation)
        numbers = constants_of(config) | run_scalars(frame, config, self._model.scaling)
        values = {name: number * self.one for name, number in numbers.items()} | dict(
            zip((f"0.{axis}" for axis in frame.domain), coordinates)
        )
        unknowns = [self.weights[index, None] for index in range(self._network.parameters, self._network.size)]
        return View(frame, config, [region], HeadInputs([[{value: row} for row in outputs]], unknowns, values))


def export_model(model: Model, path: Path) -> None:
    example = torch.zeros(7, len(model.frame.domain), dtype=torch.float64)
    program = torch.export.export(_Fields(model), (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    names = {"coordinates": list(model.frame.domain), "fields": model.frame.fields, "unknowns": model.unknowns}
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={"pinnsweep.json": json.dumps(names)})
