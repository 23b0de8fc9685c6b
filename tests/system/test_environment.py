"""Launchers, limits and signals that the user's machine brings."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from faults import ON_RAY, running, write_project
from helpers import program
from manual import ROOT
from uv import find_uv_bin

import pinnsweep


def test_under_uv_and_on_one_core_there_is_one_worker(tmp_path):
    write_project(tmp_path, epochs=2000)
    core = str(min(os.sched_getaffinity(0)))
    prefix = [
        program("taskset"),
        "-c",
        core,
        find_uv_bin(),
        "run",
        "--offline",
        "--no-project",
        "--python",
        sys.executable,
    ]
    with running("ode.yaml", *ON_RAY, cwd=tmp_path, prefix=prefix) as sweep:
        sweep.wait_for_training()
        (raylet,) = (each for each in sweep.survivors() if each.name() == "raylet")
        assert "CPU,1," in " ".join(raylet.cmdline()) + ","
        assert sweep.process.wait(200) == 0, sweep.output
    assert "6 trained now" in sweep.output


def test_a_command_deep_in_a_library_says_so_and_stops(tmp_path):
    write_project(tmp_path, epochs=10)
    (tmp_path / "physics.py").write_text("import hashlib\nhashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)\n")
    with running("ode.yaml", "--dry-run", cwd=tmp_path) as sweep:
        sweep.wait_for(lambda: sweep.output.count("Timing the sweep") == 2)
        sweep.process.send_signal(signal.SIGTERM)
        assert sweep.process.wait(30) == 1
    assert "stopped" in sweep.output


def test_an_installation_and_a_home_that_cannot_be_written_to(tmp_path):
    package = shutil.copytree(ROOT / "pinnsweep", tmp_path / "pinnsweep", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *package.rglob("*/")]:
        (folder / "__pycache__").touch()  # which stops root too
    (tmp_path / "home").touch()
    environment = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    result = subprocess.run(
        [sys.executable, "-m", "pinnsweep", "check", "quickstart"], cwd=tmp_path, env=environment, capture_output=True
    )
    assert b"no fault found" in result.stdout, result.stderr


def test_a_client_address_gets_advice_that_works(tmp_path):
    with pytest.raises(pinnsweep.InputError, match=r"--address auto.*ray job submit"):
        pinnsweep.run("quickstart", address="ray://127.0.0.1:10001", store=tmp_path)


def test_setup_replaces_a_broken_environment_and_refuses_a_python_without_wheels(tmp_path):
    for name in ("scripts/setup", "pyproject.toml", "constraints.txt", ".python-version"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(sys.executable)
    (tmp_path / ".venv/left-over").touch()
    (tmp_path / "future").write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = 3, 99\n$2"\n'
    )
    (tmp_path / "future").chmod(0o755)

    def setup(python):
        environment = os.environ | {"PYTHON": python, "PIP_NO_INDEX": "1"}
        return subprocess.run([tmp_path / "scripts/setup"], env=environment, capture_output=True, text=True).stderr

    assert "needs CPython 3.14" in setup(str(tmp_path / "future"))
    assert "Installing into" in setup(sys.executable)
    assert [(tmp_path / ".venv" / name).exists() for name in ("left-over", "bin/pip")] == [False, True]
