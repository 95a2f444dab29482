"""The training rows that stand for the default model's centres."""

import numpy as np

from dmmi._types import Ints
from dmmi.data.table import Chunk
from dmmi.ssam._anova.knots import Axes


def nearest_rows(sample: Chunk, axes: Axes, centres: tuple[Ints, Ints]) -> Ints:
    """Positions of the rows nearest to the centres, which are axes and knots. A line has no centre."""
    used = np.unique(centres[0][centres[1] >= 0])
    places, sizes = dict(zip(used, axes.take(used).places(sample.X), strict=True)), axes.sizes
    rows = []
    for own, knots in zip(*centres, strict=True):
        distances = [
            places[axis] != knot if axes.discrete[axis] else ((places[axis] - knot) / sizes[axis]) ** 2
            for axis, knot in zip(own, knots, strict=True)
            if knot >= 0
        ]
        if distances:
            rows.append(np.argmin(np.sum(distances, axis=0)))
    return np.unique(sample.position[rows]).astype(np.int64)
