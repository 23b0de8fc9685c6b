import numpy as np
import pytest

import pinnsweep
from pinnsweep.problems.bundled import biot, burgers, tpm
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.geometry import even_points
from pinnsweep.problems.scope import NumpyScope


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


def differences(problem, points, constants, field, orders, step=5e-4):
    if not any(orders):
        return NumpyScope(problem, points, constants).exact()[field]
    shift = np.eye(len(orders), dtype=int)[np.flatnonzero(orders)[0]]
    ahead, behind = (
        differences(problem, points + sign * step * shift[:, None] / 2, constants, field, tuple(orders - shift))
        for sign in (1, -1)
    )
    return (ahead - behind) / step


@pytest.mark.parametrize(
    ("module", "constants"),
    [
        (biot, {"alpha": 2, "beta": 0.3, "a": 0.5}),
        (tpm, {"alpha": 2, "beta": 0.3, "a": 0.5}),
        (tpm, {"alpha": 1, "beta": 2, "a": -0.3}),
        (burgers, {"nu": 0.1}),
    ],
)
def test_each_reference_satisfies_its_own_residuals(module, constants):
    formulation = Formulation(module.problem)
    for term in formulation.terms:
        points = even_points(term.place, 20)
        points = points[:, (points[1] > 0.05) & (points[1] < 0.99) | (points[1] == 0)]
        if ("p", (1, 0)) in term.derivatives:
            points[0] = points[0].clip(0, 1 - 2.5e-4)  # the stencil must stay inside the column
        values = {key: differences(module.problem, points, constants, *key)[None] for key in term.derivatives}
        assert abs(formulation.evaluate(term, points, constants, values)).max() < 3e-4, term.name
