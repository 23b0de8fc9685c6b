"""What every shape must do."""

import json

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep.geometry.base import shape_from_record
from pinnsweep.geometry.box import Box
from pinnsweep.geometry.domain import Domain
from pinnsweep.parts import SHAPES, load_part
from pinnsweep.search.sweep import load_sweep

# Volumes of each kind. A shape's own module may give them instead, as EXAMPLES.
EXAMPLES = {"box": [Box(((0.0, 2.0),)), Box(((-1.0, 3.0), (1e-3, 2e-3))), Box(((0.0, 1.0), (2.0, 5.0), (-1.0, 0.0)))]}
VOLUMES = [
    shape
    for name, address in SHAPES.items()
    for shape in EXAMPLES.get(name) or load_part(address.partition(":")[0] + ":EXAMPLES")
]
COUNT = 40_000


def unit_points(shape, seed=0):
    return np.random.default_rng(seed).random((COUNT, len(shape.bounds)))


@pytest.mark.parametrize("shape", VOLUMES, ids=str)
class TestEveryShape:
    def test_its_samples_lie_in_it_and_are_uniform_by_its_measure(self, shape):
        low, extents = np.array(shape.bounds)[:, :1], shape.extents[:, None]
        darts = low + extents * (1.2 * unit_points(shape, 1).T - 0.1)
        hits, points = shape.contains(darts), shape.sample(unit_points(shape)).points
        assert shape.contains(points).all()
        assert Box(shape.bounds).contains(darts[:, hits]).all()
        assert hits.mean() * np.prod(1.2 * extents) == pytest.approx(shape.measure, rel=0.03)
        for power in (1, 2):
            moments = [(((each - low) / extents) ** power).mean(1) for each in (points, darts[:, hits])]
            np.testing.assert_allclose(*moments, atol=0.01)

    def test_torch_sees_the_same_inside(self, shape):
        darts = np.array(shape.bounds)[:, :1] + shape.extents[:, None] * (2 * unit_points(shape).T - 0.5)
        np.testing.assert_array_equal(shape.contains(torch.tensor(darts)), shape.contains(darts))

    def test_its_normals_satisfy_the_divergence_theorem(self, shape):
        """The flux of x_i along axis i is the volume."""
        flux = 0
        for face in shape.boundary():
            points, normals = face.sample(unit_points(shape))
            assert shape.contains(points).all()
            np.testing.assert_allclose(np.linalg.norm(normals, axis=0), 1)
            flux += face.measure * ((points - np.mean(shape.bounds, 1)[:, None]) * normals).mean(1)
        np.testing.assert_allclose(flux, shape.measure, rtol=0.02)

    def test_it_comes_back_from_the_store_and_is_whole_within_its_bounds(self, shape):
        assert {shape_from_record(json.loads(json.dumps(shape.record()))), shape.within(shape.bounds)} == {shape}


def test_on_an_interface_the_region_named_first_wins():
    domain = Domain({"x": (0, 2)}, {"right": Box(((1, 2),)), "left": Box(((0, 1),))}, None)
    owners = np.array([""] * 4, object)
    for region, mask in domain.claims(np.array([[0.5, 1, 1.5, 3]])):
        owners[mask] = region
    assert list(owners) == ["left", "right", "right", ""]


def test_time_is_whichever_coordinate_is_declared():
    def sweep(name, **declared):
        problem = pinnsweep.Problem({name: (0, 1)}, ["y"], **declared)
        scope = {"problem": problem}
        exec(f"@problem.equation\ndef growth(y, y_{name}):\n    return y_{name} - y", scope)
        return load_sweep({"problem": problem, "settings": {"epochs": 1}})

    for name, declared in (("t", {}), ("s", {"time": "s"})):
        with pytest.raises(pinnsweep.InputError, match=f"add a condition on y at {name} = 0"):
            sweep(name, **declared)
    steady = sweep("t", time=None).formulation.outline
    assert type(steady).from_record(json.loads(json.dumps(steady.record()))).domain.time is None
    with pytest.raises(pinnsweep.InputError, match="time: unknown coordinate 'q'"):
        sweep("t", time="q")
