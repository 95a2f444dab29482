"""K by its tiles, made on demand, for kernels that do not factor. All rows are in one piece."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.runtime import check_cancelled
from dmmi.ssam._lasso.basis import Piece, row_tiles
from dmmi.ssam._lasso.operator import Identity
from dmmi.ssam._shrunk.basis import ShrunkBasis
from dmmi.ssam._shrunk.kernels import KernelColumns, KernelFunction

_TILE_CELLS = 1 << 16
_CENTRES_A_TILE = 128


def block_columns(
    kernel: str | KernelFunction, block: Ints, coordinates: Floats, centres: slice | Ints
) -> KernelColumns:
    """One block's columns, centred on some rows. Their values are a tile of K, transposed."""
    points = np.ascontiguousarray(coordinates[:, centres][block].T)
    return KernelColumns(kernel, np.tile(block, (len(points), 1)), points)


@dataclass(frozen=True)
class TiledBasis(ShrunkBasis):
    n_rows: int

    row_side = Identity()

    def _block_work(self) -> Floats:
        return self.n_rows * (1.2 + 0.2 * (self.members >= 0).sum(axis=1)) + 30_000 / self.n_rows

    def _score_slabs(self, piece: Piece, sums: Floats) -> Iterator[tuple[int, Floats]]:
        width, room = max(_CENTRES_A_TILE, _TILE_CELLS // self.n_rows), np.empty(_TILE_CELLS)
        for first in range(0, self.n_rows, width):
            centres = slice(first, min(first + width, self.n_rows))
            slab = np.zeros((len(self.members), centres.stop - first))
            for scores, block in zip(slab, self.members, strict=True):
                check_cancelled()
                columns = block_columns(self.kernel, block, piece.coordinates, centres)
                for rows, values in row_tiles(columns, piece.coordinates, room):
                    scores += values @ sums[rows]
            yield first, slab

    def spread(self, piece: Piece, coef: Floats) -> Floats:
        places = np.flatnonzero(coef)
        return self.recipe(self.pick(piece, places)).combine(piece.coordinates, coef[places])
