"""How much each component of a term counts."""

from pinnsweep.losses.groups import Group
from pinnsweep.models.scaling import Scaling
from pinnsweep.settings import AUTO, Config

# Each kind's residuals count this many times their natural size. A network fits its conditions long before its
# equations unless those count for more; and measurements, unlike both, are not exact.
EMPHASIS = {"equation": 4.0, "data": 0.3, "prior": 0.3}


def stated_weights(group: Group, config: Config) -> list[float]:
    weights = []
    for term in group.terms:
        is_used, setting = term.kind != "data" or config.get("unknowns") != "fixed", f"weight_{term.name}"
        weights += [is_used * config[setting] * config.get(f"{setting}.{each}", 1.0) for each in term.needs.components]
    return weights


def training_weights(group: Group, config: Config, scaling: Scaling) -> list[float]:
    if config["scaling"] != AUTO:
        return stated_weights(group, config)
    scales = (scale for term in group.terms for scale in scaling.terms[term.label])
    return [weight / scale**2 for weight, scale in zip(stated_weights(group, config), scales)]


def natural_weights(group: Group, scaling: Scaling) -> list[float]:
    """The same for every run of a case, whatever its settings."""
    return [scale**-2 / scaling.trivial for term in group.terms for scale in scaling.terms[term.label]]
