"""The genetic algorithm as a stage: each individual is a forward run with the unknowns fixed."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.geometry.base import parse_interval
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.search import section
from pinnsweep.search.evolution import GeneticAlgorithm
from pinnsweep.search.section import Section
from pinnsweep.search.space import Dimension, grid, grid_size
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config, parse_number
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.plans import Request
from pinnsweep.store.ranking import misfit
from pinnsweep.store.record import Trait

_RANGES = {
    "bits": (1, 32),
    "population": (2, 100_000),
    "crossover": (0, 1),
    "mutation": (0, 1),
    "generations": (1, 10_000),
}


class Genetic(Stage):
    """Each seed, in each case, is one independent run of the algorithm."""

    method, keys, adaptive = "genetic", ("bounds", *_RANGES, "space"), True
    traits = (Trait.GENERATIONS,)

    def read(self, fields: Section) -> None:
        formulation = self.context.formulation
        if not formulation.outline.unknowns or not formulation.evidence.observations:
            raise InputError("genetic needs a problem with unknowns, and `observations`")
        if formulation.outline.functions:
            raise InputError("genetic searches numbers, and this problem has an unknown function")
        if "space" in fields:
            self.read_space(fields)
        if others := self.space.keys() - self.case_space():
            raise InputError(
                f"space: {min(others)}: only settings that change the problem, such as noise, can vary here"
            )
        chosen = {
            name: self.read_option(
                fields, name, functools.partial(parse_number, kind=type(default), bounds=_RANGES[name]), default
            )
            for name, default in dataclasses.asdict(GeneticAlgorithm()).items()
        }
        self._algorithm = GeneticAlgorithm(**chosen)
        given = fields.get(
            "bounds", lambda value: section.by_unknown(formulation.outline.unknowns, value, parse_interval), {}
        )
        self.options["bounds"] = bounds = {
            name: given.get(name, each.limits) for name, each in formulation.outline.unknowns.items()
        }
        self._lines = {
            f"guess.{name}": Dimension((), bounds[name], each.log)
            for name, each in formulation.outline.unknowns.items()
        }
        for name, line in self._lines.items():
            if not math.isfinite(sum(line.bounds)) or (line.log and line.bounds[0] <= 0):
                raise InputError(f"bounds: '{name.removeprefix('guess.')}' needs [low, high], here or in its Unknown")

    @property
    def configs(self) -> int:
        return grid_size(self.space) * self._algorithm.population * (self._algorithm.generations + 1)

    def config(self, start: Config, chosen: Config) -> Config:
        return {**super().config(start, chosen), "unknowns": "fixed"}

    def search(self, ledger: Ledger) -> Search:
        bases = [self.config(start, case) for start in self.starting_points(ledger) for case in grid(self.space)]
        lineages = [
            (base, seed, self._algorithm.evolve(len(self._lines), np.random.default_rng([seed, 4])))
            for base in bases
            for seed in self.seeds
        ]
        misfits: list[Any] = [None] * len(lineages)
        for _ in range(self._algorithm.generations + 1):
            populations = [
                [self._request(base, seed, fractions) for fractions in evolution.send(told)]
                for (base, seed, evolution), told in zip(lineages, misfits)
            ]
            results = yield list({request.run.key: request for each in populations for request in each}.values())
            by_key = {result.run.key: misfit(result) for result in results}
            misfits = [np.array([by_key[request.run.key] for request in each]) for each in populations]

    def _request(self, base: Config, seed: int, fractions: np.ndarray) -> Request:
        config = {
            **base,
            **{name: line.at(each) for (name, line), each in zip(self._lines.items(), fractions.tolist())},
        }
        return Request(self.context.runs(config, [seed])[0], last_epoch(config))
