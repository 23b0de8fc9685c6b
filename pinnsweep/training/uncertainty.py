"""How far the noise in the observations could move the unknowns."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.models.batch import Batch
from pinnsweep.models.jacobian import fill_jacobian
from pinnsweep.training.batches import Group
from pinnsweep.training.objective import Objective
from pinnsweep.training.optimisers import MOST_JACOBIAN_ENTRIES, MOST_PARAMETERS

_DAMPING = 1e-13  # of the largest curvature: directions flatter than this are rounding error


def half_widths(objective: Objective, groups: Sequence[Group], unknowns: Batch, weights: np.ndarray) -> np.ndarray:
    """Half the 95% interval of each unknown, or NaN where the data or the memory do not suffice.

    It is infinite for an unknown that can move without changing the fit, as when only its product with another counts.

    The whole fit, network included, is linearised about its result, which gives each observation's pull on each
    unknown. Each measured quantity's noise is taken as independent and of one size, estimated from its misfit.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.special import stdtrit

    network, residuals = objective.network, objective.residuals(weights)
    nothing = np.full(network.unknowns, np.nan)
    if network.size > MOST_PARAMETERS["gauss-newton"] or len(residuals) * network.size > MOST_JACOBIAN_ENTRIES:
        return nothing
    jacobian, slopes = objective.jacobian(weights), np.zeros((network.unknowns, 1, network.size))
    fill_jacobian(network, unknowns, weights, np.ones((network.unknowns, 1)), slopes)
    gram = jacobian.T @ jacobian
    damping = _DAMPING * gram.diagonal().max()
    try:
        factor = cholesky(gram + damping * np.eye(len(gram)), lower=True)
    except ValueError:  # includes LinAlgError
        return nothing
    reach = solve_triangular(factor, slopes[:, 0].T, lower=True)
    held_by_damping = damping * (solve_triangular(factor.T, reach) ** 2).sum(0)
    is_free = held_by_damping > 0.5 * (reach**2).sum(0)
    names = [term.name if term.rows else "" for group in groups for term in group.terms for _ in term.needs.components]
    roots = np.concatenate(objective.roots)[:, 0]
    counts = [batch.points for batch in objective.batches for _ in range(batch.residuals)]
    owners, roots = np.repeat(names, counts), np.repeat(roots, counts)
    measured = (owners != "") & (roots > 0)
    whitened = solve_triangular(factor, jacobian[measured].T, lower=True)
    pulls = reach.T @ whitened * roots[measured]
    # The share of each observation's noise that the fit leaves in its misfit.
    freedom = 1 - 2 * (whitened**2).sum(0) + (whitened * (whitened @ whitened.T @ whitened)).sum(0)
    misfits, owners = residuals[measured] / roots[measured], owners[measured]
    quantities = [owners == name for name in np.unique(owners)]
    degrees = np.array([freedom[rows].sum() for rows in quantities])
    if not quantities or degrees.min() < 0.5:
        return np.where(is_free, np.inf, nothing)
    parts = (
        np.array([(pulls[:, rows] ** 2).sum(1) * (misfits[rows] ** 2).sum() for rows in quantities]) / degrees[:, None]
    )
    with np.errstate(all="ignore"):
        effective = parts.sum(0) ** 2 / (parts**2 / degrees[:, None]).sum(0)  # Welch and Satterthwaite
    return np.where(is_free, np.inf, stdtrit(effective, 0.975) * np.sqrt(parts.sum(0)))
