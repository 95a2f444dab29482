"""Low-rank factors of the Gaussian kernel on one feature: K_a ≈ Φ_aᵀΦ_a, to about 1e-13."""

import numpy as np
from scipy.linalg import solve_triangular

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.runtime import Rows
from dmmi.ssam._shrunk.kernels import Kernel

MAX_RANK = 400
_TOLERANCE = 1e-13
# Cells a bandwidth. A kernel that is exact at a cell's ends and middle is within the tolerance between.
_CELLS = 64


@record("ssam.factors")
class Factors:
    """Φ_a(z) is `inverses[a]` times the kernel between feature a's pivots and z, for any z."""

    starts: Ints
    """Where each feature's rows begin in the stacked Φ, and where the last ends."""
    pivots: Floats
    inverses: tuple[Floats, ...]

    @property
    def ranks(self) -> Ints:
        return np.diff(self.starts)

    def at(self, tiles: Floats, room: Floats) -> Floats:
        """From coordinates of shape (tiles, features, rows), Φ of shape (tiles, total rank, rows).

        It overwrites `room`, which holds two arrays of at least that many tiles.
        """
        kernel, factors = room[:, : len(tiles)]
        _exponents(tiles, self.starts, self.pivots, kernel)
        np.exp(kernel, out=kernel)
        for start, stop, inverse in zip(self.starts, self.starts[1:], self.inverses, strict=False):
            np.matmul(inverse, kernel[:, start:stop], out=factors[:, start:stop])
        return factors


@compiled
def _exponents(tiles: Floats, starts: Ints, pivots: Floats, result: Floats) -> None:
    for tile in range(len(tiles)):
        for feature in range(len(starts) - 1):
            z = tiles[tile, feature]
            for row in range(starts[feature], starts[feature + 1]):
                out = result[tile, row]
                for i in range(len(z)):
                    out[i] = max(-0.5 * (z[i] - pivots[row]) ** 2, -200.0)  # subnormal numbers are slow


def _cell_ends(values: Floats) -> Floats:
    """The least and the greatest value in each occupied cell of a fixed ruler."""
    values = np.sort(values)
    crossing = np.diff(np.rint(values * _CELLS)) > 0
    return values[np.r_[True, crossing] | np.r_[crossing, True]]


def _survey(chunk: Chunk, kernel: Kernel, used: Ints) -> list[Floats]:
    return [_cell_ends(values) for values in kernel.coordinates(chunk.X[:, used], used)]


def _merge(*parts: list[Floats]) -> list[Floats]:
    return parts[0] if len(parts) == 1 else [_cell_ends(np.concatenate(p)) for p in zip(*parts, strict=True)]


@compiled
def _pivoted_cholesky(ends: Floats) -> tuple[Floats, Floats]:
    """Pivots among the cells' ends and middles, and the Cholesky factor of the kernel between them."""
    middles = (ends[1:] + ends[:-1]) / 2
    points = np.concatenate((ends, middles[ends[1:] - ends[:-1] <= 1 / _CELLS]))
    left = np.ones(len(points))
    rows = np.empty((min(MAX_RANK + 1, len(points)), len(points)))
    chosen = np.empty(len(rows), np.int64)
    rank = 0
    while rank < len(rows) and left.max() > _TOLERANCE:
        chosen[rank] = pivot = np.argmax(left)
        row = rows[rank]
        for i in range(len(points)):
            row[i] = np.exp(max(-0.5 * (points[i] - points[pivot]) ** 2, -200.0))
        for earlier in range(rank):
            share = rows[earlier, pivot]
            for i in range(len(points)):
                row[i] -= share * rows[earlier, i]
        length = np.sqrt(left[pivot])
        for i in range(len(points)):
            row[i] /= length
            left[i] -= row[i] ** 2
        rank += 1
    lower = np.zeros((rank, rank))
    for i in range(rank):
        for j in range(i + 1):
            lower[i, j] = rows[j, chosen[i]]
    return points[chosen[:rank]], lower


def find_factors(rows: Rows[Chunk], kernel: Kernel, used: Ints) -> Factors:
    """Factors of the `used` features. They depend on the occupied cells alone, and so not on the chunks."""
    pivots: list[Floats] = [np.empty(0)] * len(kernel.width)
    inverses: list[Floats] = [np.empty((0, 0))] * len(kernel.width)
    for feature, ends in zip(used, rows.reduce(_survey, _merge, kernel, used), strict=True):
        pivots[feature], lower = _pivoted_cholesky(ends)
        inverses[feature] = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
    starts = np.cumsum([0, *map(len, pivots)], dtype=np.int64)
    return Factors(starts, np.concatenate(pivots), tuple(map(np.ascontiguousarray, inverses)))
