"""Stages in any order, with cases, `from`, finishes and resampling."""

import random
from collections import Counter

import pandas as pd
import pytest
from helpers import InlinePool, biot_sweep, run_inline
from synthetic import run_synthetic

import pinnsweep
from pinnsweep.reports.page import report_tables
from pinnsweep.reports.selection import Selection
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

decay = pinnsweep.Problem({"t": (0, 1)}, ["y"], {"k": 1.0})


@decay.equation
def rate(y, y_t, k):
    return y_t + k * y


@decay.condition(t=0)
def start(y):
    return y - 1


CHOICES = {
    "lr": [1e-3, 1e-2, 1e38],
    "w_y": ["auto", 0.5, 2],
    "width": [3, 4],
    "const.k": [1, 2],
    "weight_start": [1, 3],
    "scaling": ["auto", "none"],
    "finish": ["none", "broyden", "gauss-newton", "lbfgs"],
    "resample": ["auto", "none", "periodic", "residual"],
    "resample_every": [2, 4, 5],
    "points_rate": [8, 12],
    "epochs": [0, 9, 18],
}
RANGES = {"lr": {"log": [1e-3, 1e-1]}, "w_y": {"log": [0.1, 10]}, "width": {"linear": [2, 4]}}
OF_A_POLISH = ("finish", "resample", "weight_start", "points_rate")


def random_stage(chance, earlier):
    def some(most, among=CHOICES, least=0):
        return chance.sample(sorted(among), chance.randint(least, most))

    def fixed(most, among=CHOICES):
        return {name: chance.choice(CHOICES[name]) for name in some(most, among)}

    methods = ["grid", "random", "bayes", "halving", "halving", "compare", *["replicate", "polish"] * 2 * bool(earlier)]
    stage = {"name": f"s{len(earlier)}", "method": (method := chance.choice(methods)), "settings": fixed(1)}
    if earlier and chance.random() < 0.5:
        stage["from"] = chance.choice(earlier)["name"]
    if method == "polish":
        settings = {name: value for name, value in fixed(2, OF_A_POLISH).items() if (name, value) != ("finish", "none")}
        return stage | {"top": chance.randint(1, 3), "settings": settings}
    if method == "replicate":
        return stage | {"top": chance.randint(1, 2), "seeds": chance.randint(1, 3)}
    stage |= {"seeds": chance.randint(1, 2)} if chance.random() < 0.3 else {}
    if method == "compare":
        return stage | {"variants": {name: fixed(2, CHOICES.keys() - {"const.k"}) for name in "ab"}}
    names = some(2, CHOICES.keys() - {"epochs"} if method == "halving" else CHOICES, least=1)
    space = {name: chance.sample(CHOICES[name], 2 + (name == "lr")) for name in names}
    if method in ("random", "bayes"):
        stage |= {"calls": 3} | ({"sampler": "tpe", "batch": 2} if method == "bayes" else {})
        space |= {name: RANGES[name] for name in some(1, RANGES)}
    return stage | {"space": space} | ({"factor": 2, "min_epochs": 2} if method == "halving" else {})


def random_sweep(seed):
    chance, stages = random.Random(seed), []
    for _ in range(chance.randint(2, 5)):
        stages.append(random_stage(chance, stages))
    settings = {"layers": 1, "width": 3, "epochs": 18, "log_every": 4, "finish_steps": 3, "points_rate": 8}
    settings |= {"resample_every": 4} | {name: chance.choice(CHOICES[name]) for name in ("finish", "resample")}
    return {"name": "chain", "problem": decay, "seeds": chance.randint(1, 2), "settings": settings, "stages": stages}


class Interrupted(InlinePool):
    """Stops after every third pack."""

    def __init__(self, formulation):
        super().__init__(formulation, workers=1)

    def submit(self, job):
        if len(self.jobs) == 3:
            raise KeyboardInterrupt
        super().submit(job)


def runs(store, name="chain"):
    return pinnsweep.table(name, "runs", store=store).drop(columns="seconds")


@pytest.mark.parametrize("seed", range(12))
def test_random_chains(tmp_path, seed):
    sweep = random_sweep(seed)
    try:
        run_inline(sweep, tmp_path / "whole")
    except pinnsweep.SweepError as error:
        assert "has nothing to" in str(error)  # every earlier run diverged
        return
    selection = Selection(ledger := Store(tmp_path / "whole").read("chain"))
    report_tables(selection)
    assert set(pinnsweep.status(store=tmp_path / "whole").state) == {"done"}

    rows = [score.results for case in selection.cases for score in case]
    assert max(Counter(result.run.key for row in rows for result in row).values()) == 1
    planned = ledger.plan.runs()
    for row in rows:
        assert len({result.run.seed for result in row}) == len(row)
        parents = [planned[result.run.parent].config if result.run.parent else None for result in row]
        assert all((each.run.config, parent) == (row[0].run.config, parents[0]) for each, parent in zip(row, parents))
        assert len({result.run.seed // 1_000_000 for result in row} - {0}) <= 1  # of one replicate stage
    ranked = {(str(row[0].run.config), str(row[0].ancestry)) for row in rows}
    assert ranked == {(str(result.run.config), str(result.ancestry)) for result in selection.results}

    trainer = Trainer(load_sweep(sweep).formulation)
    for result in (each for each in selection.results if each.status in ("finished", "pruned") and not each.run.parent):
        alone = trainer.segments(Pack((result.run,), 0, result.epoch))[-1]
        assert alone.history["loss"][-1] == result.metrics["loss"]

    before = runs(tmp_path / "whole")
    assert run_inline(sweep, tmp_path / "whole").jobs == []
    pd.testing.assert_frame_equal(runs(tmp_path / "whole"), before)
    while True:
        try:
            run_inline(sweep, tmp_path / "broken", pool_class=Interrupted)
            break
        except KeyboardInterrupt:
            pinnsweep.table("chain", store=tmp_path / "broken")
    pd.testing.assert_frame_equal(runs(tmp_path / "broken"), before)


def test_a_polished_run_is_no_seed_of_its_parent(tmp_path):
    stages = {"method": "grid", "space": {"lr": [1e-2]}}, {"method": "polish"}
    run_inline(biot_sweep(*stages, seeds=2), tmp_path, {"finish": "broyden", "finish_steps": 3})
    best = pinnsweep.table("tiny", store=tmp_path)
    assert sorted(zip(best.stage, best.seeds)) == [("grid", 2), ("polish", 1)]


def test_a_second_replicate_leaves_the_runner_up_its_fresh_seeds(tmp_path):
    stages = [{"method": "replicate", "top": 2, "seeds": 3}, {"method": "replicate", "seeds": 4}]
    sweep = biot_sweep({"method": "grid", "space": {"w_u": [1, 2, 3]}}, *stages, seeds=2)
    run_synthetic(sweep, tmp_path, lambda config, seed, _: config["w_u"] * (10 if seed > 1 else 1))
    best = pinnsweep.table("tiny", store=tmp_path)
    assert best[["w_u", "seeds", "l2_mean"]].to_numpy().tolist() == [[1, 4, 10], [2, 3, 20], [3, 2, 3]]


def test_a_later_stage_that_finishes_pruned_runs_sways_no_earlier_choice(tmp_path):
    space = {"w_u": [1, 2, 3]}
    stages = (
        {"method": "halving", "space": space},
        {"method": "replicate", "seeds": 1},
        {"method": "grid", "space": space},
    )

    def late_bloomer(config, seed, epoch):
        return config["w_u"] if epoch < 20 else 1 / config["w_u"]

    run_synthetic(biot_sweep(*stages), tmp_path, late_bloomer)
    assert run_synthetic(biot_sweep(*stages), tmp_path, late_bloomer).jobs == []


def test_bayes_follows_a_stage_that_left_its_setting_at_auto(tmp_path):
    search = {"method": "bayes", "calls": 2, "sampler": "tpe", "space": {"w_u": {"log": [0.1, 10]}}}
    sweep = biot_sweep({"method": "grid", "space": {"lr": [1e-3]}}, search)
    run_inline(sweep, tmp_path, {"scaling": "auto"})
    assert len(runs(tmp_path, "tiny")) == 3


@pytest.mark.parametrize("method", ["grid", "replicate", "polish"])
def test_a_long_chain_of_stages_loads(method):
    stages = [{"name": "s0", "method": "grid", "space": {"const.a": [1, 2]}}]
    for index in range(1, 60):
        own = {"from": f"s{index - 1}", "space": {"lr": [1, 2]}} if method == "grid" else {}
        stages.append({"name": f"s{index}", "method": method, **own})
    assert load_sweep(biot_sweep(*stages)).record().stages[-1].runs == {"grid": 4, "replicate": 20, "polish": 2}[method]
