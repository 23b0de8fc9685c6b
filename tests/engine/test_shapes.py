"""Random shapes against Shapely, and awkward ones against their closed forms."""

import math

import numpy as np
import pytest
import shapely
from scipy.stats import chisquare

from pinnsweep import Ball, Box, InputError, Polygon
from pinnsweep.geometry.layout import Layout
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.quadrature import mean_rule


def random_primitive(generator):
    """Ours and Shapely's. Boxes lie on a coarse grid, so that faces often coincide."""
    kind, (x, y) = generator.integers(3), generator.uniform(-0.5, 0.5, 2)
    if kind == 0:
        (left, bottom), (width, height) = generator.integers(-4, 1, 2) / 4, generator.integers(2, 6, 2) / 4
        return Box(x=(left, left + width), y=(bottom, bottom + height)), shapely.box(
            left, bottom, left + width, bottom + height
        )
    if kind == 1:
        radius = generator.uniform(0.2, 0.8)
        return Ball(x=x, y=y, radius=radius), shapely.Point(x, y).buffer(radius, quad_segs=512)
    angles = (np.arange(7) + generator.uniform(0, 0.8, 7)) * 2 * np.pi / 7 * generator.choice([-1, 1])
    corners = [[x], [y]] + generator.uniform(0.2, 0.9, 7) * [np.cos(angles), np.sin(angles)]
    return Polygon(x=corners[0], y=corners[1]), shapely.Polygon(corners.T)


def random_shape(seed):
    generator = np.random.default_rng(seed)
    ours, theirs = random_primitive(generator)
    for _ in range(4):
        (own, other), operation = random_primitive(generator), generator.choice(["__or__", "__and__", "__sub__"])
        combined = getattr(theirs, operation)(other).buffer(0)
        if combined.area > 0.05:
            ours, theirs = getattr(ours, operation)(own), combined
    return ours, theirs


@pytest.mark.parametrize("seed", range(24))
def test_a_random_shape_agrees_with_shapely(seed):
    ours, theirs = random_shape(seed)
    layout, generator = Layout(ours, {}), np.random.default_rng(seed)
    region, pieces = layout.whole, layout.pieces("")
    assert region.measure == pytest.approx(theirs.area, rel=1e-4)
    assert sum(piece.measure for piece in pieces) == pytest.approx(theirs.length, rel=2e-3)
    np.testing.assert_allclose(np.transpose(region.bounds).ravel(), theirs.bounds, atol=0.06)
    assert shapely.box(*np.transpose(region.bounds).ravel()).buffer(1e-9).covers(theirs)

    darts = np.hstack([generator.uniform(-1.5, 1.5, (2, 2000)), generator.integers(-12, 13, (2, 500)) / 8])
    distances = shapely.distance(theirs, shapely.points(darts.T))
    is_clear = (distances == 0) | (distances > 1e-4)
    np.testing.assert_array_equal(region.contains(darts)[is_clear], distances[is_clear] == 0)

    points, edges = region.sample(generator.random((20_000, 2))), np.linspace(-1.5, 1.5, 9)
    cells = shapely.box(edges[:-1, None], edges[:-1], edges[1:, None], edges[1:])
    expected, counts = shapely.area(cells & theirs).ravel(), np.histogram2d(*points, [edges, edges])[0].ravel()
    is_tested = expected > 1e-3 * theirs.area
    assert (
        chisquare(counts[is_tested], expected[is_tested] / expected[is_tested].sum() * counts[is_tested].sum())[1]
        > 1e-4
    )

    flux = 0  # of (x³, x y), whose divergence is 3 x² + x
    for piece in pieces:
        x, y = on_piece = Place((piece,)).even_points(4000)
        assert shapely.distance(theirs.boundary, shapely.points(on_piece.T[::40])).max() < 1e-5
        flux += piece.measure * (layout.normals("", "xy", on_piece) * [x**3, x * y]).sum(0).mean()
    (x, _), weights = mean_rule(region, 1024)
    assert flux == pytest.approx(region.measure * weights @ (3 * x**2 + x), abs=3e-3)


@pytest.mark.parametrize(("dimensions", "thickness"), [(2, 1e-4), (3, 1e-4), (10, 1e-3)])
def test_a_thin_shell_is_filled_evenly(dimensions, thickness):
    centre = {f"x{axis}": 0 for axis in range(dimensions)}
    layout = Layout(Ball(**centre, radius=1) - Ball(**centre, radius=1 - thickness), {})
    share = 1 - (1 - thickness) ** dimensions
    assert layout.whole.measure == pytest.approx(
        share * math.pi ** (dimensions / 2) / math.gamma(1 + dimensions / 2), rel=0.03
    )
    points = layout.whole.sample(np.random.default_rng(0).random((20_000, dimensions)))
    depths = (1 - np.linalg.norm(points, axis=0)) / thickness
    np.testing.assert_allclose(np.quantile(depths, [0, 0.25, 0.75, 1]), [0, 0.25, 0.75, 1], atol=0.02)
    np.testing.assert_allclose(np.cov(points), np.eye(dimensions) / dimensions, atol=0.015)


def test_a_tiny_hole_keeps_its_boundary_and_its_share_of_points():
    layout = Layout(Box(x=(0, 1), y=(0, 1)) - Ball(x=0.3, y=0.6, radius=1e-4, name="pin"), {})
    (rim,) = layout.pieces("", "pin")
    assert rim.measure == pytest.approx(2e-4 * np.pi)
    points = Place.of(layout.pieces("", "boundary")).even_points(500)
    assert np.count_nonzero(np.isclose(np.hypot(points[0] - 0.3, points[1] - 0.6), 1e-4)) == 100


def test_the_edge_of_a_cut_that_ends_flush_is_not_in_the_shape():
    ell = Layout(Box(x=(-1, 1), y=(-1, 1)) - Box(x=(0, 1), y=(0, 1)), {}).whole
    assert ell.contains(np.array([[1, 0.5, 1, 0, 1, 0], [0.5, 1, 1, 0.5, 0, 0]])).tolist() == [False] * 3 + [True] * 3
    assert ell.within(((1, 1), (-1, 1))).measure == pytest.approx(1)


def test_an_integral_over_a_curved_shape_is_accurate():
    disc = Layout(Ball(x=0, y=0, radius=1) & Box(y=(0, 2)), {}).whole
    (x, y), weights = mean_rule(disc, 1024)
    assert disc.bounds == ((-1, 1), (0, 1))
    assert disc.measure * weights @ np.exp(-(x**2) - y**2) == pytest.approx(np.pi / 2 * (1 - np.exp(-1)), rel=2e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ball(x=0, y=0, radius=1) - Box(x=(-2, 2)), r"Ball\(x=0.0, y=0.0, radius=1.0\) - Box.* is empty"),
        (lambda: Box(x=(0, 1)) & Box(x=(1, 2)), "is empty"),
        (lambda: Ball(x=0, y=0, radius=1) & Ball(x=1.5, y=1.5, radius=1), "is empty"),
        (lambda: Ball(x=0, radius=0), "radius: must be positive"),
        (lambda: Box(x=(1, 0)), "Box: x: the range .* is empty"),
        (lambda: Polygon(x=[0, 1, 0, 1], y=[0, 0, 1, 1]), "edges 2 and 4 cross"),
        (lambda: Polygon(x=[0, 1, 2], y=[0, 1, 2]), "lie on one line"),
        (lambda: Polygon(x=[0, 1, 0], y=[0, 1]), "as many values each"),
        (lambda: Box(x=(0, 1)) | Box(y=(0, 1)), "need the same coordinates"),
        (lambda: Box(x=(0, 1)) * Box(x=(0, 1)), "need different coordinates"),
        (lambda: Box(x=(0, 1)) - Ball(x=0, y=0, radius=0.1), "only the coordinates of its shape"),
        (lambda: Box(x=(0, 1)) * {"t": (0, 1)}, "only with a shape"),
    ],
)
def test_a_bad_shape_is_refused_with_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        Layout(make(), {})
