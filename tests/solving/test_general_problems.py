"""Curved domains, integrals, unknown functions and many coordinates, from a sweep to its files."""

import meshio
import numpy as np
import pytest
import torch
from helpers import cli
from scipy.special import j0, jn_zeros

import pinnsweep
from pinnsweep import Ball, Problem, Unknown, d
from pinnsweep.problems.bundled.conductivity import solution as heated_rod

QUICK = {"layers": 2, "width": 10, "epochs": 200, "finish": "gauss-newton", "finish_steps": 40}
ROOT = jn_zeros(0, 1)[0]


def zero(u):
    return u


def normalised(u):
    return u**2


def errors(model, exact, name="u"):
    """The true one, and its estimate."""
    at = dict(zip(model.outline.domain, model.outline.domain.everywhere.drawn_points(2000, 5)[0]))
    return np.sqrt(np.mean((model(name, **at)[name] - exact(**at)) ** 2)) / exact(**at).std(), model.error_estimate


@pytest.mark.parametrize(("guess", "mode"), [(4, 1), (17, 2)])
def test_an_eigenvalue_problem_ends_on_the_mode_nearest_to_the_guess(guess, mode):
    well = Problem(
        {"x": (0, 1)}, ["u"], unknowns={"E": Unknown(guess)}, regions={"a": {"x": (0, 0.4)}, "b": {"x": (0.4, 1)}}
    )
    well.condition(on="boundary")(zero)
    well.integral(equals=1)(normalised)

    @well.equation
    def schrodinger(u, u_xx, E):
        return u_xx / 2 + E * u

    model = pinnsweep.solve(well, tolerance=1e-4, set=QUICK | {"points_schrodinger": 60})
    assert model.unknowns["E"] == pytest.approx((mode * np.pi) ** 2 / 2, rel=1e-5)
    assert abs(model(x=0.25)["u"]) == pytest.approx(np.sqrt(2) * np.sin(mode * np.pi / 4), rel=1e-4)


def test_an_integral_holds_at_every_time_and_through_windows():
    """Only the integral says what flows in at x = 1."""
    rod = Problem({"x": (0, 1), "t": (0, 1)}, ["u"])

    @rod.equation
    def heat(u_t, u_xx):
        return u_t - u_xx

    @rod.condition(t=0)
    def start(u, x):
        return u - x.cos()

    @rod.condition(x=0)
    def insulated(u_n):
        return u_n

    @rod.integral
    def content(u, t):
        return u - np.sin(1) * (-t).exp()

    model = pinnsweep.solve(rod, tolerance=1e-3, set=QUICK | {"points_heat": 200, "windows": 2})
    true, estimate = errors(model, lambda x, t: np.exp(-t) * np.cos(x))
    assert true < 1e-3 and true / 3 < estimate < 3 * true


def test_the_estimate_holds_in_six_coordinates():
    axes = [f"x{axis}" for axis in range(1, 7)]
    ball = Problem(Ball(**dict.fromkeys(axes, 0), radius=1), ["u"])

    @ball.equation
    def poisson(u, x1):
        return sum(d(u, axis, axis) for axis in axes) + x1.sin()

    @ball.condition(on="boundary")
    def sphere(u, x1, x2, x6):
        return u - x1.sin() - x2 * x6

    model = pinnsweep.solve(ball, tolerance=0.05, set=QUICK | {"points_poisson": 300, "points_sphere": 300})
    true, estimate = errors(model, lambda x1, x2, x6, **_: np.sin(x1) + x2 * x6)
    assert true / 2 < estimate < 2 * true


def test_an_unknown_function_is_recovered_with_a_band_that_follows_the_stated_noise(tmp_path):
    x, at = np.arange(1, 41) / 41, {"x": np.linspace(0.05, 0.95, 50)}
    table, widths = {"x": x, "T": heated_rod(x)["T"] + np.random.default_rng(1).normal(0, 0.1, 40)}, []
    for name, observations in (("found", table), ("stated", {"file": table, "sigma": {"T": 0.5}})):
        settings = QUICK | {"points_conduction": 100}
        sweep = {"name": name, "problem": "conductivity", "observations": observations, "settings": settings}
        assert pinnsweep.run(sweep, store=tmp_path, progress=False).solved
        found, true = pinnsweep.predict(name, at, store=tmp_path), heated_rod(at["x"])["k"]
        assert np.linalg.norm(found.k - true) < 0.05 * np.linalg.norm(true)
        assert ((found.k_low < true) & (true < found.k_high)).mean() > 0.8
        widths.append((found.k_high - found.k_low).mean())
    assert 2 < widths[1] / widths[0] < 6
    pinnsweep.report("found", output=tmp_path / "report", store=tmp_path)
    assert (tmp_path / "report/figures/functions.png").exists()
    model = pinnsweep.load_model(tmp_path / "report/best_model.npz")
    assert model("k_x", x=0.5)["k_x"] == pytest.approx(-20 * np.pi, rel=0.15)
    assert model(x=0.5)["k_low"] < model(x=0.5)["k"]


DISC = """
import numpy as np
from scipy.special import j0
from pinnsweep import Ball, Box, Problem

disc, core = Ball(x=0, y=0, radius=1), Ball(x=0.2, y=0, radius=0.4)
problem = Problem(disc * Box(t=(0, 0.2)), ["u"], regions={"core": core, "rest": disc - core})

@problem.data
def mode(x, y):
    return j0(2.404825557695773 * np.hypot(x, y))

@problem.equation
def heat(u_t, u_xx, u_yy):
    return u_t - u_xx - u_yy

@problem.condition(on="boundary")
def cold(u):
    return u

@problem.condition(t=0)
def start(u, mode):
    return u - mode

@problem.exact
def solution(mode, t):
    return {"u": mode * np.exp(-2.404825557695773**2 * t)}
"""
SWEEP = """
problem: disc.py
seeds: 2
settings: {layers: 2, width: 10, epochs: 200, points_heat: 200, resample: residual, resample_every: 50}
stages:
  - {method: halving, space: {lr: [1e-3, 1e-2, 3e-2]}}
  - {method: polish, settings: {finish: gauss-newton, finish_steps: 40}}
"""


def test_curved_regions_go_through_ray_into_every_kind_of_file(tmp_path):
    (tmp_path / "disc.py").write_text(DISC)
    (tmp_path / "disc.yaml").write_text(SWEEP)
    done = cli("run", "disc.yaml", "--address", "local", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (tmp_path / "disc.py").unlink()
    store = tmp_path / "mlruns"
    model = pinnsweep.model("disc", store=store)
    true, estimate = errors(model, lambda x, y, t: j0(ROOT * np.hypot(x, y)) * np.exp(-(ROOT**2) * t))
    assert true < 1e-2 and true / 2 < estimate < 2 * true
    assert {"fields.png", "slices.png"} <= {path.name for path in (store / "sweeps/disc/summary").rglob("*.png")}

    points = torch.tensor([[0.2, 0, 0.1], [-0.7, 0.1, 0.1], [0, 1, 0.1], [0.9, 0.9, 0.1]], dtype=torch.float64)
    exported = torch.export.load(pinnsweep.export("disc", tmp_path / "disc.pt2", store=store)).module()(points)
    np.testing.assert_allclose(exported[:, 0], model(**dict(zip("xyt", points.numpy().T)))["u"], atol=1e-12)
    assert exported[:, 0].isnan().tolist() == [False, False, False, True]

    assert cli("predict", "disc", "-o", "disc.vtu", cwd=tmp_path).returncode == 0
    mesh = meshio.read(tmp_path / "disc.vtu")
    sides = np.diff(mesh.points[mesh.cells_dict["triangle"], :2], axis=1)
    assert np.linalg.det(sides).sum() / 2 == pytest.approx(np.pi, rel=1e-3)
    np.testing.assert_allclose(mesh.point_data["u at t = 0"], j0(ROOT * np.hypot(*mesh.points.T[:2])), atol=0.02)
    pinnsweep.predict("disc", {"x": [0, 0.5], "y": [0, 0], "t": [0, 0.1]}, output=tmp_path / "two.vtu", store=store)
    assert meshio.read(tmp_path / "two.vtu").point_data["t"].tolist() == [0, 0.1]
