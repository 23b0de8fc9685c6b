"""Three steady flows: two cavities under a moving lid, and a backward step."""

from pinnsweep import Polygon, Problem


def steady_flow(domain, viscosity):
    problem = Problem(domain, ["u", "v", "p"], {"nu": viscosity})

    @problem.equation
    def momentum(u, v, u_x, u_y, v_x, v_y, p_x, p_y, u_xx, u_yy, v_xx, v_yy, nu):
        return u * u_x + v * u_y + p_x - nu * (u_xx + u_yy), u * v_x + v * v_y + p_y - nu * (v_xx + v_yy)

    @problem.equation
    def mass(u_x, v_y):
        return u_x + v_y

    return problem


def stuck(u, v):
    return u, v


def gauge(p):
    return p


def cavity(viscosity, speed):
    problem = steady_flow({"x": (0, 1), "y": (0, 1)}, viscosity)

    @problem.condition(y=1)
    def dragged(u, v, x):
        return u - speed(x), v

    problem.condition(x=[0, 1], y=[0])(stuck)
    problem.condition(x=0, y=0)(gauge)
    return problem


cavity_100, cavity_1000 = cavity(0.01, lambda x: 4 * x * (1 - x)), cavity(0.001, lambda x: 1)

EDGES = ["wall", "outlet", "wall", "wall", "wall", "inlet"]
backward_step = steady_flow(Polygon(x=[0, 4, 4, 2, 2, 0], y=[0, 0, 2, 2, 1, 1], name=EDGES), 0.01)
backward_step.condition(on="wall")(stuck)
backward_step.condition(on="outlet")(gauge)


@backward_step.condition(on="inlet")
def inflow(u, v, y):
    return u - 4 * y * (1 - y), v
