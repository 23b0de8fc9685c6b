import numpy as np
import pytest
import torch
from helpers import run_inline

import pinnsweep
from pinnsweep import InputError, Problem


def membrane():
    problem = Problem({"x": (0, 1), "y": (0, 1), "t": (0, 1)}, ["u"])

    @problem.equation
    def wave(u_tt, u_xx, u_yy):
        return u_tt - u_xx - u_yy

    @problem.condition(t=0)
    def plucked(u, x, y):
        return u - torch.sin(torch.pi * x) * torch.sin(torch.pi * y)

    @problem.condition(x=[0, 1], y=[0, 1])
    def rim(u):
        return u

    return problem


def at_rest(u_t):
    return u_t


def standing_wave(frequency):
    return lambda x, y, t: {"u": np.sin(np.pi * x) * np.sin(np.pi * y) * np.cos(frequency * np.pi * t)}


@pytest.mark.parametrize("verb", [pinnsweep.check, pinnsweep.run])
def test_a_missing_initial_condition_is_named(tmp_path, verb):
    with pytest.raises(InputError, match="needs 2, but 1 is given; add a condition on u_t at t = 0"):
        verb({"problem": membrane()}, store=tmp_path)


@pytest.mark.parametrize(("frequency", "faults"), [(2**0.5, 0), (1.4, 1)])
def test_the_exact_solution_is_checked_against_the_residuals(frequency, faults):
    problem = membrane()
    problem.condition(t=0)(at_rest)
    problem.exact(standing_wave(frequency))
    checked = pinnsweep.check({"problem": problem})
    assert [fault.split("'")[1] for fault in checked.faults] == ["wave"] * faults
    assert checked.terms.iloc[0][["term", "derivatives", "points"]].tolist() == ["wave", "u_tt, u_yy, u_xx", 1000]
    assert 0.05 < checked.fields.w[0] < 1


def test_a_residual_that_is_never_finite_is_named():
    problem = membrane()

    @problem.condition(t=0)
    def pushed(u_t, t):
        return u_t - 1 / t

    with pytest.raises(InputError, match=r"'pushed' is not finite at x = .*t = 0, whatever"):
        pinnsweep.check({"problem": problem})


def test_a_residual_that_needs_large_values_is_not():
    problem = Problem({"x": (0, 1)}, ["T"])

    @problem.equation
    def radiating(T, T_x):
        return T_x - torch.log(T - 273)

    @problem.condition(x=0)
    def start(T):
        return T - 300

    assert pinnsweep.check({"problem": problem}).fields.b[0] == pytest.approx(301.7, abs=0.3)


def test_an_exact_solution_that_is_nowhere_a_number_scores_nothing(tmp_path):
    problem = membrane()
    problem.condition(t=0)(at_rest)
    problem.exact(standing_wave(np.nan))
    with pytest.raises(InputError, match="the exact u is not a number anywhere"):
        run_inline({"problem": problem}, tmp_path)


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "mine.yaml").write_text("kept")
    with pytest.raises(InputError, match="exists already"):
        pinnsweep.init(tmp_path / "mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
