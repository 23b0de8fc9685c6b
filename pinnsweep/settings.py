"""Every setting, declared once. Validation, run keys, packing, MLflow and the docs all read this."""

import json
import math
import numbers
import operator
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.parts import FINISHES, MODULES, NETWORKS, OPTIMISERS

Config = Mapping[str, Any]

AUTO = "auto"
ARGUMENT = "network."  # how the settings that are a module's arguments begin
SHAPE_SETTINGS = ("layers", "width", "activation", "fourier")  # a user's module reads none of these


@dataclass(frozen=True)
class Run:
    """One config, trained with one seed."""

    key: str
    config: Config
    seed: int
    parent: str = ""  # the key of the run that this one polishes


@dataclass(frozen=True)
class Setting:
    name: str  # a family has a placeholder in angle brackets
    kind: type  # a `list` is a set of layers
    default: Any
    help: str
    choices: tuple[str, ...] = ()  # words; a setting of another kind takes them besides its own values
    bounds: tuple[float, float] = (-math.inf, math.inf)
    keyed: bool = True  # whether it can change the trained weights beyond rounding
    neutral: Any = None  # the value that run keys leave out; a setting added later must have one
    case: bool = False  # whether it changes the problem rather than the method
    splits_packs: bool = True
    needs: str = ""  # what a problem must have for the setting to exist

    def parse(self, value: Any) -> Any:
        value = value.__name__ if isinstance(value, type) and self.name == "network" else value
        if isinstance(value, str) and value in self.choices:
            return value
        if self.kind is str:
            raise unknown_name("choice", value if isinstance(value, str) else reprlib.repr(value), self.choices)
        if self.kind is list:  # spelt "1,3", so that it can be compared, hashed and shown
            if isinstance(value, str) and not re.fullmatch(r"\d+(,\d+)*", value, re.ASCII):
                raise unknown_name("choice", value, [*self.choices, "a list of layers"])
            given = list(map(int, value.split(","))) if isinstance(value, str) else value
            listed = given if isinstance(given, (list, tuple)) else [given]
            layers = {parse_number(each, int, self.bounds) for each in listed}
            return ",".join(map(str, sorted(layers))) or "none"
        return parse_number(value, self.kind, self.bounds)


@dataclass(frozen=True)
class Argument(Setting):
    """Of a module, which is the judge of its values. Its `kind` is that of its default."""

    def parse(self, value: Any) -> Any:
        if isinstance(value, bool) or (isinstance(value, str) and not value.startswith("[")):
            return value
        if isinstance(value, numbers.Real):
            is_whole = isinstance(value, numbers.Integral) or (self.kind is int and float(value).is_integer())
            return parse_number(value, int if is_whole and self.kind is not float else float)
        try:  # spelt, so that it can be compared, hashed and shown
            return json.dumps(
                json.loads(value) if isinstance(value, str) else value,
                allow_nan=False,
                default=operator.methodcaller("tolist"),
            )
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"expected a number, a word, or a list of those, got {reprlib.repr(value)}") from None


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


def _numeric(name: str, default: Any, help: str, **details: Any) -> Setting:
    """One that may vary within a pack."""
    return Setting(name, float, default, help, splits_packs=False, **details)


def _choice(name: str, help: str, *choices: str, **details: Any) -> Setting:
    """The first is the default."""
    return Setting(name, str, choices[0], help, choices, **details)


_POSITIVE = (0, math.inf)
_DECLARED = (
    _choice(
        "network", "The kind of network, or your own module as `file.py:Name`.", *NETWORKS, neutral=next(iter(NETWORKS))
    ),
    Argument(
        "network.<argument>", object, AUTO, "An argument of a module; `auto` is its default.", (AUTO,), neutral=AUTO
    ),
    Setting("layers", int, 3, "Hidden layers.", bounds=(1, 256)),
    Setting("width", int, 24, "Neurons in each hidden layer.", bounds=(1, 4096)),
    _choice("activation", "Activation of the hidden layers.", "tanh", "sin", "silu"),
    Setting(
        "fourier",
        float,
        0.0,
        "Above 0, the first layer is Fourier features: sines whose frequencies start with this deviation, in cycles "
        "per unit of the network's input.",
        bounds=_POSITIVE,
        neutral=0.0,
    ),
    Setting(
        "fourier.<coordinate>",
        float,
        AUTO,
        "That deviation along one coordinate; `auto` is `fourier`.",
        (AUTO,),
        _POSITIVE,
        neutral=AUTO,
    ),
    _choice(
        "embed",
        "`periodic` gives the network a periodic coordinate's sine and cosine, so that it repeats exactly.",
        "none",
        "periodic",
        neutral="none",
        needs="a periodic coordinate",
    ),
    Setting(
        "windows",
        int,
        1,
        "Windows of time, solved in turn, each by its own network with the run's epochs and finish. `auto` fits their "
        "lengths and widths to `window_error`.",
        (AUTO,),
        (1, 1000),
        neutral=1,
        needs="an initial value problem",
    ),
    Setting(
        "window_error",
        float,
        1e-3,
        "The error that `auto` windows may add in all, before the dynamics amplify it.",
        bounds=(1e-14, 1),
        neutral=1e-3,
        needs="an initial value problem",
    ),
    Setting(
        "window_passes",
        int,
        AUTO,
        "About the most that `auto` windows may train in all, in multiples of the run's epochs and finish. Where that "
        "cannot meet `window_error`, it is spread over the time. `auto` sets no limit.",
        (AUTO,),
        (1, 1_000_000),
        neutral=AUTO,
        needs="an initial value problem",
    ),
    Setting(
        "unshared",
        list,
        "1",
        "The layers that each region owns, counted from 1; `all` includes the output layer.",
        ("all", "none"),
        (1, 257),
        needs="regions",
    ),
    _choice("constraints", "`soft` ignores the problem's transforms.", "hard", "soft", needs="transforms"),
    _choice("optimiser", "What trains a run before any finish.", *OPTIMISERS, neutral=next(iter(OPTIMISERS))),
    Setting("epochs", int, 5000, "Its full-batch steps.", bounds=(0, 100_000_000)),
    _numeric("lr", 1e-3, "Its learning rate.", bounds=_POSITIVE),
    _numeric("lr_decay", 1.0, "The last rate over the first; it falls exponentially.", bounds=(0, 1), neutral=1.0),
    _choice("finish", "A float64 optimiser that follows Adam.", "none", *FINISHES, neutral="none"),
    Setting(
        "finish_steps",
        int,
        AUTO,
        "Its iterations; `auto` is 200 for `gauss-newton`, else 2,000.",
        (AUTO,),
        (1, 10_000_000),
        neutral=AUTO,
    ),
    Setting(
        "finish_error",
        float,
        0.0,
        "Above 0, the finish ends once the estimated error is safely under this, or it is getting "
        "nowhere. Windows go by `window_error`.",
        bounds=(0, 1),
        neutral=0.0,
    ),
    _choice("scaling", "Whether inputs, fields, terms and unknowns are scaled from the problem.", AUTO, "none"),
    _numeric(
        "w_<field>",
        AUTO,
        "The affine layer: field = w * output + b, in physical units. `w_<field>.<region>` sets one region's.",
        choices=(AUTO,),
    ),
    _numeric("b_<field>", AUTO, "Its offset. With `scaling: none`, `auto` means w = 1 and b = 0.", choices=(AUTO,)),
    _numeric(
        "weight_<term>",
        1.0,
        "Weight of a loss term, or of `<term>.<component>`; it multiplies the automatic one.",
        bounds=_POSITIVE,
    ),
    _choice(
        "balance",
        "`gradient` keeps weighing the terms so that their gradients are equally long, until any finish.",
        "none",
        "gradient",
        neutral="none",
    ),
    Setting(
        "causal",
        float,
        0.0,
        "Until any finish, an equation's points weigh exp(-`causal` * its loss before them in time).",
        bounds=_POSITIVE,
        neutral=0.0,
        needs="a time",
    ),
    Setting(
        "points_<term>",
        int,
        None,
        "Its points in each region: 1,000 in a volume and 100 on faces, or beyond boxes of up to four coordinates, at "
        "least 50 for each piece.",
        bounds=(1, 10**7),
    ),
    _choice(
        "sampling",
        "How points are spread; `graded` crowds them towards edges.",
        "random",
        "quasi-random",
        "graded",
        neutral="random",
    ),
    _choice(
        "resample",
        "Whether points are drawn anew; `residual` favours those where it is large. `auto` is `residual` in a "
        "`broyden` or `gauss-newton` finish, which would overfit fixed points, and otherwise `none`. "
        "`focused`, in a finish only, closes in on edges and corners, and weighs each point by what it stands for.",
        AUTO,
        "none",
        "periodic",
        "residual",
        "focused",
        neutral=AUTO,
    ),
    Setting(
        "resample_every",
        int,
        500,
        "Epochs between draws. A finish also draws at each tenth of its steps.",
        bounds=(1, math.inf),
        neutral=500,
    ),
    _numeric("const.<name>", None, "A constant of the problem; the default is the problem's own.", case=True),
    Setting(
        "ease.<name>",
        float,
        1.0,
        "Continuation: Adam trains with the constant times this, and the first half of the finish takes it back to 1.",
        bounds=(1e-12, 1e12),
        neutral=1.0,
    ),
    _numeric("guess.<unknown>", None, "Where an unknown starts; the default is the problem's own."),
    _choice(
        "unknowns",
        "`fixed` holds them at their guesses, and leaves the observations out of training.",
        "trained",
        "fixed",
        needs="unknowns",
    ),
    _numeric(
        "noise",
        0.0,
        "Deviation of the Gaussian error of each synthetic observation, over the quantity's largest magnitude.",
        bounds=_POSITIVE,
        case=True,
        needs="synthetic observations",
    ),
    Setting(
        "data_seed",
        int,
        AUTO,
        "Seed of those errors; `auto` is the run's own, so each seed sees new data.",
        (AUTO,),
        (0, 2**32),
        case=True,
        splits_packs=False,
        needs="synthetic observations",
    ),
    Setting("log_every", int, 500, "Epochs between log points.", bounds=(1, math.inf), keyed=False),
    _choice(
        "dtype",
        "Precision of Adam. `tf32` is float32 with rounded products on a GPU.",
        "float32",
        "float64",
        "tf32",
        neutral="float32",
    ),
    _choice("executor", "`torch` bypasses the compiled kernels.", AUTO, "torch", keyed=False),
)
SETTINGS = tuple(each for each in _DECLARED if each.kind is not str or len(each.choices) > 1)  # one choice is none

# What other libraries call them.
_ELSEWHERE = {
    "learning_rate": "lr",
    "depth": "layers",
    "neurons": "width",
    "iterations": "epochs",
    "optimizer": "optimiser",
}


class Catalog(Mapping[str, Setting]):
    """The settings of one problem: each family has become a setting per field, term or constant."""

    def __init__(
        self, members: Mapping[str, Mapping[str, Any]], features: Mapping[str, bool], modules: Mapping[str, Any]
    ) -> None:
        """`members` gives, for each family, its names and their defaults; None stands for the family's.

        `modules` are the sources of the networks that the sweep names.
        """
        self._modules, arguments = (
            modules,
            {name: each for own in modules.values() for name, each in own.defaults.items()},
        )
        members = {**members, "network.<argument>": dict.fromkeys(arguments)}
        self._settings: dict[str, Setting] = {}
        for setting in (setting for setting in SETTINGS if not setting.needs or features[setting.needs]):
            prefix, is_family, _ = setting.name.partition("<")
            for name, default in members[setting.name].items() if is_family else [("", None)]:
                default = setting.default if default is None else default
                self._settings[prefix + name] = replace(setting, name=prefix + name, default=default)
        for name in arguments:
            kinds = {type(own.defaults[name]) for own in modules.values() if name in own.defaults}
            if kinds in ({int}, {float}):
                self._settings[ARGUMENT + name] = replace(self[ARGUMENT + name], kind=kinds.pop())
        self._settings["network"] = replace(self["network"], choices=tuple({**NETWORKS, **modules}))
        affine = {"w_": 1.0, "b_": 0.0}
        self._unscaled = {name: affine[name[:2]] for name in self._settings if name[:2] in affine and "." not in name}

    def __getitem__(self, name: str) -> Setting:
        return self._settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def find(self, name: Any) -> Setting:
        if name not in self._settings:
            if needs := next((setting.needs for setting in SETTINGS if setting.name == name), ""):
                raise InputError(f"the setting '{name}' needs {needs}, and this sweep has none")
            raise unknown_name("setting", name, self._settings, _ELSEWHERE.get(name))
        return self._settings[name]

    def defaults(self) -> dict[str, Any]:
        return {name: setting.default for name, setting in self._settings.items()}

    def resolved(self, config: Config) -> Config:
        """Spells out what `auto` means without scaling, so that equal configs look equal."""
        if config["scaling"] == AUTO:
            return config
        return {**config, **{name: value for name, value in self._unscaled.items() if config[name] == AUTO}}

    def case_names(self) -> list[str]:
        return [name for name, setting in self._settings.items() if setting.case]

    def concerns_training(self, name: str) -> bool:
        return self[name].keyed and not self[name].case and not name.startswith("guess.")

    def shape_names(self) -> list[str]:
        return [name for name, setting in self._settings.items() if setting.splits_packs]

    def is_read(self, name: str, network: str) -> bool:
        """Whether a setting has any effect with this network."""
        module = self._modules.get(network)
        if name.startswith(ARGUMENT):
            return module is not None and name.removeprefix(ARGUMENT) in module.defaults
        if name.startswith("fourier."):
            return module is None
        return module is None or network in MODULES or name not in SHAPE_SETTINGS

    def keyed(self, config: Config) -> dict[str, Any]:
        """A module counts by its code, and not by where it lies."""
        settings, network = self._settings, choice_of(config, "network", NETWORKS)
        own = {
            name: value for name, value in config.items() if settings[name].keyed and value != settings[name].neutral
        }
        if not self._modules:
            return own
        own |= {"network": self._modules[network].code} if network in self._modules else {}
        return {name: value for name, value in own.items() if self.is_read(name, network)}


def values_of(config: Config, names: Iterable[str]) -> tuple[Any, ...]:
    return tuple(config[name] for name in names)


def choice_of(config: Config, name: str, choices: Iterable[str]) -> str:
    """A config that was stored before the setting had a second choice takes the first."""
    return config.get(name) or next(iter(choices))


def sortable(values: Iterable[Any]) -> tuple[Any, ...]:
    """For values among which `auto` may stand beside numbers."""
    return tuple((isinstance(value, str), value) for value in values)


def dtype_of(config: Config) -> str:
    """The type in which numbers are stored."""
    return "float64" if config["dtype"] == "float64" else "float32"


def constants_of(config: Config) -> dict[str, float]:
    return {name.removeprefix("const."): value for name, value in config.items() if name.startswith("const.")}


def is_eased(config: Config) -> bool:
    return any(value != 1 for name, value in config.items() if name.startswith("ease."))


def varying(configs: Iterable[Config]) -> list[str]:
    """The settings that are not the same in all the configs."""
    distinct = list({id(config): config for config in configs}.values())
    first = distinct[0] if distinct else {}
    return [name for name, value in first.items() if any(config[name] != value for config in distinct)]
