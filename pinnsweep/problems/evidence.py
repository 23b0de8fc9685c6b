"""What a sweep adds to its problem: observations, a reference solution, and the true values of unknowns."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.problems.numpy_scope import exact_values
from pinnsweep.problems.problem import Problem


@dataclass(frozen=True)
class Samples:
    """Values of fields and observables at points; NaN is a missing one."""

    points: np.ndarray  # [coordinates, count]
    values: Mapping[str, np.ndarray]
    file: Path | None = None
    ignored: tuple[str, ...] = ()  # its other columns


@dataclass(frozen=True)
class Evidence:
    observations: Samples | None = None
    is_synthetic: bool = False  # then the observations' values only say what is measured where
    reference: Samples | None = None
    truth: Mapping[str, float] = field(default_factory=dict)
    sigma: Mapping[str, float] = field(default_factory=dict)  # the sensors' noise, where it is stated

    @property
    def files(self) -> list[Path]:
        return [each.file.resolve() for each in (self.observations, self.reference) if each and each.file]


def synthesise(
    problem: Problem, evidence: Evidence, quantity: str, constants: Mapping[str, float], noise: float, seed: int
) -> np.ndarray:
    """The exact values, plus independent Gaussian errors of `noise` times the quantity's largest magnitude."""
    assert evidence.observations
    points = evidence.observations.points
    exact = exact_values(problem, points, constants, evidence.truth)
    if quantity not in exact:
        raise InputError(
            f"synthetic observations of '{quantity}' need an exact solution that returns it, "
            "and `truth` for the unknowns that the solution asks for"
        )
    if not noise:
        return exact[quantity]
    largest = np.nanmax(
        abs(exact_values(problem, problem.domain.scoring_points(), constants, evidence.truth)[quantity])
    )
    generator = np.random.default_rng([seed, 2, zlib.crc32(quantity.encode())])
    return exact[quantity] + noise * largest * generator.normal(size=points.shape[1])
