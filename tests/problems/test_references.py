import numpy as np
import pytest

import pinnsweep
from pinnsweep.problems.bundled import biot, burgers, conduction, slab, tpm
from pinnsweep.problems.checks import exact_mismatches
from pinnsweep.problems.formulation import Case, Formulation


def test_tpm_spot_values():
    table = pinnsweep.reference("tpm", {"z": [0, 0.25, 0.5, 0.5, 1], "t": [1, 0.1, 0.5, 1, 1]})
    np.testing.assert_allclose(table.u, [0.08007529, 0.00120201, 0.01345494, 0.03600537, 0], rtol=0, atol=1e-8)
    np.testing.assert_allclose(table.p, [0, 0.00970970, 0.03507406, 0.02063645, 0.02892209], rtol=0, atol=1e-8)


def test_burgers_spot_values():
    table = pinnsweep.reference("burgers", {"x": [0.1, 0.01, 0.25, -0.01, 0.5], "t": [0.25, 0.5, 0.75, 1, 0]})
    np.testing.assert_allclose(table.u, [-0.794974359, -0.898049642, -0.679466797, 0.594256168, -1], rtol=0, atol=1e-9)


@pytest.mark.parametrize("beta", [1e-13, 1e-9])
def test_tpm_tends_to_biot_at_small_strain(beta):
    z, t = np.geomspace(1e-4, 1, 9), np.linspace(0.2, 1, 9)
    nonlinear, linear = (solve(z, t, 1e9, beta, 10.0) for solve in (tpm.solution, biot.series))
    for field, values in linear.items():
        np.testing.assert_allclose(nonlinear[field], values, rtol=0, atol=1e-6 * abs(values).max())


def test_slab_spot_values():
    x = [0.02, 0.25, 0.48, 0.52, 0.75, 0.98]
    table = pinnsweep.reference("slab-inverse", {"x": x}, set={"truth.a.left": 0.28, "truth.a.right": 1.2})
    np.testing.assert_allclose(table["T"], [0.031657, 0.376867, 0.691631, 0.731066, 0.870762, 0.990367], atol=1e-6)
    np.testing.assert_allclose(table.q, -1.589877, atol=1e-8)
    other = pinnsweep.reference("slab", {"x": [0.5]}, set={"const.a.left": 2, "const.a.right": 0.02})
    np.testing.assert_allclose(other[["T", "q"]], [[0.39866658, -1.21961368]], atol=1e-8)


@pytest.mark.parametrize(
    ("problem", "constants"),
    [
        (biot.problem, {"alpha": 2, "beta": 0.3, "a": 0.5}),
        (tpm.problem, {"alpha": 2, "beta": 0.3, "a": 0.5}),
        (tpm.problem, {"alpha": 1, "beta": 2, "a": -0.3}),
        (burgers.split, {"nu": 0.02}),
        (slab.problem, {"a.left": 1.5, "a.right": 0.8}),
        (conduction.problem, {"k.left": 3, "k.right": 0.5}),
    ],
)
def test_each_reference_satisfies_its_own_residuals(problem, constants):
    formulation = Formulation(problem)
    shares = {term: share for term, share, _ in exact_mismatches(formulation, Case(tuple(constants.items())))}
    assert list(shares) == formulation.terms
    assert max(shares.values()) < 1e-5
