import signal

from browser import free_port
from faults import ON_RAY, assert_mlflow_matches_ledger, assert_same_histories, running, wait_until, write_project
from helpers import cli, run_inline


def test_a_sweep_that_is_stopped_and_then_killed_ends_as_an_undisturbed_one(tmp_path):
    write_project(tmp_path, epochs=3000, seeds=4)
    with running("ode.yaml", *ON_RAY, cwd=tmp_path) as sweep:
        sweep.wait_for_training()
        sweep.process.send_signal(signal.SIGTERM)
        assert sweep.process.wait(30) == 1
    assert "run the same command again" in sweep.output
    wait_until(lambda: not sweep.survivors(), 30)
    with running("ode.yaml", *ON_RAY, cwd=tmp_path) as sweep:
        sweep.wait_for(lambda: list(tmp_path.glob("mlruns/sweeps/ode/segments/*.parquet")))
        assert len(sweep.survivors()) > 5
    wait_until(lambda: not sweep.survivors(), 30)
    assert cli("run", "ode.yaml", cwd=tmp_path).returncode == 0
    run_inline(tmp_path / "ode.yaml", tmp_path / "calm")
    assert_same_histories(tmp_path / "mlruns", tmp_path / "calm")
    assert assert_mlflow_matches_ledger(tmp_path / "mlruns")[0] == 12


def test_credentials_are_neither_printed_nor_stored(tmp_path):
    write_project(tmp_path, epochs=10)
    run_inline(tmp_path / "ode.yaml", tmp_path / "mlruns")
    result = cli("run", "ode.yaml", cwd=tmp_path, MLFLOW_TRACKING_URI=f"http://me:hunter2@127.0.0.1:{free_port()}")
    assert result.returncode == 0
    assert "MLflow is behind" in result.stderr
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter2" not in stored + (result.stdout + result.stderr).encode()
