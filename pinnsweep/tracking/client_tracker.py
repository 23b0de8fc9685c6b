"""The tracker for a server, or for a database whose layout we do not know. It loads MLflow."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from pinnsweep.tracking.tracker import LoggedExperiment, LoggedRun, Point


class ClientTracker:
    def __init__(self, uri: str) -> None:
        self._client = MlflowClient(uri)
        self._without_params: set[str] = set()

    def find_experiment(self, name: str) -> LoggedExperiment | None:
        found = self._client.get_experiment_by_name(name)
        return found and LoggedExperiment(found.experiment_id, found.tags, found.lifecycle_stage == "deleted")

    def create_experiment(self, name: str, artifacts: str | None, tags: Mapping[str, str]) -> None:
        self._client.create_experiment(name, artifacts, dict(tags))

    def restore_experiment(self, experiment: str) -> None:
        self._client.restore_experiment(experiment)

    def tag_experiment(self, experiment: str, key: str, value: str) -> None:
        self._client.set_experiment_tag(experiment, key, value)

    def runs(self, experiment: str, tag: str) -> Iterator[LoggedRun]:
        token = None
        while True:
            page = self._client.search_runs(
                [experiment], f"tags.`{tag}` LIKE '%'", ViewType.ALL, 1000, page_token=token
            )
            for info, data in ((run.info, run.data) for run in page):
                is_deleted = info.lifecycle_stage == "deleted"
                yield LoggedRun(info.run_id, info.status, data.tags, is_deleted, data.metrics.get("loss", math.nan))
            if not (token := page.token):
                return

    def create_run(self, experiment: str, name: str, milliseconds: int, tags: Mapping[str, str]) -> str:
        run = self._client.create_run(experiment, milliseconds, dict(tags), name).info.run_id
        self._without_params.add(run)
        return run

    def log(self, run: str, points: Sequence[Point], params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        known = self._client.get_run(run).data.params if params and run not in self._without_params else {}
        self._without_params.discard(run)
        new = [Param(name, value) for name, value in params.items() if name not in known]
        self._client.log_batch(run, [Metric(*point) for point in points], new)
        self._client.log_batch(run, tags=[RunTag(*tag) for tag in tags.items()])

    def end_run(self, run: str, status: str, milliseconds: int) -> None:
        self._client.set_terminated(run, status, milliseconds)

    def delete_run(self, run: str) -> None:
        self._client.delete_run(run)

    def upload(self, run: str, folder: Path) -> None:
        self._client.log_artifacts(run, str(folder))

    def file_sizes(self, run: str, names: Iterable[str]) -> list[int | None]:
        wanted = list(names)
        folders = {name.rpartition("/")[0] or None for name in wanted}
        sizes = {each.path: each.file_size for folder in folders for each in self._client.list_artifacts(run, folder)}
        return list(map(sizes.get, wanted))

    def is_unavailable(self, error: Exception, experiment: str) -> bool:
        try:
            self._client.get_experiment(experiment)
        except Exception:
            return True
        return getattr(error, "error_code", "") == "TEMPORARILY_UNAVAILABLE"
