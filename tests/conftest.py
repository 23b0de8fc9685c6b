import os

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
