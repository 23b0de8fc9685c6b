from dataclasses import dataclass

import numpy as np

from pinnsweep.geometry.base import SLACK_OF_POINTS, Geometry, Sample


@dataclass(frozen=True)
class Disc(Geometry):
    radius: float
    is_rim: bool = False

    @property
    def bounds(self):
        return ((-self.radius, self.radius),) * 2

    @property
    def measure(self):
        return 2 * np.pi * self.radius if self.is_rim else np.pi * self.radius**2

    def contains(self, points):
        return points[0] ** 2 + points[1] ** 2 <= (self.radius * (1 + SLACK_OF_POINTS)) ** 2

    def sample(self, unit):
        outward = np.array([np.cos(2 * np.pi * unit[:, 0]), np.sin(2 * np.pi * unit[:, 0])])
        return (
            Sample(self.radius * outward, outward) if self.is_rim else Sample(self.radius * outward * unit[:, 1] ** 0.5)
        )

    def boundary(self):
        return [Disc(self.radius, is_rim=True)]


EXAMPLES = [Disc(0.5)]
