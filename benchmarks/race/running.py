"""Starts each contestant as a fresh process on one core, and compares their times."""

import json
import math
import os
import queue
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.printing import header, row
from benchmarks.race.contests import CONTESTS

PEERS, TARGETS, SEEDS = ("jinns", "scimba", "deepxde"), (1e-4, 1e-6), (0, 1, 2)
MOST_SECONDS = 60


def readings(tool, core, **order):
    """Pairs of seconds and error. No compiled code is kept from an earlier process."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": cache, "DDE_BACKEND": "pytorch"}
        command = ["taskset", "-c", str(core), sys.executable, "-m", f"benchmarks.race.with_{tool}"]
        order = json.dumps(order | {"started": time.time()})
        done = subprocess.run([*command, order], env=environment, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return [tuple(map(float, line.split()[1:])) for line in done.stdout.splitlines() if line.startswith("reading")]


def seconds_to(target, own):
    """From when on the error stays under the target."""
    last_miss = max((position for position, (_, error) in enumerate(own) if not error <= target), default=-1)
    return own[last_miss + 1][0] if last_miss + 1 < len(own) else math.inf


def _heat(name, seed, reference, cores):
    """For each tool, its seconds to each target and its last error. A peer stops once another has beaten it to both."""
    order = {"contest": name, "seed": seed, "reference": str(reference), "core": (core := cores.get())}
    results, most_seconds = {}, MOST_SECONDS
    for peer in PEERS:
        own = readings(peer, target=min(TARGETS), most_seconds=most_seconds, **order)
        results[peer] = [*(seconds_to(target, own) for target in TARGETS), own[-1][1]]
        most_seconds = min(most_seconds, seconds_to(min(TARGETS), own))
    ours = [readings("pinnsweep", target=target, most_seconds=MOST_SECONDS, **order) for target in TARGETS]
    cores.put(core)
    return {"pinnsweep": [*map(seconds_to, TARGETS, ours), ours[-1][-1][1]]} | results


def _print(name, heats):
    medians = {tool: [median(heat[tool][part] for heat in heats) for part in range(3)] for tool in heats[0]}
    for position, target in enumerate(TARGETS):
        seconds = {tool: [f"{heat[tool][position]:.1f}".replace("inf", "-") for heat in heats] for tool in medians}
        ours, fastest = medians["pinnsweep"][position], min(medians[peer][position] for peer in PEERS)
        lead = f"{'over ' * math.isinf(fastest)}{min(fastest, MOST_SECONDS) / ours:.1f}x"
        row(name, f"{target:.0e}", *map(", ".join, seconds.values()), "" if math.isinf(ours) else lead)
    row(name, "last l2", *(f"{own[-1]:.0e}" for own in medians.values()), "")


def race(options):
    """Seconds from a cold start to an accuracy, for three seeds. Each contestant has one core."""
    header("problem", "l2", "pinnsweep", *PEERS, "lead, by medians")
    names, cores = options.only or CONTESTS, queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores.qsize()) as pool:
        files = {name: Path(folder, f"{name}.npz") for name in names}
        for name, file in files.items():
            np.savez(file, **CONTESTS[name].reference())
        heats = {name: [pool.submit(_heat, name, seed, files[name], cores) for seed in SEEDS] for name in names}
        for name, own in heats.items():
            _print(name, [heat.result() for heat in own])
