"""Places on shapes, normals, derivatives of expressions, and what is refused."""

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep import Ball, Box, InputError, Polygon, Problem, Unknown, d
from pinnsweep.problems.checks import open_boundaries
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.search.sweep import load_sweep

PLATE = Box(x=(0, 1), y=(0, 1)) - Ball(x=0, y=0, radius=0.5, name="hole")


def laplace(u_xx, u_yy):
    return u_xx + u_yy


def value(u):
    return u - 1


def on_plate(shape=PLATE, **arguments):
    problem = Problem(shape, ["u"], **arguments)
    problem.equation(laplace)
    return problem


def residuals(problem, name, field):
    """With each derivative that the term needs taken from a torch function of the points."""
    formulation = Formulation(problem)
    term = next(each for each in formulation.terms if each.name == name)
    points, values = formulation.fixed_points(term, term.count(50, 50)), {}
    for key in term.needs.derivatives:
        own = field(at := torch.tensor(points, requires_grad=True))
        for axis in np.repeat(np.arange(len(points)), key[2]):
            own = torch.autograd.grad(own.sum(), at, create_graph=True)[0][axis]
        values[key] = own.detach().numpy()[None]
    return points, formulation.evaluate(term, points, Case(tuple(problem.constants.items())), values)[:, 0]


def wave(at):
    return (at[0] + 2 * at[1]).sin()


@pytest.mark.parametrize(
    ("place", "length"),
    [
        ({"on": "hole"}, np.pi / 4),
        ({"on": "boundary"}, 3 + np.pi / 4),
        ({"on": "hole", "x": (0, 0.25)}, np.pi / 12),
        ({"on": "boundary", "x": 0}, 0.5),
        ({"on": ["hole", "boundary"], "y": (0.5, 1)}, None),
        ({"x": 0}, 0.5),
        ({"x": 0.3}, 0.6),
        ({"x": [0, 1], "y": (0.25, 1)}, 1.25),
    ],
)
def test_names_and_coordinates_narrow_each_other_and_leave_out_time_and_parameters(place, length):
    problem = on_plate(PLATE * Box(t=(0, 2), nu=(1, 4)))
    problem.condition(**place)(value)
    if length is None:
        with pytest.raises(InputError, match="'value' holds nowhere on 'hole'"):
            Formulation(problem)
    else:
        parts = Formulation(problem).terms[1].place.parts
        assert sum(part.measure for part in parts) == pytest.approx(6 * length, rel=1e-3)


def test_the_normal_leaves_the_domain_and_crosses_an_interface_from_the_first_side():
    core = Ball(x=0.7, y=0.7, radius=0.2)
    problem = on_plate(regions={"core": core, "rest": PLATE - core})

    @problem.condition(on="hole")
    def rim(u_n, u_nn, n_x, n_y):
        return n_x, n_y, u_n, u_nn

    @problem.interface("rest", "core")
    def seam(outer, inner):
        return outer.n_x, inner.n_y, inner.u_n

    (x, y), found = residuals(problem, "rim", wave)
    along = -2 * (x + 2 * y)
    np.testing.assert_allclose(found, [-2 * x, -2 * y, along * np.cos(x + 2 * y), -(along**2) * np.sin(x + 2 * y)])
    (x, y), found = residuals(problem, "seam", wave)
    np.testing.assert_allclose(found, 5 * np.array([0.7 - x, 0.7 - y, (2.1 - x - 2 * y) * np.cos(x + 2 * y)]))


def test_each_edge_of_a_polygon_may_have_a_name():
    problem = on_plate(Polygon(x=[0, 4, 0], y=[0, 0, 3], name=["floor", "roof", None]))

    @problem.condition(on="roof")
    def slope(u, n_x, n_y):
        return n_x + 0 * u, n_y

    np.testing.assert_allclose(residuals(problem, "slope", wave)[1].T, [[0.6, 0.8]] * 50)
    assert list(open_boundaries(Formulation(problem))) == ["floor", "the polygon's edges"]


def test_d_differentiates_fields_observables_coordinates_and_data_at_any_depth():
    problem = Problem({"x": (0, 1), "y": (0, 1)}, ["u"], {"c": 3.0})

    @problem.data
    def k(x, y):
        return np.exp(x * y)

    @problem.observable
    def q(k, u, x):
        return k * d(u * u, x)

    @problem.equation
    def nested(u, q, q_xy, k_y, x, y, c):
        return {
            "named": q_xy,
            "called": d(d(q, x), "y"),
            "data": k_y,
            "mixed": d(c * torch.atan(u * x), y, y),
            "flat": d(c, x),
        }

    points, found = residuals(problem, "nested", wave)
    at = torch.tensor(points, requires_grad=True)

    def along(values, *axes):
        for axis in axes:
            values = torch.autograd.grad(values.sum(), at, create_graph=True)[0][axis]
        return values

    u = wave(at)
    values = (at[0] * at[1]).exp()
    flux = along(values * along(u * u, 0), 0, 1)
    expected = torch.stack([flux, flux, along(values, 1), along(3 * torch.atan(u * at[0]), 1, 1), 0 * u])
    np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


def test_a_declared_name_wins_over_a_spelt_one():
    problem = Problem({"x": (0, 1), "n": (0, 1), "u": (0, 1), "nu": (0, 1)}, ["T", "T_x"], {"T_n": 5.0})
    assert [problem.derivative(name) for name in ("T_nu", "T_un", "T_x", "T_xx", "T_x_x", "T_n")] == [
        ("T", (0, 0, 0, 1)), ("T", (0, 1, 1, 0)), ("T_x", (0, 0, 0, 0)),
        ("T", (2, 0, 0, 0)), ("T_x", (1, 0, 0, 0)), None,
    ]  # fmt: skip
    assert problem.derivative(problem.spell("T", (1, 0, 0, 0))) == ("T", (1, 0, 0, 0))


def test_check_names_what_has_no_condition_and_draws_the_domain(tmp_path):
    problem = on_plate()
    problem.condition(x=1)(problem.condition(y=1, x=(0, 0.25))(value))
    checked = pinnsweep.check({"problem": problem}, store=tmp_path, output=tmp_path / "new/plate.png")
    assert checked.open_boundaries == ["x = 0", "y = 0", "75% of y = 1", "hole"]
    assert (tmp_path / "new/plate.png").read_bytes().startswith(b"\x89PNG")


def with_normal_inside(problem):
    @problem.condition(x=0.7)
    def cut(u_n):
        return u_n


def with_uncompiled_d(problem):
    @problem.condition(x=1)
    def odd(u, x):
        return d(torch.special.bessel_j0(u), x)


def with_d_along_a_field(problem):
    @problem.condition(x=1)
    def odd(u):
        return d(u * u, u)


def with_two_integrands(problem):
    @problem.integral(equals=1)
    def both(u):
        return u, u * u


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda problem: problem.condition(on="whole")(value), "unknown boundary 'whole'; did you mean 'hole'"),
        (lambda problem: problem.condition(x=0, y=(0, 0.4))(value), "'value' holds nowhere"),
        (lambda problem: problem.equation(on="hole")(value), "use @problem.condition"),
        (lambda problem: problem.integral(equals="mass")(value), "unknown constant or unknown 'mass'"),
        (lambda problem: problem.periodic("x"), "the two ends of x differ in shape"),
        (with_normal_inside, "'cut' asks for the normal at x = 0.7"),
        (with_uncompiled_d, "not compiled: torch.bessel_j0"),
        (with_d_along_a_field, "along a coordinate"),
        (with_two_integrands, "one integrand"),
        (lambda _: on_plate(regions={"a": Box(x=(0, 0.7)), "b": Ball(x=1, y=1, radius=0.4)}), "'a' and 'b' overlap"),
        (lambda _: on_plate(regions={"a": Ball(x=0, y=0, radius=0.3)}), "region 'a': it lies outside"),
        (lambda _: on_plate(unknowns={"k": Unknown(1, of="z")}), "unknown 'k': unknown coordinate 'z'"),
        (lambda _: Formulation(on_plate(unknowns={"k": Unknown(1, of="x")})), "depends on the unknown 'k'$"),
        (lambda _: Problem({f"x{axis}": (0, 1) for axis in range(13)}, ["u"]), "1 to 12 coordinates"),
    ],
)
def test_a_bad_statement_is_refused_by_name(edit, message):
    with pytest.raises(InputError, match=message):
        edit(problem := on_plate())
        load_sweep({"problem": problem})


def test_a_change_of_shape_or_of_sigma_retrains():
    def fingerprint(radius=0.5, sigma=None, on="hole"):
        problem = on_plate(Box(x=(0, 1), y=(0, 1)) - Ball(x=0, y=0, radius=radius, name="hole"))
        problem.condition(on=on)(value)
        table = {"x": [1.0], "y": [1.0], "u": [0.0]}
        return (
            load_sweep({"problem": problem, "observations": {"file": table, "sigma": sigma} if sigma else table})
            .record()
            .fingerprint
        )

    assert fingerprint() == fingerprint()
    assert (
        len(
            {
                fingerprint(),
                fingerprint(0.51),
                fingerprint(sigma=1),
                fingerprint(sigma={"u": 2}),
                fingerprint(on="boundary"),
            }
        )
        == 5
    )
