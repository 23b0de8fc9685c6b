"""What cannot fit is refused by name, and what is merely large is not waited for."""

import math

import numpy as np
import pytest
from helpers import biot_sweep

import pinnsweep
from pinnsweep import allowance
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import Scaling
from pinnsweep.optimisers.linearisation import ByRegion, Dense
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.search.sweep import load_sweep
from pinnsweep.settings import Run

GIB = 2**30


@pytest.mark.parametrize(
    ("settings", "memory", "named"),
    [
        ({"layers": 256, "width": 4096}, 24, "layers = 256, width = 4096: one run needs about"),
        ({"layers": 256, "width": 4096}, math.inf, "layers = 256, width = 4096: one run's state"),
        ({"width": 4096, "points_mass": 10**7}, 24, "width = 4096, points_mass = 10000000: a single step"),
        (
            {"points_mass": 10**7, "resample": "residual"},
            24,
            "points_mass = 10000000, resample = residual: one run needs",
        ),
        ({"epochs": 10**8, "log_every": 1}, 24, "epochs = 100000000, log_every = 1: one run"),
        ({"width": 2048, "finish": "lbfgs"}, 4, "width = 2048, finish = lbfgs: one run needs"),
    ],
)
def test_the_settings_to_blame_are_named(settings, memory, named):
    with pytest.raises(pinnsweep.InputError, match=f"sweep: {named}"):
        load_sweep({"problem": "biot", "settings": {"finish": "none"} | settings}, memory=memory * GIB)


def test_what_earlier_stages_hand_on_counts():
    spaces = {"wide": {"width": [4000, 4096]}, "rates": {"lr": [1, 2]}, "deep": {"layers": [256]}}
    stages = [{"name": name, "method": "grid", "space": space} for name, space in spaces.items()]
    stages[1]["from"], stages[2]["from"] = "wide", "rates"
    with pytest.raises(pinnsweep.InputError, match=r"stages\[3\]: layers = 256, width = 4096"):
        load_sweep(biot_sweep(*stages))


def test_the_far_end_of_a_range_counts():
    stage = {"method": "random", "calls": 3, "space": {"points_mass": {"log": [10, 1e7]}}}
    with pytest.raises(pinnsweep.InputError, match=r"stages\[1\]: points_mass = 10000000"):
        load_sweep(biot_sweep(stage), memory=2 * GIB)


def test_a_dry_run_times_a_small_step_in_place_of_a_long_one(tmp_path):
    def seconds(points):
        settings = {"width": 256, "points_mass": points, "finish": "none", "scaling": "none"}
        return pinnsweep.estimate({"problem": "biot", "settings": settings}, store=tmp_path, gpus=0).seconds[0]

    assert seconds(10**7) > 10**4


def test_the_tightest_control_group_limits_the_memory(tmp_path, monkeypatch):
    for folder, limit in (("job", "1000"), ("job/step", "max")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "memory.max").write_text(limit + "\n")
    (tmp_path / "membership").write_text("0::/job/step\n")
    monkeypatch.setattr(allowance, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(allowance, "_MEMBERSHIP", tmp_path / "membership")
    assert allowance.usable_memory() == 1000


def layers(count):
    regions = {f"r{index}": {"x": (index / count, (index + 1) / count)} for index in range(count)}
    problem = pinnsweep.Problem({"x": (0, 1)}, ["T"], unknowns={"source": 1.0}, regions=regions)

    @problem.equation
    def conduction(T_xx, source):
        return T_xx + source

    @problem.condition(x=0)
    def start(T, T_x, source):
        return T, T_x - 4, source - 8

    return Formulation(problem)


def test_the_sparse_step_of_many_regions_is_the_dense_one():
    formulation = layers(5)
    config = formulation.catalog.defaults() | {"layers": 1, "width": 3, "unshared": "all", "scaling": "none"}
    network, run = network_for(formulation.outline, config), Run("", formulation.catalog.resolved(config), 0)
    batches = TrainingPoints(BatchMaker(formulation, lambda _: Scaling()), [run]).drawn()
    objective = LeastSquares(network, batches)
    weights = np.random.default_rng(0).normal(size=network.size)
    sparse, dense = (kind(objective, weights).solver(1e-3)(objective.residuals(weights)) for kind in (ByRegion, Dense))
    np.testing.assert_allclose(sparse, dense, rtol=1e-6, atol=1e-9)


def test_the_pilot_of_many_regions_finds_the_parabola():
    levels = [b for _, b in find_scaling(layers(8), Case(())).fields.values()]
    middles = (np.arange(8) + 0.5) / 8
    np.testing.assert_allclose(levels, 4 * middles * (1 - middles), atol=0.02)
