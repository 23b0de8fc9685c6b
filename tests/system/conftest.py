import re
from types import SimpleNamespace

import pytest
from helpers import cli, program


def connection_tracer(log):
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    return [
        program("strace"),
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-s",
        "0",
        "-e",
        calls,
        "-e",
        "signal=none",
        "-o",
        str(log),
    ]


def traced_addresses(log):
    return set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text()))


@pytest.fixture(scope="session")
def tracing():
    return SimpleNamespace(prefix=connection_tracer, addresses=traced_addresses)


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """The README's command, with every address that its processes bind or reach recorded."""
    folder = tmp_path_factory.mktemp("quick start %")
    result = cli("run", "quickstart", cwd=folder, prefix=connection_tracer(folder / "trace"))
    assert result.returncode == 0, result.stderr
    return SimpleNamespace(folder=folder, store=folder / "mlruns", result=result)
