"""Lays out a pack's integrals for the kernel, which must total each before it can take its gradient."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import Executor
from pinnsweep.executors.numba.kernels import POOLED
from pinnsweep.executors.numba.tiles import TiledBatch


def pooling_tables(executor: Executor, tiled: Sequence[TiledBatch], runs: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each point of the trained integrals; and [runs, totals], the loss's slope in each total, over it."""
    tables, gains = [np.zeros(0, POOLED)], np.zeros((runs, 0))
    for members in executor.trained_integrals:
        for index in members:
            batch = executor.batches[index]
            assert batch.pooling
            table = np.zeros(batch.points, POOLED)
            table["batch"], table["weight"] = index, batch.pooling.weights
            table["total"] = gains.shape[1] + np.arange(batch.points) * batch.rows // batch.points
            table["result"], table["seed"] = tiled[index].places_of_points()
            tables.append(table)
        gains = np.hstack([gains, executor.integral_gains(members)[:, None].repeat(batch.rows, axis=1)])
    return np.concatenate(tables), np.ascontiguousarray(gains)
