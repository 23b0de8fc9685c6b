"""A trained network's fields plus splines, or splines alone."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnsweep.diagnosis.spline.polynomials import PolynomialBasis, Polynomials
from pinnsweep.diagnosis.spline.space import Blocks, LocalBasis, Splines
from pinnsweep.models.fields import PhysicalFields, PointValues, coordinate_columns
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Affine, Pace, is_transformed
from pinnsweep.models.streams import close_streams
from pinnsweep.problems.outline import Outline
from pinnsweep.problems.terms import Derivative
from pinnsweep.settings import Config, constants_of
from pinnsweep.symbolic.expression import Expr
from pinnsweep.symbolic.program import apply_to_arrays

Values = Mapping[Derivative, np.ndarray]
Space = Splines | Polynomials


@dataclass(frozen=True, eq=False)
class Solution:
    """The splines are added before any transform, so that a hard constraint still holds."""

    outline: Outline
    config: Config  # of which only the constants, `constraints` and `unknowns` count
    network: Model | None
    splines: Mapping[str, Any]  # by region: a `Space`, all of one kind
    coefficients: Mapping[str, np.ndarray]  # by region: [its fields, splines]
    unknowns: np.ndarray  # on their unbounded scales, unless they are fixed

    def fields_of(self, region: str) -> list[str]:
        return [name for name in self.outline.fields if name in self.outline.quantities[region]]

    @property
    def trained_unknowns(self) -> int:
        return len(self.unknowns) * (self.config.get("unknowns") == "trained")

    @property
    def unknown_values(self) -> dict[str, float]:
        def read(known: PointValues) -> list[Any]:
            return list(map(PhysicalFields(self.outline, self.unscaled, [], known).unknown, self.outline.trained))

        return dict(zip(self.outline.trained, map(float, self.apply(read, {}, {}))))

    @functools.cached_property
    def unscaled(self) -> Config:
        return {**self.config, "scaling": "none"}

    def on(self, splines: Mapping[str, Any]) -> "Solution":
        """The same fields, on finer cells."""
        finer = {name: own.taking_over(self.splines[name], self.coefficients[name]) for name, own in splines.items()}
        return replace(self, splines=splines, coefficients=finer)

    def moved(self, step: np.ndarray) -> "Solution":
        """`step` holds each region's coefficients in turn, and then the trained unknowns."""
        *parts, unknowns = np.split(step, np.cumsum([each.size for each in self.coefficients.values()]))
        moved = {name: own + part.reshape(own.shape) for (name, own), part in zip(self.coefficients.items(), parts)}
        return replace(self, coefficients=moved, unknowns=self.unknowns + (unknowns if len(unknowns) else 0))

    def without_splines(self) -> "Solution":
        return replace(self, coefficients={name: 0 * own for name, own in self.coefficients.items()})

    def raw_keys(self, keys: Iterable[Derivative], regions: Sequence[str]) -> list[Derivative]:
        """What these derivatives are computed from: a transform may read any field, and every lower derivative."""
        raw = set(keys)
        for side, field, orders in list(raw):
            if is_transformed(self.outline, self.config, field):
                lower = close_streams([orders], len(orders))
                raw |= {(side, name, each) for name in self.fields_of(regions[side]) for each in lower}
        return sorted(raw)

    def network_values(self, keys: Sequence[Derivative], regions: Sequence[str], sides: Sequence[np.ndarray]) -> Values:
        """Before any transform."""
        if self.network is None:
            return dict.fromkeys(keys, np.zeros(sides[0].shape[1]))
        return self.network.derivatives(keys, regions, sides, transformed=False)

    def with_splines(
        self, network_values: Values, regions: Sequence[str], bases: Sequence[LocalBasis | PolynomialBasis]
    ) -> Values:
        def own(side: int, field: str) -> np.ndarray:
            return self.coefficients[regions[side]][self.fields_of(regions[side]).index(field)]

        return {
            (side, field, orders): values + bases[side].values(own(side, field), orders)
            for (side, field, orders), values in network_values.items()
        }

    def derivatives(
        self, keys: Iterable[Derivative], regions: Sequence[str], sides: Sequence[Blocks], transformed: bool = True
    ) -> Values:
        wanted, points = sorted(keys), [each.points for each in sides]
        bases = [self.splines[region].basis(blocks) for region, blocks in zip(regions, sides)]
        raw = self.with_splines(self.network_values(self.raw_keys(wanted, regions), regions, points), regions, bases)
        if not transformed:
            return {key: raw[key] for key in wanted}

        def read(known: PointValues) -> list[Any]:
            fields = PhysicalFields(self.outline, self.unscaled, regions, known)
            return [fields.derivative(*key) for key in wanted]

        values = self.apply(read, raw, coordinate_columns(self.outline, points))
        return {key: np.broadcast_to(each, points[0].shape[1]) for key, each in zip(wanted, values)}

    def fields(self, region: str, blocks: Blocks, transformed: bool = True) -> dict[str, np.ndarray]:
        keys = [(0, name, (0,) * len(self.outline.domain)) for name in self.fields_of(region)]
        values = self.derivatives(keys, [region], [blocks], transformed)
        return {key[1]: values[key] for key in keys}

    def function(self, name: str, points: np.ndarray) -> np.ndarray:
        """An unknown function's values."""
        function, values = self.outline.functions[name], dict(zip(self.outline.trained, self.unknowns))
        waves = function.waves_at(dict(zip(self.outline.domain, points)))
        return function.of_sums([values[each] for each in function.coefficients] @ waves)

    def apply(
        self, function: Callable[[PointValues], Sequence[Any]], raw: Values, columns: Mapping, unknowns: Any = None
    ) -> list[np.ndarray]:
        """Calls a function that was written for a network's outputs, with fields in their own units."""
        outline, shape = self.outline, np.broadcast_shapes(*(each.shape for each in raw.values()))
        numbers: dict[Any, Any] = {**constants_of(self.config), **columns}
        for region in outline.regions:
            numbers |= {Affine("w", name, region): 1.0 for name in outline.fields}
            numbers |= {Affine("b", name, region): 0.0 for name in outline.fields}
        for name, value in zip(outline.trained, self.unknowns if unknowns is None else unknowns):
            numbers |= {Pace("start", name): value, Pace("rate", name): 0.0}

        def on_tensors(wrap: Callable[[Any], Any]) -> Sequence[Any]:
            outputs: list[list[dict]] = [[{} for _ in outline.fields] for _ in range(2)]
            for (side, field, orders), values in raw.items():
                outputs[side][outline.fields.index(field)][orders] = wrap(values)
            is_traced = isinstance(wrap(0.0), Expr)  # a formula broadcasts by itself, and only as far as it must
            fixed = {key: wrap(each if is_traced else np.broadcast_to(each, shape)) for key, each in numbers.items()}
            return function(PointValues(outputs, [0.0] * len(outline.trained), fixed))

        return [np.broadcast_to(each, shape) for each in apply_to_arrays(on_tensors)]
