import psutil
import pytest
from faults import assert_same_histories, running, wait_until, write_project
from helpers import cli, run_inline
from nodes import ray_cluster


@pytest.fixture(scope="module")
def nodes():
    with ray_cluster() as cluster:
        yield cluster


def test_a_sweep_outlives_its_only_node_and_uses_one_that_joins_later(nodes, tmp_path):
    project = tmp_path / "project"  # not the working folder, which Ray lets its workers import from
    write_project(project, epochs=3000)
    (project / "only-on-the-driver").touch()
    with running("project/ode.yaml", "--address", nodes.address, cwd=tmp_path, **nodes.environment) as sweep:
        sweep.wait_for(nodes.is_asked_for_a_node)  # as an autoscaler would be, since the cluster has no worker
        first = nodes.add(num_cpus=1)
        sweep.wait_for_training()
        (shipped,) = nodes.folder.glob("pinnsweep-*")
        assert (shipped.stat().st_mode & 0o777, len(list(nodes.folder.rglob("start.txt")))) == (0o700, 1)
        assert not any("Mailbox" in " ".join(each.cmdline()) for each in psutil.Process(first).children())
        nodes.kill(first)
        nodes.add(num_cpus=1, num_gpus=1)
        assert sweep.process.wait(200) == 0, sweep.output
    assert "a worker was lost" in sweep.output
    wait_until(lambda: not list(nodes.folder.rglob("start.txt")), 30)
    (project / "only-on-the-driver").unlink()
    run_inline(project / "ode.yaml", tmp_path / "local")
    assert_same_histories(tmp_path / "mlruns", tmp_path / "local")


def test_another_version_on_a_node_is_refused(nodes, tmp_path):
    write_project(tmp_path, epochs=10)
    (tmp_path / "site/pinnsweep-99.dist-info").mkdir(parents=True)
    (tmp_path / "site/pinnsweep-99.dist-info/METADATA").write_text("Name: pinnsweep\nVersion: 99\n")
    nodes.add(num_cpus=1)
    result = cli("run", "ode.yaml", "--address", nodes.address, cwd=tmp_path, PYTHONPATH="site", **nodes.environment)
    assert result.returncode == 1
    assert "pinnsweep is 99 here, but " in result.stderr
