"""The replaceable parts, by their names in settings and stores. A setting's default is the first of its kind."""

import functools
import pkgutil
from typing import Any

SHAPES = {
    "box": "geometry.primitives:Box",
    "ball": "geometry.primitives:Ball",
    "polygon": "geometry.primitives:Polygon",
}
MODULE_NETWORK = "models.modules.network:ModuleNetwork"  # for any `torch.nn.Module`, ours or a user's
MODULES = {
    "modified": "models.modules.architectures:Modified",
    "pirate": "models.modules.architectures:Pirate",
}
NETWORKS = {
    "mlp": "models.mlp:Mlp",
    **dict.fromkeys(MODULES, MODULE_NETWORK),
}
OPTIMISERS = {
    "adam": "optimisers.adam:Adam",
    "soap": "optimisers.soap:Soap",
}
FINISHES = {
    "gauss-newton": "optimisers.gauss_newton:GaussNewton",
    "broyden": "optimisers.broyden:Broyden",
    "lbfgs": "optimisers.scipy_methods:Lbfgs",
    "slsqp": "optimisers.scipy_methods:Slsqp",
}
STAGES = {
    "grid": "search.stages.exhaustive:Grid",
    "random": "search.stages.exhaustive:Random",
    "bayes": "search.stages.bayes:Bayes",
    "halving": "search.stages.halving:Halving",
    "replicate": "search.stages.replicate:Replicate",
    "compare": "search.stages.exhaustive:Compare",
    "genetic": "search.stages.genetic:Genetic",
    "polish": "search.stages.polish:Polish",
    "auto": "search.stages.auto:Auto",
}


@functools.cache
def load_part(address: str) -> Any:
    return pkgutil.resolve_name(f"pinnsweep.{address}")
