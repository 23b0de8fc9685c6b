"""The metrics of a pack at a log point."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.models.batch import Batch
from pinnsweep.models.executor import Executor
from pinnsweep.problems.formulation import Formulation
from pinnsweep.training.batches import BatchMaker
from pinnsweep.training.pack import Run


def metric_names(formulation: Formulation) -> list[str]:
    fields = formulation.scored_fields
    errors = ["l2", "l2_stacked", *(f"{kind}_{field}" for kind in ("l2", "max_err") for field in fields)]
    return [*(errors if fields else []), "val_loss", "loss", *(f"loss_{term.name}" for term in formulation.terms)]


class Scorer:
    """Owns a pack's batches, the trained ones first, and reads its metrics off them."""

    def __init__(self, maker: BatchMaker, runs: Sequence[Run]) -> None:
        self._formulation = maker.formulation
        self._training, validation = maker.training(runs), maker.validation(runs)
        self.trained = len(self._training)
        self.batches: list[Batch] = [*(batch for _, batch in self._training), *validation]
        self._validation = range(self.trained, len(self.batches))
        if fields := self._formulation.scored_fields:
            scoring = maker.scoring(runs)
            self.batches.append(scoring)
            squares = [(scoring.columns[f"exact.{field}"] ** 2).mean(1) for field in fields]
            self._reference_squares = np.stack(squares, axis=1)[scoring.draw]

    def measure(self, executor: Executor) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            metrics = self._losses(executor) | self._errors(executor)
            metrics["val_loss"] = np.sum(
                [(self.batches[index].weights * executor.norms(index)[0]).sum(1) for index in self._validation], 0
            )
        return {name: metrics[name] for name in metric_names(self._formulation)}

    def _losses(self, executor: Executor) -> dict[str, np.ndarray]:
        losses = {"loss": np.zeros(len(self.batches[0].draw))}
        for index, (terms, batch) in enumerate(self._training):
            squares, _ = executor.norms(index)
            losses["loss"] += (batch.weights * squares).sum(1)
            ends = np.cumsum([len(term.components) for term in terms])
            for term, part in zip(terms, np.split(squares, ends, axis=1)):
                losses[f"loss_{term.name}"] = part.sum(1)
        return losses

    def _errors(self, executor: Executor) -> dict[str, np.ndarray]:
        fields = self._formulation.scored_fields
        if not fields:
            return {}
        squares, largest = executor.norms(len(self.batches) - 1)
        relative = _relative(squares, self._reference_squares)
        return {
            "l2": np.sqrt((relative**2).mean(1)),
            "l2_stacked": _relative(squares.sum(1), self._reference_squares.sum(1)),
            **{f"l2_{field}": values for field, values in zip(fields, relative.T)},
            **{f"max_err_{field}": values for field, values in zip(fields, largest.T)},
        }


def _relative(squares: np.ndarray, reference_squares: np.ndarray) -> np.ndarray:
    """Against a reference that is zero everywhere, the error is absolute."""
    return np.sqrt(squares / np.where(reference_squares > 0, reference_squares, 1))
