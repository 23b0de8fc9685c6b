"""Ledgers with made-up histories, for which the right tables are known."""

import numpy as np
from helpers import InlinePool, run_inline

from pinnsweep.losses.metrics import metric_names
from pinnsweep.scheduling.messages import Report
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store
from pinnsweep.training.pack import Progress, Segment


def run_synthetic(sweep, store, error):
    """Every metric of a run at an epoch is `error(config, seed, epoch)`; NaN makes the run diverge."""
    names = metric_names(load_sweep(sweep, store=Store(store)).formulation)

    def segment(run, start, stop):
        every = run.config["log_every"]
        epochs = sorted({*range(start // every * every + every * bool(start), stop, every), stop})
        values = np.array([error(run.config, run.seed, epoch) for epoch in epochs], float)
        outcome = "diverged" if np.isnan(values[-1]) else "finished" if stop == run.config["epochs"] else "paused"
        return Segment(
            run, start, stop, outcome, "", epochs, dict.fromkeys(names, values), np.zeros(1), {"mean": np.zeros(1)}
        )

    class Synthetic(InlinePool):
        def submit(self, job):
            self.jobs.append(job)
            segments = [segment(run, job.pack.start, job.pack.stop) for run in job.pack.runs]
            self.events.append(Report(job.number, Progress(1.0, segments, {}, True)))

    return run_inline(sweep, store, pool_class=Synthetic)
