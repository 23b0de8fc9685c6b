import itertools

import numpy as np
import pytest
from helpers import run_inline, slab_sweep
from scipy import stats

import pinnsweep
from pinnsweep.problems.bundled.slab import solution
from pinnsweep.search.evolution import GeneticAlgorithm, fitness
from pinnsweep.store.folder import Store

PAPER = GeneticAlgorithm()
X = {"left": np.array([0.02, 0.25, 0.48]), "right": np.array([0.52, 0.75, 0.98])}
MEASURED = {region: solution(x, {"left": 0.28, "right": 1.2}, region) for region, x in X.items()}


def exact_misfit(left, right):
    models = {region: solution(x, {"left": left, "right": right}, region) for region, x in X.items()}
    return sum(np.mean((models[region][name] - MEASURED[region][name]) ** 2) for region in X for name in "Tq")


def test_the_fittest_code_is_the_published_one():
    individuals = np.array(list(itertools.product([False, True], repeat=14)))
    misfits = np.array([exact_misfit(*a) for a in 0.02 + 1.98 * PAPER.decode(individuals)])
    ranked = [divmod(index, 128) for index in np.argsort(-fitness(misfits))[:5]]
    assert (ranked[0], ranked[4]) == ((16, 76), (17, 76))
    assert misfits.min() == pytest.approx(8.82e-6, rel=1e-3)


def test_the_roulette_wheel_is_proportional_to_fitness():
    fitnesses = np.tile(fitness(np.array([0, 1, 3, np.nan])), 5000)
    pool = PAPER.reproduce(np.tile(np.arange(4), 5000), fitnesses, np.random.default_rng(0))
    assert stats.chisquare(np.bincount(pool), np.array([4, 2, 1]) / 7 * len(pool)).pvalue > 0.01


def test_crossover_swaps_the_tails_of_a_pair_at_one_uniform_site():
    pool = np.tile([[False] * 14, [True] * 14], (10_000, 1))
    children = PAPER.cross(pool, np.random.default_rng(0))
    assert (children[0::2] == ~children[1::2]).all()
    assert (np.diff(children[0::2].astype(int)) >= 0).all()
    tails = np.bincount(children[0::2].sum(1))
    assert stats.chisquare(tails, 10_000 * np.array([0.4, *[0.6 / 13] * 13])).pvalue > 0.01


def test_mutation_flips_each_bit_on_its_own():
    before = np.random.default_rng(1).random((50_000, 14)) < 0.5
    flips = PAPER.mutate(before, np.random.default_rng(0)) != before
    assert stats.binomtest(flips.sum(), flips.size, 0.01).pvalue > 0.01
    assert stats.chisquare(flips.sum(0)).pvalue > 0.01
    assert stats.binomtest((flips.sum(1) > 1).sum(), len(flips), stats.binom.sf(1, 14, 0.01)).pvalue > 0.01


def test_the_stage_scores_forward_models_by_their_misfit(tmp_path):
    forward = {"width": 8, "sampling": "graded", "finish": "gauss-newton", "finish_steps": 20, "resample": "none"}
    stage = {"method": "genetic", "population": 6, "generations": 2, "bounds": {"a": [0.02, 2]}, "settings": forward}
    pool = run_inline(slab_sweep(stage), tmp_path)
    assert max(len(job.pack.runs) for job in pool.jobs) > 1
    runs = pinnsweep.table("tiny", "runs", store=tmp_path)
    exact = [exact_misfit(*a) for a in zip(runs["a.left"], runs["a.right"])]
    np.testing.assert_allclose(runs.loss_data_T + runs.loss_data_q, exact, rtol=0.05, atol=1e-5)
    codes = (runs["guess.a.left"] - 0.02) / 1.98 * 127
    np.testing.assert_allclose(codes, codes.round(), atol=1e-6)
    offspring = runs.run.isin(
        [each.run.key for batch in Store(tmp_path).read("tiny").plan.rounds["genetic"][1:] for each in batch]
    )
    fittest = runs[offspring].iloc[np.argmin(np.array(exact)[offspring])]
    estimates = pinnsweep.table("tiny", "estimates", store=tmp_path)
    assert list(estimates["mean"]) == [fittest["a.left"], fittest["a.right"]]
    assert estimates.seconds[0] == pytest.approx(runs.seconds.sum())
