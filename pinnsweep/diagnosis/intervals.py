"""How far the noise in the observations could move the unknowns."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.losses.groups import Group
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import Workload
from pinnsweep.optimisers.gauss_newton import GaussNewton

_DAMPING = 1e-13  # of the largest curvature: directions flatter than this are rounding error
_SURE = 1e9  # the degrees of freedom of a noise that is stated


def half_widths(
    loss: LeastSquares, groups: Sequence[Group], unknowns: Batch, weights: np.ndarray, sigma: Mapping[str, float]
) -> np.ndarray:
    """Half the 95% interval of each unknown, or NaN where the data or the memory do not suffice.

    It is infinite for an unknown that can move without changing the fit, as when only its product with another counts.

    The whole fit, network included, is linearised about its result, which gives each observation's pull on each
    unknown. Each measured quantity's noise is taken as independent and of one size: its `sigma`, or else what its
    misfit suggests.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.special import stdtrit

    network, residuals = loss.network, loss.residuals(weights)
    nothing = np.full(unknowns.components, np.nan)
    if network.size > GaussNewton.most_parameters or GaussNewton.refusal(Workload(network.size, len(residuals), 0)):
        return nothing
    jacobian, slopes = loss.jacobian(weights), LeastSquares(network, [unknowns]).jacobian(weights)
    gram = jacobian.T @ jacobian
    damping = _DAMPING * gram.diagonal().max()
    try:
        factor = cholesky(gram + damping * np.eye(len(gram)), lower=True)
    except ValueError:  # includes LinAlgError
        return nothing
    reach = solve_triangular(factor, slopes.T, lower=True)
    held_by_damping = damping * (solve_triangular(factor.T, reach) ** 2).sum(0)
    is_free = held_by_damping > 0.5 * (reach**2).sum(0)
    names = [term.quantity if term.rows else "" for group in groups for term in group.components]
    owners = np.repeat(names, [group.rows for group in groups for _ in group.components])
    roots = np.concatenate([each.ravel() for each in loss.roots])
    measured = (owners != "") & (roots > 0)
    whitened = solve_triangular(factor, jacobian[measured].T, lower=True)
    pulls = reach.T @ whitened * roots[measured]
    # The share of each observation's noise that the fit leaves in its misfit.
    freedom = 1 - 2 * (whitened**2).sum(0) + (whitened * (whitened @ whitened.T @ whitened)).sum(0)
    misfits, owners = residuals[measured] / roots[measured], owners[measured]
    quantities = {name: owners == name for name in np.unique(owners).tolist()}
    degrees = np.array([_SURE if name in sigma else freedom[rows].sum() for name, rows in quantities.items()])
    if not quantities or degrees.min() < 0.5:
        return np.where(is_free, np.inf, nothing)
    parts = np.array(
        [
            (pulls[:, rows] ** 2).sum(1) * (sigma[name] ** 2 if name in sigma else (misfits[rows] ** 2).sum() / own)
            for (name, rows), own in zip(quantities.items(), degrees)
        ]
    )
    with np.errstate(all="ignore"):
        effective = parts.sum(0) ** 2 / (parts**2 / degrees[:, None]).sum(0)  # Welch and Satterthwaite
    return np.where(is_free, np.inf, stdtrit(effective, 0.975) * np.sqrt(parts.sum(0)))
