"""Hyperparameter search and experiment tracking for physics-informed neural networks."""

import importlib
from typing import TYPE_CHECKING, Any

from pinnsweep.errors import InputError, NotSolved, NotSolvedWarning, SweepError

if TYPE_CHECKING:
    from pinnsweep.api.authoring import check, init
    from pinnsweep.api.browsing import ui
    from pinnsweep.api.catalogue import list_bundled, reference
    from pinnsweep.api.doctor import doctor
    from pinnsweep.api.estimating import estimate
    from pinnsweep.api.predicting import export, model, predict
    from pinnsweep.api.reproducing import reproduce
    from pinnsweep.api.results import report, status, table
    from pinnsweep.api.running import run
    from pinnsweep.api.solving import solve
    from pinnsweep.geometry.primitives import Ball, Box, Polygon
    from pinnsweep.models.model import load_model
    from pinnsweep.problems.derivatives import d
    from pinnsweep.problems.problem import Problem
    from pinnsweep.problems.unknown import Unknown

__all__ = [
    "Ball",
    "Box",
    "InputError",
    "NotSolved",
    "NotSolvedWarning",
    "Polygon",
    "Problem",
    "SweepError",
    "Unknown",
    "check",
    "d",
    "doctor",
    "estimate",
    "export",
    "init",
    "list_bundled",
    "load_model",
    "model",
    "predict",
    "reference",
    "report",
    "reproduce",
    "run",
    "solve",
    "status",
    "table",
    "ui",
]

# Loaded on first use: `--help` needs none of them, and a bare GPU machine cannot import some.
_HOMES = {
    "Ball": "geometry.primitives",
    "Box": "geometry.primitives",
    "Polygon": "geometry.primitives",
    "d": "problems.derivatives",
    "Problem": "problems.problem",
    "Unknown": "problems.unknown",
    "list_bundled": "api.catalogue",
    "check": "api.authoring",
    "init": "api.authoring",
    "export": "api.predicting",
    "model": "api.predicting",
    "predict": "api.predicting",
    "doctor": "api.doctor",
    "estimate": "api.estimating",
    "load_model": "models.model",
    "reference": "api.catalogue",
    "report": "api.results",
    "reproduce": "api.reproducing",
    "run": "api.running",
    "solve": "api.solving",
    "status": "api.results",
    "table": "api.results",
    "ui": "api.browsing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pinnsweep' has no attribute '{name}'")
    return getattr(importlib.import_module(f"pinnsweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
