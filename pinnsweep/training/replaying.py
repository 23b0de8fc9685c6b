"""Scores stored weights again, to tell whether they were trained on the problem and the scales at hand."""

from collections.abc import Mapping

import numpy as np

from pinnsweep.executors.base import State
from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.metrics import Scorer
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Run, dtype_of

# Relative and absolute: how far another processor's rounding moves an error or a scaled residual.
_ROUNDING = {"float64": (1e-6, 1e-9), "float32": (1e-4, 1e-5), "tf32": (5e-2, 1e-2)}


def scores_as_logged(
    formulation: Formulation, scaling: Scaling, run: Run, weights: np.ndarray | None, logged: Mapping[str, float]
) -> bool:
    """Without `weights`, the metrics are those of epoch 0."""
    network, maker = network_for(formulation.outline, run.config), BatchMaker(formulation, lambda _: scaling)
    scorer, points, is_first = Scorer(maker, [run]), TrainingPoints(maker, [run]), weights is None
    weights = network.initial_weights(run.seed).astype(dtype_of(run.config)) if weights is None else weights
    network = Model(formulation.outline, run.config, scaling, weights).network
    if list(logged) != scorer.names or len(weights) != network.size:
        return False
    executor = build_executor(network, [*points.drawn(), *scorer.batches], 0, State(weights[None].copy()), "cpu")
    scored = dict(zip(scorer.names, scorer.measure(executor, points.groups)[0]))
    errors = [f"l2_{name}" for name in formulation.scored]
    now, then = ([metrics["val_loss"] ** 0.5, *map(metrics.__getitem__, errors)] for metrics in (scored, logged))
    relative, absolute = _ROUNDING["float64" if weights.dtype == np.float64 else run.config["dtype"]]
    # Only at the start are the training points known for sure, and the terms far above rounding.
    terms = [f"loss_{name}" for name in formulation.term_names if is_first]
    floor = absolute**2 * max((scale**2 for scales in scaling.terms.values() for scale in scales), default=0)
    are_terms_alike = np.allclose([scored[name] for name in terms], [logged[name] for name in terms], relative, floor)
    return are_terms_alike and np.allclose(now, then, relative, absolute, equal_nan=True)
