import json
import resource
import time

import numpy as np
import pandas as pd
import pytest
from helpers import InlinePool, biot_sweep, run_inline

import pinnsweep
from pinnsweep.search.workers.messages import Failed
from pinnsweep.tracking.store import Store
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
def test_a_run_continues_from_its_checkpoint(tmp_path, lose_state, steps):
    run_inline(grid(1, 2), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run_inline(grid(1, 2), tmp_path / "broken", pool_class=Checkpointing)
    assert table(tmp_path / "broken")[["status", "epoch"]].to_numpy().tolist() == [["unfinished", 7]] * 2
    (state,) = (tmp_path / "broken/sweeps/tiny/states").iterdir()
    if lose_state:
        state.write_bytes(b"")
    assert run_inline(grid(1, 2), tmp_path / "broken").run_steps == 2 * steps
    pd.testing.assert_frame_equal(table(tmp_path / "broken", "history"), table(tmp_path / "whole", "history"))
    assert state.exists() == lose_state


def test_final_weights_and_the_inputs_are_kept(tmp_path):
    pool = run_inline(grid(1), tmp_path)
    (segment,) = Trainer(pool.worker._trainer.formulation).segments(pool.jobs[0].pack)
    ledger = Store(tmp_path).read("tiny")
    np.testing.assert_array_equal(ledger.segments.weights(segment.run.key), segment.weights)
    assert "def momentum" in (ledger.plan.folder / "source/problem/biot.py").read_text()
    assert ledger.plan.sweep["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize("damaged", ["segments/00000001.parquet", "plans/000001/rounds/00000001.parquet"])
def test_a_truncated_file_is_named_and_made_up_for(tmp_path, damaged):
    run_inline(grid(1, 2), tmp_path)
    before, path = table(tmp_path), tmp_path / "sweeps/tiny" / damaged
    path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(UserWarning, match=damaged):
        table(tmp_path)
    assert run_inline(grid(1, 2), tmp_path).run_steps == 20 * damaged.startswith("segments")
    pd.testing.assert_frame_equal(table(tmp_path), before)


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
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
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
    (tmp_path / "sweeps/tiny/format.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(pinnsweep.InputError, match="format version 2"):
        table(tmp_path)
