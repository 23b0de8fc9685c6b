"""Finds sweep files and turns YAML into plain values."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from pinnsweep.errors import InputError, unknown_name

_BUNDLED = Path(__file__).parents[1] / "sweeps"
_LARGEST_FILE = 2**20


def bundled_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.yaml"), key=lambda path: path.stem)}


def find_sweep_file(source: str | Path) -> Path:
    path, bundled = Path(source).expanduser(), bundled_sweeps()
    if path.suffix == ".py":
        raise InputError(f"{source} is a problem, not a sweep; write `problem: {path.name}` in a YAML file beside it")
    if path.is_file():
        return path.resolve()
    if str(source) in bundled:
        return bundled[str(source)]
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{source}: no such file")
    raise unknown_name("sweep", source, [*bundled, *sorted(each.name for each in Path().glob("*.y*ml"))])


def parse_yaml_file(path: Path) -> Any:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("a sweep file may be at most 1 MiB")
        return parse_yaml(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def parse_yaml(content: bytes | str) -> Any:
    """YAML 1.2, in which 1e-5 is a number, `no` is a word, and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(content)
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"not valid YAML: {line}{error.problem}{hint}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"not valid YAML in UTF-8: {str(error).splitlines()[0]}") from None
