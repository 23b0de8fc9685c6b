"""Weights that training chooses as it goes: of terms, by their gradients, and of points, by causality.

Both follow Wang, Sankaran, Wang and Perdikaris (2023). They multiply the run's own weights.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.executors.base import Executor
from pinnsweep.executors.batch import Batch
from pinnsweep.losses.groups import Group
from pinnsweep.losses.weights import stated_weights
from pinnsweep.models.scaling import input_map
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import Run

STRETCHES = 32  # of time, each with one causal weight
CAUSAL_EVERY, BALANCE_EVERY = 50, 50  # epochs; the second for each term, since each costs a gradient
MEMORY = 0.9  # of a term's weight, from one choice to the next
CHOSEN = ("balance_", "causal_weight")  # how the names of what is logged begin


class Weighting:
    """`state` has the weights so far, by run. Without any, the batches pass through as they are."""

    def __init__(
        self,
        outline: Outline,
        runs: Sequence[Run],
        groups: Sequence[Group],
        saved: Mapping[str, np.ndarray],
        dtype: np.dtype,
    ) -> None:
        config, self._outline, self._groups = runs[0].config, outline, groups
        self._config, self._strength = config, config.get("causal", 0.0)
        labels = [
            [_label(term.name, each) for term in group.terms for each in term.needs.components] for group in groups
        ]
        kinds = ([term.kind for term in group.components] for group in groups)
        # The weight of an unknown function's smoothness follows from the noise.
        self._terms = list(
            dict.fromkeys(name for pair in zip(labels, kinds) for name, kind in zip(*pair) if kind != "prior")
        )
        self._members = [np.equal.outer(self._terms, own) for own in labels]  # for each group: [terms, components]
        sizes = {"balance": len(self._terms)} if config.get("balance") == "gradient" else {}
        sizes |= {"causal": STRETCHES} if self._strength else {}
        self.state = {name: saved.get(name, np.ones((len(runs), size), dtype)) for name, size in sizes.items()}
        periods = {"balance": BALANCE_EVERY * len(self._terms), "causal": CAUSAL_EVERY}
        self._periods = {name: periods[name] for name in sizes}
        if "balance" in sizes:
            stated = np.array(
                [[each for group in groups for each in stated_weights(group, run.config)] for run in runs]
            )
            self._stated = stated[:, np.hstack(self._members).argmax(1)]

    def next_choice(self, epoch: int) -> int:
        return min(((epoch // period + 1) * period for period in self._periods.values()), default=2**62)

    def take(self, batches: Sequence[Batch]) -> None:
        """A draw of points, with the runs' own weights."""
        self.plain, self._stretches = list(batches), {}
        for index, (group, batch) in enumerate(zip(self._groups, batches) if self._strength else ()):
            if any(term.kind == "equation" for term in group.terms):
                self.plain[index] = own = batch.of_runs(np.arange(len(batch.draw)))
                axis, (start, end) = self._outline.domain.time_axis, self._outline.domain.times
                centre, radius = (each[axis] for each in input_map(self._outline, self._config, group.first.regions[0]))
                shares = (own.inputs[:, 0, axis] * radius + centre - start) / (end - start)
                self._stretches[index] = np.clip(shares * STRETCHES, 0, STRETCHES - 1).astype(int)

    def weighted(self) -> list[Batch]:
        batches = list(self.plain)
        for index, stretches in self._stretches.items():
            batches[index] = dataclasses.replace(
                batches[index], point_weights=np.take_along_axis(self.state["causal"], stretches, 1)
            )
        return self._with_factors(batches, self.state["balance"], 1) if "balance" in self.state else batches

    def choose(self, executor: Executor, epoch: int) -> None:
        """If this is an epoch for it. The executor then holds the new weights."""
        due = [name for name, period in self._periods.items() if epoch % period == 0]
        with np.errstate(all="ignore"):
            for name in sorted(due, reverse=True):
                chosen = self._by_causality(executor) if name == "causal" else self._by_gradients(executor)
                self.state[name] = np.where(np.isfinite(chosen), chosen, self.state[name]).astype(
                    self.state[name].dtype
                )
                executor.update_all(self.weighted())

    def logged(self, run: int) -> dict[str, float]:
        terms = zip(self._terms, self.state["balance"][run].tolist()) if "balance" in self.state else ()
        last = {"causal_weight": float(self.state["causal"][run, -1])} if self._strength else {}
        return {f"balance_{name}": weight for name, weight in terms} | last

    def _by_causality(self, executor: Executor) -> np.ndarray:
        """A stretch of time counts only as far as those before it are solved."""
        losses = np.zeros(self.state["causal"].shape)
        for index, stretches in self._stretches.items():
            squares = (self.plain[index].weights[..., None] * executor.residuals(index) ** 2).sum(1)
            cells = (stretches + STRETCHES * np.arange(len(losses))[:, None]).ravel()
            totals, counts = (np.bincount(cells, each, losses.size) for each in (squares.ravel(), None))
            losses += (totals / np.maximum(counts, 1)).reshape(losses.shape)
        return np.exp(-self._strength * (losses.cumsum(1) - losses))

    def _by_gradients(self, executor: Executor) -> np.ndarray:
        """Towards the weights that would make the terms' gradients equally long, before the user's own."""
        batches = [
            dataclasses.replace(held, weights=plain.weights) for held, plain in zip(executor.batches, self.plain)
        ]
        lengths = np.empty(self._stated.shape)
        for term, alone in enumerate(np.eye(len(self._terms))):
            executor.update_all(self._with_factors(batches, alone[None], 0))
            lengths[:, term] = np.sqrt(np.square(executor.gradient(), dtype=float).sum(1))
        lengths /= self._stated
        # A term that is left out keeps its weight, as does one that holds to rounding.
        lengths[~(lengths > 1e-8 * np.nan_to_num(lengths).max(1, keepdims=True))] = np.nan
        mean = np.nansum(lengths, 1, keepdims=True) / np.isfinite(lengths).sum(1, keepdims=True)
        return MEMORY * self.state["balance"] + (1 - MEMORY) * mean / (lengths + 1e-5 * mean)

    def _with_factors(self, batches: Sequence[Batch], factors: np.ndarray, otherwise: float) -> list[Batch]:
        return [
            dataclasses.replace(
                batch, weights=batch.weights * np.where(members.any(0), factors[:, members.argmax(0)], otherwise)
            )
            for batch, members in zip(batches, self._members)
        ]


def _label(term: str, component: str) -> str:
    return f"{term}.{component}" if component else term
