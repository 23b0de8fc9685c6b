"""Tolerances far below the default: finishes that end when they have met an error, and what `auto` does with them."""

import numpy as np
import pytest
from helpers import run_inline
from wrong_models import poisson, trained, travelling, true_error

import pinnsweep
from pinnsweep.losses.points import _evenly_by_chance
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Scaling
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.problems.formulation import Formulation
from pinnsweep.search.sweep import load_sweep
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

LONG = {"layers": 2, "width": 8, "epochs": 0, "finish": "broyden", "finish_steps": 50_000, "resample_every": 25}


def finished(problem, **settings):
    """The last segment, its model, and the iterations that were really made."""
    formulation = Formulation(problem)
    config = formulation.catalog.defaults() | LONG | {"points_loaded": 100} | settings
    trainer, run = Trainer(formulation, report_seconds=0), Run("", config, 0)
    reports = list(trainer.train(Pack((run,), 0, last_epoch(config))))
    segment = reports[-1].segments[-1]
    return segment, Model(formulation.outline, config, trainer.maker.scaling(run), segment.weights), len(reports)


@pytest.mark.parametrize("error", [1e-3, 1e-6])
def test_a_finish_ends_soon_after_it_meets_its_error(error):
    segment, model, steps = finished(poisson(3), finish_error=error)
    assert error / 100 < true_error(poisson(3), model) < 1.2 * error and steps < 5000
    assert segment.outcome == "finished" and segment.estimate.meets(error)
    assert segment.epochs[-10:] == list(range(5000, 50_001, 5000))


@pytest.mark.parametrize("waves", [2, 12], ids=["stalled", "lost"])
def test_a_finish_that_gets_nowhere_gives_up(waves):
    segment, _, steps = finished(poisson(waves), finish_error=1e-12, layers=1, width=2)
    assert segment.outcome == "finished" and segment.estimate is None and steps < 5000


@pytest.mark.parametrize("seed", range(5))
def test_even_choices_give_each_part_its_share_of_the_chance(seed):
    random = np.random.default_rng(seed)
    points = np.vstack([random.random((2, 20_000)), np.full(20_000, 1.7e9)])
    chance = 1 + 5 * points[0] ** 2
    chosen = points[:, _evenly_by_chance(points, chance, 2000, random.random())]
    counts, _, _ = np.histogram2d(*chosen[:2], 4, [(0, 1)] * 2)
    shares, _, _ = np.histogram2d(*points[:2], 4, [(0, 1)] * 2, weights=chance / chance.sum())
    assert np.sqrt(np.mean((counts - 2000 * shares) ** 2)) < 4  # independent choices would be off by 11


def test_plane_waves_in_windows_are_soon_exact():
    problem, settings = travelling(26), {"points_carried": 200, "points_start": 60, "finish_steps": 60}
    attempts = search(problem=problem, tolerance=1e-5, settings=settings).attempts({})
    attempts.tell([(attempts.first, ErrorEstimate({"u": 1e-3}, {"x": 3, "t": 0.5}, cycles={"x": 1, "t": 4.1}))])
    (attempt,) = attempts.propose(1, Scaling())
    model = trained(problem, **attempt.config)
    assert (attempt.remedy, len(model.windows)) == ("plane waves", 3) and true_error(problem, model) < 1e-4


def search(**keys):
    return load_sweep({"problem": poisson(), "tolerance": 1e-8, "stages": [{"method": "auto"}], **keys}).stages[0]


def test_long_finishes_are_cut_to_the_time_that_is_left():
    def steps(seconds):
        attempts = search().attempts({})
        attempts.tell([(attempts.first._replace(seconds=10), ErrorEstimate({"u": 1e-5}, {"x": 0.5}))])
        return {each.remedy: each.config["finish_steps"] for each in attempts.propose(2, Scaling(), seconds)}

    short, long = steps(50), steps(100)
    assert list(short) == ["deeper", "to the end"]
    assert all(2 <= long[name] / short[name] < 2.3 for name in short)


def test_a_quick_attempt_is_not_paired_with_one_that_takes_all_the_time():
    attempts = search().attempts({})
    attempts.tell([(attempts.first._replace(seconds=10), ErrorEstimate({"u": 1e-5}, {"x": 0.5}, cycles={"x": 3}))])
    assert [each.remedy for each in attempts.propose(2, Scaling(), 300)] == ["plane waves"]


def test_an_attempt_is_not_repeated_with_fewer_steps():
    attempts = search().attempts({})
    attempts.tell([(attempts.first._replace(seconds=10), ErrorEstimate({"u": 1e-5}, {"x": 0.5}))])
    (deeper,) = attempts.propose(1, Scaling(), 100)
    attempts.tell([(deeper._replace(seconds=50), ErrorEstimate({"u": 1e-6}, {"x": 0.5}))])
    again = [each.config for each in attempts.propose(20, Scaling(), 50) if each.remedy == "deeper"]
    assert again and all(each["width"] > deeper.config["width"] for each in again)


def test_it_starts_from_an_earlier_winner_as_it_is_and_keeps_what_is_fixed(tmp_path):
    assert search().attempts({"width": 7}).first.config["width"] == 7
    fixed = {"layers": 2, "width": 8, "epochs": 0, "points_loaded": 100}
    sweep = {"name": "own", "problem": poisson(), "tolerance": 1e-6, "stages": [{"method": "auto", "settings": fixed}]}
    run_inline(sweep, tmp_path)
    model = pinnsweep.model("own", store=tmp_path)
    assert model.solved and model.config.items() >= (fixed | {"finish_error": 1e-6}).items()
    assert run_inline(sweep, tmp_path).jobs == []


def test_later_stages_go_on_from_its_winner(tmp_path):
    auto = {"method": "auto", "settings": {"layers": 2, "width": 8, "epochs": 0, "points_loaded": 100}}
    polish = {"method": "polish", "settings": {"finish_steps": 300}}
    grid = {"method": "grid", "from": "auto", "space": {"width": [5]}, "settings": {"epochs": 0, "finish_steps": 5}}
    run_inline({"name": "own", "problem": poisson(3), "tolerance": 1e-4, "stages": [auto, polish, grid]}, tmp_path)
    runs = pinnsweep.table("own", "runs", store=tmp_path).set_index("stage")
    assert "met `finish_error`" in runs.reason["auto"] and runs.l2["polish"] < 1e-4
    assert pinnsweep.model("own", run=runs.run["polish"], store=tmp_path).config["finish_error"] == 0
    assert pinnsweep.model("own", run=runs.run["grid"], store=tmp_path).config["sampling"] == "quasi-random"


def test_a_finish_of_single_steps_can_be_stopped():
    assert finished(poisson(), resample_every=1, finish_steps=20)[2] >= 20
