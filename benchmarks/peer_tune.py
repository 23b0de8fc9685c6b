"""Stock Ray Tune with OptunaSearch and MLflowLoggerCallback, on trials that train nothing."""

import time

import ray
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch

from benchmarks.shapes import SCORINGS


def throughput(folder, trials, metrics):
    """Runs a second, from the first trial's start: its start-up is not held against it."""

    def trial(config):
        for epoch in range(SCORINGS):
            tune.report({f"metric_{index}": config["w"] / (epoch + 1) for index in range(metrics)})

    class Clock(tune.Callback):
        started = None

        def on_trial_start(self, *args, **info):
            self.started = self.started or time.perf_counter()

    clock, logger = Clock(), MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
    ray.init("local", include_dashboard=False, _temp_dir=folder)
    search = tune.TuneConfig(
        "min", "metric_0", OptunaSearch(), num_samples=trials, reuse_actors=True, max_concurrent_trials=2
    )
    settings = tune.RunConfig(storage_path=folder, callbacks=[clock, logger], verbose=0)
    results = tune.Tuner(
        trial, param_space={"w": tune.loguniform(1e-5, 1e2)}, tune_config=search, run_config=settings
    ).fit()
    elapsed = time.perf_counter() - clock.started
    ray.shutdown()
    assert len(results) == trials and not results.num_errors
    return trials / elapsed
