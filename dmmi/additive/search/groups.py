"""The groups' random intercepts. Backfitting integrates them out of each visit, and moves them with it."""

import numpy as np
from scipy.sparse import csr_array

from dmmi._types import Floats
from dmmi.terms import Layout


class RandomIntercepts:
    """Of the variance `ratio`, under the working weights, which are (outputs, rows)."""

    def __init__(self, places: Floats, size: int, weight: Floats, ratio: float) -> None:
        self.ratio = ratio
        self._group = places.astype(np.intp)
        self._weight = weight
        self._variances = 1 / (np.array([np.bincount(self._group, w, size) for w in weight]) + 1 / ratio)

    def absorbed(self, layout: Layout, places: Floats) -> list[csr_array]:
        """For each output a matrix C, where CᵀC is the part of a term's Gram matrix that they take over."""
        interpolation = _interpolation_matrix(layout, places)
        entries = (self._group, np.arange(len(self._group)))
        return [
            csr_array((weight * sd[self._group], entries), (len(sd), len(weight))) @ interpolation
            for weight, sd in zip(self._weight, np.sqrt(self._variances), strict=True)
        ]

    def follow(self, values: Floats, output: int, moved: Floats) -> Floats:
        """The intercepts' values after another term has `moved` the weighted fit. Their own move joins it."""
        change = -self._variances[output] * np.bincount(self._group, moved, values.shape[1])
        moved += self._weight[output] * change[self._group]
        values = values.copy()
        values[output] += change
        return values


def _interpolation_matrix(layout: Layout, places: Floats) -> csr_array:
    """(rows, cells), for a layout of one term."""
    n_rows = places.shape[1]
    cells = np.zeros((n_rows, 1), np.intp)
    shares = np.ones((n_rows, 1))
    for axis, size in zip(layout.terms[0], layout.shapes[0], strict=True):
        knot = np.minimum(places[axis].astype(np.intp), size - 2)[:, None]
        share = places[axis][:, None] - knot
        cells = np.hstack([cells * size + knot, cells * size + knot + 1])
        shares = np.hstack([shares * (1 - share), shares * share])
    starts = np.arange(n_rows + 1) * cells.shape[1]
    return csr_array((shares.ravel(), cells.ravel(), starts), shape=(n_rows, layout.starts[-1]))
