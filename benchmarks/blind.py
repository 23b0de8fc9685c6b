"""Bundled problems without their exact solutions."""

import copy
import importlib


def _blind(name):
    problem = copy.copy(importlib.import_module(f"pinnsweep.problems.bundled.{name}").problem)
    problem.exact_solution = None
    return problem


biot, tpm, burgers, slab = map(_blind, ("biot", "tpm", "burgers", "slab"))
