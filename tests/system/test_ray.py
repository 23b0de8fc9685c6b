import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import TINY, cli, mlflow_runs

import pinnsweep

PROBLEM = """
import os, sys, time
from pathlib import Path
import numpy as np
from pinnsweep import Problem
from physics import rate

problem = Problem({"t": (0, 1)}, ["y"], {"k": 1.0})

@problem.equation
def decay(y, y_t, k):
    return y_t + rate(k) * y

@problem.data
def y0(t, k):
    is_worker = "ray" in sys.modules
    if k == 13 and is_worker:
        raise ValueError("unlucky")
    if k > 100 and is_worker:  # each worker signs in, and waits for the other
        Path(f"gpu-{os.environ['CUDA_VISIBLE_DEVICES']}-{os.getpid()}").touch()
        deadline = time.time() + 60
        while len(list(Path().glob("gpu-*"))) < 2 and time.time() < deadline:
            time.sleep(0.1)
    return np.ones_like(t)

@problem.condition(t=0)
def start(y, y0):
    return y - y0
"""


def project(folder, space):
    (folder / "physics.py").write_text("def rate(k):\n    return 2 * k\n")
    (folder / "ode.py").write_text(PROBLEM)
    (folder / "ode.yaml").write_text(
        f"problem: ode.py:problem\nsettings: {TINY}\nstages: [{{method: grid, space: {space}}}]"
    )


def test_each_worker_gets_its_own_gpu(tmp_path):
    project(tmp_path, {"const.k": [101, 102]})
    result = cli("run", "ode.yaml", "--gpus", 2, "--cpus", 0, cwd=tmp_path, CUDA_VISIBLE_DEVICES="0,1")
    assert result.returncode == 0, result.stderr
    gpus, processes = zip(*(path.name.split("-")[1:] for path in tmp_path.glob("gpu-*")))
    assert (sorted(gpus), len(set(processes))) == (["0", "1"], 2)
    assert set(re.findall(r"GPU (\d)", result.stderr)) == {"0", "1"}


def test_an_error_in_the_users_code_shows_their_line_once(tmp_path):
    project(tmp_path, {"const.k": [13], "lr": [1, 2, 3, 4]})
    result = cli("run", "ode.yaml", "--address", "local", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.count('raise ValueError("unlucky")') == 1
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("address", [None, "local"])
def test_the_python_api_runs_a_problem_defined_in_place_and_leaves_no_trace(tmp_path, address):
    problem = pinnsweep.Problem({"x": (0, 1)}, ["u"])

    @problem.equation
    def poisson(u_xx, x):
        return u_xx + torch.pi**2 * torch.sin(torch.pi * x)

    @problem.condition(x=[0, 1])
    def ends(u):
        return u

    @problem.exact
    def exact(x):
        return {"u": np.sin(np.pi * x)}

    environment, children = dict(os.environ), psutil.Process().children()
    stage = {"method": "grid", "space": {"w_u": [1, 1e30]}}
    sweep = {"name": "poisson", "problem": problem, "settings": {"epochs": 1500, "scaling": "none"}, "stages": [stage]}
    summary = pinnsweep.run(sweep, store=tmp_path, address=address, progress=False)
    assert summary.statuses == {"finished": 1, "diverged": 1}
    assert summary.model(x=0.5)["u"] == pytest.approx(1, abs=1e-2)
    assert (dict(os.environ), psutil.Process().children()) == (environment, children)
    diverged = next(run for run in mlflow_runs(tmp_path, "poisson")[1] if run.data.tags["status"] == "diverged")
    assert diverged.info.status == "FAILED"
    assert math.isnan(diverged.data.metrics["loss"])


def test_a_wheel_works_outside_the_checkout(tmp_path):
    root, pip = Path(__file__).parents[2], [sys.executable, "-m", "pip", "--quiet"]
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, root]
    subprocess.run(build, check=True, capture_output=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    result = cli(
        "run",
        "quickstart",
        "--set",
        "epochs=2",
        "--set",
        "seeds=1",
        "--address",
        "local",
        cwd=tmp_path,
        PYTHONPATH="site",
    )
    assert "33 trained now" in result.stderr, result.stderr
    assert list(tmp_path.glob("site/pinnsweep/executors/numba/__pycache__/kernels.train*"))
