"""The tables that compare variants over their seeds."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError
from pinnsweep.reports.selection import Comparison, Ensemble, Selection

_RESAMPLES = 2000
_STEPS_IN_A_DECADE = (7.5, 5, 2.5, 1)  # as in the AfPINN paper's table 4
_MOST_THRESHOLDS = 16


def improvement(selection: Selection, metrics: Sequence[str] | None = None) -> pd.DataFrame:
    """How far each variant lowers the baseline's mean and deviation, in percent, at each fifth of the training."""
    if not selection.has_variants:
        raise InputError("the table `improvement` needs a `compare` stage")
    rows = [
        _labels(comparison)
        | {"variant": variant.name, "baseline": comparison.ensembles[0].name, "metric": metric}
        | row
        for comparison in selection.comparisons()
        for variant in comparison.ensembles[1:]
        for metric in metrics or selection.compared_metrics
        for row in _improvements(
            comparison.ensembles[0], variant, metric, selection.sweep.sign if metric == selection.objective else 1
        )
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["stage", "variant", "baseline", "metric", "epoch"])


def _improvements(baseline: Ensemble, variant: Ensemble, metric: str, sign: int) -> Iterator[dict[str, Any]]:
    if not baseline.seeds or not variant.seeds:
        return
    shared = np.intersect1d(baseline.epochs, variant.epochs)
    fifths = np.unique(shared[abs(shared - np.linspace(0, shared[-1], 6)[:, None]).argmin(1)]).tolist()
    # Variants that train for different lengths are also compared at their own ends.
    pairs = dict.fromkeys([*zip(fifths, fifths), (int(baseline.epochs[-1]), int(variant.epochs[-1]))])
    generator = np.random.default_rng(0)
    old_draws, new_draws = (
        generator.integers(len(e.seeds), size=(_RESAMPLES, len(e.seeds))) for e in (baseline, variant)
    )
    if baseline.seeds == variant.seeds:  # a seed gives both the same start and points, so they are drawn in pairs
        new_draws = old_draws
    for epochs in pairs:
        old, new = (e.metrics[metric][:, e.epochs.searchsorted(at)] for e, at in zip((baseline, variant), epochs))
        if np.isnan([*old, *new]).all():  # one of the problem's own, before the end
            continue
        gains = sign * _gain(old[old_draws].mean(1), new[new_draws].mean(1))
        low, high = np.percentile(gains, [2.5, 97.5]) if min(len(old), len(new)) > 1 else (math.nan, math.nan)
        yield {
            "epoch": epochs[1],
            "baseline_mean": old.mean(),
            "baseline_std": _deviation(old),
            "mean": new.mean(),
            "std": _deviation(new),
            "improvement": sign * _gain(old.mean(), new.mean()),
            "ci_low": low,
            "ci_high": high,
            "std_improvement": _gain(_deviation(old), _deviation(new)),
            "seeds": len(new),
            "failed": variant.failed,
            "baseline_failed": baseline.failed,
        }


def _gain(old: Any, new: Any) -> Any:
    with np.errstate(all="ignore"):
        return 100 * np.sign(old) * (1 - np.divide(new, old))


def _deviation(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def thresholds(
    selection: Selection, metrics: Sequence[str] | None = None, below: Sequence[float] | None = None
) -> pd.DataFrame:
    """The first logged epoch at which the mean over seeds is below each value."""
    rows = []
    for comparison in selection.comparisons():
        ensembles = [each for each in comparison.ensembles if each.seeds]
        for metric in metrics or selection.headline_metrics:
            means = [each.metrics[metric].mean(0) for each in ensembles]
            for value in below or _round_values(np.concatenate([np.zeros(0), *means])):
                for ensemble, mean in zip(ensembles, means):
                    epoch = int(ensemble.epochs[np.argmax(mean < value)]) if (mean < value).any() else "never"
                    row = {"metric": metric, "threshold": float(value), "variant": ensemble.name, "epoch": epoch}
                    rows.append(_labels(comparison) | row | {"seeds": len(ensemble.seeds), "failed": ensemble.failed})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["metric", "threshold", "variant", "epoch"])


def _round_values(means: np.ndarray) -> list[float]:
    """Descending, as far as the first that nothing gets below."""
    means = means[np.isfinite(means) & (means > 0)]
    if not len(means):
        return []
    decades = range(math.floor(math.log10(means.max())), math.floor(math.log10(means.min())) - 2, -1)
    values = [
        value for decade in decades for step in _STEPS_IN_A_DECADE if (value := float(f"{step}e{decade}")) < means.max()
    ]
    return values[: sum(value > means.min() for value in values) + 1][-_MOST_THRESHOLDS:]


def _labels(comparison: Comparison) -> dict[str, Any]:
    return ({"stage": comparison.stage} if comparison.stage else {}) | comparison.case
