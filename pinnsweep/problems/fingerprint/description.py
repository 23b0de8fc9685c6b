"""Describes a case of a problem, so that any edit to its mathematics shows.

No one view of Python is complete, so three are taken: what is written (syntax trees and files), what the functions
refer to, and what they compute (traced residuals, and data and the exact solution at fixed points).
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.errors import is_library_file
from pinnsweep.problems.fingerprint.reach import Reach
from pinnsweep.problems.fingerprint.syntax import module_text, problem_text
from pinnsweep.problems.fingerprint.watching import files_read
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.loading import LoadedProblem
from pinnsweep.problems.numpy_scope import exact_values
from pinnsweep.problems.terms import traced
from pinnsweep.symbolic.program import Program

_POINTS, _POINTS_IN_VOLUME = 1024, 4096
_SHORT = 64
_TRIAL_SIZES = (0.5, -0.5, 1e-4, 3.0, 700.0)  # of the fields, for a residual that cannot be traced
# How far two processors may disagree: on a stored number, on one that a solver may have computed, and in float32.
_HELD_SLACK, _COMPUTED_SLACK, _SINGLE_SLACK = 1e-12, 1e-9, 1e-6

Sums = tuple[float, float, float]  # of an array, with irrational weights: its magnitudes, and twice its values


class FileVersion(NamedTuple):
    name: str  # relative to the problem's folder
    path: str  # where it lay
    digest: str


@dataclass(frozen=True)
class Description:
    structure: str  # a digest of the code, and of all else that is the same on any machine
    sums: list[Sums]  # of all that processors may round differently
    slacks: list[float]
    files: dict[Path, FileVersion]  # of data
    opened: list[FileVersion]  # those of them that are known to be read
    fingerprint: str  # of the structure, the files, and the leading digits of what is computed

    def matches(self, structure: str, sums: Sequence[Sequence[float]]) -> bool:
        if structure != self.structure or len(sums) != len(self.sums):
            return False
        own = np.array(self.sums)
        return bool((abs(own - sums) <= own[:, :1] * np.array(self.slacks)[:, None]).all())


class Describer:
    """Make it before any data function is called: that may fill the caches which the functions refer to."""

    def __init__(self, formulation: Formulation, loaded: LoadedProblem, folders: Sequence[Path]) -> None:
        """The first of the user's `folders` is the problem's."""
        self._formulation, self._loaded, self._folders = formulation, loaded, folders
        self._unused = _unused_observables(formulation)
        self.content = functools.cache(self._content)  # a data file may be large, and many cases read it
        problem = formulation.problem
        functions = {name: statement.function for name, statement in problem.statements.items()}
        named = [functions, problem.data_functions, problem.observables, problem.transforms]
        used = [sorted(item for item in each.items() if item[0] not in self._unused) for each in named]
        self._reach = Reach([used, problem.exact_solution], folders[0])
        self.named_files = [path.resolve() for path in self._reach.files]
        code = (*loaded.files, *self._reach.module_files)
        self.code_files = list(dict.fromkeys(path.resolve() for path in code if not is_library_file(str(path))))
        scored = [
            formulation.term_of(name, region)
            for name in formulation.scored
            for region in problem.regions
            if name in formulation.outline.quantities[region]
        ]
        self._programs = {term: traced(formulation.problem, term) for term in (*formulation.terms, *scored)}
        self._stated = Reach(self._statement(), folders[0])
        # Each number of a short list counts by itself: a Poisson's ratio may stand beside a Young's modulus.
        held = [part for each in self._reach.numbers for part in (each.ravel() if each.size <= _SHORT else [each])]
        self._held = list(map(_sums, held))
        self._held_slacks = [_SINGLE_SLACK if each.dtype == np.float32 else _HELD_SLACK for each in held]

    def describe(self, case: Case, shared_files: Sequence[Path], named_files: Sequence[Path]) -> Description:
        """Both lists count for every case. The first were read; the second may only be named in the code."""
        with files_read(self._folders) as read:
            computed = list(self._computed(Case(case.constants)))
        arrays = [*self._stated.numbers, *computed]
        gaps = hashlib.sha256(b"".join(np.isfinite(array).tobytes() for array in arrays)).hexdigest()
        structure = _digest(self._stated.digest, self._reach.digest, sorted(map(self.content, self.code_files)), gaps)
        files = {
            path: self._version_of(path) for path in (*shared_files, *named_files, *read) if path not in self.code_files
        }
        opened = [version for path, version in files.items() if path in read or path in shared_files]
        computed_slack = max([_COMPUTED_SLACK, *self._held_slacks])
        slacks = [_HELD_SLACK] * len(self._stated.numbers) + [computed_slack] * len(computed) + self._held_slacks
        sums = list(map(_sums, arrays))
        contents = sorted((path.name, version.digest) for path, version in files.items())
        fingerprint = _digest(structure, contents, [f"{each[1]:.3e}" for each in sums])
        return Description(structure, sums + self._held, slacks, files, opened, fingerprint)

    def is_unchanged(self, stored: FileVersion, description: Description) -> bool:
        """Whether or not it was read this time: the problem may have kept it in a cache."""
        places = [self._folders[0] / stored.name, Path(stored.path)]  # the project may have moved, with or without it
        read_now = [path for path in description.files if path.name == places[0].name]
        found = [path.resolve() for path in places if path.is_file()]
        meant = [path for path in found if path in read_now][:1] or read_now or found[:1]
        return stored.digest in map(self.content, meant)

    def digest_of(self, content: bytes, path: Path) -> str:
        """Of a version of one of the problem's files."""
        if path.suffix == ".py":
            with contextlib.suppress(SyntaxError, ValueError):
                is_own = path in self._loaded.files[:1]
                content = (problem_text(content, self._unused) if is_own else module_text(content)).encode()
        return hashlib.sha256(content).hexdigest()

    def _content(self, path: Path) -> str:
        return self.digest_of(path.read_bytes(), path) if path.suffix == ".py" else file_digest(path)

    def _version_of(self, path: Path) -> FileVersion:
        return FileVersion(os.path.relpath(path, self._folders[0]), str(path), self.content(path))

    def _statement(self) -> list[Any]:
        """The values of constants are left out, because they are settings. Guesses count: the pilot starts there."""
        problem, evidence, outline = self._formulation.problem, self._formulation.evidence, self._formulation.outline
        domain = problem.domain.record()
        return [
            [domain.pop("domain"), problem.fields, domain.pop("regions"), *domain.items()],
            {
                region: [each for each in names if each not in self._unused]
                for region, names in outline.quantities.items()
            },
            {name: (unknown.guess, unknown.bounds, unknown.log) for name, unknown in problem.unknowns.items()},
            [
                (term.name, term.kind, term.regions, term.place.record(), term.needs.components)
                for term in self._programs
            ],
            [program and _steps(program) for program in self._programs.values()],
            [(field, _steps(outline.transforms[field])) for field in sorted(outline.transforms)],
            [samples and [samples.points, samples.values] for samples in (evidence.observations, evidence.reference)],
            [evidence.is_synthetic, sorted(evidence.truth.items()), *sorted(evidence.sigma.items())],
        ]

    def _computed(self, case: Case) -> Iterator[np.ndarray]:
        formulation, problem = self._formulation, self._formulation.problem
        for term, program in self._programs.items():
            points = formulation.fixed_points(term, term.count(_POINTS_IN_VOLUME, _POINTS))
            columns = formulation.columns(term, points, case, with_slopes=False)  # differences magnify rounding
            yield from (row for column, row in columns.items() if column.name not in problem.domain)
            if program is None:
                sizes, keys = np.array(_TRIAL_SIZES)[:, None], sorted(term.needs.derivatives)
                trials = {key: sizes * (0.5 + _irrational(points.shape[1], 3 + at)) for at, key in enumerate(keys)}
                yield from formulation.evaluate(term, points, case, trials).swapaxes(0, 1)
        if not formulation.evidence.reference:
            points = problem.domain.everywhere.even_points(_POINTS)
            yield from exact_values(problem, points, dict(case.constants), formulation.evidence.truth).values()


def code_digest(reach: Reach) -> str:
    """Of all that some code refers to. Its numbers count to ten digits, on which processors agree."""
    sums = [
        f"{each:.9e}"
        for array in reach.numbers
        for part in (array.ravel() if array.size <= _SHORT else [array])
        for each in _sums(part)
    ]
    return _digest(reach.digest, sums, sorted(map(file_digest, reach.files)))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _unused_observables(formulation: Formulation) -> set[str]:
    """One that is only predicted can be added to a trained problem. A transform's own are in its program."""
    needs = [*(term.needs for term in formulation.terms), *map(formulation.needs_of.__getitem__, formulation.scored)]
    return set(formulation.problem.observables).difference(*(each.observables for each in needs))


def _steps(program: Program) -> list[Any]:
    return [list(map(tuple, program.steps)), program.outputs]


def _irrational(count: int, root: int) -> np.ndarray:
    """Spread over (0, 1) by operations that every processor rounds alike."""
    return np.arange(1, count + 1) * np.sqrt(root * root + 1.0) % 1


def _sums(array: np.ndarray) -> Sums:
    """The weights keep round numbers away from the borders between leading digits."""
    values = np.ravel([array.real, array.imag] if array.dtype.kind == "c" else array).astype(float)
    values = np.nan_to_num(values, nan=0, posinf=0, neginf=0).clip(-1e300, 1e300)
    first, second = (_irrational(len(values), root) for root in (1, 2))
    return float(abs(values).sum()), float((first * values).sum()), float((second * values).sum())


def _digest(*parts: Iterable[Any] | str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
