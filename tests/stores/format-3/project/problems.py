from pinnsweep import Ball, Box, Problem, Unknown, d

disc = Problem(Ball(x=0, y=0, radius=1) * Box(t=(0, 0.2)), ["T"])


@disc.equation
def heat(T_t, T_xx, T_yy):
    return T_t - T_xx - T_yy


@disc.condition(on="boundary")
def cold(T):
    return T


@disc.condition(t=0)
def warm(T, x, y):
    return T - (1 - x**2 - y**2)


rod = Problem({"x": (0, 1)}, ["T"], unknowns={"k": Unknown(1, log=True, of="x")})


@rod.equation
def conduction(T_x, k, x):
    return d(k * T_x, x)


@rod.condition(x=0)
def heated(T_x, k):
    return k * T_x + 1


@rod.condition(x=1)
def held(T):
    return T


@rod.exact
def solution(x):
    return {"T": 1.5 - x - x**2 / 2, "k": 1 / (1 + x)}
