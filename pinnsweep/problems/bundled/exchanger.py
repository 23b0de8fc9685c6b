"""A counter-flow heat exchanger, in SI units, from the TPINN paper's first appendix.

Cold fluid runs along the bottom towards x = 0, and hot fluid along the top towards x = 1, with a plate between.
`plug` is the paper's model, in which v = 0 and so the flow stays uniform. `developing` has no-slip walls.
"""

from typing import Any

from pinnsweep.problems.problem import Problem

_REGIONS = {"cold": {"y": (0, 0.1)}, "plate": {"y": (0.1, 0.2)}, "hot": {"y": (0.2, 0.3)}}
_FLUIDS = ["cold", "hot"]
_CONSTANTS = {
    "k": {"cold": 10, "plate": 50, "hot": 10},
    "rho": 1000,
    "cp": 25,
    "mu": 0.15,
    "U": {"cold": -0.1, "hot": 0.2},
    "T_in": {"cold": 300, "hot": 800},
}


def q(T_y: Any, k: Any) -> Any:
    return -k * T_y


def conduction(T_xx: Any, T_yy: Any) -> Any:
    return T_xx + T_yy


def adiabatic(T_y: Any) -> Any:
    return T_y


def plate_ends(T_x: Any) -> Any:
    return T_x


def _exchanger(fluid_fields: list[str], inlet: Any, outlet: Any) -> Problem:
    fields = {"cold": fluid_fields, "plate": ["T"], "hot": fluid_fields}
    problem = Problem({"x": (0, 1), "y": (0, 0.3)}, fields, _CONSTANTS, regions=_REGIONS)  # type: ignore[arg-type]
    problem.observable(q)
    problem.equation(region="plate")(conduction)
    problem.condition(y=[0, 0.3])(adiabatic)
    problem.condition(x=[0, 1], region="plate")(plate_ends)
    for region, start in (("cold", 1), ("hot", 0)):
        problem.condition(x=start, region=region)(inlet)
        problem.condition(x=1 - start, region=region)(outlet)
    problem.continuous("T", "q")
    return problem


def _plug() -> Problem:
    def inlet(u: Any, T: Any, U: Any, T_in: Any) -> Any:
        return {"u": u - U, "T": T - T_in}

    def outlet(p: Any, T_x: Any) -> Any:
        return p, T_x

    problem = _exchanger(["u", "p", "T"], inlet, outlet)

    @problem.equation(region=_FLUIDS)
    def flow(u: Any, u_x: Any, u_xx: Any, u_yy: Any, p_x: Any, p_y: Any, rho: Any, mu: Any) -> Any:
        return u_x, rho * u * u_x + p_x - mu * (u_xx + u_yy), p_y

    @problem.equation(region=_FLUIDS)
    def energy(u: Any, T_x: Any, T_xx: Any, T_yy: Any, rho: Any, cp: Any, k: Any) -> Any:
        return rho * cp * u * T_x - k * (T_xx + T_yy)

    return problem


def _developing() -> Problem:
    def inlet(u: Any, v: Any, T: Any, U: Any, T_in: Any) -> Any:
        return {"u": u - U, "v": v, "T": T - T_in}

    def outlet(p: Any, v: Any, T_x: Any) -> Any:
        return {"p": p, "v": v, "T": T_x}

    problem = _exchanger(["u", "v", "p", "T"], inlet, outlet)

    @problem.equation(region=_FLUIDS)
    def mass(u_x: Any, v_y: Any) -> Any:
        return u_x + v_y

    @problem.equation(region=_FLUIDS)
    def along(u: Any, v: Any, u_x: Any, u_y: Any, u_xx: Any, u_yy: Any, p_x: Any, rho: Any, mu: Any) -> Any:
        return rho * (u * u_x + v * u_y) + p_x - mu * (u_xx + u_yy)

    @problem.equation(region=_FLUIDS)
    def across(u: Any, v: Any, v_x: Any, v_y: Any, v_xx: Any, v_yy: Any, p_y: Any, rho: Any, mu: Any) -> Any:
        return rho * (u * v_x + v * v_y) + p_y - mu * (v_xx + v_yy)

    @problem.equation(region=_FLUIDS)
    def energy(u: Any, v: Any, T_x: Any, T_y: Any, T_xx: Any, T_yy: Any, rho: Any, cp: Any, k: Any) -> Any:
        return rho * cp * (u * T_x + v * T_y) - k * (T_xx + T_yy)

    @problem.condition(y=[0, 0.1, 0.2, 0.3], region=_FLUIDS)
    def no_slip(u: Any, v: Any) -> Any:
        return {"u": u, "v": v}

    return problem


problem = _plug()
developing = _developing()
