"""Faulty kernels are put in the GPU's place. Each sweep must end with right results and one clear line."""

import re
from collections import deque

import numpy as np
import pytest
import torch
from engine_cases import assert_matches_autograd, fresh_state, make_case
from helpers import TINY, InlinePool, run_inline

import pinnsweep
from pinnsweep.executors import devices
from pinnsweep.executors.choice import build_executor, executor_class
from pinnsweep.models.mlp import Mlp
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.worker import Worker

pytest.importorskip("triton")
from pinnsweep.executors.triton.launcher import Launcher

GPU = "cuda" if torch.cuda.is_available() else "cpu:0"  # which is not "cpu", and so gets the GPU's executors
NETWORK = Mlp(2, 1, 2, 6)


def writes_nothing(monkeypatch):
    monkeypatch.setattr(Launcher, "train", lambda *_: None)


def is_slightly_wrong(monkeypatch):
    train = Launcher.train
    monkeypatch.setattr(Launcher, "train", lambda self, weights, gradient: train(self, weights * 1.0005, gradient))


def is_wrong_in_the_last_tile(monkeypatch):
    score = Launcher.score

    def faulty(self, weights, residuals):
        score(self, weights, residuals)
        residuals[-1, :, -64:] *= 1.01

    monkeypatch.setattr(Launcher, "score", faulty)


def finds_no_compiler(monkeypatch):
    def refuse(*_):
        raise RuntimeError("Failed to find C compiler\nand more")

    monkeypatch.setattr(Launcher, "_launch", refuse)


def raises_late(monkeypatch):
    train, steps = Launcher.train, iter(range(3))

    def faulty(self, *arguments):
        if next(steps, None) is None:
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nand more")
        train(self, *arguments)

    monkeypatch.setattr(Launcher, "train", faulty)


def chosen(points=70):
    batch, weights = make_case(NETWORK, [(1, 1)], points)
    return build_executor(NETWORK, [batch], 1, fresh_state(weights, "float32"), GPU), NETWORK, batch, weights


def test_a_sound_kernel_is_checked_once_and_left_as_it_was(monkeypatch):
    executor, *case = chosen()
    assert (executor.name, executor.refusals) == ("triton", "")
    assert_matches_autograd(executor, *case, 5e-5)
    is_slightly_wrong(monkeypatch)
    assert chosen()[0].name == "triton"
    assert chosen(points=71)[0].name == "torch"


def test_a_fault_is_remembered_for_that_card_and_driver_alone(monkeypatch):
    with monkeypatch.context() as faulty:
        is_wrong_in_the_last_tile(faulty)
        first = chosen()[0].refusals
    assert re.fullmatch(
        r"not triton or triton-plain, as its residuals of batch 1 are wrong on this card, by \de-0\d", first
    )
    assert chosen(points=90)[0].refusals == first
    monkeypatch.setattr(devices, "driver_version", lambda: "999")
    assert chosen()[0].name == "triton"


def test_each_safer_kernel_is_tried_before_torch(monkeypatch):
    triton = executor_class("triton")
    gradient = triton.gradient
    monkeypatch.setattr(triton, "gradient", lambda self: gradient(self) * (self.name != "triton"))
    assert chosen(points=10)[0].name == "triton-plain"


class GpuPool(InlinePool):
    """As Ray does, it replaces a worker that is spoilt."""

    def __init__(self, formulation):
        self.formulation, self.workers, self.jobs, self.events = formulation, [Worker(formulation, "gpu")], [], deque()

    def slots(self):
        return {"gpu": 1}

    def submit(self, job):
        if self.workers[-1].is_spoilt:
            self.workers.append(Worker(self.formulation, "gpu"))
        self.worker = self.workers[-1]
        super().submit(job)


@pytest.mark.parametrize(
    ("fault", "line", "restarts"),
    [
        (writes_nothing, "not triton or triton-plain, as its gradients are wrong on this card, by 1e+00", 0),
        (is_slightly_wrong, "not triton or triton-plain, as its gradients are wrong on this card", 0),
        (finds_no_compiler, "not triton or triton-plain, as it cannot be launched (Failed to find C compiler)", 0),
        (raises_late, "not triton, as it crashed on this card (CUDA error: an illegal memory access was", 1),
    ],
)
def test_a_sweep_ends_right_whatever_the_kernel_does(tmp_path, monkeypatch, fault, line, restarts):
    pytest.importorskip("ruamel.yaml")
    problem = pinnsweep.Problem({"x": (0, 1)}, ["u"])

    @problem.equation
    def growth(u, u_x):
        return u_x - u - 1

    settings = TINY | {"points_growth": 20, "scaling": "none", "finish": "none"}
    sweep = {"name": "own", "problem": problem, "seeds": 2, "settings": settings}
    run_inline(sweep, tmp_path / "cpu")
    notes = set()
    monkeypatch.setattr(Display, "note", lambda _, message: notes.add(message))
    monkeypatch.setattr(devices, "open_gpu", lambda: devices.Gpu(GPU, "a card", 2**34))
    fault(monkeypatch)
    assert len(run_inline(sweep, tmp_path / "gpu", pool_class=GpuPool).workers) == 1 + restarts
    (said,) = (note for note in notes if note.startswith("Executor"))
    assert said.startswith(f"Executor: torch on {GPU}; {line}")
    expected, found = (pinnsweep.table("own", "runs", store=tmp_path / each) for each in ("cpu", "gpu"))
    assert list(found.status) == ["finished"] * 2
    np.testing.assert_allclose(found.loss, expected.loss, rtol=1e-4)
