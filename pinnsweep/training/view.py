"""Between a network and the physics: scaled inputs, the affine layer, hard constraints and unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.models.batch import HeadInputs
from pinnsweep.models.network import Network
from pinnsweep.problems.frame import Frame
from pinnsweep.problems.problem import qualified
from pinnsweep.problems.scope import Orders
from pinnsweep.settings import AUTO, Config, values_of

_FAR = 2  # natural steps of an unknown; on a log scale, a factor of 7


@dataclass(frozen=True)
class Scaling:
    """The natural sizes in one case of a problem. The first two give (w, b) for `field.region`."""

    fields: Mapping[str, Sequence[float]] = field(default_factory=dict)
    before_transforms: Mapping[str, Sequence[float]] = field(default_factory=dict)
    terms: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by label, one for each component
    unknowns: Mapping[str, float] = field(default_factory=dict)  # rough estimates


def unshared_layers(config: Config) -> frozenset[int]:
    """Counted from 0, as the network does."""
    choice, count = config.get("unshared", "none"), config["layers"] + 1
    layers = {"none": [], "all": range(count)}.get(choice)
    owned = frozenset([int(layer) - 1 for layer in choice.split(",")] if layers is None else layers)
    if max(owned, default=0) >= count:
        raise InputError(f"unshared: there is no layer {max(owned) + 1}; the output layer is number {count}")
    return owned


def network_for(frame: Frame, config: Config) -> Network:
    layers, width, activation, fourier = values_of(config, ("layers", "width", "activation", "fourier"))
    regions, unknowns = len(frame.regions), len(frame.unknowns)
    shape = (len(frame.domain), len(frame.fields), layers, width, activation)
    return Network(*shape, regions, unshared_layers(config), unknowns, fourier, config["dtype"] == "tf32")


def input_map(frame: Frame, config: Config, region: str) -> tuple[np.ndarray, np.ndarray]:
    """The network sees (coordinate - centre) / radius. Only regions that own the first layer can each have theirs."""
    if config["scaling"] != AUTO:
        return np.zeros(len(frame.domain)), np.ones(len(frame.domain))
    box = np.array(frame.regions[region] if 0 in unshared_layers(config) else list(frame.domain.values()))
    # With zero biases, every neuron starts out bending at the origin; and in time, most happens at the start.
    return np.where([name == "t" for name in frame.domain], box[:, 0], box.mean(1)), np.ptp(box, axis=1) / 2


def network_inputs(frame: Frame, config: Config, region: str, points: np.ndarray) -> np.ndarray:
    centre, radius = input_map(frame, config, region)
    return (points - centre[:, None]) / radius[:, None]


def is_transformed(frame: Frame, config: Config, name: str) -> bool:
    return name in frame.transforms and config["constraints"] == "hard"


def affine_layer(frame: Frame, config: Config, scaling: Scaling) -> dict[str, float]:
    """`w_<field>.<region>` and `b_<field>.<region>`, with `auto` resolved."""
    values = {}
    for region, quantities in frame.quantities.items():
        for name in (name for name in frame.fields if name in quantities):
            sizes = scaling.before_transforms if is_transformed(frame, config, name) else scaling.fields
            automatic = sizes[f"{name}.{region}"] if config["scaling"] == AUTO else (1.0, 0.0)
            for kind, fallback in zip("wb", automatic):
                given = (config.get(f"{kind}_{name}.{region}", AUTO), config[f"{kind}_{name}"], fallback)
                values[f"{kind}_{name}.{region}"] = next(value for value in given if value != AUTO)
    return values


def run_scalars(frame: Frame, config: Config, scaling: Scaling) -> dict[str, float]:
    """The numbers that a `View` reads. The prefixes keep them apart from the problem's constants."""
    scalars = {f"#{name}": value for name, value in affine_layer(frame, config, scaling).items()}
    for name, unknown in frame.unknowns.items():
        start, rate = config[f"guess.{name}"], 0.0
        if config["unknowns"] == "trained":
            with located(f"guess.{name}"):
                start, rate = unknown.to_free(start), 1.0
            if config["scaling"] == AUTO:
                unit, estimate = unknown.unit(scaling.unknowns[name]), unknown.to_free(scaling.unknowns[name])
                if abs(estimate - start) > _FAR * unit and config[f"guess.{name}"] == unknown.guess:
                    start = estimate  # from further off, the residuals would wreck the network first
                rate = max(unit, abs(estimate - start))  # so that the estimate is at most a unit step away
        scalars |= {f"#start.{name}": start, f"#rate.{name}": rate}
    return scalars


class View:
    """What a residual may ask for, by side, in terms of a head's inputs."""

    def __init__(self, frame: Frame, config: Config, regions: Sequence[str], inputs: HeadInputs) -> None:
        self._frame, self._config, self._regions, self._inputs = frame, config, regions, inputs
        self._known: dict[tuple[Any, ...], Any] = {}

    def derivative(self, side: int, name: str, orders: Orders) -> Any:
        if not is_transformed(self._frame, self._config, name):
            return self.before_transform(side, name, orders)
        program = self._frame.transformed(name, orders)
        return program.apply(lambda key: self._read(side, key, self.before_transform), self._like())[0]

    def before_transform(self, side: int, name: str, orders: Orders) -> Any:
        if (side, name, orders) not in self._known:
            region, values = self._regions[side], self._inputs.values
            stretch = float(np.prod(input_map(self._frame, self._config, region)[1] ** -np.array(orders, float)))
            scaled = (
                values[f"#w_{name}.{region}"]
                * stretch
                * self._inputs.outputs[side][self._frame.fields.index(name)][orders]
            )
            self._known[side, name, orders] = scaled if any(orders) else scaled + values[f"#b_{name}.{region}"]
        return self._known[side, name, orders]

    def value(self, side: int, name: str) -> Any:
        region, values = self._regions[side], self._inputs.values
        if key := qualified(name, region, self._frame.unknowns):
            return self.unknown(key)
        return values[qualified(name, region, values) or f"{side}.{name}"]

    def unknown(self, key: str) -> Any:
        start, rate = (self._inputs.values[f"#{part}.{key}"] for part in ("start", "rate"))
        if self._config["unknowns"] == "fixed":
            return start
        position = list(self._frame.unknowns).index(key)
        return self._frame.unknowns[key].from_free(start + rate * self._inputs.unknowns[position])

    def quantity(self, name: str) -> Any:
        """A field, or an observable that the frame holds a program for."""
        if program := self._frame.observables.get(name):
            return program.apply(lambda key: self._read(0, key, self.derivative), self._like())[0]
        return self.derivative(0, name, (0,) * len(self._frame.domain))

    def _read(self, side: int, key: tuple[Any, ...], derivative: Any) -> Any:
        return derivative(side, *key) if len(key) == 2 else self.value(side, *key)

    def _like(self) -> Any:
        return next(iter(self._inputs.outputs[0][0].values()))
