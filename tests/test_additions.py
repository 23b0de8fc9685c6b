"""As docs/architecture.md promises: a shape, a network, an optimiser and a stage are each one file and one line."""

import os
import shutil
import subprocess
import sys

from manual import ROOT

ADDITIONS = {
    "SHAPES": ("geometry/ring.py", "Ring"),
    "NETWORKS": ("models/waves.py", "Waves"),
    "OPTIMISERS": ("optimisers/lion.py", "Lion"),
    "STAGES": ("search/stages/ends.py", "Ends"),
}
SWEEP = """
import numpy as np
import pinnsweep
from pinnsweep.geometry.ring import Ring

membrane = pinnsweep.Problem(Ring(0.2, 1.0), ["u"])

@membrane.equation
def load(u_xx, u_yy):
    return u_xx + u_yy + 4

@membrane.condition(on="boundary")
def slope(u_n, x, y, n_x, n_y):
    return u_n + 2 * (x * n_x + y * n_y)

@membrane.transform
def u(u, x, y):
    return (1 - x * x - y * y) * u

@membrane.exact
def solution(x, y):
    return {"u": 1 - x * x - y * y}

settings = {"network": "waves", "optimiser": "lion", "width": 4, "epochs": 27, "points_load": 50, "scaling": "none"}
stages = [
    {"method": "halving", "space": {"lr": [1e-3, 1e-2, 1e-1]}},
    {"method": "ends", "space": {"lr": {"log": [1e-3, 1e-2]}}},
    {"method": "polish", "settings": {"finish": "gauss-newton", "finish_steps": 30}},
]
summary = pinnsweep.run({"problem": membrane, "settings": settings, "stages": stages})
assert summary.best.l2_mean[0] < 1e-3, summary.best
np.testing.assert_allclose(summary.model(x=[0.5, 0.9], y=[0, 0.9])["u"], [0.75, np.nan], atol=1e-3)
"""


def test_each_passes_its_contract_and_they_work_together(tmp_path):
    package = shutil.copytree(ROOT / "pinnsweep", tmp_path / "pinnsweep")
    for table, (path, name) in ADDITIONS.items():
        shutil.copy(ROOT / "tests/additions" / path.rpartition("/")[2], package / path)
        before, start, after = (package / "parts.py").read_text().partition(f"{table} = {{")
        line = f'    "{name.lower()}": "{path.removesuffix(".py").replace("/", ".")}:{name}",\n}}'
        (package / "parts.py").write_text(before + start + after.replace("}", line, 1))
    contracts = [str(ROOT / f"tests/engine/test_{kind}.py") for kind in ("geometry", "networks", "optimisers")]
    arguments = [*contracts, "-q", "-p", "no:cacheprovider", "-k", "Ring or waves or lion"]
    code = f"import pinnsweep, pytest; assert pytest.main({arguments}) == 0\n{SWEEP}"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "17 passed" in result.stdout
