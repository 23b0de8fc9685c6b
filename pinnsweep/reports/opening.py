"""What a report opens with: the problem, in words and as mathematics, and the answer."""

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.solid import Solid
from pinnsweep.problems.spelling import NORMAL
from pinnsweep.reports import mathml
from pinnsweep.reports.formats import describe, with_interval
from pinnsweep.reports.selection import Selection
from pinnsweep.settings import constants_of


def date(selection: Selection) -> str:
    """On which its latest run was stored."""
    chains = selection.ledger.segments.chains
    times = [chains[each.run.key][-1].written_at for each in selection.results if each.run.key in chains]
    return datetime.datetime.fromtimestamp(max(times), datetime.UTC).date().isoformat() if times else ""


def in_words(selection: Selection) -> Iterator[Markup]:
    sweep = selection.sweep
    outline, domain = sweep.outline, sweep.outline.domain
    ranges = (Markup("{} from {:g} to {:g}").format(_symbol(name), *ends) for name, ends in domain.items())
    yield Markup("Find {} for {}.").format(_listed(map(_symbol, outline.fields)), _listed(ranges))
    if shapes := [
        f"{name}{': ' * bool(name)}{own.shape!r}" for name, own in domain.regions.items() if isinstance(own, Solid)
    ]:
        yield Markup("The domain is <code>{}</code>.").format(_shortened("; ".join(shapes)))
    elif any(domain.regions):
        yield Markup("Its regions are {}.").format(
            _shortened(", ".join(_region(domain, name) for name in domain.regions))
        )
    if sought := [*outline.unknowns, *outline.functions]:
        data = {"measured": ", from measurements", "synthetic": ", from synthetic measurements"}
        yield Markup("Find also {}{}.").format(_listed(map(_symbol, sought)), data.get(sweep.observations or "", ""))
    config = selection.results[0].run.config if selection.results else sweep.settings
    constants = (
        Markup("{} {}").format(_symbol(name), "varies" if f"const.{name}" in selection.varied else f"= {value:.6g}")
        for name, value in constants_of(config).items()
    )
    if listed := _listed(constants):
        yield Markup("Constants: {}.").format(listed)
    if given := [each["name"] for each in sweep.statement if each["kind"] == "data"]:
        yield Markup("Given by the problem's code: {}.").format(_listed(map(_symbol, given)))


def equations(selection: Selection) -> Iterator[dict[str, Any]]:
    for entry in (each for each in selection.sweep.statement if each["formulas"]):
        yield {
            "name": entry["name"],
            "where": _WHERE.get(entry["kind"], entry["where"]),
            "formulas": [_formula(entry, each) for each in entry["formulas"]],
        }


_WHERE = {"observable": "a definition", "transform": "built from the network's output, on the right"}


def _formula(entry: Mapping[str, Any], tree: Any) -> Markup:
    if tree is None:
        return Markup("<i>see the problem's code</i>")
    if entry["kind"] in _WHERE:
        return mathml.equation(["name", entry["name"], [], 0], tree)
    return mathml.equation(tree, entry.get("equals"), "equals" in entry)


def notation(selection: Selection) -> str:
    """What else the formulas may need explained."""
    leaves = list(_leaves([each["formulas"] for each in selection.sweep.statement]))
    has_normal = NORMAL not in selection.sweep.outline.domain and any(
        NORMAL in along or (stem == NORMAL and along) for stem, along, _ in leaves
    )
    notes = {
        "; n is the outward normal": has_normal,
        "; \N{MINUS SIGN} and + mark the first and the second side": any(side for *_, side in leaves),
    }
    return "".join(note for note, is_needed in notes.items() if is_needed)


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list):
        yield from [tree[1:]] if tree[:1] == ["name"] else (leaf for each in tree for leaf in _leaves(each))


def winners(selection: Selection) -> Iterator[str]:
    """For each case, a sentence."""
    for best, *others in selection.cases:
        if best.values:
            case, stage = describe(selection.case_of(best.config)), best.results[0].stages[0]
            chosen = describe(
                {name: best.config[name] for name in selection.varied if name not in selection.sweep.cases}
            )
            variant = next((each.variant for each in best.results if each.variant), "")
            subject = f"The best of {1 + len(others):,} configs" if others else "The one config"
            origin = (
                f"is '{variant}'" if variant else f"has {chosen}" if chosen and others else f"is from the stage {stage}"
            )
            over = f", as a mean over {len(best.values)} seeds" if len(best.values) > 1 else ""
            yield f"{case}{': ' * bool(case)}{subject} {origin}. Its {selection.objective} is {best.mean:.3g}{over}."


def interval_of(row: Mapping[Any, Any]) -> tuple[float, float]:
    """The one to quote: that which covers the noise. Seeds alone differ far too little."""
    if not math.isnan(row.get("noise_ci_low", math.nan)):
        return row["noise_ci_low"], row["noise_ci_high"]
    return (row["ci_low"], row["ci_high"]) if row["ci_covers"] == "seeds and noise" else (math.nan, math.nan)


def quoted(selection: Selection, estimated: pd.DataFrame) -> Iterator[Markup]:
    """The unknowns, from the stage of each case's winner."""
    for best in (case[0] for case in selection.cases if case[0].values):
        case = selection.case_of(best.config)
        for row in estimated.to_dict("records"):
            if row["stage"] == best.results[0].stages[0] and all(row[name] == value for name, value in case.items()):
                value, interval = with_interval(row["mean"], *interval_of(row))
                spread = {"-": "no interval", "unbounded": "which the data do not determine"}.get(
                    interval, f"95% interval {interval}"
                )
                yield Markup("{}{} = {} ({})").format(
                    describe(case) + ": " * bool(case), _symbol(row["unknown"]), value, spread
                )


def _region(domain: Domain, name: str) -> str:
    narrowed = ((axis, own) for (axis, whole), own in zip(domain.items(), domain.regions[name].bounds) if own != whole)
    return f"{name} ({', '.join(f'{axis} from {low:g} to {high:g}' for axis, (low, high) in narrowed)})"


def _symbol(name: str) -> Markup:
    stem, _, region = name.partition(".")
    return mathml.inline([mathml.name(stem)]) + (f" in {region}" if region else "")


def _listed(items: Iterable[Markup]) -> Markup:
    listed = list(items)
    return Markup(" and ").join(filter(None, [Markup(", ").join(listed[:-1]), *listed[-1:]]))


def _shortened(text: str) -> str:
    return text if len(text) <= 400 else f"{text[:400]} ..."
