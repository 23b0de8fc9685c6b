import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from pinnsweep.processes import QUIET_MLFLOW

os.environ.update(QUIET_MLFLOW)  # the tests read MLflow's database with its own client
os.environ.pop("MLFLOW_TRACKING_URI", None)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_remembered_verdicts(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("verdicts")
    monkeypatch.setattr("pinnsweep.executors.verdicts.verdict_folder", lambda: folder)
