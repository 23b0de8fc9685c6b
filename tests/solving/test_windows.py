"""Time windows and exact periodicity."""

import json
import zipfile

import numpy as np
import pytest
import torch
from helpers import InlinePool, run_inline, slab_sweep
from wrong_models import estimate, poisson, spring, trained, travelling, true_error

import pinnsweep
from pinnsweep import InputError
from pinnsweep.search.sweep import load_sweep
from pinnsweep.training.trainer import Trainer

NEWTON = {"layers": 2, "width": 8, "epochs": 0, "finish": "gauss-newton", "finish_steps": 20}
SPRING = {"name": "spring", "problem": spring(), "settings": NEWTON | {"windows": 6, "points_motion": 60}}


@pytest.mark.parametrize("settings", [{}, {"scaling": "none"}, {"fourier": 0.3}, {"executor": "torch"}])
def test_an_embedded_coordinate_repeats_exactly(settings):
    model, x = trained(travelling(), embed="periodic", epochs=5, **settings), np.linspace(0, 1, 5)
    here, beyond = (model("u", "u_x", "u_xxt", x=at, t=0.3) for at in (x, x + 2 * np.pi))
    for name, values in here.items():
        np.testing.assert_allclose(beyond[name], values, atol=1e-9)
    slope = (model(x=x + 1e-6, t=0.3)["u"] - model(x=x - 1e-6, t=0.3)["u"]) / 2e-6
    np.testing.assert_allclose(here["u_x"], slope, atol=1e-7)


@pytest.mark.parametrize(
    ("sweep", "setting"),
    [({"problem": poisson()}, "windows"), (slab_sweep(), "windows"), ({"problem": spring()}, "embed")],
)
def test_they_are_refused_where_they_mean_nothing(sweep, setting):
    with pytest.raises(InputError, match=f"'{setting}' needs"):
        load_sweep(sweep | {"settings": {setting: "auto"}})


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        (spring(), {"windows": 6, "finish_steps": 50}),
        (spring(), {"windows": 6, "scaling": "none", "epochs": 20, "finish_steps": 100}),
        (travelling(6), {"windows": 3, "embed": "periodic"}),
        (travelling(3, left={"x": (0, 3)}, right={"x": (3, 2 * np.pi)}), {"windows": 2}),
    ],
    ids=["second order", "unscaled", "embedded", "regions"],
)
def test_a_chain_solves_the_whole_time_and_its_estimate_counts_the_joints(problem, settings):
    model = trained(problem, **NEWTON | settings)
    assert len(model.windows) == settings["windows"]
    assert (error := true_error(problem, model)) < 0.1
    assert estimate(problem, model).worst == pytest.approx(error, rel=0.3)


def test_auto_windows_fit_themselves_to_the_error_that_is_asked():
    loose, tight = (trained(spring(8), **NEWTON | {"width": 2}, windows="auto", window_error=e) for e in (0.1, 1e-5))
    assert len({np.ptp(each.outline.domain.times) for each in loose.windows}) > 2
    assert len(tight.weights) > len(loose.weights)
    assert true_error(spring(8), tight) < min(1e-3, true_error(spring(8), loose) / 10)


def test_a_chain_is_scored_saved_and_exported_as_one_model(tmp_path):
    summary, t = pinnsweep.run(SPRING, store=tmp_path, progress=False), np.linspace(0, 20, 1001)
    values = summary.model("u", "u_t", t=t)
    assert summary.best.l2_mean[0] == pytest.approx(np.linalg.norm(values["u"] - np.cos(t)) / np.linalg.norm(np.cos(t)))
    np.testing.assert_allclose(values["u_t"], -np.sin(t), atol=0.05)
    saved = pinnsweep.load_model(tmp_path / "sweeps/spring/summary/best_model.npz")
    assert np.array_equal(saved(t=t)["u"], values["u"]) and saved.verdict == summary.verdict
    path, points = (
        pinnsweep.export("spring", tmp_path / "u.pt2", store=tmp_path),
        torch.tensor(t[:, None], requires_grad=True),
    )
    (u,) = torch.export.load(path).module()(points).T
    np.testing.assert_allclose(u.detach(), values["u"], atol=1e-10)
    np.testing.assert_allclose(torch.autograd.grad(u.sum(), points)[0][:, 0], values["u_t"], atol=1e-9)
    with zipfile.ZipFile(path) as file:
        extra = json.loads(file.read(next(name for name in file.namelist() if name.endswith("pinnsweep.json"))))
    assert (extra["error_estimate"], extra["solved"]) == (summary.error_estimate, True)


@pytest.mark.parametrize("settings", [{"windows": 6}, {"windows": "auto", "window_passes": 9}], ids=["even", "auto"])
def test_a_chain_resumes_from_its_checkpoints_bit_for_bit(tmp_path, settings):
    class Interrupted(InlinePool):
        def __init__(self, formulation):
            super().__init__(formulation)
            self.worker._trainer = Trainer(formulation, report_seconds=0, checkpoint_seconds=0)

        def submit(self, job):
            self.events = self.worker.work(job)

        def next_event(self):
            if self.jobs:
                raise KeyboardInterrupt
            event = next(self.events)
            self.jobs += event.progress.segments if hasattr(event, "progress") and not event.progress.last else []
            return event

    run_inline(SPRING, tmp_path / "whole", settings)
    stops = 0
    while stops < 50:
        try:
            run_inline(SPRING, tmp_path / "broken", settings, Interrupted)
            break
        except KeyboardInterrupt:
            stops += 1
    whole, broken = (pinnsweep.model("spring", store=tmp_path / each) for each in ("whole", "broken"))
    assert stops >= 3 and np.array_equal(whole.weights, broken.weights)


def test_chains_can_be_halved_and_polished(tmp_path):
    halving = {"method": "halving", "min_epochs": 10, "space": {"lr": [1e-4, 1e-3, 1e-2]}}
    settings = {"windows": 4, "layers": 2, "width": 8, "epochs": 60, "points_motion": 60}
    polish = {"method": "polish", "settings": {"finish": "gauss-newton", "finish_steps": 30}}
    run_inline(
        SPRING | {"problem": spring(10), "settings": settings, "stages": [halving, polish], "seeds": 2}, tmp_path
    )
    runs = pinnsweep.table("spring", "runs", store=tmp_path)
    assert sorted(runs.status) == ["finished"] * 3 + ["pruned"] * 4
    assert runs.stage[0] == "polish" and runs.l2[0] < 1e-2 < runs.l2[1]
