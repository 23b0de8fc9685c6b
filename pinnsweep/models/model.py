"""One trained network, which needs nothing of the problem's code."""

import dataclasses
import functools
import json
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, require_known
from pinnsweep.models.base import Network, network_for
from pinnsweep.models.estimate import DEFAULT_TOLERANCE, ErrorEstimate
from pinnsweep.models.fields import PhysicalFields, PointValues, by_field, coordinate_columns
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.models.scaling import Scaling, input_map, run_scalars
from pinnsweep.models.streams import Stream, close_streams
from pinnsweep.models.windows import Chain, has_windows, links_in
from pinnsweep.problems.outline import Outline
from pinnsweep.problems.terms import Derivative
from pinnsweep.settings import Config, constants_of
from pinnsweep.symbolic.program import apply_to_arrays, numpy_operation, torch_operation

Reader = Callable[[PhysicalFields], Any]

_FORMAT_VERSION = 3
_POINTS_AT_ONCE = 8192
_SLACK = 1e-6  # of an extent: a point may have been rounded to float32
_ENDS, _DEVIATIONS = (("low", -1), ("high", 1)), 1.96


@dataclass(frozen=True)
class Model:
    """Call it with an array for each coordinate, by name, to get an array for each field and observable.

    Name some of them first, or derivatives such as "u_x", to get only those. A value is NaN where no region has
    the quantity.
    """

    outline: Outline
    config: Config
    scaling: Scaling
    weights: np.ndarray
    estimate: ErrorEstimate | None = None
    tolerance: float = DEFAULT_TOLERANCE

    @property
    def error_estimate(self) -> float:
        """NaN if none was made for this run."""
        return self.estimate.worst if self.estimate else math.nan

    @property
    def solved(self) -> bool:
        return self.estimate is not None and self.estimate.meets(self.tolerance)

    @property
    def verdict(self) -> str:
        return self.estimate.verdict(self.tolerance) if self.estimate else "No error estimate was made for this run."

    @functools.cached_property
    def network(self) -> Network:
        if has_windows(self.config):
            return Chain.holding(self.outline, self.config, self.weights)
        return network_for(self.outline, self.config)

    @property
    def windows(self) -> list["Model"]:
        """A model for each window of time; without windows, just this one."""
        if not has_windows(self.config):
            return [self]
        links = links_in(self.outline, self.config, self.weights)
        starts = [self.outline.domain.times[0], *(link.end for link in links)]
        return [
            Model(self.outline.during(start, end), {**self.config, "windows": 1, "width": width}, self.scaling, own)
            for start, (end, width, own) in zip(starts, links)
        ]

    @property
    def quantities(self) -> list[str]:
        observables = (name for name, program in self.outline.observables.items() if program)
        return [*self.outline.fields, *observables, *self._band_ends]

    @property
    def unknowns(self) -> dict[str, float]:
        return self.values_of(list(self.outline.unknowns))

    def values_of(self, unknowns: Sequence[str]) -> dict[str, float]:
        """Of unknowns, or of an unknown function's coefficients."""
        region, shape = next(iter(self.outline.regions.items()))
        readers = [functools.partial(PhysicalFields.unknown, name=name) for name in unknowns]
        return dict(zip(unknowns, self.evaluate(readers, [region], [np.array(shape.bounds)[:, :1]])[:, 0].tolist()))

    def __call__(self, /, *quantities: str, **coordinates: Any) -> dict[str, np.ndarray]:
        outline, names = self.outline, quantities or self.quantities
        if set(coordinates) != set(outline.domain):
            raise InputError(f"expected the coordinates {', '.join(outline.domain)}, got {', '.join(coordinates)}")
        keys = {name: key for name in names if name not in self._band_ends and (key := outline.derivative(name))}
        require_known("quantity", (name for name in names if name not in keys), self.quantities)
        shaped = np.array(np.broadcast_arrays(*(coordinates[name] for name in outline.domain)), float)
        points = shaped.reshape(len(shaped), -1)
        values = {name: np.full(points.shape[1], np.nan) for name in names}
        self._warn_if_outside(points)
        for region, mask in outline.domain.claims(points):
            own = {name: key for name, key in keys.items() if key[0] in outline.quantities[region]}
            programs = {key: outline.observed(*key) for key in own.values()}
            read = (at for key, program in programs.items() for at in (program.inputs if program else [key]))
            readers = [methodcaller("quantity", *key) for key in own.values()]
            for name, row in zip(
                own, self.evaluate(readers, [region], [points[:, mask]], {at[1] for at in read if at[1:]})
            ):
                values[name][mask] = row
            for name in values.keys() & self._band_ends.keys():
                function, side = self._band_ends[name]
                values[name][mask] = self.function(function, dict(zip(outline.domain, points[:, mask])), side)
        return {name: row.reshape(shaped.shape[1:]) for name, row in values.items()}

    def _warn_if_outside(self, points: np.ndarray) -> None:
        for row, (name, (low, high)) in zip(points, self.outline.domain.items()):
            if len(strays := row[abs(row - (low + high) / 2) > (0.5 + _SLACK) * (high - low)]):
                message = (
                    f"{name} = {strays[0]:g} lies outside the domain, {low:g} to {high:g}; values there mean nothing"
                )
                warnings.warn(message, stacklevel=3)

    @functools.cached_property
    def _band_ends(self) -> dict[str, tuple[str, int]]:
        """The 95% band of the unknown function k is `k_low` and `k_high`, unless those names are taken."""
        ends = {
            f"{name}_{end}": (name, side)
            for name in (self.estimate.bands if self.estimate else ())
            for end, side in _ENDS
        }
        return {
            name: own for name, own in ends.items() if name not in (*self.outline.fields, *self.outline.observables)
        }

    def function(self, name: str, coordinates: Mapping[str, np.ndarray], side: int = 0) -> np.ndarray:
        """An unknown function, at values of its own coordinates; or on a `side` of -1 or 1, an end of its band."""
        function = self.outline.functions[name]
        waves = function.waves_at(coordinates)
        sums = list(self.values_of(list(function.coefficients)).values()) @ waves
        if side and self.estimate:
            sums += side * _DEVIATIONS * np.linalg.norm(self.estimate.bands[name] @ waves, axis=0)
        return function.of_sums(sums)

    def derivatives(
        self, keys: Iterable[Derivative], regions: Sequence[str], sides: Sequence[np.ndarray], transformed: bool = True
    ) -> dict[Derivative, np.ndarray]:
        wanted, method = sorted(keys), "derivative" if transformed else "before_transform"
        readers = [methodcaller(method, *key) for key in wanted]
        return dict(zip(wanted, self.evaluate(readers, regions, sides, [orders for *_, orders in wanted])))

    def evaluate(
        self,
        readers: Sequence[Reader],
        regions: Sequence[str],
        sides: Sequence[np.ndarray],
        wanted: Iterable[Stream] = (),
    ) -> np.ndarray:
        """[readers, points], in NumPy: for the odd evaluation that is not worth compiling."""
        streams, count = close_streams(wanted, len(self.outline.domain)), sides[0].shape[1]
        weights, values = self.weights.astype(float), np.empty((len(readers), count))
        for start in range(0, count if readers else 0, _POINTS_AT_ONCE):
            part = slice(start, start + _POINTS_AT_ONCE)
            known = self.point_values(weights, regions, [at[:, part] for at in sides], streams)
            for row, result in zip(values, apply_to_arrays(functools.partial(self._read, readers, regions, known))):
                row[part] = result
        return values

    def point_values(
        self, weights: Any, regions: Sequence[str], sides: Sequence[Any], streams: tuple[Stream, ...]
    ) -> PointValues:
        """The weights and the points are both in NumPy, or both in torch."""
        outline, config, network = self.outline, self.config, self.network
        array, ops = (
            (np.array, numpy_operation) if isinstance(weights, np.ndarray) else (weights.new_tensor, torch_operation)
        )
        outputs = []
        for region, points in zip(regions, sides):
            centre, radius = (array(each[:, None]) for each in input_map(outline, config, region))
            position = list(outline.regions).index(region)
            raw = network.streams(weights, (points - centre) / radius, streams, position, ops)
            outputs.append(by_field(streams, raw))
        numbers: dict[Any, float] = {**constants_of(config), **run_scalars(outline, config, self.scaling)}
        values = {key: array([float(number)]) for key, number in numbers.items()} | coordinate_columns(outline, sides)
        return PointValues(outputs, [weights[index, None] for index in range(network.parameters, network.size)], values)

    def _read(self, readers: Sequence[Reader], regions: Sequence[str], known: PointValues, wrap: Callable) -> list[Any]:
        outputs = [[{key: wrap(row) for key, row in field.items()} for field in side] for side in known.outputs]
        values = {key: wrap(value) for key, value in known.values.items()}
        wrapped = PointValues(outputs, list(map(wrap, known.unknowns)), values)
        fields = PhysicalFields(self.outline, self.config, regions, wrapped)
        return [read(fields) for read in readers]

    def save(self, path: str | Path) -> None:
        parts: dict[str, Any] = {
            "frame": self.outline.record(),
            "config": self.config,
            "scaling": dataclasses.asdict(self.scaling),
        }
        parts |= {"estimate": self.estimate and dataclasses.asdict(self.estimate), "tolerance": self.tolerance}
        networks = (each.network for each in self.windows)
        parts["graphs"] = {each.recipe: each.graph.text for each in networks if isinstance(each, ModuleNetwork)}
        np.savez(path, weights=self.weights, description=json.dumps({"version": _FORMAT_VERSION} | parts))


def load_model(path: str | Path) -> Model:
    """Open a `best_model.npz`. It holds numbers and JSON, and no code."""
    with np.load(path) as file:
        parts = json.loads(str(file["description"]))
        if parts["version"] > _FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer pinnsweep; upgrade")
        outline, scaling = Outline.from_record(parts["frame"]), Scaling.from_record(parts["scaling"])
        outline = dataclasses.replace(outline, graphs=parts.get("graphs", {}))
        estimate = ErrorEstimate.from_record(parts["estimate"]) if parts.get("estimate") else None
        tolerance = parts.get("tolerance", DEFAULT_TOLERANCE)
        return Model(outline, parts["config"], scaling, file["weights"], estimate, tolerance)
