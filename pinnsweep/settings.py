"""Every setting, declared once. Validation, run keys, packing, MLflow and the docs all read this."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from pinnsweep.errors import InputError, unknown_name

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Setting:
    name: str  # a family has a placeholder in angle brackets
    kind: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    keyed: bool = True  # whether it can change the trained weights beyond rounding
    neutral: Any = None  # the value that run keys leave out; a setting added later must have one
    case: bool = False  # whether it changes the problem rather than the method
    splits_packs: bool = True

    def parse(self, value: Any) -> Any:
        if self.choices:
            if value not in self.choices:
                raise unknown_name("choice", value, self.choices)
            return value
        return parse_number(value, self.kind, self.bounds)


def parse_number(value: Any, kind: type = float, bounds: tuple[float, float] = (-math.inf, math.inf)) -> Any:
    low, high = bounds
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not -1e308 < cast(float, value) < 1e308:
        raise InputError(f"expected a finite number, got {reprlib.repr(value)}")
    if kind is int and value != math.floor(value):
        raise InputError(f"expected a whole number, got {value}")
    if not low <= float(value) <= high:
        limits = f"at least {low:,}" if float(value) < low else f"at most {high:,}"
        raise InputError(f"must be {limits}, got {value}")
    return kind(value) + 0  # the sum turns -0.0 into 0.0


def _numeric(name: str, default: float | None, help: str, **details: Any) -> Setting:
    return Setting(name, float, default, help, splits_packs=False, **details)


SETTINGS = (
    Setting("layers", int, 3, "Hidden layers.", bounds=(1, 256)),
    Setting("width", int, 32, "Neurons in each hidden layer.", bounds=(1, 4096)),
    Setting("activation", str, "tanh", "Activation of the hidden layers.", ("tanh", "sin", "silu")),
    Setting("epochs", int, 5000, "Full-batch Adam steps.", bounds=(0, 100_000_000)),
    _numeric("lr", 1e-3, "Adam's learning rate.", bounds=(0, math.inf)),
    Setting("log_every", int, 500, "Epochs between log points.", bounds=(1, math.inf), keyed=False),
    Setting(
        "dtype",
        str,
        "float32",
        "Precision of training. `tf32` is float32 with rounded products on a GPU.",
        ("float32", "float64", "tf32"),
        neutral="float32",
    ),
    Setting("executor", str, "auto", "`torch` bypasses the compiled kernels.", ("auto", "torch"), keyed=False),
    Setting("scaling", str, "none", "Coordinates and residuals are used as the problem states them.", ("none",)),
    _numeric("w_<field>", 1.0, "The affine layer's scale: field = w * output + b, in physical units."),
    _numeric("b_<field>", 0.0, "The affine layer's offset."),
    _numeric("weight_<term>", 1.0, "Weight of a loss term, or of `<term>.<component>`.", bounds=(0, math.inf)),
    Setting("points_<term>", int, None, "Points of a term: 1,000 in a volume, 100 on faces.", bounds=(1, 10**7)),
    _numeric("const.<name>", None, "A constant of the problem; the default is the problem's own.", case=True),
)


class Catalog(Mapping[str, Setting]):
    """The settings of one problem: each family has become a setting per field, term or constant."""

    def __init__(self, members: Mapping[str, Mapping[str, Any]]) -> None:
        """`members` gives, for each family, its names and their defaults; None stands for the family's."""
        self._settings: dict[str, Setting] = {}
        for setting in SETTINGS:
            prefix, is_family, _ = setting.name.partition("<")
            for name, default in members[setting.name].items() if is_family else [("", None)]:
                default = setting.default if default is None else default
                self._settings[prefix + name] = replace(setting, name=prefix + name, default=default)

    def __getitem__(self, name: str) -> Setting:
        return self._settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def find(self, name: Any) -> Setting:
        if name not in self._settings:
            raise unknown_name("setting", name, self._settings)
        return self._settings[name]

    def defaults(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self._settings.items()}

    def case_names(self) -> list[str]:
        return [name for name, setting in self._settings.items() if setting.case]

    def shape_names(self) -> list[str]:
        return [name for name, setting in self._settings.items() if setting.splits_packs]

    def keyed(self, config: Config) -> dict[str, Any]:
        settings = self._settings
        return {
            name: value for name, value in config.items() if settings[name].keyed and value != settings[name].neutral
        }


def values_of(config: Config, names: Iterable[str]) -> tuple[Any, ...]:
    return tuple(config[name] for name in names)


def dtype_of(config: Config) -> str:
    """The type in which numbers are stored."""
    return "float64" if config["dtype"] == "float64" else "float32"


def constants_of(config: Config) -> dict[str, float]:
    return {name.removeprefix("const."): value for name, value in config.items() if name.startswith("const.")}


def varying(configs: Iterable[Config]) -> list[str]:
    """The settings that are not the same in all the configs."""
    distinct = list({id(config): config for config in configs}.values())
    first = distinct[0] if distinct else {}
    return [name for name, value in first.items() if any(config[name] != value for config in distinct)]
