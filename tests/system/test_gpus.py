"""Real Ray, with GPUs that are only declared to it."""

import getpass
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import cli

import pinnsweep
from pinnsweep.api.doctor import Checkup
from pinnsweep.training.checkup import Finding

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these stand in for a GPU")

PROBLEM = """
import os, sys, time, traceback
from pathlib import Path
import numpy as np
from pinnsweep import Problem

problem = Problem({"t": (0, 1)}, ["y"], {"crashes": 0.0})

@problem.equation
def decay(y, y_t):
    return y_t + y

@problem.data
def y0(t, crashes):
    if "ray" in sys.modules:
        kind = "gpu" if sys.modules["ray"].get_gpu_ids() else "cpu"
        task = "finish" if any(each.filename.endswith("finishing.py") for each in traceback.extract_stack()) else "adam"
        Path(f"{task}-{kind}-{os.getpid()}").touch()
        deadline = time.time() + 20
        while task == "finish" and len(list(Path().glob("finish-*"))) < 2 and time.time() < deadline:
            time.sleep(0.1)
        if crashes and len(list(Path().glob("adam-*"))) == 1:
            from pinnsweep.executors.base import KernelCrash
            from pinnsweep.training.descent import Descent

            def poisoned(*_):
                raise KernelCrash("the kernel is set aside")
            Descent.advance = poisoned
    return np.ones_like(t)

@problem.condition(t=0)
def start(y, y0):
    return y - y0
"""


def run(folder, sweep, *arguments, **environment):
    (folder / "ode.py").write_text(PROBLEM)
    (folder / "ode.yaml").write_text(f"problem: ode.py:problem\n{sweep}")
    result = cli("run", "ode.yaml", *arguments, cwd=folder, **environment)
    assert result.returncode == 0, result.stderr
    assert set(pinnsweep.table("ode", "runs", store=folder / "mlruns").status) == {"finished"}
    return result.stderr, sorted(path.name.rpartition("-")[0] for path in folder.glob("*-?pu-*"))


def test_the_finishes_of_a_gpus_pack_run_on_both_cores(tmp_path):
    settings = "{epochs: 500, points_decay: 4000, width: 32, finish: lbfgs, finish_steps: 2}"
    output, tasks = run(tmp_path, f"seeds: 6\nsettings: {settings}", "--gpus", 1, "--cpus", 2, CUDA_VISIBLE_DEVICES="0")
    assert "adam-gpu" in tasks
    assert [task for task in tasks if task.startswith("finish")] == ["finish-cpu"] * 2
    assert output.count("CPU in place of GPU 0") == 1


def test_a_poisoned_worker_is_replaced_and_loses_no_run(tmp_path):
    sweep = "seeds: 2\nsettings: {epochs: 20, finish: none, const.crashes: 1}"
    output, tasks = run(tmp_path, sweep, "--gpus", 1, "--cpus", 0, CUDA_VISIBLE_DEVICES="0")
    assert tasks == ["adam-gpu"] * 2
    assert re.findall(".*trying its runs again", output) == ["the kernel is set aside; trying its runs again"]


def test_a_gpu_that_is_listed_but_unusable_leaves_the_work_to_all_cores(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import sys\n"
        "if 'pinnsweep.scheduling.ray.process' in sys.orig_argv:\n"
        "    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Listed\n"
        "    Listed.get_current_node_num_accelerators = staticmethod(lambda: 1)\n"
    )
    sweep = "seeds: 2\nsettings: {epochs: 20, finish: lbfgs, finish_steps: 2}"
    output, tasks = run(tmp_path, sweep, "--address", "local", "--cpus", 2, PYTHONPATH=str(tmp_path / "site"))
    assert tasks == ["adam-cpu"] * 2 + ["finish-cpu"] * 2
    assert len(re.findall(r"GPU 0 is not used: .*pytorch\.org", output)) == 1


def test_doctor_checks_the_machine_and_tells_no_one(tmp_path, tracing):
    prefix = tracing.prefix(trace := tmp_path / "trace")
    result = cli("doctor", cwd=tmp_path, prefix=prefix, MLFLOW_TRACKING_URI="http://127.0.0.1:9")
    assert result.returncode == 0, result.stdout + result.stderr
    for line in ("torch 2", "numba on cpu +errors", "torch on cpu +errors", r"\d µs \(numba", "2 of 2 runs finished"):
        assert re.search(line, result.stdout)
    assert not re.search(rf"/\w+/|\b({getpass.getuser()}|{platform.node()})\b", result.stdout)
    assert all("127.0.0.1" in each or each == "::1" for each in tracing.addresses(trace))
    assert "htons(9)" not in trace.read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_doctor_runs_without_ray_and_mlflow_and_fails_on_a_wrong_kernel():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "optuna", "ruamel"]))
from pinnsweep.executors.numba.numba_executor import NumbaExecutor
gradient = NumbaExecutor.gradient
NumbaExecutor.gradient = lambda self: 1.001 * gradient(self)
from pinnsweep.cli import main
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "doctor"], capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert "biot 1e-03 (WRONG gradients)" in result.stdout
    assert "not tried, for want of ray and mlflow" in result.stdout


def test_doctor_leaves_out_folders():
    message = f"no {Path('/home/some one/env/Python.h')}; see https://pytorch.org/get-started/locally"
    assert "some one" not in (text := str(Checkup([Finding("triton", message)])))
    assert "Python.h" in text
    assert "https://pytorch.org/get-started/locally" in text
