import pytest

from pinnsweep.search.sweep import load_sweep

FILES = {
    "pde.py": '''
from pathlib import Path
import numpy as np
import enum
import helper
import mats.steel
from pinnsweep import Problem

SPEED = 2.0

class Base:
    k = 1e-13

    @property
    def soft(self):
        return 7e-13

class Rock(Base):
    @staticmethod
    def hard():
        return 8e-13

class Kind(enum.Enum):
    CLAY = 9e-13

ROCK = Rock()
TABLE = np.array([0.0, 1.0])
problem = Problem({"x": (0, 1)}, ["u"], {"k": 1.0})

@problem.equation
def flow(u_x, k, g):
    """Transport."""
    return SPEED * u_x - helper.source(k) - g  # balance

@problem.data
def g(x):
    return np.interp(x, [0, 1], TABLE) + float(Path(__file__).with_name("offset.txt").read_text())

@problem.condition(x=0)
def inlet(u):
    return u * (Rock.k + ROCK.soft + Rock.hard() + Kind.CLAY.value + mats.steel.E)
''',
    "helper.py": "LIMIT = 50\n\ndef source(k):\n    return 3 * k.clamp(max=LIMIT)  # capped\n",
    "mats/steel.py": "E = 6e-13\n",
    "offset.txt": "0.5",
}


def fingerprint(folder, old="", new="", files=FILES, problem="pde.py"):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace(old, new))
    return load_sweep({"problem": f"{folder}/{problem}"}).record().fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SPEED = 2.0", "SPEED = 3.0"),
        ("[0.0, 1.0]", "[0.0, 1.0000000001]"),
        ("- g ", "+ g "),
        ("3 * k", "4 * k"),
        ("LIMIT = 50", "LIMIT = 60"),
        ("0.5", "0.500000001"),
        *((f"{digit}e-13", "5e-13") for digit in "16789"),
        ("x=0", "x=1"),
        ('"x": (0, 1)', '"x": (0, 2)'),
    ],
)
def test_a_change_of_meaning_changes_it(tmp_path, old, new):
    assert fingerprint(tmp_path) != fingerprint(tmp_path, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# balance", ""),
        ('"k": 1.0', '"k": 2.0'),
        ("# capped", "# x"),
        ("Transport.", "Flow."),
        ("\n@", "\n\n\n@"),
        ("SPEED * u_x", "(SPEED*u_x)"),
    ],
)
def test_comments_and_layout_do_not(tmp_path, old, new):
    assert fingerprint(tmp_path) == fingerprint(tmp_path, old, new)


PROJECT = """
from pathlib import Path
import numpy as np
import pandas as pd
from pinnsweep import Problem

DATA = Path(__file__).parents[1] / "data"
LEFT, RIGHT = DATA / "hot.csv", DATA / "cold.csv"
TABLE = pd.DataFrame([[1.0, 2.0]], columns=["f", "g"])
BRICK, FOAM = {"k": 1}, {"k": 2}
LAYERS = [BRICK, FOAM, BRICK]
problem = Problem({"x": (0, 1)}, ["u"])

@problem.data
def load(x):
    return np.loadtxt(LEFT) - np.loadtxt(RIGHT) + np.loadtxt(DATA / "load.csv") + TABLE.f[0]

@problem.observable
def flux(u_x):
    return -LAYERS[2]["k"] * u_x

@problem.equation
def balance(flux, load):
    return flux - load
"""


def in_a_project(folder, old="", new=""):
    files = {"code/pde.py": PROJECT, "data/hot.csv": "300", "data/cold.csv": "200", "data/load.csv": "88"}
    return fingerprint(folder, old, new, files, "code/pde.py")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("88", "89"),
        ("LEFT, RIGHT", "RIGHT, LEFT"),
        ('"f", "g"', '"g", "f"'),
        ("BRICK]", "FOAM]"),
        ("-LAYERS", "LAYERS"),
    ],
)
def test_files_elsewhere_labels_and_repeated_objects_count(tmp_path, old, new):
    assert in_a_project(tmp_path) != in_a_project(tmp_path, old, new)


def test_the_working_folder_and_an_observable_that_is_only_predicted_do_not(tmp_path, monkeypatch):
    before, added = in_a_project(tmp_path), "@problem.observable\ndef double(u):\n    return 2 * u\n@problem.equation"
    monkeypatch.chdir(tmp_path)
    assert in_a_project(tmp_path, "@problem.equation", added) == before


def test_nor_does_the_folder(tmp_path):
    (tmp_path / "moved").mkdir()
    assert fingerprint(tmp_path) == fingerprint(tmp_path / "moved")


def key(problem="biot", seed=0, **settings):
    context = load_sweep({"problem": problem, "settings": settings}).context
    return context.runs(context.settings, [seed])[0].key


def test_golden_keys(tmp_path):
    """If these change, every user's stored runs are trained again."""
    assert fingerprint(tmp_path) == "cc5f7b6a026a11a1"
    assert key() == "0b7b071c51026193"
    assert key(seed=2, layers=12, width=40, w_u=1e-2, dtype="float64") == "3325533c0294e978"


def test_a_key_follows_what_changes_training():
    assert key() == key(log_every=7, executor="torch", epochs=5e3, lr_decay=1)
    assert len({key(), key(seed=1), key(lr=2e-3), key(epochs=7), key(**{"const.a": 1}), key(dtype="float64")}) == 6
