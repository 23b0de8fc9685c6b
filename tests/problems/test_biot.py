import numpy as np
import pytest

import pinnsweep
from pinnsweep.problems.bundled.biot import series

POINTS = {"z": [0, 0.25, 0.5, 0.5, 1], "t": [1, 0.1, 0.5, 1, 1]}
# From a Chebyshev solver that shares nothing with the series.
EXPECTED = {
    (1, 1, 0.1): (
        [0.07968989, 0.00119521, 0.01323706, 0.03570501, 0],
        [0, 0.00977198, 0.03653543, 0.02264261, 0.03163151],
    ),
    (10, 0.01, 0.1): (
        [0.00278285, 0.00000165, 0.00003140, 0.00028436, 0],
        [0, 0.01529210, 0.06787262, 0.08432383, 0.09832582],
    ),
    (0.5, 4, 0.02): (
        [0.03707976, 0.00096002, 0.00859883, 0.01794175, 0],
        [0, 0.00153075, 0.00452703, 0.00162599, 0.00227992],
    ),
}


@pytest.mark.parametrize("constants", EXPECTED)
def test_spot_values(constants):
    table = pinnsweep.reference("biot", POINTS, set=dict(zip(["const.alpha", "const.beta", "const.a"], constants)))
    np.testing.assert_allclose([table.u, table.p], EXPECTED[constants], rtol=0, atol=1e-8)


@pytest.mark.parametrize("diffusivity", [1e-4, 0.05, 0.4, 30, 1e5])
def test_it_is_the_sum_of_the_papers_series(diffusivity):
    z, t = np.random.default_rng(0).random((2, 30))
    k = (np.arange(200_000)[:, None] + 0.5) * np.pi
    rate, phase = diffusivity * k**2, np.pi * t / 2
    modes = 2 / k * np.pi * (2 * rate * (np.cos(phase) - np.exp(-rate * t)) + np.pi * np.sin(phase))
    modes /= 4 * rate**2 + np.pi**2
    exact = series(z, t, 2.0, diffusivity / 2, 1.0)
    np.testing.assert_allclose(exact["p"], (modes * np.sin(k * z)).sum(0), atol=1e-9)
    np.testing.assert_allclose(2 * exact["u"], np.sin(phase) * (1 - z) - (modes / k * np.cos(k * z)).sum(0), atol=1e-9)


def test_a_nearly_sealed_column_carries_the_load_in_its_water():
    exact = series(np.array([0.5]), np.array([1.0]), 1e3, 1e-15, 5.0)
    assert (exact["p"][0], exact["u"][0]) == (5, 0)
