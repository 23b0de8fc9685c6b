"""Saves the tests from repeating one pilot."""

import functools

from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.problems.bundled import biot
from pinnsweep.problems.formulation import Formulation


@functools.cache
def _pilot_of_bundled(problem, case):
    return find_scaling(Formulation(problem), case)


def quick_pilot(formulation, case):
    """Most tests use one bundled problem, and need its pilot only once."""
    is_shared = formulation.problem is biot.problem and not formulation.evidence.observations
    return _pilot_of_bundled(biot.problem, case) if is_shared else find_scaling(formulation, case)
