"""Runs Ray Tune for the driver: a trial for each pack, on every worker that the cluster has."""

import logging
import os
import queue
import threading
import time
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pinnsweep.errors import SweepError
from pinnsweep.executors.devices import survey_gpus
from pinnsweep.scheduling.messages import Failed, Note
from pinnsweep.scheduling.ray.mailbox import Mailbox
from pinnsweep.scheduling.ray.pool import Cluster, Setup
from pinnsweep.scheduling.ray.trainable import PackTrial

_RESOURCES = {"cpu": {"CPU": 1}, "gpu": {"GPU": 1}}
_CENSUS_SECONDS = 2
_MOST_FAILED_STARTS = 5
_WAIT_FOR_GPU_SECONDS, _WAIT_FOR_NODE_SECONDS = 12, 900  # a cloud takes minutes to start one
_OBJECT_STORE_BYTES = 2**30


def serve(setup: Setup, jobs: queue.SimpleQueue[Any], driver: Connection) -> None:
    """Returns only by an exception."""
    _connect(setup, driver)
    driver.send({})  # connected
    # With a soft affinity, Ray puts an actor that needs no resources on a random node, whose loss would end the sweep.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox = ray.remote(Mailbox).options(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here).remote()
    relay = Relay(driver, mailbox, setup.cluster)
    relay.await_workers()
    threading.Thread(target=relay.post, args=(jobs,), daemon=True).start()
    trainable = tune.with_parameters(PackTrial, setup=setup, mailbox=mailbox)
    tune.Tuner(
        tune.with_resources(trainable, lambda config: tune.PlacementGroupFactory([_RESOURCES[config["kind"]]])),
        tune_config=tune.TuneConfig(search_alg=PackSearcher(relay), num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="packs",
            storage_path=str(setup.scratch),
            verbose=0,
            callbacks=[relay],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    raise SweepError("Ray Tune stopped before the sweep was done")


def _connect(setup: Setup, driver: Connection) -> None:
    cluster = setup.cluster
    if cluster.address:
        try:
            ray.init(cluster.address, logging_level=logging.WARNING)
        except Exception as error:
            raise SweepError(f"cannot join the Ray cluster at {cluster.address}: {error}") from error
        _require_same_version(setup.version)
        return
    ray.init(
        "local",
        num_cpus=cluster.cpus,
        num_gpus=_usable_gpus(driver) if cluster.gpus is None else cluster.gpus,
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.WARNING,
        _temp_dir=str(setup.scratch),
    )


def _require_same_version(wanted: str) -> None:
    """Ray has compared its own version and Python's."""

    def installed() -> str:  # travels by value, since the node may lack this package
        from importlib.metadata import distributions

        return next((each.version for each in distributions(name="pinnsweep")), "not installed")

    nodes = [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & node["Resources"].keys()]
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [ray.remote(installed).options(num_cpus=0, scheduling_strategy=each).remote() for each in pinned]
    ready, _ = ray.wait(answers, num_returns=len(answers), timeout=10) if answers else ([], [])
    for node, answer in zip(nodes, answers):
        if answer in ready and (found := ray.get(answer)) != wanted:
            raise SweepError(f"pinnsweep is {wanted} here, but {found} on the node {node['NodeManagerHostname']}")


def _is_growing() -> bool:
    from ray.autoscaler.v2.sdk import get_cluster_status

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


def _usable_gpus(driver: Connection) -> int:
    """Ray would count all that are listed. Any that does not work is hidden from it."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Listed

    visible = Listed.get_current_process_visible_accelerator_ids()
    if visible == [] or not Listed.get_current_node_num_accelerators():
        return 0
    survey = survey_gpus()
    for fault in survey.faults:
        driver.send(Note(fault))
    if survey.faults:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(
            visible[index] if visible else str(index) for index in survey.usable
        )
    return len(survey.usable)


class Relay(tune.Callback):
    """Passes jobs to the mailbox and events to the driver, and keeps count of both."""

    def __init__(self, driver: Connection, mailbox: Any, cluster: Cluster) -> None:
        self._driver, self._mailbox = driver, mailbox
        self._limits = {"cpu": cluster.cpus, "gpu": cluster.gpus}
        self.slots: dict[str, int] = {}
        self.trials: Counter[str] = Counter()
        self._posted: Counter[str] = Counter()
        self._ended: Counter[str] = Counter()
        self._most_at_once: Counter[str] = Counter()
        self._counted_at, self._failed_starts = 0.0, 0

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its callbacks; there is nothing to restore

    def post(self, jobs: queue.SimpleQueue[Any]) -> None:
        while True:
            number, kind, job = jobs.get()
            self._posted[kind] += 1
            self._most_at_once[kind] = max(self._most_at_once[kind], self._posted[kind] - self._ended[kind])
            self._mailbox.put.remote(number, kind, job)

    def wanted_kind(self) -> str | None:
        """One trial more than there has been work for: a finishing worker is kept only if a trial awaits it."""
        wanted = {kind: min(count, self._most_at_once[kind]) + 1 for kind, count in self.slots.items()}
        return next((kind for kind, count in wanted.items() if self.trials[kind] < count), None)

    def await_workers(self) -> None:
        """Nodes may still be joining, and an autoscaler starts one only when something asks for it."""
        kind, started, request = "gpu" if self._limits["gpu"] else "", time.monotonic(), None
        patience = _WAIT_FOR_GPU_SECONDS if kind else _WAIT_FOR_NODE_SECONDS
        while not (kind in self._census() if kind else self._census()):
            request = request or placement_group([_RESOURCES[kind or "cpu"]])
            if _is_growing():
                patience = _WAIT_FOR_NODE_SECONDS
            if time.monotonic() - started > patience:
                raise SweepError(
                    f"the Ray cluster has no {kind.upper() or 'CPU or GPU'} to train on, and has added none"
                )
            time.sleep(0.5)
        if request:
            remove_placement_group(request)
        self.count_slots()

    def _census(self) -> dict[str, int]:
        slots: Counter[str] = Counter()
        for resources in (node["Resources"] for node in ray.nodes() if node["Alive"]):
            slots.update({kind: int(resources.get(kind.upper(), 0)) for kind in _RESOURCES})
        limited = {
            kind: count if self._limits[kind] is None else min(count, self._limits[kind] or 0)
            for kind, count in slots.items()
        }
        return {kind: count for kind, count in limited.items() if count}

    def count_slots(self) -> None:
        if (slots := self._census()) != self.slots:
            gone, self.slots = self.slots.keys() - slots, slots
            self._driver.send(self.slots)
            for kind in gone:
                for number in ray.get(self._mailbox.withdraw.remote(kind)):
                    self._report_lost(number, kind)
        self._counted_at = time.monotonic()

    def on_step_begin(self, **info: Any) -> None:
        if time.monotonic() - self._counted_at > _CENSUS_SECONDS:
            self.count_slots()

    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self._failed_starts = 0
        self._ended[trial.config["kind"]] += result["done"]
        self._driver.send_bytes(result.pop("event"))  # taken out, or Tune would keep it

    def on_trial_complete(self, trial: Any, **info: Any) -> None:
        self.trials[trial.config["kind"]] -= 1

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        self.trials[trial.config["kind"]] -= 1
        if (number := ray.get(self._mailbox.give_up.remote(trial.trial_id))) is not None:
            self._report_lost(number, trial.config["kind"])
            return
        self._failed_starts += 1
        if self._failed_starts >= _MOST_FAILED_STARTS + sum(self.slots.values()):
            self._driver.send(SweepError(f"Ray's workers cannot start: {trial.get_error()}"))

    def _report_lost(self, number: int, kind: str) -> None:
        self._ended[kind] += 1
        self._driver.send(Failed(number, "lost", "a worker was lost"))


class PackSearcher(Searcher):
    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def suggest(self, trial_id: str) -> dict[str, str] | None:
        if kind := self._relay.wanted_kind():
            self._relay.trials[kind] += 1
            return {"kind": kind}
        return None

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The driver learns of results through the relay."""
