import numpy as np
import pytest

from pinnsweep import InputError, Problem
from pinnsweep.models.base import network_for
from pinnsweep.problems.bundled import burgers, exchanger, slab
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.search.sweep import load_sweep

HALVES = {"left": {"x": (0, 0.5)}, "right": {"x": (0.5, 1)}}


def conduction(T_xx, k):
    return k * T_xx


def rod(k):
    problem = Problem({"x": (0, 1)}, ["T"], {"k": k}, regions=HALVES)
    problem.equation(conduction)
    return problem


def components(problem):
    return {term.label: term.needs.components for term in Formulation(problem).terms}


def test_a_split_equation_is_joined_smoothly_by_default():
    assert components(rod(1))["continuity (left | right)"] == ("T", "T_x")
    assert components(burgers.split)["continuity (front | right)"] == ("u", "u_x")
    assert "continuity (left | right)" not in components(burgers.split)


def test_a_constant_counts_wherever_it_is_used():
    problem = Problem({"x": (0, 1)}, ["T"], {"k": {"left": 0.7, "right": 0.03}}, regions=HALVES)

    @problem.equation
    def steady(T_xx):
        return T_xx

    with pytest.raises(InputError, match="differ in k"):
        Formulation(problem)
    problem.continuous("T")
    problem.periodic("x")
    with pytest.raises(InputError, match=r"differ in k.*periodic"):
        Formulation(problem)


def test_equal_materials_are_joined_only_while_they_are_equal():
    sweep = {"problem": rod({"left": 1, "right": 1}), "settings": {"epochs": 1}}
    assert "loss_continuity" in load_sweep(sweep).record().metrics
    with pytest.raises(InputError, match=r"const.k.right = 2: the regions .* differ in k"):
        load_sweep(sweep | {"stages": [{"method": "grid", "space": {"const.k.right": [1, 2]}}]})


def test_different_materials_need_an_interface():
    problem = rod({"left": 1, "right": 2})
    with pytest.raises(InputError, match="'left' and 'right' differ in k, but nothing joins them"):
        Formulation(problem)

    @problem.interface("right", "left")
    def contact(first, second):
        return first.k * first.T_x - second.k * second.T_x

    formulation = Formulation(problem)
    slopes = {(0, "T", (1,)): np.array([[10.0]]), (1, "T", (1,)): np.array([[1.0]])}
    case = Case(tuple(problem.constants.items()))
    assert formulation.evaluate(formulation.terms[-1], np.array([[0.5]]), case, slopes).item() == 2 * 10 - 1


def test_a_gap_does_not_drop_an_interface():
    problem = Problem({"x": (0, 1)}, ["T"], {"k": 1}, regions=HALVES | {"right": {"x": (0.501, 1)}})
    problem.equation(conduction)
    problem.continuous("T")
    with pytest.raises(InputError, match="joins 'left' to no other region"):
        Formulation(problem)


def test_a_region_without_its_constant_is_named():
    with pytest.raises(InputError, match="'right', which lacks k"):
        Formulation(rod({"left": 1}))


def test_joints_add_up():
    problem = rod(1)
    problem.periodic("x", "T")
    problem.periodic("x", ["T_x"])
    assert components(problem)["periodic_x (left | right)"] == ("T", "T_x")


def test_statements_hold_wherever_they_apply():
    formulation = Formulation(exchanger.developing)
    places = {term.label: term.place.record() for term in formulation.terms}
    assert formulation.outline.quantities["plate"] == ["T", "q"]
    assert places["inlet (cold)"] == (((1, 1), (0, 0.1)),)
    assert places["adiabatic (hot)"] == (((0, 1), (0.3, 0.3)),)
    assert len(places["no_slip (hot)"]) == 2
    assert {"energy (plate)", "adiabatic (plate)", "inlet (plate)"}.isdisjoint(places)
    assert "w_u.plate" not in formulation.catalog


def test_a_region_has_the_fields_of_its_equations():
    problem = Problem({"x": (0, 1)}, ["T", "u"], {"k": 1}, regions=HALVES)
    problem.equation(conduction)
    problem.continuous("T", "T_x", "u")

    @problem.equation(region="left")
    def flow(u_x):
        return u_x

    @problem.condition(x=[0, 1])
    def still(u):
        return u

    assert list(components(problem)) == [
        "conduction (left)",
        "conduction (right)",
        "flow (left)",
        "still (left)",
        "continuity (left | right)",
    ]
    problem.condition(x=1, region="right")(still)
    with pytest.raises(InputError, match="'still' asks for 'u', which the region 'right' does not have"):
        Formulation(problem)


@pytest.mark.parametrize(
    ("problem", "layers", "width", "tpinn", "dpinn"),
    [(exchanger.problem, 3, 15, 663, 1719), (slab.inverse, 2, 16, 353, 642), (slab.problem, 2, 10, 161, 282)],
)
def test_parameter_counts_are_those_of_the_papers_formulas(problem, layers, width, tpinn, dpinn):
    formulation = Formulation(problem)
    config = formulation.catalog.defaults() | {"layers": layers, "width": width}
    every_layer = formulation.catalog["unshared"].parse(list(range(layers + 1, 0, -1)))
    counts = [
        network_for(formulation.outline, config | {"unshared": each}).parameters
        for each in ("1", "all", every_layer, "none")
    ]
    assert counts == [tpinn, dpinn, dpinn, dpinn // len(problem.regions)]
