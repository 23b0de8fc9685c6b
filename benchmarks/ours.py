"""pinnsweep's engine, with nothing around it."""

import statistics
import time

import numpy as np

from benchmarks.shapes import EPOCHS, PAPER, Shape, find, unscaled_trainer
from benchmarks.timing import seconds_per_call, with_scoring
from pinnsweep.training.descent import Descent
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer


def rate(name, device, runs=None, dtype="float32", budget=1.0):
    """Seconds per run-step, scoring included, as a mean over the shape's packs."""
    shape = find(name)
    formulation = shape.formulation()
    trainer, rates = unscaled_trainer(formulation, device), []
    for pack in shape.packs(formulation, runs, dtype=dtype):
        whole = Pack(pack, 0, EPOCHS)
        training = Descent(trainer.maker, whole, device, trainer.journal(whole))

        def steps(count, training=training, runs=len(pack)):  # noqa: B008
            training.optimiser.advance(training.executor, 0, count, np.ones(runs, bool))

        def scorings(count, training=training):
            for _ in range(count):
                training.measure()

        rates.append(with_scoring(seconds_per_call(steps, budget), seconds_per_call(scorings, 0.1)) / len(pack))
    return {"seconds": statistics.mean(rates), "executor": training.executor.name}


def step_times(name, variants):
    """Seconds for an epoch with each of some settings: the least of turns that alternate, without any scoring."""
    shape = find(name)
    formulation, times = shape.formulation(), {}
    trainer = unscaled_trainer(formulation, "cpu")
    packs = {label: Pack(*shape.packs(formulation, **settings), 0, EPOCHS) for label, settings in variants.items()}
    descents = {label: Descent(trainer.maker, pack, "cpu", trainer.journal(pack)) for label, pack in packs.items()}
    for label, descent in [*descents.items()] * 6:
        started = time.perf_counter()
        descent.train_until(descent.epoch + 600)
        times[label] = min(times.get(label, np.inf), (time.perf_counter() - started) / 600)
    return times


def final_errors(problem, device, dtype, seeds):
    """The mean final error with the paper's settings, and its standard error."""
    shape = PAPER if problem == "biot" else Shape(problem, PAPER.layers, PAPER.widths, PAPER.points, 1)
    formulation = shape.formulation()
    affine = dict.fromkeys(["w_u", "w_p", "b_u", "b_p"], 1e-2) if problem == "biot" else {}
    (runs,), started = shape.packs(formulation, seeds, dtype=dtype, **affine), time.perf_counter()
    segments = Trainer(formulation, device).segments(Pack(runs, 0, EPOCHS))
    errors = [segment.history["l2_stacked"][-1] for segment in segments if segment.outcome != "paused"]
    return [statistics.mean(errors), statistics.stdev(errors) / seeds**0.5, time.perf_counter() - started]
