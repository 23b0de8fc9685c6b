"""No edit to the mathematics reuses a stored run, however the Python is written; and nothing else retrains one."""

import os
import re
import runpy
import sys
import tempfile
import textwrap
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import TINY, InlinePool, run_inline
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnsweep
from pinnsweep.problems.formulation import Case
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.fingerprints import Fingerprints
from pinnsweep.store.folder import Store

# Ways to come by a number. Each defines `value(k)`; VALUE stands for the number, wherever it is kept.
WAYS = {
    "literal": "def value(k):\n    return VALUE",
    "global": "A = VALUE\ndef value(k):\n    return A",
    "array": "A = np.array([7.0, VALUE])\ndef value(k):\n    return float(A[1])",
    "lambda": "other, value = (lambda k: 9), (lambda k: VALUE)",
    "closure": "def make(a):\n    return lambda k: a\nvalue = make(VALUE)",
    "partial": "value = functools.partial(lambda a, k: a, VALUE)",
    "f-string": "def value(k):\n    return float(f'{VALUE:.17g}' + f'{k:g}'[:0])",
    "module passed": "def pick(m):\n    return m.E\ndef value(k):\n    return pick(steel)",
    "module in a dict": "M = {'steel': steel}\ndef value(k):\n    return M['steel'].E",
    "module as a default": "def value(k, m=steel):\n    return m.E",
    "getattr": "def value(k):\n    return getattr(steel, chr(69))",
    "namedtuple": (
        "class P(NamedTuple):\n    a: int\n    def e(self):\n        return VALUE\nS = P(1)\nvalue = lambda k: S.e()"
    ),
    "enum": (
        "class K(enum.Enum):\n    A = 1\n    @property\n    def e(self):\n        return VALUE\nvalue = lambda k: K.A.e"
    ),
    "dict subclass": "class D(dict):\n    def e(self):\n        return VALUE\nS = D()\nvalue = lambda k: S.e()",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass M:\n    e: float = VALUE\nS = M()\nvalue = lambda k: S.e",
    "frompyfunc": "F = np.frompyfunc(lambda x: VALUE, 1, 1)\nvalue = lambda k: float(F(0))",
    "vectorize": "F = np.vectorize(lambda x: VALUE)\nvalue = lambda k: float(F(0))",
    "singledispatch": (
        "@functools.singledispatch\ndef f(x):\n    return 0\nf.register(int, lambda x: VALUE)\nvalue = lambda k: f(1)"
    ),
    "function attribute": "def value(k):\n    return value.e\nvalue.e = VALUE",
    "library object": "F = functools.partial(lambda k, text: float(text), text='VALUE')\nvalue = lambda k: F(k)",
    "short list": "A = [2e20, VALUE]\nvalue = lambda k: A[1]",
    "globals": "A = VALUE\ndef value(k):\n    return globals()[chr(65)]",
    "cache": (
        "@functools.cache\ndef read():\n    return float((HERE / 'load_2.txt').read_text())\nvalue = lambda k: read()"
    ),
    "environment": "def value(k):\n    return float(os.environ['STIFFNESS'])",
    "environment at load": "A = float(os.environ['STIFFNESS'])\nvalue = lambda k: A",
    "exec": "exec((HERE / 'steel.py').read_text())\nvalue = lambda k: E",
}
ONE_CASE = {"file of one case": "def value(k):\n    return float((HERE / f'load_{k:g}.txt').read_text())"}
# Where the number is used, and whether that is a NumPy function, which knows its case.
USES = {
    "traced": ("return u_x - value(2) * u", False),
    "untraced": ("return u_x - value(2) * torch.sinc(u)", False),
    "data": ("return value(k) * np.exp(x)", True),
    "a corner of the data": ("return np.where(x > 0.99, value(k), 1.0)", True),
    "a speck of the data": ("return np.where(x == 0.5, value(k), 1.0)", True),
    "exact": ("return {'u': value(k) * x}", True),
}
TEMPLATE = """
import dataclasses, enum, functools, os
from pathlib import Path
from typing import NamedTuple
import numpy as np
import torch
from pinnsweep import Problem

HERE = Path(__file__).parent
problem = Problem({{"x": (0, 1)}}, ["u"], {{"k": 1.0}})
{way}

@problem.equation
def flow(u, u_x):
    {equation}

@problem.data
def g(x, k):
    {data}

@problem.equation
def load(u, g):
    return u - g

@problem.exact
def solution(x, k):
    {exact}
"""


def problem_source(way, use):
    bodies = {"equation": "return u_x", "data": "return x", "exact": "return {'u': x}"}
    place = "exact" if use == "exact" else "data" if USES[use][1] else "equation"
    code = (WAYS | ONE_CASE)[way]
    return TEMPLATE.format(
        way="import steel\n" * ("steel" in code and way != "exec") + code, **bodies | {place: USES[use][0]}
    )


def fingerprints(folder, source, number, in_place=False):
    """By k, as the store has them; it then remembers this version, as if it had been trained."""
    files = {"pde.py": source, "steel.py": "E = VALUE\n", "load_1.txt": "1", "load_2.txt": "VALUE"}
    for name, text in files.items():
        (folder / name).write_text(text.replace("VALUE", repr(number)))
    store, problem = Store(folder / "store"), str(folder / "pde.py")
    with mock.patch.dict(os.environ, STIFFNESS=repr(number)), mock.patch.dict(sys.modules):
        if in_place:
            with mock.patch("sys.path", [str(folder), *sys.path]), mock.patch("sys.dont_write_bytecode", True):
                problem = runpy.run_path(problem, run_name="__main__")["problem"]
        stages = [{"method": "grid", "space": {"const.k": [1, 2]}}]
        sweep = load_sweep({"name": "s", "problem": problem, "stages": stages}, store=store)
    for constants, description in sweep.descriptions.items():
        Fingerprints(store.sweep_folder("s")).keep(Case(constants), sweep.context.fingerprints[constants], description)
    return {dict(constants)["k"]: each for constants, each in sweep.context.fingerprints.items()}


def relaid(source):
    commented = re.sub(r"(?m)^(def .*:)$", r'\1  # why\n    """What."""\n', source)
    return "# A problem.\n\n" + re.sub(r"(?m)return (.*)$", r"return (\n\1\n)", commented).replace(", ", ",  ")


@pytest.mark.parametrize("way", [*WAYS, *ONE_CASE])
@settings(max_examples=4)
@given(data=st.data(), in_place=st.booleans(), change=st.sampled_from([1, -1e-2, 1e-6]))
def test_every_kind_of_edit_retrains_and_its_undoing_does_not(way, data, in_place, change):
    uses = [name for name, (_, by_case) in USES.items() if by_case or way in WAYS]
    is_hidden = in_place and way in ("globals", "cache", "exec")  # then only what is computed can show the edit
    use = data.draw(st.sampled_from([name for name in uses if not (is_hidden and "speck" in name)]))
    source, number = problem_source(way, use), data.draw(st.sampled_from([0.3, 2e11, 1e-13]))
    number = 0.3 if use == "a corner of the data" else number  # beside its other values, 1e-13 is rounding
    with tempfile.TemporaryDirectory() as name:
        before = fingerprints(Path(name), source, number, in_place)
        after = fingerprints(Path(name), source, number * (1 + change), in_place)
        assert after[2] != before[2]
        assert way in WAYS or after[1] == before[1]
        assert fingerprints(Path(name), relaid(source), number, in_place) == before


SWAPS = """
import collections
import numpy as np
from numpy import sin as shape
import steel as m
from pinnsweep import Problem
problem = Problem({"x": (0, 1)}, ["u", "v"])
P = collections.namedtuple("P", "a b")(1, 2)

@problem.data
def f(x):
    return shape(x) * P.a * m.E

@problem.data
def g(x):
    return x

@problem.transform
def u(x):
    return x

@problem.equation
def both(u_x, v_x, f, g):
    return u_x - f, v_x - g
"""


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    "edits",
    [
        {"def f(": "def h(", "def g(": "def f(", "def h(": "def g("},
        {"def u(": "def v("},
        {'"a b"': '"b a"'},
        {"import sin": "import cos"},
        {"import steel": "import iron"},
    ],
)
def test_edits_that_move_only_names(tmp_path, edits, in_place):
    edited = source = SWAPS.replace('"v"])', '"v"], {"k": 1})')
    (tmp_path / "iron.py").write_text("E = 5")
    for old, new in edits.items():
        edited = edited.replace(old, new)
    assert fingerprints(tmp_path, source, 1.0, in_place) != fingerprints(tmp_path, edited, 1.0, in_place)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_another_processors_rounding_changes_no_key(tmp_path, dtype):
    way = f"""
    A = np.exp(np.linspace(0, 3, 50, dtype=np.{dtype}))
    A = np.where(np.arange(50) % 3, A, np.nextafter(A, A * float(os.environ["STIFFNESS"])))
    """
    parts = {"equation": "return u_x - float(A.astype(float)[1]) * u", "exact": "return {'u': x}"}
    source = TEMPLATE.format(way=textwrap.dedent(way), data="return np.interp(x, np.linspace(0, 1, 50), A)", **parts)
    (tmp_path / "other").mkdir()
    here = fingerprints(tmp_path, source, 0.0)
    assert fingerprints(tmp_path / "other", source, 2.0) == here
    assert fingerprints(tmp_path, source, 2.0) == here


def test_what_the_problem_does_not_use_may_change(tmp_path):
    source = problem_source("global", "data")
    extra = "\nimport json\nRHO = 5\n@problem.observable\ndef mass(u):\n    return RHO * u\n"
    extra += "def main():\n    print('load_1.txt')\nif __name__ == '__main__':\n    main()\n"
    assert fingerprints(tmp_path, source, 1.0) == fingerprints(
        tmp_path, source.replace('"k": 1.0', '"k": 2') + extra, 1.0
    )


def case_sweep(folder, *values):
    stages = [{"method": "grid", "space": {"const.k": list(values)}}, {"method": "replicate", "seeds": 1}]
    return {"name": "s", "problem": str(folder / "pde.py"), "settings": TINY | {"scaling": "none"}, "stages": stages}


def test_only_the_case_whose_file_changed_is_trained_again(tmp_path):
    fingerprints(tmp_path, problem_source("file of one case", "exact"), 2.0)
    assert run_inline(case_sweep(tmp_path, 2), tmp_path).run_steps == 2 * 20
    assert run_inline(case_sweep(tmp_path, 1, 2), tmp_path).run_steps == 2 * 20
    before = pinnsweep.table("s", store=tmp_path).l2_mean
    (tmp_path / "load_2.txt").write_text("5")
    assert run_inline(case_sweep(tmp_path, 1, 2), tmp_path).run_steps == 2 * 20
    assert list(pinnsweep.table("s", store=tmp_path).l2_mean == before) == [True, False]
    assert np.isfinite([pinnsweep.model("s", set={"const.k": k}, store=tmp_path)(x=0.5)["u"] for k in (1, 2)]).all()
    assert (Store(tmp_path).read("s").plan.folder / "source/problem/load_2.txt").read_text() == "5"


def test_a_file_that_changes_during_the_sweep_stops_it(tmp_path):
    class Meddling(InlinePool):
        def submit(self, job):
            (tmp_path / "load_2.txt").write_text("33")
            super().submit(job)

    fingerprints(tmp_path, problem_source("file of one case", "data"), 2.0)
    with pytest.raises(pinnsweep.SweepError, match=r"load_2\.txt changed while the sweep ran"):
        run_inline(case_sweep(tmp_path, 2), tmp_path, pool_class=Meddling)
    assert not list(tmp_path.glob("sweeps/s/segments/*"))


def test_a_log_that_the_problem_writes_is_no_edit(tmp_path):
    source = problem_source("literal", "data").replace(
        "    return VALUE", "    print(k, file=open(LOG, 'a'))\n    return 1"
    )
    fingerprints(tmp_path, source.replace("problem =", "LOG = HERE / 'calls.log'\nproblem ="), 1.0)
    assert [run_inline(case_sweep(tmp_path, 1), tmp_path).run_steps for _ in range(2)] == [40, 0]


@pytest.mark.parametrize(
    "way",
    [
        "@functools.cache\ndef value(k):\n    return float((HERE / f'load_{k:g}.txt').read_text())",
        "MEMO = {}\ndef value(k):\n    return MEMO.setdefault(k, 1.5 * k)",
        "F = HERE / 'a.npy'\nA = np.load(F) if F.exists() else np.ones(3)\nF.exists() or np.save(F, A)\nvalue = A.dot",
    ],
)
def test_a_cache_in_the_problem_is_no_edit(tmp_path, way):
    parts = {"equation": "return u_x", "data": "return np.sum(value(k)) * x", "exact": "return {'u': x}"}
    for name, text in {"pde.py": TEMPLATE.format(way=way, **parts), "load_1.txt": "1", "load_2.txt": "2"}.items():
        (tmp_path / name).write_text(text)
    assert [run_inline(case_sweep(tmp_path, *values), tmp_path).run_steps for values in ([2], [1, 2], [2, 1])] == [
        40,
        40,
        0,
    ]


def test_a_file_that_is_listed_later_counts_from_then_on(tmp_path):
    fingerprints(tmp_path, problem_source("literal", "data"), 1.0)
    listed, trained = case_sweep(tmp_path, 1) | {"files": [str(tmp_path / "mesh.h5")]}, []
    for sweep, content in ((case_sweep(tmp_path, 1), "a"), (listed, "a"), (listed, "b")):
        (tmp_path / "mesh.h5").write_text(content)
        trained.append(run_inline(sweep, tmp_path).run_steps)
    assert trained == [40, 0, 40]
