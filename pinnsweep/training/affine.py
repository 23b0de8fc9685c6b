"""The affine layer, which turns a network's outputs into physical fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnsweep.models.batch import HeadInputs
from pinnsweep.settings import Config


def affine_scalars(configs: Sequence[Config], fields: Sequence[str]) -> dict[str, np.ndarray]:
    names = [f"{kind}_{field}" for kind in "wb" for field in fields]
    return {f"affine.{name}": np.array([config[name] for config in configs]) for name in names}


def physical(inputs: HeadInputs, fields: Sequence[str], field: str, orders: tuple[int, ...]) -> Any:
    scaled = inputs.values[f"affine.w_{field}"] * inputs.outputs[0][fields.index(field)][orders]
    return scaled if any(orders) else scaled + inputs.values[f"affine.b_{field}"]
