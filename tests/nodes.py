"""A real Ray cluster on this machine, held by a process of its own. Its head has no CPU to train on."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from pinnsweep.scheduling.ray.pool import private_ray_environment


class Nodes:
    def __init__(self, process, environment):
        self._process, self.environment = process, environment
        self.folder = Path(environment["RAY_TMPDIR"])
        self.address = self._answer()

    def add(self, **resources):
        """Returns the process id of the node's raylet."""
        print(json.dumps(resources), file=self._process.stdin, flush=True)
        return int(self._answer())

    def is_asked_for_a_node(self):
        print("demands", file=self._process.stdin, flush=True)
        return int(self._answer()) > 0

    def kill(self, raylet):
        kill_tree(psutil.Process(raylet))

    def _answer(self):
        return next(line for line in self._process.stdout if line.startswith("answer ")).split()[1]


def kill_tree(root):
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            process.kill()


@contextlib.contextmanager
def ray_cluster(prefix=()):
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        environment = private_ray_environment(Path(folder)) | {"RAY_TMPDIR": folder}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [*prefix, sys.executable, "-P", __file__]
        with psutil.Popen(command, env=os.environ | environment | {"TMPDIR": folder}, cwd=folder, **pipes) as process:
            try:
                yield Nodes(process, environment)
            finally:
                kill_tree(process)


if __name__ == "__main__":
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    print("answer", cluster.address, flush=True)
    for request in sys.stdin:
        if request.strip() == "demands":
            print(
                "answer", len(get_cluster_status(cluster.address).resource_demands.placement_group_demand), flush=True
            )
            continue
        node = cluster.add_node(**json.loads(request))
        print("answer", node.all_processes["raylet"][0].process.pid, flush=True)
