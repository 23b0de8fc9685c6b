from pathlib import Path

import pinnsweep
from pinnsweep.search.sweep import load_sweep


def test_every_timed_shape_is_a_valid_sweep(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks.shapes import SHAPES

    for shape in {shape.problem: shape for shape in SHAPES.values()}.values():
        sweep = {"problem": shape.reference, "settings": shape.settings(shape.formulation()), **shape.evidence}
        assert load_sweep(sweep).stages


def test_a_problem_of_the_race_agrees_with_its_reference(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks.race.contests import CONTESTS
    from benchmarks.race.with_pinnsweep import problem_of
    from benchmarks.records import error_of

    settings = {"epochs": 0, "width": 8, "finish_steps": 500, "points_steady": 300}
    model = pinnsweep.solve(problem_of(CONTESTS["cubic"]), set=settings)
    assert error_of(model, CONTESTS["cubic"].reference()) < 0.01
