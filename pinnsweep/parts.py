"""The replaceable parts, by the name that settings and stores know them by. The first of each kind is the default."""

import functools
import pkgutil
from typing import Any

SHAPES = {
    "box": "geometry.box:Box",
}
NETWORKS = {
    "mlp": "models.mlp:Mlp",
}
OPTIMISERS = {
    "adam": "optimisers.adam:Adam",
}
FINISHES = {
    "gauss-newton": "optimisers.gauss_newton:GaussNewton",
    "broyden": "optimisers.broyden:Broyden",
    "lbfgs": "optimisers.scipy_methods:Lbfgs",
    "slsqp": "optimisers.scipy_methods:Slsqp",
}


@functools.cache
def load_part(address: str) -> Any:
    return pkgutil.resolve_name(f"pinnsweep.{address}")
