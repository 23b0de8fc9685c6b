"""What every shape must do."""

import json

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep import Ball, Box, Polygon
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.layout import Layout
from pinnsweep.parts import SHAPES, load_part
from pinnsweep.search.sweep import load_sweep

DISC, SQUARE = Ball(x=0, y=0, radius=1), Box(x=(-1, 1), y=(-1, 1))
# Of each kind. A primitive's own module may give them instead, as EXAMPLES.
EXAMPLES = {
    "box": [
        Box(x=(0, 2)),
        Box(x=(-1, 3), y=(1e-3, 2e-3)),
        Box(x=(0, 1), y=(2, 5), z=(-1, 0)),
        SQUARE - Box(x=(0, 1), y=(0, 1)),
        Box(x=(0, 1), y=(0, 1)) | Box(x=(1, 2), y=(0, 2)) | Box(x=(0.5, 1.5), y=(0, 0.5)),
        Box(x=(0, 1)) | Box(x=(2, 4)),
    ],
    "ball": [
        Ball(x=3, radius=2),
        DISC & Box(x=(0, 5)),
        (DISC - Ball(x=0.3, y=0, radius=0.4)) * Box(z=(0, 3)),
        Ball(x=0, y=0, z=0, radius=1) - Box(x=(0, 1), y=(0, 1), z=(0, 1)) - Ball(x=-0.4, y=0, radius=0.2),
        DISC * Ball(z=1, w=1, radius=0.5),
    ],
    "polygon": [
        Polygon(x=[0, 0, 1, 1, 2, 2], y=[0, 2, 2, 1, 1, 0]),
        Polygon(x=[0, 3, 1], y=[0, 0.5, 2]) * Box(z=(0, 1)) - Ball(x=1, y=1, z=1, radius=0.6),
    ],
}
EVERY_SHAPE = [
    shape
    for name, address in SHAPES.items()
    for shape in EXAMPLES.get(name) or load_part(address.partition(":")[0] + ":EXAMPLES")
]
COUNT = 40_000


def unit_points(region, seed=0):
    return np.random.default_rng(seed).random((COUNT, len(region.bounds)))


@pytest.fixture(params=EVERY_SHAPE, ids=str, scope="module")
def layout(request):
    return Layout(request.param, {})


class TestEveryShape:
    def test_its_samples_lie_in_it_and_are_uniform_by_its_measure(self, layout):
        region = layout.whole
        low, extents = np.array(region.bounds)[:, :1], region.extents[:, None]
        darts = low + extents * (1.2 * unit_points(region, 1).T - 0.1)
        hits, points = (
            layout.shapes[""].inside(dict(zip(layout.coordinates, darts))),
            region.sample(unit_points(region)),
        )
        assert region.contains(points).all()
        np.testing.assert_array_equal(region.contains(darts)[hits], True)
        assert hits.mean() * np.prod(1.2 * extents) == pytest.approx(region.measure, rel=0.03)
        for power in (1, 2):
            moments = [(((each - low) / extents) ** power).mean(1) for each in (points, darts[:, hits])]
            np.testing.assert_allclose(*moments, atol=0.01)

    def test_torch_sees_the_same_inside(self, layout):
        region = layout.whole
        darts = np.array(region.bounds)[:, :1] + region.extents[:, None] * (2 * unit_points(region).T - 0.5).round(1)
        np.testing.assert_array_equal(region.contains(torch.tensor(darts)), region.contains(darts))

    def test_its_normals_satisfy_the_divergence_theorem(self, layout):
        """The flux of x_i along axis i is the volume."""
        region, flux = layout.whole, 0
        for piece in layout.pieces(""):
            points = piece.sample(unit_points(region))
            normals = layout.normals("", layout.coordinates, points)
            assert region.contains(points).all()
            np.testing.assert_allclose(np.linalg.norm(normals, axis=0), 1)
            flux += piece.measure * ((points - np.mean(region.bounds, 1)[:, None]) * normals).mean(1)
        np.testing.assert_allclose(flux, region.measure, rtol=0.02)

    def test_it_comes_back_from_the_store_and_is_whole_within_its_bounds(self, layout):
        region = layout.whole
        record = json.loads(
            json.dumps(Domain(dict(zip(layout.coordinates, region.bounds)), {"": region}, None).record())
        )
        assert {Domain.from_record(record).regions[""], region.within(region.bounds)} == {region}


def test_on_an_interface_the_region_named_first_wins():
    domain = Domain({"x": (0, 2)}, {"right": Cuboid(((1, 2),)), "left": Cuboid(((0, 1),))}, None)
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
