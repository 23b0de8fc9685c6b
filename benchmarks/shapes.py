"""The named pieces of work that are timed."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from pinnsweep.losses.building import BatchMaker
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.loading import BUNDLED, load_problem
from pinnsweep.search.observations import read_evidence
from pinnsweep.search.section import Section
from pinnsweep.settings import Run
from pinnsweep.training.trainer import Trainer

EPOCHS, SCORINGS = 25_000, 51  # the paper's, which set the share of scoring in every figure
EVIDENCE = {
    "slab-inverse": {
        "truth": {"a": {"left": 0.28, "right": 1.2}},
        "observations": {"measured": ["T", "q"], "points": 6},
    },
    "burgers-inverse": {"truth": {"nu": 0.003}, "observations": {"measured": "u", "points": 300}},
    "conductivity": {"observations": {"measured": "T", "points": 40}},
}


@dataclass(frozen=True)
class Shape:
    problem: str
    layers: tuple[int, ...]  # several make a sweep over the network's size
    widths: tuple[int, ...]
    points: int  # in the interior; conditions keep their defaults
    pack: int
    activation: str = "tanh"
    network: str = "mlp"

    @property
    def reference(self):
        return self.problem if self.problem in BUNDLED else f"{Path(__file__).with_name('problems.py')}:{self.problem}"

    def formulation(self):
        problem = load_problem(self.reference, Path.cwd()).problem
        return Formulation(problem, read_evidence(Section(self.evidence, self.evidence), problem, Path.cwd()))

    @property
    def evidence(self):
        return EVIDENCE.get(self.problem, {})

    def settings(self, formulation):
        points = {
            f"points_{term.name}": self.points for term in formulation.terms if term.place and term.place.is_volume
        }
        sides = {"points_top": 50, "points_bottom": 50} if "points_top" in formulation.catalog else {}
        sides |= {"points_traction": 250} if "points_traction" in formulation.catalog else {}
        return {
            "scaling": "auto" if formulation.priors else "none",
            "activation": self.activation,
            "network": self.network,
            **points,
            **sides,
        }

    def packs(self, formulation, runs=None, **settings):
        """One for each size of network."""
        base = formulation.catalog.defaults() | self.settings(formulation) | {"epochs": EPOCHS} | settings
        configs = (
            formulation.catalog.resolved(base | {"layers": layers, "width": width}) for layers, width in self.sizes
        )
        return [tuple(Run("", config, seed) for seed in range(runs or self.pack)) for config in configs]

    @property
    def sizes(self):
        return list(itertools.product(self.layers, self.widths))

    def describe(self):
        size = f"{','.join(map(str, self.layers))} x {','.join(map(str, self.widths))}"
        return [size + ("" if self.activation == "tanh" else f" {self.activation}"), f"{self.points:,}", self.pack]


PAPER = Shape("biot", (12,), (40,), 1000, 1)
SHAPES = {
    "decay-tiny": Shape("decay", (2,), (10,), 20, 1),
    "decay-many": Shape("decay", (2,), (15,), 50, 1000),
    "oscillator": Shape("oscillator", (3,), (16,), 100, 16, "sin"),
    "oscillator-many": Shape("oscillator", (2,), (10,), 20, 1000),
    "beam": Shape("beam", (3,), (20,), 100, 16),
    "beam-deep": Shape("beam", (10,), (15,), 500, 1),
    "advection": Shape("advection", (4,), (50,), 2000, 1),
    "advection-wide": Shape("advection", (3,), (256,), 1000, 1),
    "burgers": Shape("burgers", (8,), (20,), 10_000, 1),
    "burgers-pack": Shape("burgers", (3,), (20,), 2500, 16),
    "burgers-dense": Shape("burgers", (2,), (16,), 100_000, 1),
    "poisson": Shape("poisson", (4,), (64,), 1000, 16),
    "poisson-wide": Shape("poisson", (4,), (128,), 2000, 1, "silu"),
    "poisson-widest": Shape("poisson", (2,), (256,), 500, 1),
    "poisson-sparse": Shape("poisson", (6,), (128,), 20, 1),
    "kdv": Shape("kdv", (5,), (50,), 2000, 1, "sin"),
    "plate": Shape("plate", (3,), (20,), 500, 16),
    "heat2": Shape("heat2", (6,), (64,), 5000, 1),
    "heat3": Shape("heat3", (4,), (50,), 10_000, 1, "silu"),
    "transport3": Shape("transport3", (12,), (10,), 1000, 16),
    "tpm-many": Shape("tpm", (2,), (10,), 100, 1000),
    "size-sweep": Shape("burgers", (2, 5), (10, 20, 50), 1000, 1),
    "tpinn-conduction": Shape("conduction", (3,), (15,), 1000, 16),
    "tpinn-exchanger": Shape("exchanger", (3,), (20,), 1000, 1),
    "inverse-slab": Shape("slab-inverse", (2,), (16,), 23, 16),
    "inverse-burgers": Shape("burgers-inverse", (4,), (20,), 1000, 1),
    "holed-plate": Shape("holed", (4,), (32,), 2000, 1),
    "body-in-time": Shape("body", (4,), (40,), 4000, 1),
    "poisson-10d": Shape("poisson10", (3,), (48,), 2000, 1),
    "unknown-function": Shape("conductivity", (3,), (24,), 500, 4),
}


def unscaled_trainer(formulation, device):
    """No timing depends on the scales, so no pilot is run."""
    trainer, outline, terms = (
        Trainer(formulation, device),
        formulation.outline,
        [*formulation.terms, *formulation.priors],
    )
    fields = {f"{name}.{region}": (1.0, 0.0) for name in outline.fields for region in outline.regions}
    scales = {term.label: [1.0] * len(term.needs.components) for term in terms}
    scaling = Scaling(
        fields, fields, scales, dict.fromkeys(outline.trained, 0.0), paces=dict.fromkeys(outline.trained, 0.1)
    )
    trainer.maker = BatchMaker(formulation, lambda case: scaling)
    return trainer


def find(name):
    return {
        "unholed": replace(SHAPES["holed-plate"], problem="unholed"),
        "paper": PAPER,
        "modified": Shape("burgers", (4,), (64,), 2000, 1, network="modified"),
        "default": Shape("burgers", (3,), (24,), 1000, 1),
        "paper-tpm": replace(PAPER, problem="tpm"),
        **SHAPES,
    }[name]
