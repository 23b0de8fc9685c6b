"""Reads the examples out of the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def write_tables(page, folder):
    for name, text in re.findall(r"`(\S+\.csv)`:\n\n```csv\n(.*?)```", page.read_text(), re.DOTALL):
        (folder / name).write_text(text)


def write_files(page, folder):
    write_tables(page, folder)
    for text in blocks(page, "(?:python|yaml)"):
        if name := re.match(r"# (\S+\.\w+)\n", text):
            (folder / name[1]).write_text(text)


def commands(page):
    lines = (line for text in blocks(page, "sh") for line in text.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("pinnsweep ")]
