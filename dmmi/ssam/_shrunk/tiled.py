"""K by its tiles, made on demand, for kernels that do not factor. All rows are in one chunk."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Feature, Table
from dmmi.runtime import Rows, check_cancelled
from dmmi.ssam._lasso.basis import BasisChunk, row_tiles
from dmmi.ssam._shrunk.basis import ShrunkBasis, prepare_chunk
from dmmi.ssam._shrunk.blocks import orders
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
    """Nothing is factored out: S is all of K, and the sums are values on the rows."""

    n_rows: int

    def prepare(self, table: Table, target: Feature) -> Rows[BasisChunk]:
        rows = table.rows
        runtime = table.rows.runtime
        whole = rows if len(rows) == 1 else Rows(runtime, runtime.share([table.sample(table.n_rows)]))
        return whole.derive(prepare_chunk, self.kernel, target)

    def evaluate(self, chunk: BasisChunk, sums: Floats) -> Floats:
        return sums

    def accumulate(self, chunk: BasisChunk, v: Floats) -> Floats:
        return v

    def _block_work(self) -> Floats:
        return self.n_rows * (1.2 + 0.2 * orders(self.members)) + 30_000 / self.n_rows

    def score_slabs(self, chunk: BasisChunk, sums: Floats) -> Iterator[tuple[int, Floats]]:
        width = max(_CENTRES_A_TILE, _TILE_CELLS // self.n_rows)
        room = np.empty(_TILE_CELLS)
        for first in range(0, self.n_rows, width):
            centres = slice(first, min(first + width, self.n_rows))
            slab = np.zeros((len(self.members), centres.stop - first))
            for scores, block in zip(slab, self.members, strict=True):
                check_cancelled()
                columns = block_columns(self.kernel.form, block, chunk.coordinates, centres)
                for rows, values in row_tiles(columns, chunk.coordinates, room):
                    scores += values @ sums[rows]
            yield first, slab

    def sums(self, chunk: BasisChunk, coef: Floats) -> Floats:
        positions = np.flatnonzero(coef)
        return self.functions(self.pick(chunk, positions)).combine(chunk.coordinates, coef[positions])
