import math

import numpy as np
import pytest
import torch

from pinnsweep import InputError, Problem, Unknown
from pinnsweep.problems.formulation import Case, Formulation


def plate(**constants):
    return Problem({"x": (0, 1), "y": (0, 2)}, ["T"], constants)


def laplace(T_xx, T_yy):
    return T_xx + T_yy


def term_of(function, problem=None, **where):
    problem = problem or plate(k=2.0, T_inf=300.0)
    (problem.condition(**where) if where else problem.equation)(function)
    problem.equation(laplace)
    return Formulation(problem).terms[0]


def test_signatures_say_what_is_needed():
    def heat(T_xx, T_yx, T_inf, x, scale=3):
        return scale * T_xx + T_yx + T_inf * x

    term = term_of(heat)
    assert term.needs.derivatives == {(0, "T", (2, 0)), (0, "T", (1, 1))}
    assert term.needs.values == {(0, "T_inf"), (0, "x")}


def test_observables_and_data_are_asked_for_by_name():
    problem = plate(k=2.0)

    @problem.observable
    def q(T_x, k):
        return -k * T_x

    @problem.data
    def load(y, k):
        return np.interp(y, [0, 2], [0, 2 * k])

    @problem.condition(x=1)
    def flux(q, load):
        return q - load

    problem.equation(laplace)
    formulation, points = Formulation(problem), np.array([[1, 1], [0.5, 2]])
    residual = formulation.evaluate(
        formulation.terms[0], points, Case((("k", 3),)), {(0, "T", (1, 0)): np.ones((1, 2))}
    )
    np.testing.assert_allclose(residual, [[[-4.5, -9]]])


def wall(T):
    return T


@pytest.mark.parametrize(
    ("where", "boxes"),
    [
        ({"x": 0}, [((0, 0), (0, 2))]),
        ({"x": [0, 1]}, [((0, 0), (0, 2)), ((1, 1), (0, 2))]),
        ({"x": 0, "y": (0.2, 0.3)}, [((0, 0), (0.2, 0.3))]),
        ({"x": 0, "y": 2}, [((0, 0), (2, 2))]),
        ({"x": [0, 1], "y": [0, 2]}, [((0, 0), (0, 2)), ((1, 1), (0, 2)), ((0, 1), (0, 0)), ((0, 1), (2, 2))]),
    ],
)
def test_points_lie_on_the_stated_faces(where, boxes):
    place = term_of(wall, **where).place
    assert list(place.record()) == boxes
    for points in [
        place.even_points(40),
        *(place.drawn_points(40, 0, each)[0] for each in ("random", "quasi-random", "graded")),
    ]:
        for low, high in np.array(boxes).transpose(0, 2, 1):
            assert ((low <= points.T) & (high >= points.T)).all(1).sum() == 40 // len(boxes)


def test_stacked_decorators_add_faces():
    problem = plate()
    assert len(term_of(problem.condition(y=0)(wall), problem, x=0).place) == 2


def misspelt(T_xz):
    return T_xz


def fifth(T_xxxyy):
    return T_xxxyy


def mixing(T):
    return T - T.mean()


def indexed(T):
    return T - T[0]


def numpy_math(T, x):
    return T - np.sin(x)


def stacked(T):
    return torch.stack([T, T])


def branching(T, k):
    return T if k > 1 else -T


def scalar_math(T, x):
    return T - math.sin(x)


def forgetful(T):
    T - 1


def comparing(T, T_x):
    return T_x, T == 0


def imaginary(T, T_x):
    return T - 1j * T_x


def fieldless(x):
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (misspelt, "unknown argument 'T_xz'; did you mean 'T_x'"),
        (fifth, "up to order 4"),
        (mixing, "mixes points or runs"),
        (indexed, "mixes points or runs"),
        (numpy_math, "use torch's functions"),
        (stacked, "has shape"),
        (branching, "return T if k > 1 else -T"),
        (scalar_math, r"return T - math.sin\(x\)"),
        (forgetful, "`return` missing"),
        (fieldless, "asks for no field"),
        (comparing, "return left - right"),
        (imaginary, "residual is complex"),
    ],
)
def test_bad_residuals_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        term_of(function)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: plate(x=1.0), "declared twice"),
        (lambda: Problem({"x": (1, 0)}, ["u"]), "is empty"),
        (lambda: Problem(dict.fromkeys("abcdefghijklm", (0, 1)), ["u"]), "1 to 12"),
        (lambda: plate().condition(x=2), "outside the domain"),
        (lambda: plate().condition(x=(0, 1)), "write a list"),
        (lambda: plate().condition(z=0), "unknown coordinate"),
        (lambda: plate().condition(wall), "needs a place"),
        (lambda: Problem({"x": (0, 1)}, ["u"], regions={"a": {"x": (0, 0.6)}, "b": {"x": (0.5, 1)}}), "overlap"),
        (lambda: plate().condition(x=0, region="left"), "unknown region 'left'"),
        (lambda: Unknown(5, bounds=(0, 5)), "strictly between 0 and 5"),
        (lambda: Unknown(-1, log=True), "strictly between 0 and inf"),
        (lambda: Formulation(plate()), "no equation"),
    ],
)
def test_bad_declarations_are_refused(declare, message):
    with pytest.raises(InputError, match=message):
        declare()
