"""The ways in which a command fails, and the wording that their messages share."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Something that the user wrote is wrong. The command exits with status 2."""


class SweepError(RuntimeError):
    """The input was fine, but the work could not be done. The command exits with status 1."""


class NotSolved(SweepError):
    """No attempt met the tolerance. `model` is the best of them, or None."""

    def __init__(self, message: str, model: Any = None) -> None:
        super().__init__(message)
        self.model = model


class NotSolvedWarning(UserWarning):
    """A model is being used although its estimated error is above the tolerance."""


def unknown_name(kind: str, name: object, valid: Iterable[str], meant: str | None = None) -> InputError:
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(meant or str(name).lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else "."
    return InputError(f"unknown {kind} '{name}'{hint} Valid: {', '.join(names) or 'none'}")


def require_known(kind: str, names: Iterable[Any], valid: Iterable[str]) -> None:
    known = list(valid)
    if strangers := [name for name in names if name not in known]:
        raise unknown_name(kind, strangers[0], known)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix input errors with the file or key that they concern."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def is_library_file(filename: str) -> bool:
    roots = [str(Path(__file__).parent), *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))]
    path = Path(filename)
    return (
        filename.startswith("<frozen")
        or "site-packages" in path.parts
        or any(path.is_relative_to(root) for root in roots)
    )


def _own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)]


def raised_in_user_code(error: BaseException) -> bool:
    return bool(_own_frames(error))


def describe_failure(error: BaseException) -> str:
    """The exception, and the innermost line of the user's own code that led to it."""
    message = "".join(traceback.format_exception_only(error)).strip()
    if "tensor.detach().numpy()" in message:  # torch's own advice would cut the gradient
        message = "a residual works on tensors: use torch's functions, or move the NumPy code into a data function"
    if not (own := _own_frames(error)):
        return message
    frame = own[-1]
    return f"{message}\n  {frame.filename}, line {frame.lineno}, in {frame.name}: {frame.line}"


@contextmanager
def user_code(what: str) -> Iterator[None]:
    """Turn an exception in the user's code into an input error that shows their line."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{what} failed: {describe_failure(error)}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """For a file that the user named."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
