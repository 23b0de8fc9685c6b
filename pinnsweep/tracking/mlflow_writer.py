"""The process that feeds MLflow. It ends when told to and caught up, or at once if the driver dies."""

import contextlib
import logging
import os
import sys
import threading
from typing import Any

import filelock

from pinnsweep.settings import varying
from pinnsweep.tracking.ledger import Ledger, Use, uses_of
from pinnsweep.tracking.mirror import URI_VARIABLE, without_credentials
from pinnsweep.tracking.plans import Plan
from pinnsweep.tracking.processes import quick_imports
from pinnsweep.tracking.store import Store

with quick_imports():
    from pinnsweep.tracking.mlflow_copy import MlflowCopy

_POLL_SECONDS = 2
_RETRY_SECONDS = 5


def _described_uses(plan: Plan) -> dict[str, tuple[Use, Plan, list[str]]]:
    """With each run, the settings that vary in its stage: they make up its name."""
    varied = {
        stage: varying(each.run.config for batch in rounds for each in batch) for stage, rounds in plan.rounds.items()
    }
    return {key: (use, plan, varied[use.stages[0]]) for key, use in uses_of(plan).items()}


def _follow(ledger: Ledger, copy: MlflowCopy, finishing: threading.Event) -> None:
    plans, segments = list(ledger.plans()), ledger.segments
    uses: dict[str, tuple[Use, Plan, list[str]]] = {}
    changed = plans
    while True:
        final = finishing.is_set()
        stale = segments.refresh()  # before the plan, which is always written first
        if plans[-1].refresh() or changed:
            for plan in changed or plans[-1:]:  # a run belongs to the latest plan that used it
                uses |= _described_uses(plan)
            stale, changed = {*segments.chains, *segments.failures}, []
        for key in segments.in_written_order(stale & uses.keys() & {*segments.chains, *segments.failures}):
            use, plan, varied = uses[key]
            copy.copy(ledger, ledger.result(use), plan, varied)
            copy.update_statistics(False)
        if final:
            copy.update_statistics(True)
            copy.copy_summary(ledger)
            return
        finishing.wait(_POLL_SECONDS)


def _watch_driver(finishing: threading.Event) -> None:
    while os.read(0, 64):
        finishing.set()
    os._exit(1)


def _record_without_credentials(*arguments: Any, **keywords: Any) -> logging.LogRecord:
    record = logging.LogRecord(*arguments, **keywords)
    record.msg, record.args, record.exc_info = without_credentials(record.getMessage()), None, None
    return record


def main() -> int:
    store, name, uri = Store(sys.argv[1]), sys.argv[2], os.environ[URI_VARIABLE] or None
    finishing = threading.Event()
    logging.setLogRecordFactory(_record_without_credentials)
    threading.Thread(target=_watch_driver, args=(finishing,), daemon=True).start()
    with filelock.FileLock(store.sweep_folder(name) / "mlflow.lock"):
        while True:
            is_last_try = finishing.is_set()
            try:
                with quick_imports():
                    copy = MlflowCopy(store, name, uri)
                with contextlib.closing(copy):
                    _follow(store.read(name), copy, finishing)
                return 0
            except Exception as error:
                cause = without_credentials(f"{type(error).__name__}: {error}")[:2000]
                print(cause, file=sys.stdout if is_last_try else sys.stderr, flush=True)
                if is_last_try:
                    return 1
            finishing.wait(_RETRY_SECONDS)


if __name__ == "__main__":
    os.nice(10)  # like Ray's workers, it gives way to the UI
    os._exit(main())  # all is written, and unloading MLflow takes a second
