import numpy as np

from pinnsweep.geometry.facets import Sphere
from pinnsweep.geometry.primitives import Ball
from pinnsweep.geometry.shape import Primitive


class Rim(Sphere):
    def nearest(self, points):
        ways, normals = super().nearest(points)
        return ways, -normals


class Ring(Primitive):
    def __init__(self, inner, outer):
        self.arguments = {"inner": inner, "outer": outer}
        self._hole, self._disc = Ball(x=0, y=0, radius=inner), Ball(x=0, y=0, radius=outer)
        self.ranges = self._disc.ranges

    def inside(self, at, margin=0.0):
        return self._disc.inside(at, margin) & ~self._hole.inside(at, -margin)

    def facets(self):
        return [*self._disc.facets(), Rim(None, ("x", "y"), (0.0, 0.0), self._hole.radius)]

    def crossings(self, start, step):
        return np.vstack([each.crossings(start, step) for each in (self._hole, self._disc)])


EXAMPLES = [Ring(0.2, 0.5)]
