"""A module as a `Network`."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinnsweep.errors import located
from pinnsweep.models.base import Network
from pinnsweep.models.embedding import Periods, embedded, periods_of
from pinnsweep.models.modules.graph import TRACED_POINTS, Graph
from pinnsweep.models.steps import Product, Step
from pinnsweep.models.streams import Stream
from pinnsweep.parts import MODULES, load_part
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import ARGUMENT, AUTO, SHAPE_SETTINGS, Config
from pinnsweep.symbolic.program import Operations, numpy_operation, torch_operation


@dataclass(frozen=True)
class ModuleNetwork(Network):
    """Each region has a copy of the module, unless they all share one."""

    inputs: int
    outputs: int
    regions: int
    unknowns: int
    periods: Periods = field()  # with no default
    is_shared: bool
    recipe: str  # the name, the sizes and the arguments, as JSON
    graph: Graph
    source: Any = field(compare=False)  # a stored model has none

    @classmethod
    def of(cls, outline: Outline, config: Config) -> "ModuleNetwork":
        name, periods = config["network"], periods_of(outline, config)
        source = outline.modules.get(name)
        sizes = len(outline.domain) + len(periods), len(outline.fields)
        recipe = json.dumps([name, sizes, _arguments(config)], sort_keys=True)
        try:
            graph = _traced(source, recipe) if source else Graph.parse(outline.graphs[recipe])
        except KeyError:  # ours need not have been stored
            graph = _traced(None, recipe)
        inputs, outputs, regions, unknowns = map(
            len, (outline.domain, outline.fields, outline.regions, outline.trained)
        )
        return cls(inputs, outputs, regions, unknowns, periods, config.get("unshared") == "none", recipe, graph, source)

    @property
    def parameters(self) -> int:
        return self.graph.size * self._copies

    @property
    def neurons(self) -> int:
        return self.graph.neurons

    @property
    def flops(self) -> float:
        return (2 * self.graph.size + 60 * self.neurons) * (1 if self.steps(0) else 10)

    @property
    def scales_inputs_by_region(self) -> bool:
        return not self.is_shared

    @property
    def blocks(self) -> list[np.ndarray]:
        trained = (each.positions for each in self.graph.tensors.values() if each.is_trained)
        matrices = [each.reshape(len(each) if each.ndim else 1, -1) for each in trained]
        return [each + self._start(region) for region in range(self._copies) for each in matrices]

    @property
    def signature(self) -> str:
        """What it computes from its start, to a few digits. It shows an edit that reading its code would miss."""
        return _signature(self)

    def nudged_weights(self) -> np.ndarray:
        """Near its start. A gate that starts closed would hide what lies behind it."""
        random, weights = np.random.default_rng(0), self.initial_weights(0)
        for block in self.blocks:
            weights[block] += 0.1 * (np.sqrt(np.mean(weights[block] ** 2)) or 1) * random.normal(size=block.shape)
        return weights

    def parameters_of(self, region: int) -> np.ndarray:
        return self._start(region) + np.arange(self.graph.size)

    def initial_weights(self, seed: int) -> np.ndarray:
        from pinnsweep.models.modules.tracing import build, tensors_of, weights_of

        own = weights_of(self.graph, tensors_of(build(*_ingredients(self.source, self.recipe), seed)))
        return np.pad(np.tile(own, self._copies), (0, self.unknowns))

    def steps(self, region: int) -> Sequence[Step]:
        return _steps(self.graph, self.features, self._start(region))

    def streams(
        self, weights: Any, inputs: Any, streams: tuple[Stream, ...], region: int, ops: Operations
    ) -> Sequence[Any]:
        if self.steps(region):
            return super().streams(weights, inputs, streams, region, ops)
        import torch

        if isinstance(weights, np.ndarray):
            found = self.streams(torch.tensor(weights), torch.tensor(inputs), streams, region, torch_operation)
            return [each.numpy() for each in found]
        tensors = self.graph.tensors_in(weights[..., self._start(region) : self._start(region) + self.graph.size])
        known: dict[Stream, Any] = {}
        for stream in reversed(streams):  # each brings all the lower ones that it is computed from
            known = known if stream in known else self._derivatives(tensors, stream, inputs) | known
        return [known[stream] for stream in streams]

    def _derivatives(self, tensors: Sequence[Any], stream: Stream, inputs: Any) -> dict[Stream, Any]:
        """By torch's forward mode, one order within another."""
        import torch

        if not any(stream):
            return {stream: self._outputs(tensors, embedded(inputs, self.periods, (stream,), torch_operation)[0])}
        axis = int(np.flatnonzero(stream)[0])
        step, way = np.arange(len(stream)) == axis, torch.zeros_like(inputs)
        way[..., axis, :] = 1
        lower = functools.partial(self._derivatives, tensors, tuple(np.subtract(stream, step).tolist()))
        values, slopes = torch.func.jvp(lower, (inputs,), (way,))
        return {tuple(np.add(each, step).tolist()): slope for each, slope in slopes.items()} | values

    def _outputs(self, tensors: Sequence[Any], features: Any) -> Any:
        """The graph takes a few points of one run, so it is mapped over such groups, and over the runs."""
        import torch

        function, points = torch.func.vmap(self.graph, (0, None)), features.mT
        for _ in features.shape[:-2]:
            function = torch.func.vmap(function)
        if torch.compiler.is_exporting() or points.shape[-2] % TRACED_POINTS:
            return function(torch.stack([points] * TRACED_POINTS, -2), tensors)[..., 0, :].mT
        return function(points.unflatten(-2, (-1, TRACED_POINTS)), tensors).flatten(-3, -2).mT

    @property
    def _copies(self) -> int:
        return 1 if self.is_shared else self.regions

    def _start(self, region: int) -> int:
        return region % self._copies * self.graph.size


def _arguments(config: Config) -> dict[str, Any]:
    """Ours take the MLP's settings too."""
    own = {name: config[name] for name in SHAPE_SETTINGS} if config["network"] in MODULES else {}
    return own | {
        name.removeprefix(ARGUMENT): each for name, each in config.items() if name.startswith(ARGUMENT) and each != AUTO
    }


def _ingredients(source: Any, recipe: str) -> tuple[type, tuple[int, int], Mapping[str, Any]]:
    name, sizes, arguments = json.loads(recipe)
    if source:
        return source.kind, sizes, source.decoded(arguments)
    return load_part(MODULES[name]), sizes, {name: arguments[name] for name in SHAPE_SETTINGS}


@functools.lru_cache(256)
def _traced(source: Any, recipe: str) -> Graph:
    from pinnsweep.models.modules.tracing import trace

    with located(f"network {json.loads(recipe)[0]}"):
        return trace(*_ingredients(source, recipe))


@functools.lru_cache(1024)
def _signature(network: ModuleNetwork) -> str:
    points = np.random.default_rng(0).uniform(-1, 1, (network.inputs, 16))
    with np.errstate(all="ignore"):
        (values,) = network.streams(network.nudged_weights(), points, ((0,) * network.inputs,), 0, numpy_operation)
    return f"{[each.shape for each in network.graph.tensors.values()]} {(values @ points[0]).sum():.3e}"


@functools.lru_cache(1024)
def _steps(graph: Graph, features: int, start: int) -> Sequence[Step]:
    from pinnsweep.models.modules.lowering import lowered

    return [
        replace(step, start=step.start + start) if isinstance(step, Product) and not step.fixed else step
        for step in lowered(graph, features)
    ]
