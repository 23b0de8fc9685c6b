"""What `auto` may change about a config that has missed its tolerance. Each remedy goes by measurements alone."""

import math
from typing import Any

import numpy as np

from pinnsweep.diagnosis.easing import easing
from pinnsweep.diagnosis.waves import cycles_of_drives
from pinnsweep.models.estimate import DEFAULT_TOLERANCE
from pinnsweep.models.windows import has_windows
from pinnsweep.optimisers.base import finish_steps
from pinnsweep.problems.formulation import Case
from pinnsweep.search.findings import FEWEST_EPOCHS, MANY_CYCLES, SOAP, Changes, Findings, Remedy, rounded
from pinnsweep.search.refinements import EXACTING, REFINEMENTS
from pinnsweep.settings import AUTO, is_eased

_NEWTON_STEPS = 150
_FAR_OFF = 3  # for a scale
_FAR_GOAL, _LEAST_ERROR = 1e-4, 1e-12
_MOST_GAIN_ON_WAVES = 30
_RIPPLES = 1.25  # cycles in what drives a window, beyond which it is slow to start without sines
_MOST_PASSES = 1000  # the time limit cuts these down
# Gauss-Newton's cost grows too fast with the points that a plane or a volume needs.
_NEWTON_PASS = {"finish": "gauss-newton", "finish_steps": 100, "resample_every": 5}
_BROYDEN_PASS = {"finish": "broyden", "finish_steps": 600, "resample_every": 100}


def groundwork(found: Findings) -> Changes:
    """Goes with every remedy: exact periodicity, SOAP, and the corrected fields' scales where those are far larger."""
    config, better = found.config, found.estimate.scaling
    changes: dict[str, Any] = {"embed": "periodic", "epochs": min(config["epochs"], FEWEST_EPOCHS)}
    changes |= SOAP if config["epochs"] else {}
    if better is None or config["scaling"] != AUTO or found.formulation.outline.transforms:
        return changes
    ratios = {name: w / found.scaling.fields[name][0] for name, (w, _) in better.fields.items()}
    is_rescaled = any(config[f"w_{name.rstrip('.')}"] != AUTO for name in ratios)
    if is_rescaled or max(ratios.values()) < _FAR_OFF:  # a solver that fails leaves its fields too flat
        return changes
    for name, (w, b) in better.fields.items():
        changes |= {f"w_{name.rstrip('.')}": w, f"b_{name.rstrip('.')}": b}
    for name in found.formulation.term_names:
        labels = [term.label for term in found.formulation.terms if term.name == name]
        logs = np.concatenate([np.log(np.divide(found.scaling.terms[each], better.terms[each])) for each in labels])
        changes[f"weight_{name}"] = rounded(config[f"weight_{name}"] * math.exp(2 * logs.mean()))
    return changes


def _sines(found: Findings, boldness: int) -> Changes:
    """A network of tanh is slow to learn many cycles. Along its input, a cycle of the domain is half a cycle."""
    cycles = {name: count for name, count in found.estimate.cycles.items() if count >= MANY_CYCLES}
    if not cycles or any(found.config[f"fourier.{name}"] != AUTO for name in cycles):
        return {}
    frequencies = {f"fourier.{name}": rounded(count / 2) for name, count in cycles.items()}
    points = found.points(1 + boldness, on_faces=max(1.0, max(cycles.values()) / 3))
    # Sines start with large derivatives, which the equations would flatten before the conditions are met.
    return {**frequencies, **points, **found.weighed_equations(0.1**boldness), "width": found.wider(boldness - 1)}


def _windows(found: Findings, boldness: int) -> Changes:
    """A network that takes all of time at once may settle its late part before the early one has reached it."""
    config, formulation = found.config, found.formulation
    if "windows" not in config:
        return {}
    if config["windows"] == AUTO:
        return _finer_windows(found, boldness)
    domain, plain = formulation.outline.domain, found.with_defaults
    across = max(1, len(domain) - 1)
    # A window holds few of the whole time's cycles, and it starts from what drives it, not from what comes of that.
    driven = dict(zip(domain, cycles_of_drives(formulation, Case.of(config)).tolist())) | {domain.time: 0}
    has_ripples = max(driven.values()) > _RIPPLES
    order = max(sum(orders) for term in formulation.terms for *_, orders in term.needs.derivatives)
    # A rough chain is quick, and shows the shape and the pace, before many digits are sought.
    aim = DEFAULT_TOLERANCE if found.is_lost and found.tolerance < _FAR_GOAL else found.tolerance
    return {
        **{"windows": AUTO, "window_error": rounded(aim / 4**boldness), "window_passes": _MOST_PASSES},
        **found.shape(4, 7 * (1 + across) * 1.3 ** (boldness - 1)),
        **{f"fourier.{name}": rounded(own / 2) if has_ripples and own else AUTO for name, own in driven.items()},
        **{"activation": "sin" if has_ripples or order > 2 or found.is_wavy else "tanh"},
        **plain.points((1.4 * across - 0.8) * 1.5 ** (boldness - 1), on_faces=2.5),
        # Nor has it a trivial solution for lighter equations to avoid.
        **{name: max(weight, 1.0) for name, weight in found.weighed_equations(1).items()},
        **{"sampling": "quasi-random", "resample": AUTO, "epochs": 0, "finish_error": 0.0},
        **(_NEWTON_PASS if across == 1 else _BROYDEN_PASS),
    }


def _finer_windows(found: Findings, boldness: int) -> Changes:
    """An error that the dynamics have amplified stops growing at some size, and then understates its cause."""
    error, worst = found.config["window_error"], min(found.estimate.worst, 1.0)
    shortfall, amplified = max(worst / found.tolerance, 1), float(np.clip(worst / error, 1, 100))
    return {
        "window_error": max(rounded(error / (2 * shortfall * amplified * boldness)), _LEAST_ERROR),
        **{"window_passes": _MOST_PASSES, "width": found.wider(boldness - 1), **found.points(1.3 ** (boldness - 1))},
        **({"activation": "sin"} if found.is_wavy else {}),
    }


def _lighter_equations(found: Findings, boldness: int) -> Changes:
    """Equations have trivial solutions, which draw a network away from its conditions and observations."""
    return found.weighed_equations(0.03**boldness) if found.is_lost else {}


def _gauss_newton(found: Findings, boldness: int) -> Changes:
    """Near a resonance, or in a slender body, the loss is so ill-conditioned that Broyden's method crawls."""
    if found.config["finish"] != "broyden":
        return {}
    return {"finish": "gauss-newton", "finish_steps": _NEWTON_STEPS * boldness, **found.focus}


def _longer(found: Findings, boldness: int) -> Changes:
    steps = (1 + boldness) * finish_steps(found.config)
    return {"finish_steps": steps, **found.focus, **found.points(1 + boldness / 2, 1.3)}


def _larger(found: Findings, boldness: int) -> Changes:
    steps = round(1.5 * finish_steps(found.config))
    return {"width": found.wider(boldness), "finish_steps": steps, **found.focus, **found.points(1.3, 1.3)}


def _heavier_equations(found: Findings, boldness: int) -> Changes:
    """In a thin or slender body, a small residual causes a large error."""
    if found.is_lost:
        return {}
    return {**found.weighed_equations(10**boldness), **_longer(found, 1)}


def _continuation(found: Findings, boldness: int) -> Changes:
    if not found.is_lost or is_eased(found.config) or has_windows(found.config):
        return {}
    eased = {name: factor**boldness for name, factor in easing(found.formulation, Case.of(found.config)).items()}
    return eased and {**eased, **_longer(found, 1)}


def _causality(found: Findings, boldness: int) -> Changes:
    """It does what windows do, less exactly, and also where they cannot be used."""
    if not found.is_lost or "causal" not in found.config or has_windows(found.config):
        return {}
    return {"causal": 10.0 ** (1 + boldness), "epochs": 10 * FEWEST_EPOCHS * boldness}


_REMEDIES: dict[str, Remedy] = {
    "sines": _sines,
    "windows": _windows,
    "lighter equations": _lighter_equations,
    "continuation": _continuation,
    "gauss-newton": _gauss_newton,
    "longer": _longer,
    "causality": _causality,
    "larger": _larger,
    "heavier equations": _heavier_equations,
}


# Why each is tried, for a report.
REASONS = {
    "first": "The cheap default goes first.",
    "sines": "The solution has many cycles, which a tanh network learns slowly.",
    "windows": "Short windows of time, solved in turn, are easier than all of it at once.",
    "lighter equations": "The shape was wrong, as when a trivial solution of the equations draws the network away.",
    "continuation": "The shape was wrong, and a constant makes the problem stiff; an easier value goes first.",
    "gauss-newton": "The loss may be too ill-conditioned for Broyden's method.",
    "longer": "More steps and points may be all that it lacks.",
    "causality": "The shape was wrong, as when late times settle before early ones.",
    "larger": "The network may be too small.",
    "heavier equations": "A small residual may cause a large error, as in a slender body.",
    "plane waves": "The solution is wavy; if it is a few waves, one layer of sines fits it exactly.",
    "deeper": "The shape is right; a deep, narrow network and Gauss-Newton steps give the most digits.",
    "to the end": "The shape is right; Broyden's method goes on until the tolerance is met.",
}


def remedies(found: Findings) -> dict[str, Remedy]:
    """The likeliest first. A run that has the right shape needs effort, and one that has not needs another way."""
    first = ["windows"] if has_windows(found.config) else [] if found.is_lost else ["gauss-newton", "longer"]
    if found.tolerance >= EXACTING or found.is_lost:
        return {name: _REMEDIES[name] for name in (*first, *_REMEDIES)}
    likeliest = ["longer", "larger"] if found.config["layers"] == 1 else []
    # One network is unlikely to gain all the digits that are missing, least of all on waves.
    if found.estimate.worst > (_MOST_GAIN_ON_WAVES * found.tolerance if found.is_wavy else DEFAULT_TOLERANCE):
        likeliest += ["plane waves", "windows"]
    every = REFINEMENTS | _REMEDIES
    return {name: every[name] for name in (*likeliest, *REFINEMENTS, *first, *_REMEDIES)}
