"""The executors agree on residuals written in ordinary Python styles."""

import importlib.util
import math

import numpy as np
import pytest
import torch
from engine_cases import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

from pinnsweep import Problem
from pinnsweep.executors.base import State
from pinnsweep.executors.choice import executor_class
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Run

# Each with the same steps in plain arithmetic. A and B stand for arguments.
STYLES = {
    "r -= A": "r = r - A",
    "r += A; r *= B": "r = (r + A) * B",
    "r /= 2 + A * A": "r = r / (2 + A * A)",
    "r **= 2": "r = r * r",
    "s = A; s -= B; r = r + s * A": "r = r + (A - B) * A",
    "s = torch.tanh(A); s *= 2; r = r + s": "r = r + 2 * torch.tanh(A)",
    "for s in (A, B): r += s": "r = r + A + B",
    "r = sum([r, A, B])": "r = r + A + B",
    "r = math.prod([r, A])": "r = r * A",
    "r = r * ((x > 0.2) + (x > 0.6))": "r = r * (1.0 * (x > 0.2) + 1.0 * (x > 0.6))",
    "r = r * (1 - (x > 0.5)) - (x < 0.3)": "r = r * (x <= 0.5) - 1.0 * (x < 0.3)",
    "m = x > 0.2; m &= x < 0.7; r = torch.where(m, r, A)": "r = torch.where((x > 0.2) & (x < 0.7), r, A)",
    "r = np.float64(2) * r - torch.tensor(0.5) * A.square()": "r = 2 * r - 0.5 * A * A",
    "r = r + torch.nn.functional.relu(A * 1, inplace=True)": "r = r + torch.relu(A)",
    "s = torch.zeros_like(A); s += B; r = r - s": "r = r - B",
}
UNTRACED = {
    "s = A.clone(); s.mul_(2); r = r + s": "r = r + 2 * A",
    "s = A.clone(); s[x > 0.5] = 0; r = r + s": "r = r + A * (x <= 0.5)",
    "u_xx.mul_(2); k.add_(1)": "u_xx = 2 * u_xx; k = k + 1",
}
ARGUMENTS = st.sampled_from(["u", "u_x", "v", "x", "k", "q", "g"])


def problem_of(equations):
    problem = Problem({"x": (0, 1)}, ["u", "v"], {"k": 1.5})
    lines = [
        "@problem.observable\ndef q(u_x, k):\n    u_x *= k\n    return u_x",
        "@problem.data\ndef g(x):\n    return x * x",
    ]
    for index, (first, steps) in enumerate(equations):
        body = "\n    ".join([f"r = {first}", *steps, "return r + u_xx * k"])
        lines.append(f"@problem.equation\ndef e{index}(u, u_x, u_xx, v, x, k, q, g):\n    {body}")
    exec("\n".join(lines), {"problem": problem, "torch": torch, "np": np, "math": math})
    return problem


def residuals_and_gradient(problem, name):
    formulation = Formulation(problem)
    config = formulation.catalog.defaults() | {"layers": 1, "width": 4, "scaling": "none"}
    config |= {setting: 9 for setting in config if setting.startswith("points_")}
    run, network = Run("", formulation.catalog.resolved(config), 0), network_for(formulation.outline, config)
    batches = TrainingPoints(BatchMaker(formulation, lambda _: Scaling()), [run]).drawn()
    state = State(network.initial_weights(1)[None].astype("float32" if name == "triton" else float))
    device = "cuda" if name == "triton" and torch.cuda.is_available() else "cpu"
    executor = executor_class(name)(network, batches, len(batches), state, device)
    return executor.residuals(0), executor.gradient()


def assert_agree(data, styles, executors):
    steps = st.lists(st.tuples(st.sampled_from(sorted(styles)), ARGUMENTS, ARGUMENTS), min_size=1, max_size=3)
    drawn = data.draw(st.lists(st.tuples(ARGUMENTS, steps), min_size=2, max_size=3))

    def written(spell):
        return [(first, [spell(s).replace("A", a).replace("B", b) for s, a, b in steps]) for first, steps in drawn]

    expected = residuals_and_gradient(problem_of(written(styles.get)), "numba")
    for name in executors:
        for actual, wanted in zip(residuals_and_gradient(problem_of(written(str)), name), expected):
            assert_close(actual, wanted, 1e-4 if name == "triton" else 1e-11)


@settings(max_examples=40)
@given(data=st.data())
def test_numba_and_torch_agree_with_plain_arithmetic(data):
    assert_agree(data, STYLES, ["numba", "torch"])


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton runs on Linux only")
@settings(max_examples=5)
@given(data=st.data())
def test_so_does_triton(data):
    assert_agree(data, STYLES, ["triton"])


@settings(max_examples=20)
@given(data=st.data())
def test_what_one_function_does_to_its_tensors_reaches_no_other(data):
    assert_agree(data, UNTRACED | dict(list(STYLES.items())[:3]), ["torch"])
