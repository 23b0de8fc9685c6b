"""One trained network, which needs nothing of the problem's code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.choice import build_executor
from pinnsweep.settings import Config
from pinnsweep.training.affine import affine_scalars, physical
from pinnsweep.training.batches import network_for

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """Call it with an array for each coordinate, by name; it returns an array for each field."""

    domain: Mapping[str, Sequence[float]]
    fields: Sequence[str]
    config: Config
    weights: np.ndarray

    def __call__(self, **coordinates: Any) -> dict[str, np.ndarray]:
        if set(coordinates) != set(self.domain):
            raise InputError(f"expected the coordinates {', '.join(self.domain)}, got {', '.join(coordinates)}")
        points = np.array(np.broadcast_arrays(*(coordinates[name] for name in self.domain)), float)
        value = (0,) * len(self.domain)

        def head(inputs: HeadInputs) -> list[Any]:
            return [physical(inputs, self.fields, field, value) for field in self.fields]

        inputs, scalars = points.reshape(1, 1, len(points), -1), affine_scalars([self.config], self.fields)
        batch = Batch(head, (value,), (0,), inputs, {}, {}, np.zeros(1, int), scalars, np.ones((1, len(self.fields))))
        weights = self.weights[None].astype(float)
        network = network_for(len(self.domain), len(self.fields), self.config)
        (values,) = build_executor(network, [batch], 0, State(weights, weights, weights), "cpu").residuals(0)
        return {field: row.reshape(points.shape[1:]) for field, row in zip(self.fields, values)}

    def save(self, path: str | Path) -> None:
        description = {"version": _FORMAT_VERSION, "domain": self.domain, "fields": self.fields, "config": self.config}
        np.savez(path, weights=self.weights, description=json.dumps(description))


def load_model(path: str | Path) -> Model:
    """Open a `best_model.npz`. It holds numbers and JSON, and no code."""
    with np.load(path) as file:
        description = json.loads(str(file["description"]))
        if description.pop("version") > _FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer pinnsweep; upgrade")
        return Model(**description, weights=file["weights"])
