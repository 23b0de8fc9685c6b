"""Writes a table as text. Whatever users named stays text in each format."""

import functools
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from tabulate import tabulate

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
_WITHIN_INTERVAL = ("mean", "ci_low", "ci_high", "noise_ci_low", "noise_ci_high")  # in the table of estimates


def as_csv(table: pd.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    texts = table.select_dtypes(exclude="number")
    safe = table.assign(**{name: column.map(inert) for name, column in texts.items()}).rename(columns=inert)
    return safe.to_csv(index=False, lineterminator="\n")


def as_json(table: pd.DataFrame) -> str:
    """pandas' own writer rounds to 15 digits."""
    rows = (
        {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    )
    return "[" + ",\n ".join(json.dumps(row, ensure_ascii=False) for row in rows) + "]\n"


def as_markdown(table: pd.DataFrame) -> str:
    return _tabulate(table, "pipe", as_plain_markdown)


def as_plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_latex(table: pd.DataFrame) -> str:
    return _tabulate(table, "latex_raw", lambda text: "".join(_LATEX.get(character, character) for character in text))


def for_reading(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4g}"
    return "-" if value is None else " ".join(str(value).split())


def with_interval(value: float, low: float, high: float) -> tuple[str, str]:
    """With the digits that it takes to tell the ends apart."""
    if not 0 < (width := high - low) < math.inf:
        return for_reading(value), "unbounded" if width == math.inf else "-"
    shown = functools.partial(_to_width, width)
    return shown(value), f"{shown(low)} to {shown(high)}"


def _to_width(width: float, value: float) -> str:
    if not value or not math.isfinite(value):
        return for_reading(value)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(width)) + 2
    return f"{value:#.{min(15, max(digits, 3))}g}".removesuffix(".")


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {f'{value:.6g}' if isinstance(value, float) else value}" for name, value in settings.items()
    )


def _tabulate(table: pd.DataFrame, style: str, escape: Callable[[str], str]) -> str:
    def cell(name: str, row: Mapping[Any, Any]) -> str:
        if name in _WITHIN_INTERVAL and "ci_covers" in row:
            widths = (
                row.get(f"{kind}ci_high", math.nan) - row.get(f"{kind}ci_low", math.nan) for kind in ("", "noise_")
            )
            if width := min((each for each in widths if 0 < each < math.inf), default=0):
                return _to_width(width, row[name])
        return escape(for_reading(row[name])) if isinstance(row[name], str) else for_reading(row[name])

    cells = [[cell(name, row) for name in row] for row in table.to_dict("records")]
    sides = ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in table.dtypes]
    headers = [escape(str(name)) for name in table.columns]
    return tabulate(cells, headers, style, disable_numparse=True, colalign=sides if cells else None) + "\n"


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {
    "csv": as_csv, "md": as_markdown, "latex": as_latex, "json": as_json,
}  # fmt: skip
