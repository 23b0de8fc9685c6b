"""Reads a sweep's `observations`, `reference` and `truth`."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.problems.evidence import Evidence, Samples
from pinnsweep.problems.problem import Problem
from pinnsweep.search import section
from pinnsweep.search.pointfiles import read_samples
from pinnsweep.search.section import Section
from pinnsweep.settings import parse_number


def read_evidence(fields: Section, problem: Problem, folder: Path) -> Evidence:
    def measured(source: Any) -> Samples:
        return read_samples(_located(source, folder), problem.domain, problem.quantities)

    def observations(value: Any) -> Evidence:
        if not isinstance(value, Mapping) or set(problem.domain) <= set(value):
            return Evidence(measured(value))
        if not value.keys() & {"file", "sigma"}:
            return Evidence(_synthetic(value, problem, folder), is_synthetic=True)
        stated = Section(value, ["file", "sigma"])
        samples = stated.get("file", measured)
        return Evidence(samples, sigma=stated.get("sigma", lambda given: _sigma(given, samples), {}))

    return dataclasses.replace(
        fields.get("observations", observations, Evidence()),
        reference=fields.get("reference", measured, None),
        truth=fields.get("truth", lambda value: section.by_unknown(problem.unknowns, value, parse_number), {}),
    )


def _sigma(given: Any, samples: Samples) -> dict[str, float]:
    """A plain number will do where only one quantity is measured."""
    if len(samples.values) == 1 and not isinstance(given, Mapping):
        given = dict.fromkeys(samples.values, given)
    stated = Section(given, samples.values, "measured quantity")
    return {name: stated.get(name, _positive) for name in samples.values if name in stated}


def _positive(value: Any) -> float:
    if parse_number(value) <= 0:
        raise InputError(f"must be positive, got {value}")
    return float(value)


def _located(source: Any, folder: Path) -> Any:
    return folder / Path(source).expanduser() if isinstance(source, (str, Path)) else source


def _synthetic(value: Any, problem: Problem, folder: Path) -> Samples:
    fields = Section(value, ["measured", "at", "points"])
    quantity = section.one_of("field or observable", problem.quantities)
    names = fields.get(
        "measured", lambda given: list(map(quantity, given if isinstance(given, list) and given else [given]))
    )
    if ("at" in fields) == ("points" in fields):
        raise InputError("give either `points`, a count, or `at`, a file or a list of values for each coordinate")

    def read_at(given: Any) -> Samples:
        if isinstance(given, Mapping):
            axes = Section(given, problem.domain, "coordinate")
            lists = [
                axes.get(name, lambda each: list(map(parse_number, np.atleast_1d(each).tolist())))
                for name in problem.domain
            ]
            given = dict(zip(problem.domain, zip(*itertools.product(*lists))))
        return read_samples(_located(given, folder), problem.domain)

    at = fields.get("at", read_at, None)
    points = at.points if at else problem.domain.everywhere.even_points(fields.get("points", section.count))
    return Samples(points, dict.fromkeys(names, np.zeros(points.shape[1])), at.file if at else None)
