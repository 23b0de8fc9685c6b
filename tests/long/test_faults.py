"""The long trials of docs/reliability.md. Each prints what it measured."""

import contextlib
import os
import random
import signal
import time

import pandas as pd
import pytest
from browser import free_port
from faults import (
    ON_RAY,
    assert_mlflow_matches_ledger,
    assert_same_histories,
    mlflow_server,
    running,
    wait_until,
    write_project,
)
from helpers import cli, mlflow_runs, program, run_inline
from nodes import ray_cluster

import pinnsweep

pytestmark = pytest.mark.long

THREE_METHODS = """
  - {method: grid, space: {lr: {log: [1e-4, 1e-2], num: 8}, weight_start: [1, 3, 10]}}
  - {method: bayes, calls: 24, batch: 4, space: {lr: {log: [1e-4, 1e-2]}, weight_start: {log: [1, 10]}}}
  - {method: halving, calls: 162, space: {lr: {log: [1e-4, 1e-2]}, weight_decay: {log: [0.1, 10]}}}
"""


def segments(folder):
    return len(list(folder.glob("mlruns/sweeps/*/segments/*.parquet")))


def test_twenty_kills_of_the_driver(tmp_path):
    write_project(tmp_path, 3000, THREE_METHODS)
    chance, stages, lingering = random.Random(0), [], []
    while len(stages) < 20:
        before = segments(tmp_path)
        with running("ode.yaml", *ON_RAY, cwd=tmp_path) as sweep:
            if len(stages) % 4:  # every fourth kill lands in the start-up
                sweep.wait_for(lambda before=before: segments(tmp_path) > before)
            time.sleep(chance.uniform(0, 1.5) if len(stages) % 4 else chance.uniform(1.5, 8))
            assert sweep.process.poll() is None
        killed = time.monotonic()
        wait_until(lambda: not sweep.survivors(), 30)
        lingering.append(time.monotonic() - killed)
        stages.append(pinnsweep.status("ode", store=tmp_path / "mlruns").query("state != 'done'").stage.iloc[0])
    assert cli("run", "ode.yaml", cwd=tmp_path).returncode == 0
    assert set(stages) == {"grid", "bayes", "halving"}
    runs, points = assert_mlflow_matches_ledger(tmp_path / "mlruns")
    run_inline(tmp_path / "ode.yaml", tmp_path / "calm")
    assert_same_histories(tmp_path / "mlruns", tmp_path / "calm")
    print(f"\nkills by stage {pd.Series(stages).value_counts().to_dict()}; {runs} runs, {points} points;", end=" ")
    print(f"processes outlived the driver by at most {max(lingering):.1f} s")


def test_twenty_kills_while_a_store_is_new(tmp_path):
    write_project(tmp_path, 1000)
    for trial in range(20):
        with running("ode.yaml", "--store", trial, *ON_RAY[: 2 * (trial % 2)], cwd=tmp_path) as sweep:
            time.sleep(0.4 * (trial + random.Random(trial).random()))
            assert sweep.process.poll() in (None, 0)
        result = cli("run", "ode.yaml", "--store", trial, cwd=tmp_path)
        assert (result.returncode, "MLflow" in result.stderr.replace("and MLflow up", "")) == (0, False), result.stderr
        assert assert_mlflow_matches_ledger(tmp_path / str(trial))[0] == 6
        assert len(mlflow_runs(tmp_path / str(trial), "ode", summary=True)[1]) == 1


def test_two_nodes_without_the_drivers_disk_and_one_is_killed(tmp_path):
    write_project(tmp_path, 20_000, seeds=4)
    hide = [program("unshare"), "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path]
    with ray_cluster(hide) as nodes:
        doomed, _ = nodes.add(num_cpus=1), nodes.add(num_cpus=1)
        with running("ode.yaml", "--address", nodes.address, cwd=tmp_path, **nodes.environment) as sweep:
            sweep.wait_for(lambda: segments(tmp_path))
            nodes.kill(doomed)
            assert sweep.process.wait(300) == 0, sweep.output
    assert "a worker was lost" in sweep.output
    assert cli("run", "ode.yaml", "--store", "local", cwd=tmp_path).returncode == 0
    assert_same_histories(tmp_path / "mlruns", tmp_path / "local")


def test_a_cluster_that_cannot_serve_is_an_error(tmp_path):
    write_project(tmp_path, 10)
    with ray_cluster() as nodes:
        nodes.add(num_cpus=1)
        for message, address, *options in (
            ("has no GPU", nodes.address, "--gpus", 1),
            ("Ray cluster", f"127.0.0.1:{free_port()}"),
        ):
            started = time.monotonic()
            result = cli("run", "ode.yaml", "--address", address, *options, cwd=tmp_path, **nodes.environment)
            print(f"\n{result.stderr.splitlines()[-1]} after {time.monotonic() - started:.0f} s")
            assert (result.returncode, message in result.stderr) == (1, True)


def test_an_mlflow_server_that_stops_and_returns(tmp_path):
    from mlflow import MlflowClient

    write_project(tmp_path, 4000, seeds=80)
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    with contextlib.ExitStack() as server:
        server.enter_context(mlflow_server(tmp_path / "server", port))
        with running("ode.yaml", "--tracking-uri", uri, cwd=tmp_path) as sweep:
            sweep.wait_for(lambda: segments(tmp_path) and MlflowClient(uri).search_runs(["1"]))
            server.close()
            before = segments(tmp_path)
            sweep.wait_for(lambda: segments(tmp_path) > before + 1)
            server.enter_context(mlflow_server(tmp_path / "server", port))
            assert sweep.process.wait(300) == 0
        if "MLflow is behind" in sweep.output:  # the training ended before the server was back
            assert "0 trained now" in cli("run", "ode.yaml", "--tracking-uri", uri, cwd=tmp_path).stderr
    print("\nruns and points:", assert_mlflow_matches_ledger(tmp_path / "mlruns", tmp_path / "server/mlflow.db"))


def test_a_full_disk(tmp_path):
    write_project(tmp_path, 100, seeds=100)
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=300k none small && "$@"; status=$?; cp -r small mlruns; exit $status'
    prefix = [program("unshare"), "-rm", "sh", "-c", script, "sh"]
    result = cli("run", "ode.yaml", "--store", "small", cwd=tmp_path, prefix=prefix)
    print("\n" + result.stderr.splitlines()[-1])
    assert (result.returncode, "No space left" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert cli("run", "ode.yaml", cwd=tmp_path).returncode == 0
    assert assert_mlflow_matches_ledger(tmp_path / "mlruns")[0] == 300


def test_a_truncated_file_and_two_sweeps_in_one_store(tmp_path):
    write_project(tmp_path, 1000, seeds=4)
    with (
        running("ode.yaml", *ON_RAY, cwd=tmp_path) as first,
        running("ode.yaml", "--set", "name=twin", cwd=tmp_path) as second,
    ):
        first.wait_for_training()
        assert "already running" in cli("run", "ode.yaml", cwd=tmp_path).stderr
        assert (first.process.wait(200), second.process.wait(200)) == (0, 0)
    assert assert_mlflow_matches_ledger(tmp_path / "mlruns", name="twin")[0] == 12
    os.truncate(tmp_path / "mlruns/sweeps/ode/segments/00000001.parquet", 1000)
    assert "00000001.parquet is damaged" in cli("run", "ode.yaml", cwd=tmp_path).stderr
    assert assert_mlflow_matches_ledger(tmp_path / "mlruns")[0] == 12


def test_stopping_a_very_long_run(tmp_path):
    def epoch():
        return pinnsweep.table("ode", "runs", store=tmp_path / "mlruns").epoch.max()

    write_project(tmp_path, 10**8, "[{method: grid, space: {lr: [1e-3]}}]", seeds=1)
    started = time.monotonic()
    assert "The time limit came first" in cli("run", "ode.yaml", "--time-limit", "30s", cwd=tmp_path).stderr
    print(f"\n--time-limit 30s ended after {time.monotonic() - started:.0f} s, at epoch {epoch()}")
    for stop in (signal.SIGTERM, signal.SIGINT):
        before = epoch()
        with running("ode.yaml", *ON_RAY, cwd=tmp_path) as sweep:
            sweep.wait_for_training()
            if stop == signal.SIGINT:
                started, saved = time.monotonic(), segments(tmp_path)
                sweep.wait_for(lambda saved=saved: segments(tmp_path) > saved)
                print(f"a checkpoint came after {time.monotonic() - started:.0f} s")
            time.sleep(3)
            started = time.monotonic()
            sweep.process.send_signal(stop)
            assert (sweep.process.wait(30), "to go on" in sweep.output) == (1, True)
        print(f"{stop.name} ended it in {time.monotonic() - started:.1f} s")
    assert epoch() > before > 0
