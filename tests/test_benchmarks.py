from pathlib import Path

from pinnsweep.search.sweep import load_sweep


def test_every_timed_shape_is_a_valid_sweep(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks.shapes import SHAPES

    for shape in {shape.problem: shape for shape in SHAPES.values()}.values():
        sweep = {"problem": shape.reference, "settings": shape.settings(shape.formulation()), **shape.evidence}
        assert load_sweep(sweep).stages
