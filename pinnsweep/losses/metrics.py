"""The metrics of a pack at a log point."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.executors.base import Executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.groups import Group
from pinnsweep.losses.scoring import scorings, unknowns_batch
from pinnsweep.losses.validation import Validation
from pinnsweep.models.estimate import estimate_names
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Run

_TABLE_COLUMNS = ("run", "stage", "seed", "status", "variant", "epoch", "seconds", "reason", "parameters")


def metric_names(formulation: Formulation) -> list[str]:
    unknowns = list(formulation.outline.unknowns)
    kinds = ("l2", "max_err", *(["mse"] if unknowns else []))
    names = [*(["l2", "l2_stacked"] if formulation.scored_fields else [])]
    names += [f"{kind}_{name}" for kind in kinds for name in formulation.scored]
    names += ["val_loss", "loss", *(f"loss_{name}" for name in formulation.term_names)]
    names += [*unknowns, *(f"ci_{name}" for name in unknowns if formulation.evidence.observations)]
    taken = (*_TABLE_COLUMNS, *formulation.catalog, *estimate_names(formulation.outline))
    columns = [*names, *formulation.problem.metrics]
    if twice := [name for name in columns if columns.count(name) > 1 or name in taken]:
        raise InputError(
            f"'{twice[0]}' would name two columns of the results; rename the unknown, field or metric behind it"
        )
    return names


class Scorer:
    """Owns the batches that only score a pack, and reads its metrics off an executor."""

    def __init__(self, maker: BatchMaker, runs: Sequence[Run]) -> None:
        self._formulation, self._runs = maker.formulation, len(runs)
        self.names = metric_names(maker.formulation)
        self._validation = Validation(maker, runs)
        self._scorings = scorings(maker, runs)
        unknowns = [unknowns_batch(maker, runs)] if maker.outline.unknowns else []
        self.batches = [*self._validation.batches, *(scoring.batch for scoring in self._scorings), *unknowns]

    def measure(self, executor: Executor, training: Sequence[Group]) -> np.ndarray:
        """[runs, metrics]. The executor holds a batch for each group in training, then ours."""
        metrics: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(self._runs))
        with np.errstate(all="ignore"):
            for index, (group, batch) in enumerate(zip(training, executor.batches)):
                squares, _ = executor.norms(index)
                metrics["loss"] += (batch.weights * squares).sum(1)
                ends = np.cumsum([len(term.needs.components) for term in group.terms])
                for term, part in zip(group.terms, np.split(squares, ends, axis=1)):
                    metrics[f"loss_{term.name}"] += part.sum(1)
            metrics["val_loss"] = self._validation.loss(executor, len(training))
            metrics |= self._errors(executor, len(training) + len(self._validation.batches))
        if unknowns := self._formulation.outline.unknowns:
            metrics |= zip(unknowns, executor.residuals(len(training) + len(self.batches) - 1)[..., 0].T)
        return np.stack([metrics.get(name, np.full(self._runs, np.nan)) for name in self.names], axis=1)

    def _errors(self, executor: Executor, first: int) -> dict[str, np.ndarray]:
        names, fields = self._formulation.scored, len(self._formulation.scored_fields)
        squares, largest, known, reference = np.zeros((4, self._runs, len(names)))
        for index, scoring in enumerate(self._scorings, first):
            columns, (mean, most) = list(map(names.index, scoring.names)), executor.norms(index)
            squares[:, columns] += mean * scoring.batch.points
            largest[:, columns] = np.maximum(largest[:, columns], most)
            known[:, columns] += scoring.known
            reference[:, columns] += scoring.reference_squares
        tables = {"l2": _relative(squares, reference, known), "max_err": largest, "mse": squares / known}
        errors = {f"{kind}_{name}": column for kind, table in tables.items() for name, column in zip(names, table.T)}
        if fields:  # they come before the observables
            errors["l2"] = np.sqrt((tables["l2"][:, :fields] ** 2).mean(1))
            errors["l2_stacked"] = _relative(*(table[:, :fields].sum(1) for table in (squares, reference, known)))
        return errors


def _relative(squares: np.ndarray, reference_squares: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Against a reference that is zero everywhere, the error is absolute."""
    return np.sqrt(squares / np.where(reference_squares > 0, reference_squares, points))
