"""Finds the header of a text file, and has pandas read the rows below it."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pinnsweep.errors import InputError
from pinnsweep.search.pointfiles.headers import Header, names_all, require_plain_si, split_at_spaces

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eEdD][+-]?[0-9]+)?"
MOST_TITLE_ROWS = 50
_DELIMITERS = (",", ";", "\t", "|", " ")


class Table(NamedTuple):
    header: list[str]
    rows: pd.DataFrame  # by row number, as an editor counts
    delimiter: str = ""


class _Layout(NamedTuple):
    """One way to read a file. Of several, the greatest is the likeliest."""

    fits_rows: bool
    known_share: float  # of the header's names
    line: int  # the header's number
    header: list[str]
    delimiter: str


def read_text(path: Path, coordinates: Sequence[str], quantities: Sequence[str]) -> Table | None:
    """A list of points, with no quantities, may do without a header."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("this is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx")
    lines = text.split("\n")
    layout = max(_layouts(lines, coordinates, quantities), default=None)
    bare = [each for each in _DELIMITERS if _is_numeric_row(lines[0], each, len(coordinates))]
    if not layout and not quantities and bare:
        warnings.warn(f"{path} has no header; its columns are taken as {', '.join(coordinates)}", stacklevel=2)
        layout = _Layout(True, 1, 0, list(coordinates), bare[0])
    if not layout:
        return None
    for line in lines[: layout.line]:  # COMSOL's
        if (unit := re.fullmatch(r'%\s*Length unit[:,]\s*"?(.*?)[",\s]*', line)) and unit[1] not in ("null", "none"):
            require_plain_si(unit[1], "the length")
    return Table(layout.header, _parsed(list(_rows(lines, layout, coordinates, quantities)), layout), layout.delimiter)


def _layouts(lines: list[str], coordinates: Sequence[str], quantities: Sequence[str]) -> Iterator[_Layout]:
    """A title or a comment may mention the names too, so every line above the first row is considered."""
    known, first_row = {name.lower() for name in (*coordinates, *quantities)}, len(lines)
    for number, line in enumerate(lines[:MOST_TITLE_ROWS], 1):
        bare = line.lstrip("#% ")
        splits = {each: split_at_spaces(bare) if each == " " else _split(bare, each) for each in _DELIMITERS}
        fitting = [each for each, cells in splits.items() if names_all(cells, coordinates)]
        if not fitting or number >= first_row:
            continue
        own = max(fitting, key=lambda each: len(splits[each]) if each != " " else 0)
        below = (
            (at, each) for at, each in enumerate(lines[number:], number + 1) if each.strip() and not _is_marked(each)
        )
        header, (at, row) = splits[own], next(below, (len(lines), ""))
        # NumPy's `savetxt` lets the rows have another delimiter than the header.
        delimiter = next((each for each in (own, *_DELIMITERS) if _is_numeric_row(row, each, len(header))), own)
        cells = _split(row, delimiter)
        has_numbers = any(map(_is_number, cells))
        first_row = min(first_row, at) if has_numbers else first_row
        if delimiter != " " or has_numbers:
            share = sum(Header.of(cell).name.lower() in known for cell in header) / len(header)
            yield _Layout(
                has_numbers and (delimiter != " " or len(cells) == len(header)), share, number, header, delimiter
            )


def _rows(lines: list[str], layout: _Layout, coordinates: Sequence[str], quantities: Sequence[str]) -> Iterator[str]:
    """A line for each below the header: empty for a comment, and for the rest of a cell that has line breaks."""
    wanted, delimiter = {name.lower() for name in coordinates}, re.escape(layout.delimiter)
    positions = [at for at, cell in enumerate(layout.header) if Header.of(cell).name.lower() in wanted]
    has_labels = Header.of(layout.header[0]).name.lower() not in {name.lower() for name in (*coordinates, *quantities)}
    closed_quotes = re.compile(rf'(^|{delimiter}) *"(?:[^"]|"")*"(?!")')

    def is_row(line: str) -> bool:
        """Whether it has numbers for the coordinates. Before them may stand a label, such as `#3`."""
        cells = _split(line, layout.delimiter)
        return all(at < len(cells) and _is_number(cells[at]) for at in positions)

    def is_open(line: str) -> bool:
        return '"' in line and bool(re.search(rf'(^|{delimiter}) *"', closed_quotes.sub(r"\1", line)))

    numbered = enumerate(lines[layout.line :], layout.line + 1)
    for number, line in numbered:
        is_comment = _is_marked(line) and not re.match(rf"#[A-Z/0]+[!?]?{delimiter}(?! )", line)  # not Excel's #N/A
        if is_comment and not (has_labels and is_row(line) and _split(line, layout.delimiter)[0].strip("#%")):
            line = ""
        continued = 0
        while is_open(line):
            _, following = next(numbered, (0, None))
            if following is None or is_row(following):  # a second stray quote would close the first
                raise InputError(f'row {number} opens a quote (") that it does not close; remove or close it')
            line, continued = f"{line} {following}", continued + 1
        yield from [line, *[""] * continued]


def _parsed(lines: list[str], layout: _Layout) -> pd.DataFrame:
    is_spaced = layout.delimiter == " "
    widths = (len(line.split() if is_spaced else line.split(layout.delimiter)) for line in lines)
    try:
        rows = pd.read_csv(
            io.StringIO("\n".join(["-", *lines, ""])),  # pandas drops leading empty lines
            sep=r"\s+" if is_spaced else layout.delimiter,
            names=range(max(widths, default=1) + 1),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"this is not a CSV file: {error}") from None
    return rows.iloc[1:].rename(lambda position: position + layout.line)


def _split(line: str, delimiter: str) -> list[str]:
    """One line, to see whether it fits. A delimiter within quotes splits nothing."""
    if delimiter == " ":
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    outside_quotes = r'(?=(?:[^"]*"[^"]*")*[^"]*$)' if '"' in line and not line.count('"') % 2 else ""
    return [cell.strip().strip('"').strip() for cell in re.split(re.escape(delimiter) + outside_quotes, line)]


def _is_marked(line: str) -> bool:
    return line.lstrip(' "').startswith(("#", "%"))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(rf"{NUMBER}(?<!,)", cell.replace("\N{MINUS SIGN}", "-")))


def _is_numeric_row(line: str, delimiter: str, columns: int) -> bool:
    cells = _split(line, delimiter)
    return len(cells) == columns and all(_is_number(cell) or re.fullmatch("(?i:-?nan?)|", cell) for cell in cells)
