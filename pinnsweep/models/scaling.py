"""The natural sizes of a case, and the numbers by which they scale a run's inputs, fields and unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from pinnsweep.errors import located
from pinnsweep.models.base import network_for
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import AUTO, Config

_FAR = 2  # natural steps of an unknown; on a log scale, a factor of 7


@dataclass(frozen=True)
class Scaling:
    """The first two give (w, b) for `field.region`."""

    fields: Mapping[str, Sequence[float]] = field(default_factory=dict)
    before_transforms: Mapping[str, Sequence[float]] = field(default_factory=dict)
    terms: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by label, one for each component
    unknowns: Mapping[str, float] = field(default_factory=dict)  # rough estimates
    trivial: float = 1.0  # what `val_loss` would be for fields that are constant, were it not divided by this
    paces: Mapping[str, float] = field(default_factory=dict)  # a natural step of each coefficient of a function
    # Where there are many solutions: for `field.region`, the pilot's values at that region's first even points.
    sketch: Mapping[str, Sequence[float]] = field(default_factory=dict)
    smoothness: Mapping[str, Any] = field(default_factory=dict)  # of unknown functions, which every estimate needs

    @property
    def spreads(self) -> dict[str, float]:
        """Each field's w, in the region where that is largest."""
        by_size = sorted(self.fields.items(), key=lambda item: item[1][0])
        return {name.partition(".")[0]: w for name, (w, _) in by_size}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Scaling":
        parts = {name: dict(record[name]) for name in ("fields", "before_transforms", "terms", "unknowns")}
        later = {name: dict(record.get(name, {})) for name in ("paces", "sketch", "smoothness")}
        return cls(**parts, **later, trivial=float(record.get("trivial", 1.0)))


class Affine(NamedTuple):
    """Names a number of the affine layer: field = w * output + b."""

    kind: Literal["w", "b"]
    field: str
    region: str

    @property
    def setting(self) -> str:
        return f"{self.kind}_{self.field}" + (f".{self.region}" if self.region else "")


class Pace(NamedTuple):
    """Names a number that places an unknown on its unbounded scale: start + rate * what is trained."""

    kind: Literal["start", "rate"]
    unknown: str


def input_map(outline: Outline, config: Config, region: str) -> tuple[np.ndarray, np.ndarray]:
    """The network sees (coordinate - centre) / radius."""
    domain = outline.domain
    if config["scaling"] != AUTO:
        return np.zeros(len(domain)), np.ones(len(domain))
    shape = domain.regions[region] if network_for(outline, config).scales_inputs_by_region else domain.box
    bounds = np.array(shape.bounds)
    # With zero biases, every neuron starts out bending at the origin; and in time, most happens at the start.
    return np.where([name == domain.time for name in domain], bounds[:, 0], bounds.mean(1)), shape.extents / 2


def network_inputs(outline: Outline, config: Config, region: str, points: np.ndarray) -> np.ndarray:
    """Of points [..., coordinates, count]."""
    centre, radius = input_map(outline, config, region)
    return (points - centre[:, None]) / radius[:, None]


def is_transformed(outline: Outline, config: Config, name: str) -> bool:
    return name in outline.transforms and config["constraints"] == "hard"


def affine_layer(outline: Outline, config: Config, scaling: Scaling) -> dict[Affine, float]:
    """With `auto` resolved."""
    values = {}
    for region, quantities in outline.quantities.items():
        for name in (name for name in outline.fields if name in quantities):
            sizes = scaling.before_transforms if is_transformed(outline, config, name) else scaling.fields
            automatic = sizes[f"{name}.{region}"] if config["scaling"] == AUTO else (1.0, 0.0)
            for key, fallback in zip((Affine("w", name, region), Affine("b", name, region)), automatic):
                given = (config[key.setting], config[key._replace(region="").setting], fallback)
                values[key] = next(value for value in given if value != AUTO)
    return values


def starts_from_sketch(outline: Outline, config: Config, scaling: Scaling) -> bool:
    """A guess other than the problem's own may be meant for another solution than the pilot's."""
    has_own_guesses = all(config[f"guess.{name}"] == each.guess for name, each in outline.unknowns.items())
    return bool(scaling.sketch) and config["scaling"] == AUTO and has_own_guesses


def run_scalars(outline: Outline, config: Config, scaling: Scaling) -> dict[Affine | Pace, float]:
    scalars: dict[Affine | Pace, float] = dict(affine_layer(outline, config, scaling).items())
    for name, unknown in outline.unknowns.items():
        start, rate = config[f"guess.{name}"], 0.0
        if config["unknowns"] == "trained":
            with located(f"guess.{name}"):
                start, rate = unknown.to_free(start), 1.0
            if config["scaling"] == AUTO:
                unit, estimate = unknown.unit(scaling.unknowns[name]), unknown.to_free(scaling.unknowns[name])
                is_far = abs(estimate - start) > _FAR * unit and config[f"guess.{name}"] == unknown.guess
                if is_far or starts_from_sketch(outline, config, scaling):
                    start = estimate  # from further off, the residuals would wreck the network first
                rate = max(unit, abs(estimate - start))  # so that the estimate is at most a unit step away
        scalars |= {Pace("start", name): start, Pace("rate", name): rate}
    for name in (name for function in outline.functions.values() for name in function.coefficients):
        is_trained = config["unknowns"] == "trained"
        scalars |= {Pace("start", name): is_trained * scaling.unknowns[name], Pace("rate", name): scaling.paces[name]}
    return scalars
