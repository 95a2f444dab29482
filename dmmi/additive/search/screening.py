"""Scoring every candidate interaction at once, on a few leading functions of each feature.

The score is the term's evidence with the Gram matrix's diagonal for its eigenvalues. A candidate is a
*leader*, which is a feature or a pair, times one more feature.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmmi._types import Floats
from dmmi.additive.prior.basis import Indicators

_TILE_CELLS = 1 << 19
# Each candidate is scored at the variances that make its leading function this informative.
_INFORMATION = (1.5, 6.0, 30.0, 200.0, 3000.0)
_FAINT = (0.1, 0.4)


@dataclass(frozen=True)
class Probes:
    """For each of some terms, `width` functions. A basis with fewer is padded with zeros."""

    bases: Sequence[Any]
    """Each a `Basis`. A leader may also be one feature's `Indicators`, alone."""
    axes: Sequence[Sequence[int]]
    """Each term's rows in `places`."""
    width: int

    @property
    def variances(self) -> Floats:
        padded = np.zeros((len(self.bases), self.width))
        for row, basis in zip(padded, self.bases, strict=True):
            row[: len(basis)] = basis.variances / basis.variances[0]
        return padded

    def tiles(self, places: Floats, tiles: Sequence[slice]) -> Iterator[np.ndarray]:
        """(functions, rows) for each tile. Each is written over the last."""
        values = np.empty((0, 0, 0), np.float32)
        for tile in tiles:
            if values.shape[-1] != tile.stop - tile.start:
                values = np.zeros((len(self.bases), self.width, tile.stop - tile.start), np.float32)
            for functions, basis, axes in zip(values, self.bases, self.axes, strict=True):
                basis.at([places[axis, tile] for axis in axes], functions[: len(basis)])
            yield values.reshape(-1, values.shape[-1])


def screening_sums(
    leaders: Probes, partners: Probes, places: Floats, residual: Floats, weight: Floats, rows: slice
) -> Floats:
    """(2, outputs, leaders' functions, partners'): each product's sum with the residual, and its weight."""
    height, width = len(leaders.bases) * leaders.width, len(partners.bases) * partners.width
    sums = np.zeros((2, len(residual), height, width))
    is_by_level = isinstance(leaders.bases[0], Indicators)
    step = max(1024, height) if is_by_level else max(1024, _TILE_CELLS // (height + width))
    start, stop, _ = rows.indices(places.shape[1])
    tiles = [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
    if is_by_level:
        for tile, right in zip(tiles, partners.tiles(places, tiles), strict=True):
            members = leaders.bases[0].matrix([places[leaders.axes[0][0], tile]]).T
            sums[0] += [members @ (right * amount).T for amount in residual[:, tile]]
            sums[1] += [members @ (right**2 * amount).T for amount in weight[:, tile]]
        return sums
    lefts = None if leaders is partners else leaders.tiles(places, tiles)
    # Dask's workers pay a page fault for each page of a new array, so one array serves all tiles.
    room = np.empty(height * min(step, stop - start), np.float32)
    for tile, right in zip(tiles, partners.tiles(places, tiles), strict=True):
        left = right if lefts is None else next(lefts)
        scaled = room[: left.size].reshape(left.shape)
        for total, amount in zip(sums[0], residual[:, tile].astype(np.float32), strict=True):
            total += np.multiply(left, amount, out=scaled) @ right.T
        right *= right
        if lefts is not None:
            left *= left
        for total, amount in zip(sums[1], weight[:, tile].astype(np.float32), strict=True):
            if lefts is None:  # a matrix times its own transpose takes half the work
                total += np.multiply(left, np.sqrt(amount), out=scaled) @ scaled.T
            else:
                total += np.multiply(left, amount, out=scaled) @ right.T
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
    # Very many levels can show together what none of them would alone.
    for information in _INFORMATION + _FAINT * isinstance(leaders.bases[0], Indicators):
        informed = information * relative
        scores.append((squares * informed / (1 + informed) - np.log1p(informed)).sum(axis=(0, 2, 4)) / 2)
    return np.max(scores, axis=0)
