import dataclasses
import gc
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from engine_cases import (
    assert_close,
    assert_matches_autograd,
    autograd_loss,
    cases,
    fresh_state,
    functions_of_the_field,
    make_case,
)
from hypothesis import given, settings

from pinnsweep.executors.base import Unsupported
from pinnsweep.executors.choice import build_executor, executor_class
from pinnsweep.executors.numba.machine import Vectors
from pinnsweep.executors.numba.numba_executor import NumbaExecutor
from pinnsweep.executors.numba.pointwise import pointwise
from pinnsweep.executors.numba.products import add_outer, product
from pinnsweep.models.mlp import Mlp
from pinnsweep.optimisers.adam import Adam

GPU = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = {"float32": 5e-5, "float64": 1e-11}
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton runs on Linux only")
needs_gpu = pytest.mark.skipif(GPU == "cpu", reason="the interpreter does not show this")
EXECUTORS = ["torch", "numba", pytest.param("triton", marks=needs_triton)]


def build(name, network, batch, weights, dtype="float32"):
    return executor_class(name)(network, [batch], 1, fresh_state(weights, dtype), "cpu" if name == "numba" else GPU)


@pytest.mark.parametrize("name", ["torch", "numba"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@settings(max_examples=25)
@given(case=cases())
def test_outputs_and_gradients_match_autograd(name, dtype, case):
    assert_matches_autograd(build(name, *case, dtype), *case, TOLERANCE[dtype])


@needs_triton
@settings(max_examples=15)
@given(case=cases(most_points=40, most_width=30, periodic=False))
def test_triton_matches_autograd(case):
    try:
        executor = build("triton", *case)
    except Unsupported:
        assert len(case[1].streams) > 8
    else:
        assert_matches_autograd(executor, *case, TOLERANCE["float32"])


@needs_triton
def test_a_triton_program_can_take_several_tiles(monkeypatch):
    monkeypatch.setattr("pinnsweep.executors.triton.launcher._PROGRAMS", 4)
    network = Mlp(2, 2, 3, 40)
    case = network, *make_case(network, [(2, 0), (1, 1)], 75)
    assert_matches_autograd(build("triton", *case), *case, TOLERANCE["float32"])


@needs_triton
@pytest.mark.parametrize(
    ("capability", "width", "streams"), [(75, 64, 5), (80, 128, 5), (89, 64, 5), (90, 128, 5), (90, 7, 0)]
)
def test_the_widest_kernel_that_the_manual_promises_compiles_and_fits(capability, width, streams):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("gpu_compile.py")
    report = subprocess.run(
        [sys.executable, script, *map(str, (capability, width, streams))],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert report.returncode == 0, report.stderr
    assert int(report.stdout) <= {75: 64, 80: 163, 89: 99, 90: 227}[capability] * 1024  # of shared memory


@pytest.mark.parametrize(("size", "registers"), [(16, 16), (16, 32), (64, 32)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_other_processors_vector_shapes(size, registers, dtype):
    network = Mlp(2, 2, 2, 19, unknowns=1)
    batch, weights = make_case(network, [(1, 1)], 101)
    vectors = Vectors(np.dtype(dtype), size, registers)
    executor = NumbaExecutor(network, [batch], 1, fresh_state(weights, dtype), vectors=vectors)
    assert_matches_autograd(executor, network, batch, weights, TOLERANCE[dtype])


@pytest.mark.parametrize(("size", "registers", "points"), [(32, 16, 1), (32, 16, 9), (64, 32, 16), (64, 32, 20)])
def test_short_blocks_for_few_points_change_no_bit(size, registers, points, monkeypatch):
    network, vectors = Mlp(2, 2, 2, 19, unknowns=1), Vectors(np.dtype("float32"), size, registers)
    batch, weights = make_case(network, [(1, 1)], points)
    short = NumbaExecutor(network, [batch], 1, fresh_state(weights, "float32"), vectors=vectors)
    assert vectors.fitted_to(points).per_block < vectors.per_block
    assert_matches_autograd(short, network, batch, weights, TOLERANCE["float32"])
    monkeypatch.setattr(Vectors, "fitted_to", lambda self, _: self)
    full = NumbaExecutor(network, [batch], 1, fresh_state(weights, "float32"), vectors=vectors)
    np.testing.assert_array_equal(short.gradient(), full.gradient())
    np.testing.assert_array_equal(short.residuals(0), full.residuals(0))


def test_an_executor_keeps_its_code_when_no_cache_does():
    network = Mlp(2, 2, 2, 11)
    batch, weights = make_case(network, [(1, 1)], 30)
    executor = build("numba", network, batch, weights)
    for cached in (pointwise, product, add_outer):
        cached.cache_clear()
    gc.collect()
    assert_matches_autograd(executor, network, batch, weights, TOLERANCE["float32"])


@pytest.mark.parametrize("name", EXECUTORS)
def test_steps_are_those_of_torch_adam_with_each_runs_own_rate(name):
    network, rates = Mlp(1, 1, 2, 5), np.array([1e-2, 1e-3])
    batch, weights = make_case(network, [(2,)], 9)
    executor = build(name, network, batch, weights)
    for done in (0, 4):
        Adam([{"epochs": 8, "lr": rate, "lr_decay": 1} for rate in rates], network).advance(
            executor, done, 4, np.ones(2, bool)
        )
    for run, rate in enumerate(rates):
        leaf = torch.tensor(weights[run], requires_grad=True)
        adam = torch.optim.Adam([leaf], rate)
        for _ in range(8):
            adam.zero_grad()
            autograd_loss(network, batch, run, leaf)[1].backward()
            adam.step()
        assert_close(executor.state().weights[run] - weights[run], leaf.detach().numpy() - weights[run], 2e-4)


@pytest.mark.parametrize("name", EXECUTORS)
def test_it_takes_new_points_and_new_weights_of_terms_and_points(name):
    network = Mlp(2, 1, 2, 5, unknowns=1)
    (first, weights), (second, _) = (make_case(network, [(1, 1)], 21, seed=seed) for seed in (0, 1))
    executor, random = build(name, network, first, weights), np.random.default_rng(2)
    changes = [{}, {"weights": first.weights}, {"point_weights": random.uniform(0, 2, (2, 21))}]
    for change in changes:
        executor.update(0, second := dataclasses.replace(second, **change))
        assert_matches_autograd(executor, network, second, weights, TOLERANCE["float32"])
    with pytest.raises(ValueError, match="must keep its numbers"):
        executor.update(0, make_case(network, [(1, 1)], 22)[0])


@pytest.mark.parametrize("name", EXECUTORS)
def test_every_traced_function_has_torchs_value_and_gradient(name):
    network = Mlp(1, 1, 1, 4)
    case = network, *make_case(network, [], 30, head=functions_of_the_field, residuals=6)
    assert_matches_autograd(build(name, *case), *case, TOLERANCE["float32"])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 4e-7), ("float64", 1e-15)])
def test_elementary_functions_are_accurate_to_rounding(dtype, tolerance):
    def head(inputs):
        x = inputs.values["g"] * inputs.values["w"]
        return [torch.tanh(x), torch.sin(x), torch.cos(x)]

    network = Mlp(1, 1, 1, 1)
    batch, weights = make_case(network, [], 4001, head=head, residuals=3)
    x = np.geomspace(1e-20, 100, 2000).astype(dtype).astype(float)
    batch.columns["g"][:], batch.scalars["w"][:] = [*x, *-x, np.nan], 1
    tanh, sin, cos = build("numba", network, batch, weights, dtype).residuals(0)[0]
    x = batch.columns["g"][0]
    np.testing.assert_allclose(tanh, np.tanh(x), rtol=tolerance)
    np.testing.assert_allclose([sin, cos], [np.sin(x), np.cos(x)], rtol=0, atol=tolerance)


def test_what_no_kernel_can_do_runs_in_torch():
    def head(inputs):
        return [torch.atan(inputs.outputs[0][0][(1,)])]

    network = Mlp(1, 1, 1, 4)
    batch, weights = make_case(network, [(1,)], 9, head=head, residuals=1)
    executor = build_executor(network, [batch], 1, fresh_state(weights, "float32"), "cpu")
    assert executor.name == "torch"
    assert_matches_autograd(executor, network, batch, weights, TOLERANCE["float32"])


def test_torch_takes_many_points_in_chunks(monkeypatch):
    monkeypatch.setattr("pinnsweep.executors.torch_executor._NUMBERS_PER_CHUNK", 500)
    network = Mlp(2, 1, 2, 5)
    case = network, *make_case(network, [(1, 0)], 50)
    assert_matches_autograd(build("torch", *case, "float64"), *case, TOLERANCE["float64"])


def test_the_papers_network_has_its_parameter_count_and_glorot_weights():
    network = Mlp(2, 2, 12, 40)
    hidden = np.array(network.matrices(network.initial_weights(0))[1:-1])
    assert network.parameters == 18242
    assert hidden[..., :-1].std() == pytest.approx((2 / 80) ** 0.5, rel=0.02)
    assert not hidden[..., -1].any()


@needs_triton
@pytest.mark.parametrize(("width", "wanted"), [(64, [(2, 0)]), (100, [(1, 0)]), (128, [(0, 0)])])
def test_wide_networks_are_right(width, wanted):
    network = Mlp(2, 1, 2, width)
    case = network, *make_case(network, wanted, 17, runs=1)
    assert_matches_autograd(build("triton", *case), *case, TOLERANCE["float32"])


@needs_gpu
def test_tf32_rounds_its_operands():
    """Cutting them off would shrink every product of positive numbers by about 7e-4."""
    network = Mlp(1, 1, 2, 32, tf32=True)
    batch, weights = make_case(network, [], 32, runs=8)
    weights = 0.2 * abs(weights)
    batch.inputs[:] = abs(batch.inputs)
    rounded, exact = (build(each, network, batch, weights).residuals(0)[:, 0] for each in ("triton", "torch"))
    assert abs(np.mean(rounded / exact - 1)) < 1e-4
    assert 1e-6 < abs(rounded / exact - 1).max() < 2e-3


@needs_gpu
@pytest.mark.parametrize("style", ["kept on the host", "made on the device", "looked up"])
def test_torch_on_a_gpu_takes_residuals_that_use_the_host(style):
    two, table = torch.tensor([2.0]), torch.tensor([1.0, 2.0])

    def head(inputs):
        u = inputs.outputs[0][0][(0,)]
        factors = {"kept on the host": lambda: two, "made on the device": lambda: torch.tensor(2.0, device=u.device)}
        return [factors.get(style, lambda: table[(u > 0).long()])() * u]

    network = Mlp(1, 1, 1, 4)
    batch, weights = make_case(network, [], 9, head=head, residuals=1)
    executors = [
        executor_class("torch")(network, [batch], 1, fresh_state(weights, "float32"), at) for at in (GPU, "cpu")
    ]
    for executor in executors:
        Adam([{"epochs": 5, "lr": 1e-2, "lr_decay": 1}] * 2, network).advance(executor, 0, 5, np.ones(2, bool))
    assert_close(*(executor.state().weights for executor in executors), 1e-5)
