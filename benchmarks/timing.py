"""Times things, each in a fresh process."""

import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.shapes import EPOCHS, SCORINGS
from pinnsweep.processes import QUIET_MLFLOW


def seconds_per_call(call, budget=1.0):
    """The median of three timings of `call(count)`, per count, after a call that warms up."""
    count, samples = 1, []
    call(1)
    while len(samples) < 3:
        started = time.perf_counter()
        call(count)
        elapsed = time.perf_counter() - started
        if elapsed >= budget / 6:
            samples.append(elapsed / count)
        else:
            count = int(count * min(20, budget / 3 / elapsed)) + 1
    return statistics.median(samples)


def with_scoring(step, scoring):
    return step + scoring * SCORINGS / EPOCHS


def in_child(function, one_core=False, environment=None, **arguments):
    """Returns None, after saying why, if the peer is missing or fails."""
    code = f"import json, {function.rpartition('.')[0]}; print(json.dumps({function}(**{arguments!r})))"
    if one_core:
        code = f"import os; os.sched_setaffinity(0, [{max(os.sched_getaffinity(0))}]); {code}"
    variables = os.environ | QUIET_MLFLOW | ({"OMP_NUM_THREADS": "1"} if one_core else {}) | (environment or {})
    result = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    if result.returncode:
        print(f"{function} {arguments}: {result.stderr.strip()[-600:]}", file=sys.stderr)
        return None
    return json.loads(result.stdout.splitlines()[-1])
