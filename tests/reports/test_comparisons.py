import math

import numpy as np
import pytest
from helpers import biot_sweep
from synthetic import run_synthetic

import pinnsweep


def compared(store, error, seeds=3, **second):
    variants = {"plain": {}, "scaled": {"w_u": 2, **second}}
    run_synthetic(biot_sweep({"method": "compare", "variants": variants}, seeds=seeds), store, error)


def table(store, kind, **options):
    return pinnsweep.table("tiny", kind, metrics=["l2"], store=store, **options)


def test_improvement_of_the_mean_and_the_deviation(tmp_path):
    values = {1: [2, 4, 6], 2: [0.5, 1, 1.5]}
    compared(tmp_path, lambda config, seed, epoch: values[config["w_u"]][seed] if epoch else 9)
    start, _, end = table(tmp_path, "improvement").to_dict("records")
    assert (start["epoch"], start["improvement"]) == (0, 0)
    expected = {"variant": "scaled", "baseline": "plain", "epoch": 20, "seeds": 3, "failed": 0}
    expected |= {"baseline_mean": 4, "baseline_std": 2, "mean": 1, "std": 0.5, "improvement": 75, "std_improvement": 75}
    assert {name: end[name] for name in expected} == expected
    assert (end["ci_low"], end["ci_high"]) == pytest.approx((75, 75))  # every pair of seeds shows the same gain


def test_the_interval_is_that_of_the_delta_method(tmp_path):
    noise = np.random.default_rng(0).normal(size=(3, 400))
    compared(tmp_path, lambda config, seed, _: (1 + 0.2 * noise[int(config["w_u"]), seed]) / config["w_u"], seeds=400)
    row = table(tmp_path, "improvement").iloc[-1]
    assert row.ci_low < 50 < row.ci_high
    assert row.ci_high - row.ci_low == pytest.approx(2 * 1.96 * 50 * 0.2 * math.sqrt(2 / 400), rel=0.12)


def test_lost_seeds_are_counted_and_longer_training_is_compared_at_its_end(tmp_path):
    compared(
        tmp_path, lambda config, seed, epoch: math.nan if (config["w_u"], seed) == (2, 1) else 100 - epoch, epochs=60
    )
    row = table(tmp_path, "improvement").iloc[-1]
    assert (row.epoch, row.improvement, row.seeds, row.failed, row.baseline_failed) == (60, 50, 2, 1, 0)


def test_thresholds_follow_the_mean_and_say_never(tmp_path):
    means = {1: {0: 1.0, 10: 0.5, 20: 0.3}, 2: {0: 1.0, 10: 0.08, 20: 0.12}}
    compared(tmp_path, lambda config, seed, epoch: means[config["w_u"]][epoch] * (0.5, 1, 1.5)[seed])
    given = table(tmp_path, "thresholds", below=[2, 0.5, 0.1, 0.05])
    assert list(given[given.variant == "plain"].epoch) == [0, 20, "never", "never"]
    assert list(given[given.variant == "scaled"].epoch) == [0, 10, 10, "never"]
    assert list(table(tmp_path, "thresholds").threshold.unique()) == [0.75, 0.5, 0.25, 0.1, 0.075]


def test_improvement_needs_variants(tmp_path):
    run_synthetic(biot_sweep(), tmp_path, lambda *_: 1)
    with pytest.raises(pinnsweep.InputError, match="needs a `compare` stage"):
        table(tmp_path, "improvement")
