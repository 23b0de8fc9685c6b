"""What every search method must do."""

import pandas as pd
import pytest
from helpers import InlinePool, biot_sweep, run_inline, slab_sweep

import pinnsweep
from pinnsweep.search.stages import METHODS
from pinnsweep.search.sweep import load_sweep

RANGE = {"w_u": {"log": [1e-2, 1]}}
STAGES = {
    "grid": {"space": {"w_u": [1e-2, 1e38], "width": [4, 5]}},
    "random": {"calls": 3, "space": RANGE},
    "bayes": {"calls": 6, "batch": 3, "sampler": "tpe", "space": RANGE},
    "halving": {"calls": 9, "min_epochs": 2, "space": RANGE},
    "replicate": {"top": 2, "seeds": 2},
    "polish": {"top": 2, "settings": {"finish_steps": 3}},
    "genetic": {"population": 4, "generations": 2, "bounds": {"a": [0.02, 2]}},
    "auto": {"settings": {"lr": 1e-2, "finish_steps": 30}},
    "compare": {"from": "first", "variants": {"a": {}, "b": {"w_u": 0.1}}},
}
FIRST = {"name": "first", "method": "grid", "space": {"lr": [1e-2, 1e-3, 1e38]}}


def sweep_of(method):
    sweep = slab_sweep if method in ("genetic", "auto") else biot_sweep
    return sweep(FIRST, {"name": "tested", "method": method, **STAGES[method]}, seeds=2, tolerance=0.05)


def runs(store):
    return pinnsweep.table("tiny", "runs", store=store).drop(columns="seconds")


@pytest.mark.parametrize("method", METHODS)
def test_it_stays_within_its_count_and_resumes_for_free(tmp_path, method):
    run_inline(sweep_of(method), tmp_path)
    table = pinnsweep.table("tiny", "runs", stage="tested", store=tmp_path)
    stage = load_sweep(sweep_of(method)).stages[1]
    assert stage.runs <= len(table) if stage.needs_estimates else 0 < len(table) <= stage.runs
    assert table.run.is_unique
    assert table.status.iloc[0] == "finished"
    assert set(pinnsweep.status(store=tmp_path).state) == {"done"}
    before = runs(tmp_path)
    assert run_inline(sweep_of(method), tmp_path).jobs == []
    pd.testing.assert_frame_equal(runs(tmp_path), before)


@pytest.mark.parametrize("method", METHODS)
def test_it_gives_the_same_results_however_it_is_interrupted(tmp_path, method):
    class Interrupted(InlinePool):
        def __init__(self, formulation):
            super().__init__(formulation, workers=1)

        def submit(self, job):
            if self.jobs:
                raise KeyboardInterrupt
            super().submit(job)

    run_inline(sweep_of(method), tmp_path / "whole")
    for _ in range(50):
        try:
            run_inline(sweep_of(method), tmp_path / "broken", pool_class=Interrupted)
            break
        except KeyboardInterrupt:
            assert "stopped" in set(pinnsweep.status(store=tmp_path / "broken").state)
    pd.testing.assert_frame_equal(runs(tmp_path / "broken"), runs(tmp_path / "whole"))
