"""What each format version stored must open, with the same values, in every later release."""

import shutil
from pathlib import Path

import pytest

import pinnsweep


def test_format_1(tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "stores/format-1", tmp_path / "store")
    runs = pinnsweep.table("tiny", "runs", store=store)
    assert list(runs.status) == ["finished", "finished", "pruned", "pruned"]
    assert runs.l2[0] == 0.015128789523902963
    assert len(pinnsweep.table("tiny", "history", store=store)) == 19
    slab, column = (pinnsweep.model(name, store=store) for name in ("tiny", "column"))
    assert slab(x=0.75) == pytest.approx({"T": 0.87043054, "k": 2.24476323, "q": -1.2546666})
    assert slab.unknowns == pytest.approx({"a.left": 0.1955709, "a.right": 0.9289656})
    assert column(z=0.25, t=0.5) == pytest.approx({"u": 0.0048539, "p": 0.00821557}, abs=1e-8)
