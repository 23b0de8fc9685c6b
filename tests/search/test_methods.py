"""Each method on made-up error surfaces."""

import math

import numpy as np
import pytest
from helpers import TINY_BIOT, biot_sweep, run_inline
from synthetic import run_synthetic

import pinnsweep
from pinnsweep.search.samplers import SAMPLERS
from pinnsweep.store.folder import Store

WIDE = {"w_u": {"log": [1e-4, 1e2]}, "b_u": {"linear": [-1, 1]}}
MIXED = WIDE | {"w_p": {"log": [-10, -0.1]}, "width": {"log": [2, 64]}, "activation": ["tanh", "sin"]}


def bowl(config, seed=0, epoch=0):
    if config["w_u"] > 10:
        return math.nan
    return 0.01 + (math.log10(config["w_u"]) + 2) ** 2 + 4 * (config["b_u"] - 0.3) ** 2


def table(store, kind="best", name="tiny", **options):
    return pinnsweep.table(name, kind, store=store, **options)


def rounds(store, stage):
    return Store(store).read("tiny").plan.rounds[stage]


def test_bayes_finds_the_bottom_of_a_bowl_despite_diverged_runs(tmp_path):
    run_synthetic(
        biot_sweep(*({"method": each, "calls": 32, "space": WIDE} for each in ("bayes", "random"))), tmp_path, bowl
    )
    bayes, random = (table(tmp_path, stage=each) for each in ("bayes", "random"))
    assert bayes.l2_mean[0] < min(0.05, random.l2_mean[0])
    assert bayes.failed.sum() > 0


@pytest.mark.parametrize("sampler", ["gp", "tpe", "skopt"])
def test_every_sampler_handles_every_kind_of_dimension(tmp_path, sampler):
    warm = {"method": "random", "calls": 12, "space": MIXED}
    stage = {"method": "bayes", "calls": 2, "sampler": sampler, "space": MIXED}
    run_synthetic(biot_sweep(warm, stage), tmp_path, bowl)
    configs = [request.run.config for request in rounds(tmp_path, "bayes")[0]]
    assert len(configs) == 2
    for config in configs:
        assert (type(config["width"]), type(config["w_u"]), type(config["activation"])) == (int, float, str)
        assert 2 <= config["width"] <= 64 and -10 <= config["w_p"] <= -0.1 and -1 <= config["b_u"] <= 1


def test_bayes_learns_from_the_log_of_comparable_earlier_means(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setitem(SAMPLERS, "gp", lambda *arguments: calls.append(arguments) or [])
    warm = {"method": "grid", "seeds": 2, "space": {"w_u": [1e-9, 1, 2, 50], "lr": [1e-3, 0.5]}}
    stage = {"method": "bayes", "calls": 300, "space": {"w_u": WIDE["w_u"]}}
    run_synthetic(
        biot_sweep(warm, stage), tmp_path, lambda c, seed, _: math.nan if c["w_u"] == 50 else c["w_u"] + 2 * seed
    )
    assert calls[0][1] == [((1,), math.log(2)), ((2,), math.log(3)), ((50,), math.log(3))]
    assert [len(batch) for batch in rounds(tmp_path, "bayes")] == [32] * 9 + [12]


def test_more_calls_continue_a_search(tmp_path):
    def sweep(calls, **keys):
        return biot_sweep({"method": "bayes", "calls": calls, "sampler": "tpe", "space": WIDE}, **keys)

    assert run_synthetic(sweep(10), tmp_path, bowl).run_steps == 10 * 20
    assert run_synthetic(sweep(50), tmp_path, bowl).run_steps == 40 * 20
    assert run_synthetic(sweep(50, seeds=2), tmp_path, bowl).run_steps == 50 * 20
    assert len(table(tmp_path)) == 50


def test_bayes_stops_when_a_space_runs_out_and_searches_each_case(tmp_path):
    space = {"layers": {"linear": [1, 3]}, "const.a": [1, 2]}
    run_synthetic(biot_sweep({"method": "bayes", "calls": 20, "space": space}), tmp_path, lambda c, *_: c["layers"])
    assert table(tmp_path)[["const.a", "layers"]].to_numpy().tolist() == [[a, n] for a in (1, 2) for n in (1, 2, 3)]


def test_replicates_use_fresh_seeds_and_overrule_a_lucky_one(tmp_path):
    search = {"method": "grid", "space": {"w_u": [1, 2, 3]}}
    lucky = {1: 0.01, 2: 0.02, 3: 0.03}
    sweep = biot_sweep(search, {"method": "replicate", "top": 2, "seeds": 4})
    run_synthetic(sweep, tmp_path, lambda config, seed, _: lucky[config["w_u"]] if seed == 0 else 1 / config["w_u"])
    assert table(tmp_path)[["w_u", "seeds", "l2_mean"]].to_numpy().tolist() == [[2, 4, 0.5], [1, 4, 1], [3, 1, 0.03]]
    assert len(table(tmp_path, "runs")) == 11


def test_a_winner_carries_over_to_a_stage_and_to_another_problem(tmp_path):
    search = {"method": "grid", "settings": {"epochs": 10}, "space": {"w_u": [1, 1e-2], "b_u": [0, 0.3]}}
    later = {"method": "grid", "name": "rates", "from": "grid", "space": {"lr": [1, 2]}}
    run_synthetic(biot_sweep(search, later), tmp_path, lambda config, *_: bowl(config) / (1 + config["lr"]))
    for request in rounds(tmp_path, "rates")[0]:
        assert [request.run.config[name] for name in ("w_u", "b_u", "epochs")] == [1e-2, 0.3, 20]
    pool = run_synthetic({"name": "moved", "problem": "tpm", "from": "tiny", "settings": TINY_BIOT}, tmp_path, bowl)
    assert [pool.jobs[0].pack.runs[0].config[name] for name in ("w_u", "b_u", "lr")] == [1e-2, 0.3, 2]


def test_halving_continues_survivors_and_never_ranks_the_pruned_first(tmp_path):
    stage = {"method": "halving", "settings": {"epochs": 270}, "space": {"w_u": list(range(1, 28))}}
    # The error rises with training, so the pruned runs have the lowest values.
    pool = run_synthetic(biot_sweep(stage, seeds=2), tmp_path, lambda config, seed, epoch: config["w_u"] + seed + epoch)
    assert pool.run_steps == 2 * (27 * 10 + 9 * 20 + 3 * 60 + 180)
    assert all((job.pack.state is not None) == (job.pack.start > 0) for job in pool.jobs)
    best, runs = table(tmp_path), table(tmp_path, "runs")
    assert list(best.w_u) == list(range(1, 28))
    assert list(best.status) == ["finished"] + ["pruned"] * 26
    assert list(runs.status[:3]) == ["finished", "finished", "pruned"]
    assert (runs.groupby("w_u").epoch.nunique() == 1).all()
    history = table(tmp_path, "history")
    assert list(history[(history.w_u == 5) & (history.seed == 0)].epoch) == [0, 10, 20, 30]


def test_a_widened_halving_compares_old_and_new_runs_at_the_same_epoch(tmp_path):
    def sweep(count):
        settings = {"epochs": 270, "log_every": 500}
        return biot_sweep({"method": "halving", "settings": settings, "space": {"w_u": list(range(1, count + 1))}})

    def error(config, seed, epoch):
        return 1000 if epoch == 0 else config["w_u"] / epoch

    for store, counts in (("widened", (9, 27)), ("fresh", (27,))):
        for count in counts:
            run_synthetic(sweep(count), tmp_path / store, error)
    assert rounds(tmp_path / "widened", "halving") == rounds(tmp_path / "fresh", "halving")
    assert run_synthetic(sweep(27), tmp_path / "widened", error).jobs == []


def test_a_widened_space_is_searched_anew(tmp_path):
    for high in (1e-3, 1):
        stage = {"method": "bayes", "calls": 8, "sampler": "tpe", "space": {"w_u": {"log": [1e-4, high]}}}
        assert run_synthetic(biot_sweep(stage), tmp_path, bowl).run_steps == 8 * 20


def test_a_replicated_config_keeps_its_place_with_a_lost_seed_and_a_later_stage(tmp_path):
    def error(config, seed, epoch):
        return math.nan if seed == 1_000_002 else config["w_u"] / (1 if seed else 10)

    later = {"method": "grid", "name": "again", "space": {"w_u": [1]}}
    run_synthetic(
        biot_sweep({"method": "grid", "space": {"w_u": [1, 2]}}, {"method": "replicate", "seeds": 3}, later),
        tmp_path,
        error,
    )
    assert table(tmp_path)[["w_u", "seeds", "failed", "l2_mean"]].to_numpy().tolist() == [[1, 3, 1, 1], [2, 1, 0, 0.2]]


def test_a_halving_survivor_is_the_run_that_a_grid_would_train(tmp_path):

    space = {"lr": [1e-4, 1e-3, 1e-2]}
    run_inline(biot_sweep({"method": "halving", "space": space}), tmp_path / "halved")
    run_inline(biot_sweep({"method": "grid", "space": space}), tmp_path / "full")
    winner, full = table(tmp_path / "halved", "runs").iloc[0], table(tmp_path / "full", "runs").set_index("run")
    assert winner.l2 == full.l2[winner.run]
    assert run_inline(biot_sweep({"method": "grid", "space": space}), tmp_path / "halved").run_steps == 2 * (20 - 7)
    np.testing.assert_array_equal(table(tmp_path / "halved", "runs").l2, full.l2)


def test_a_dry_run_counts_what_is_missing_and_writes_nothing(tmp_path):
    def sweep(*values):
        return biot_sweep({"method": "grid", "space": {"w_u": values}}, {"method": "replicate", "seeds": 3}, seeds=2)

    fresh = pinnsweep.estimate(sweep(1, 2), store=tmp_path / "new", gpus=0)
    assert fresh[["runs", "stored", "run_steps"]].to_numpy().tolist() == [[4, 0, 80], [3, 0, 60]]
    assert (fresh.seconds > 0).all() and (fresh.megabytes > 0).all()
    assert not (tmp_path / "new").exists()
    run_synthetic(sweep(1, 2), tmp_path, bowl)
    assert list(pinnsweep.estimate(sweep(1, 2), store=tmp_path, gpus=0).run_steps) == [0, 0]
    assert list(pinnsweep.estimate(sweep(1, 2, 3), store=tmp_path, gpus=0).run_steps) == [40, 60]
