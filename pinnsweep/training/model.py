"""One trained network, which needs nothing of the problem's code."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.jacobian import evaluate_batch
from pinnsweep.models.rules import close_streams
from pinnsweep.problems.frame import Frame
from pinnsweep.problems.geometry import inside
from pinnsweep.settings import Config, constants_of
from pinnsweep.training.view import Scaling, View, network_for, network_inputs, run_scalars

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """Call it with an array for each coordinate, by name, to get an array for each field and observable.

    Name some of them first to get only those. A value is NaN where no region has the quantity.
    """

    frame: Frame
    config: Config
    scaling: Scaling
    weights: np.ndarray

    @property
    def quantities(self) -> list[str]:
        return [*self.frame.fields, *(name for name, program in self.frame.observables.items() if program)]

    @property
    def unknowns(self) -> dict[str, float]:
        region, box = next(iter(self.frame.regions.items()))
        names = list(self.frame.unknowns)
        return (
            dict(zip(names, self._evaluate(region, np.array(box)[:, :1], names, View.unknown)[:, 0].tolist()))
            if names
            else {}
        )

    def __call__(self, *quantities: str, **coordinates: Any) -> dict[str, np.ndarray]:
        frame = self.frame
        if set(coordinates) != set(frame.domain):
            raise InputError(f"expected the coordinates {', '.join(frame.domain)}, got {', '.join(coordinates)}")
        for name in set(quantities) - set(self.quantities):
            raise unknown_name("quantity", name, self.quantities)
        shaped = np.array(np.broadcast_arrays(*(coordinates[name] for name in frame.domain)), float)
        points = shaped.reshape(len(shaped), -1)
        values = {name: np.full(points.shape[1], np.nan) for name in quantities or self.quantities}
        for region, box in reversed(frame.regions.items()):  # on an interface, the region named first counts
            mask = inside(box, points) if region else np.ones(points.shape[1], bool)
            names = [name for name in values if name in frame.quantities[region]]
            for name, row in zip(
                names, self._evaluate(region, points[:, mask], names, View.quantity) if names and mask.any() else ()
            ):
                values[name][mask] = row
        return {name: row.reshape(shaped.shape[1:]) for name, row in values.items()}

    def _evaluate(self, region: str, points: np.ndarray, names: list[str], read: Any) -> np.ndarray:
        frame, config = self.frame, self.config

        def head(inputs: HeadInputs) -> list[Any]:
            return [read(View(frame, config, [region], inputs), name) for name in names]

        def one_run(values: Iterable[tuple[str, Any]]) -> dict[str, np.ndarray]:
            return {name: np.asarray(value)[None] for name, value in values}

        programs = filter(None, map(frame.observables.get, names))
        batch = Batch(
            head=head,
            streams=close_streams({key[1] for each in programs for key in each.inputs if len(key) == 2}, len(points)),
            regions=(list(frame.regions).index(region),),
            inputs=network_inputs(frame, config, region, points)[None, None],
            columns=one_run(zip((f"0.{axis}" for axis in frame.domain), points)),
            constants=one_run(constants_of(config).items()),
            draw=np.zeros(1, int),
            scalars=one_run(run_scalars(frame, config, self.scaling).items()),
            weights=np.ones((1, len(names))),
        )
        return evaluate_batch(network_for(frame, config), batch, self.weights.astype(float))

    def save(self, path: str | Path) -> None:
        parts = {"frame": self.frame.record(), "config": self.config, "scaling": dataclasses.asdict(self.scaling)}
        np.savez(path, weights=self.weights, description=json.dumps({"version": _FORMAT_VERSION} | parts))


def load_model(path: str | Path) -> Model:
    """Open a `best_model.npz`. It holds numbers and JSON, and no code."""
    with np.load(path) as file:
        parts = json.loads(str(file["description"]))
        if parts["version"] > _FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer pinnsweep; upgrade")
        return Model(Frame.from_record(parts["frame"]), parts["config"], Scaling(**parts["scaling"]), file["weights"])
