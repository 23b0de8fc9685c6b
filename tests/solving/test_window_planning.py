"""How `auto` windows spend their passes, and how a search sets those."""

import dataclasses

import numpy as np
import pytest
from wrong_models import spring, trained, travelling, true_error

from pinnsweep import Problem
from pinnsweep.diagnosis.correction import error_added, rough_error
from pinnsweep.losses.groups import training_groups
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.scaling import Scaling
from pinnsweep.models.windows import Link
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.search.sweep import load_sweep
from pinnsweep.training.goal import after, share_used
from pinnsweep.training.window_planning import Try, WindowPlan, WindowPlanner

NEWTON = {"finish": "gauss-newton", "finish_steps": 20, "windows": "auto"}


def marched(error_of, **settings):
    """The chosen tries and the passes spent, where one pass leaves `error_of(start, length)`."""
    config = {"windows": "auto", "width": 10, "window_error": 1e-9} | settings
    plan, now, chosen = WindowPlan.first(config, 1.0), 0.0, []
    while now < 1:
        planner = WindowPlanner(plan, config, 1.0, now, lambda width: (width / 10) ** 2)
        while not planner.chosen:
            link = Link(min(1.0, now + plan.length), round(plan.width), None)
            plan.spent += (link.width / 10) ** 2
            planner.tell(Try(link, link.end - now, error_of(now, link.end - now), 1))
        chosen += [each for each in planner.tries if each.link is planner.chosen]
        now = planner.chosen.end
    return chosen, plan.spent


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_errors_the_passes_cover_the_time(seed):
    random = np.random.default_rng(seed)
    passes, level = int(random.integers(8, 400)), random.uniform(-9, 0)
    chosen, spent = marched(lambda *_: 10 ** random.normal(level, 1), window_passes=passes)
    assert sum(each.length for each in chosen) == pytest.approx(1) and spent <= 1.1 * passes + 3


def test_a_lost_window_is_rescued_with_passes_from_later():
    def error_of(start, length):
        return 0.5 if start < 0.305 and start + length > 0.3 and length > 0.004 else 1e-3

    chosen, spent = marched(error_of, window_passes=60)
    assert max(each.error for each in chosen) == 1e-3 and spent <= 61


def test_more_passes_buy_digits_where_the_error_is_out_of_reach():
    few, many = (trained(spring(12), **NEWTON, window_error=1e-14, window_passes=each) for each in (6, 18))
    assert len(few.windows) <= 6 and len(few.windows) < len(many.windows) <= 18
    assert true_error(spring(12), many) < true_error(spring(12), few) / 3


def test_a_window_that_stays_on_an_unstable_path_is_found_out():
    problem = Problem({"t": (0, 1)}, ["u"])

    @problem.equation
    def growth(u, u_t):
        return u_t - 30 * u * (1 - u)

    @problem.condition(t=0)
    def seeded(u):
        return u - 1e-5

    model = trained(problem, epochs=1)
    flat = dataclasses.replace(model, weights=0 * model.weights, scaling=Scaling({"u.": (0.5, 1e-5)}))
    formulation, case, sizes = Formulation(problem), Case.of(model.config), {"u": 1.0}
    assert rough_error(formulation, case, flat, sizes, {"u": 0.5}) < 0.01
    assert error_added(formulation, case, None, sizes, flat) > 0.1


@pytest.mark.parametrize(("embed", "count"), [("none", 100), ("periodic", 1)])
def test_a_joint_that_holds_exactly_costs_no_points(embed, count):
    formulation = Formulation(travelling())
    groups = training_groups(formulation, formulation.catalog.defaults() | {"embed": embed})
    assert [each.count for each in groups if each.first.kind == "periodic"] == [count]


def test_a_joint_that_is_not_embedded_keeps_its_points():
    problem = Problem({"x": (0, 1), "y": (0, 1)}, ["u"])
    problem.periodic("x")
    problem.periodic("y", "u")

    @problem.equation
    def screened(u, u_xx, u_yy):
        return u - u_xx - u_yy - 1

    groups = training_groups(
        formulation := Formulation(problem), formulation.catalog.defaults() | {"embed": "periodic"}
    )
    assert {each.first.name: each.count for each in groups[1:]} == {"periodic_x": 1, "periodic_y": 100}


def lost_search(seconds=10, reason=""):
    search = load_sweep({"problem": spring()}).stages[0].attempts({})
    search.tell([(search.first._replace(seconds=seconds, reason=reason), ErrorEstimate({"u": 0.9}, {"t": 10}))])
    return search


def chain_of(search, seconds):
    return next(each for each in search.propose(3, Scaling(), seconds) if each.remedy == "windows")


def test_windows_get_the_passes_that_fit_the_time():
    short, long = (chain_of(lost_search(), seconds).config["window_passes"] for seconds in (300, 600))
    assert long == pytest.approx(2 * short, abs=1)
    assert chain_of(lost_search(reason=after(500, 2000)), 600).config["window_passes"] < long


def test_passes_that_the_user_has_fixed_are_tried_even_if_they_overrun():
    search = load_sweep({"problem": spring(), "stages": [{"method": "auto", "settings": {"window_passes": 900}}]})
    search = search.stages[0].attempts({})
    search.tell([(search.first._replace(seconds=10), ErrorEstimate({"u": 0.9}, {"t": 10}))])
    assert {each.config["window_passes"] for each in search.propose(50, Scaling(), 60) if each.remedy == "windows"} == {
        900
    }


def test_a_lost_chain_is_tried_once_more_with_a_far_smaller_error():
    first = chain_of(search := lost_search(), 600)
    made = first._replace(seconds=30, reason=after(first.config["window_passes"], 2 * first.config["window_passes"]))
    search.tell([(made, ErrorEstimate({"u": 1.0}, {"t": 10}))])
    (second,) = search.propose(1, Scaling(), 300)
    assert second.remedy == "windows" and second.config["window_error"] < first.config["window_error"] / 1000
    search.tell([(second._replace(seconds=200), ErrorEstimate({"u": 1.0}, {"t": 10}))])
    assert search.propose(1, Scaling(), 300)[0].remedy != "windows"


def test_a_reason_gives_back_its_share():
    assert share_used(f"it ended {after(1200, 48_000)} steps") == 0.025 and share_used("") == 1
