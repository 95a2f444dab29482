"""Scoring every candidate interaction at once, on a few leading functions of each feature.

The score is the term's evidence with the Gram matrix's diagonal for its eigenvalues. A candidate is a
*leader*, which is a feature or a pair, times one more feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.additive._basis import Basis

_TILE_CELLS = 1 << 19
# Each candidate is scored at the variances that make its leading function this informative.
_INFORMATION = (1.5, 6.0, 30.0, 200.0, 3000.0)


@dataclass(frozen=True)
class Probes:
    """For each of some terms, `width` functions. A basis with fewer is padded with zeros."""

    bases: Sequence[Basis]
    axes: Sequence[Sequence[int]]
    """Each term's rows in `places`."""
    width: int

    @property
    def variances(self) -> Floats:
        padded = np.zeros((len(self.bases), self.width))
        for row, basis in zip(padded, self.bases, strict=True):
            row[: len(basis)] = basis.variances / basis.variances[0]
        return padded

    def at(self, places: Floats, rows: slice) -> np.ndarray:
        values = np.zeros((len(self.bases), self.width, len(places[0, rows])), np.float32)
        for own, basis, axes in zip(values, self.bases, self.axes, strict=True):
            own[: len(basis)] = basis.at([places[axis, rows] for axis in axes])
        return values.reshape(-1, values.shape[-1])


def screening_sums(
    leaders: Probes, partners: Probes, places: Floats, residual: Floats, weight: Floats, rows: slice
) -> Floats:
    """(2, outputs, leaders' functions, partners'): each product's sum with the residual, and its weight."""
    height, width = len(leaders.bases) * leaders.width, len(partners.bases) * partners.width
    sums, step = np.zeros((2, len(residual), height, width)), max(1024, _TILE_CELLS // (height + width))
    start, stop, _ = rows.indices(places.shape[1])
    for first in range(start, stop, step):
        tile = slice(first, min(first + step, stop))
        right = partners.at(places, tile)
        left = right if leaders is partners else leaders.at(places, tile)
        left_squared, right_squared = left * left, right * right
        for output in range(len(residual)):
            sums[0, output] += left * residual[output, tile].astype(np.float32) @ right.T
            sums[1, output] += left_squared * weight[output, tile].astype(np.float32) @ right_squared.T
    return sums


def screening_scores(leaders: Probes, partners: Probes, sums: Floats, dispersion: float) -> Floats:
    """(leaders, partners)."""
    shape = (len(leaders.bases), leaders.width, len(partners.bases), partners.width)
    fit, weight = sums.reshape(2, -1, *shape)
    weight = weight + 1e-6 * weight.mean()
    squares = fit * fit / (weight * dispersion)
    relative = weight * np.multiply.outer(leaders.variances, partners.variances)
    relative /= relative.max(axis=(0, 2, 4), keepdims=True)
    scores = []
    for information in _INFORMATION:
        own = information * relative
        scores.append((squares * own / (1 + own) - np.log1p(own)).sum(axis=(0, 2, 4)) / 2)
    return np.max(scores, axis=0)
