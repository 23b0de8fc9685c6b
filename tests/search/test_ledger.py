import json
import os
import random
import resource
import shutil
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import InlinePool, biot_sweep, run_inline

import pinnsweep
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Case
from pinnsweep.scheduling.messages import Failed
from pinnsweep.store.folder import Store
from pinnsweep.training.trainer import Trainer


def grid(*values, **keys):
    return biot_sweep({"method": "grid", "space": {"w_u": list(values)}}, **keys)


def table(store, kind="runs"):
    return pinnsweep.table("tiny", kind, store=store).drop(columns="seconds", errors="ignore")


class Checkpointing(InlinePool):
    """Saves after every step, and is interrupted after seven."""

    def __init__(self, formulation):
        super().__init__(formulation, workers=1)
        self.worker._trainer = Trainer(formulation, report_seconds=0, checkpoint_seconds=0)
        self.countdown = 8

    def next_event(self):
        self.countdown -= 1
        if self.countdown < 0:
            raise KeyboardInterrupt
        return super().next_event()


def test_only_what_is_new_is_trained(tmp_path):
    assert run_inline(grid(1, 2), tmp_path).run_steps == 2 * 20
    assert run_inline(grid(1, 2, 3, seeds=2), tmp_path).run_steps == 4 * 20
    assert run_inline(grid(1, 2, 3), tmp_path, {"lr": 0.5}).run_steps == 3 * 20
    assert len(table(tmp_path)) == 3  # the runs at the other rate are kept, but not mixed in
    assert run_inline(grid(3, 1, seeds=2), tmp_path).run_steps == 0
    assert len(table(tmp_path)) == 4


@pytest.mark.parametrize(("lose_state", "steps"), [(False, 13), (True, 20)])
@pytest.mark.parametrize("resample", ["none", "residual"])
def test_a_run_continues_from_its_checkpoint(tmp_path, lose_state, steps, resample):
    def grid(*values):
        stage = {"method": "grid", "space": {"w_u": values}, "settings": {"resample": resample, "resample_every": 5}}
        return biot_sweep(stage)

    run_inline(grid(1, 2), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run_inline(grid(1, 2), tmp_path / "broken", pool_class=Checkpointing)
    assert table(tmp_path / "broken")[["status", "epoch"]].to_numpy().tolist() == [["unfinished", 7]] * 2
    (state,) = (tmp_path / "broken/sweeps/tiny/states").iterdir()
    if lose_state:
        state.write_bytes(b"")
    assert run_inline(grid(1, 2), tmp_path / "broken").run_steps == 2 * steps
    pd.testing.assert_frame_equal(table(tmp_path / "broken", "history"), table(tmp_path / "whole", "history"))
    assert not state.exists()


def test_final_weights_and_the_inputs_are_kept(tmp_path):
    pool = run_inline(grid(1), tmp_path)
    (segment,) = Trainer(pool.worker._trainer.formulation).segments(pool.jobs[0].pack)
    ledger = Store(tmp_path).read("tiny")
    np.testing.assert_array_equal(ledger.segments.weights(segment.run.key), segment.weights)
    assert "def momentum" in (ledger.plan.folder / "source/problem/biot.py").read_text()
    assert ledger.plan.sweep.versions["numpy"] == np.__version__


@pytest.mark.parametrize("damaged", ["segments/00000001.parquet", "plans/000001/rounds/00000001.parquet"])
def test_a_truncated_file_is_named_and_made_up_for(tmp_path, damaged):
    run_inline(grid(1, 2), tmp_path)
    before, path = table(tmp_path), tmp_path / "sweeps/tiny" / damaged
    path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(UserWarning, match=damaged):
        table(tmp_path)
    assert run_inline(grid(1, 2), tmp_path).run_steps == 20 * damaged.startswith("segments")
    pd.testing.assert_frame_equal(table(tmp_path), before)


def flip_a_byte(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 0x10
    path.write_bytes(content)


def test_damage_that_the_index_hides_is_mended_once(tmp_path):
    run_inline(grid(1), tmp_path)
    before, path = pinnsweep.model("tiny", store=tmp_path).weights, tmp_path / "sweeps/tiny/segments/00000001.parquet"
    flip_a_byte(path, path.read_bytes().index(before[:2].tobytes()))
    with pytest.raises(pinnsweep.SweepError, match="damaged; run the sweep again"):
        pinnsweep.model("tiny", store=tmp_path)
    assert run_inline(grid(1), tmp_path).run_steps == 20
    np.testing.assert_array_equal(pinnsweep.model("tiny", store=tmp_path).weights, before)
    assert Store(tmp_path).read("tiny").damaged == []


def test_whatever_file_is_lost_or_damaged_one_rerun_restores_every_table_and_model(tmp_path):
    sweep = biot_sweep({"method": "halving", "space": {"lr": [1e-3, 1e-2, 1e-1]}}, {"method": "replicate", "seeds": 1})
    sweep["settings"] = sweep["settings"] | {"scaling": "auto"}

    def everything(store):
        runs = table(store)
        values = [float(pinnsweep.model("tiny", run=key, store=store)(z=0.5, t=0.5)["u"]) for key in runs.run]
        return table(store, "history").to_csv(), values, list(Store(store).read("tiny").reference(case))

    run_inline(sweep, whole := tmp_path / "whole")
    case = Case.of(Store(whole).read("tiny").results()[0].run.config)
    expected, chance = everything(whole), random.Random(0)
    files = [
        path for path in sorted(whole.rglob("*.*")) if path.suffix in (".json", ".parquet") and path.stem != "format"
    ]
    for number, path in enumerate(files):
        damaged = shutil.copytree(whole, tmp_path / str(number)) / path.relative_to(whole)
        chance.choice(
            [Path.unlink, lambda at: os.truncate(at, at.stat().st_size // 2), lambda at: at.write_text("{}")]
        )(damaged)
        run_inline(sweep, tmp_path / str(number))
        assert everything(tmp_path / str(number)) == expected, damaged


def test_runs_whose_scales_cannot_be_found_again_are_trained_again(tmp_path):
    run_inline(grid(1), tmp_path, {"scaling": "auto"})
    (path,) = tmp_path.glob("sweeps/tiny/scalings/*")
    scales = json.loads(path.read_text())
    scales["fields"]["p."][0] *= 1.1
    path.unlink()
    with mock.patch("helpers.quick_pilot", lambda *_: Scaling(**scales)):
        assert run_inline(grid(1), tmp_path, {"scaling": "auto"}).run_steps == 20


def test_a_deleted_plan_is_named_and_a_renamed_stage_takes_over_its_runs(tmp_path):
    run_inline(grid(1), tmp_path)
    run_inline(grid(1, 2), tmp_path)
    (tmp_path / "sweeps/tiny/plans/000002/plan.json").unlink()
    with pytest.raises(pinnsweep.SweepError, match=r"plan\.json is damaged"):
        table(tmp_path)
    assert run_inline(biot_sweep({"name": "other", "method": "grid", "space": {"w_u": [1, 2]}}), tmp_path).jobs == []
    assert list(table(tmp_path).stage) == ["other", "other"]


def test_the_index_is_only_a_shortcut(tmp_path):
    run_inline(grid(1, 2), tmp_path)
    before = table(tmp_path)
    (tmp_path / "sweeps/tiny/index.parquet").write_bytes(b"junk")
    pd.testing.assert_frame_equal(table(tmp_path), before)


def test_failed_runs_are_retried_and_diverged_ones_are_not(tmp_path):
    class Dying(InlinePool):
        def submit(self, job):
            if any(run.config["w_u"] == 2 for run in job.pack.runs):
                self.events.append(Failed(job.number, "lost", "a worker was lost"))
            else:
                super().submit(job)

    run_inline(grid(2, 1, 1e38), tmp_path, pool_class=Dying)
    assert table(tmp_path).set_index("w_u").status.to_dict() == {1: "finished", 2: "failed", 1e38: "diverged"}
    assert run_inline(grid(2, 1, 1e38), tmp_path).run_steps == 20
    assert list(table(tmp_path).status) == ["finished", "finished", "diverged"]


def test_running_out_of_memory_halves_the_pack(tmp_path):
    class Cramped(InlinePool):
        def submit(self, job):
            if len(job.pack.runs) > 2:
                self.events.append(Failed(job.number, "memory", "out of memory"))
            else:
                super().submit(job)

    run_inline(grid(1, seeds=16), tmp_path, pool_class=Cramped)
    assert list(table(tmp_path).status) == ["finished"] * 16


def test_constants_that_the_problem_refuses_are_named_before_any_training(tmp_path):
    with pytest.raises(pinnsweep.InputError, match=r"const.beta = 0.*must be positive"):
        run_inline(biot_sweep({"method": "grid", "space": {"const.beta": [1, 0]}}), tmp_path)
    assert not list(tmp_path.glob("sweeps/tiny/segments/*"))


def test_a_deadline_saves_the_state_and_the_rest_follows_later(tmp_path):
    long = {"epochs": 10**7, "log_every": 10**6}
    run_inline(grid(1, 2), tmp_path, {"epochs": 1})  # compiles
    run_inline(grid(1), tmp_path, long, deadline=time.monotonic() + 2)
    (stopped,) = table(tmp_path).to_dict("records")
    assert (stopped["status"], pinnsweep.status(store=tmp_path).state[0]) == ("unfinished", "stopped")
    assert run_inline(grid(1), tmp_path, long, deadline=time.monotonic() + 2).jobs[0].pack.start == stopped["epoch"] > 0


def test_a_full_disk_is_named_and_the_store_resumes(tmp_path):
    run_inline(grid(1), tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (7500, limits[1]))  # a plan fits, a segment does not
    try:
        with pytest.raises(pinnsweep.SweepError, match=r"cannot write .*segments.*run the same command again"):
            run_inline(grid(1, 2), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run_inline(grid(1, 2), tmp_path).run_steps == 20
    assert not list(tmp_path.rglob("*.partial"))


def test_a_second_writer_and_a_newer_format_are_refused(tmp_path):
    run_inline(grid(1), tmp_path)
    with Store(tmp_path).write("tiny"), pytest.raises(pinnsweep.InputError, match="already running"):
        run_inline(grid(1), tmp_path)
    (tmp_path / "sweeps/tiny/format.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(pinnsweep.InputError, match="format version 99"):
        table(tmp_path)
