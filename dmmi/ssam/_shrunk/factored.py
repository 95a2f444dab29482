"""K through the factors of its one-feature kernels, so that a pass costs rows × ranks, not rows².

For a pair, `G = Φ_b diag(v) Φ_aᵀ` and `(K_ab v)[t] = Φ_b[:, t]ᵀ G Φ_a[:, t]`. At a higher order Φ_a is
the row-wise Kronecker product of the leading features' factors. Blocks that differ only in their last
feature form a *strip*, which takes one matrix product for each tile of rows.

Large temporaries are reused, for the reason that `row_tiles` gives.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature, Table
from dmmi.runtime import Rows, check_cancelled
from dmmi.ssam._lasso.basis import BasisChunk
from dmmi.ssam._shrunk.basis import ShrunkBasis, prepare_chunk
from dmmi.ssam._shrunk.blocks import PADDING, orders
from dmmi.ssam._shrunk.factors import Factors

_TILE_ROWS = 256
_SLAB_CELLS = 1 << 18
_NANOSECONDS_A_PRODUCT = 0.12


@compiled
def _leading(tile: Floats, starts: Ints, features: Ints) -> Floats:
    """The row-wise Kronecker product of these features' factors."""
    if len(features) == 0:
        return np.ones((1, tile.shape[1]))
    product = tile[starts[features[0]] : starts[features[0] + 1]]
    for feature in features[1:]:
        factor = tile[starts[feature] : starts[feature + 1]]
        larger = np.empty((len(product) * len(factor), tile.shape[1]))
        for a in range(len(product)):
            for b in range(len(factor)):
                for i in range(tile.shape[1]):
                    larger[a * len(factor) + b, i] = product[a, i] * factor[b, i]
        product = larger
    return product


@compiled
def _add_sums(tiles: Floats, starts: Ints, members: Ints, strips: Ints, v: Floats, sums: Floats) -> None:
    """Add every block's G. `v` has one row for all blocks, or a row for each."""
    width = tiles.shape[2]
    for number in range(len(tiles)):
        tile = tiles[number]
        part = v[:, number * width : (number + 1) * width]
        for first, stop, order, offset in strips:
            leading = _leading(tile, starts, members[first, : order - 1])
            top = starts[members[first, order - 1]]
            last = tile[top : starts[members[stop - 1, order - 1] + 1]]
            scaled = np.empty_like(leading if len(v) == 1 else last)
            if len(v) == 1:
                for a in range(len(leading)):
                    for i in range(width):
                        scaled[a, i] = leading[a, i] * part[0, i]
                G = np.dot(last, scaled.T).ravel()
            else:
                for block in range(first, stop):
                    feature = members[block, order - 1]
                    for b in range(starts[feature] - top, starts[feature + 1] - top):
                        for i in range(width):
                            scaled[b, i] = last[b, i] * part[block, i]
                G = np.dot(scaled, leading.T).ravel()
            target = sums[offset : offset + len(G)]
            for j in range(len(G)):
                target[j] += G[j]


@compiled
def _block_values(
    tiles: Floats, starts: Ints, members: Ints, strips: Ints, sums: Floats, room: Floats, result: Floats
) -> None:
    """Overwrite `result`, (blocks, rows), with each block's G on each row. `room` is a tile's size."""
    width = tiles.shape[2]
    result[:] = 0.0
    for number in range(len(tiles)):
        tile = tiles[number]
        for first, stop, order, offset in strips:
            leading = _leading(tile, starts, members[first, : order - 1])
            top = starts[members[first, order - 1]]
            height = starts[members[stop - 1, order - 1] + 1] - top
            partial = room[:height]
            np.dot(sums[offset : offset + height * len(leading)].reshape(height, -1), leading, partial)
            for block in range(first, stop):
                feature = members[block, order - 1]
                out = result[block, number * width : (number + 1) * width]
                for b in range(starts[feature], starts[feature + 1]):
                    left, right = partial[b - top], tile[b]
                    for i in range(len(out)):
                        out[i] += left[i] * right[i]


def block_sizes(blocks: Ints, ranks: Ints) -> Floats:
    """The number of entries in each block's G."""
    with np.errstate(over="ignore"):
        return ranks[blocks].prod(axis=1, dtype=float, where=blocks != PADDING)


def _padded(values: Floats, width: int) -> Floats:
    """With zeros after the last axis's end, up to a multiple of `width`."""
    result = np.zeros((len(values), -(-values.shape[1] // width) * width))
    result[:, : values.shape[1]] = values
    return result


@dataclass(frozen=True)
class FactoredBasis(ShrunkBasis):
    factors: Factors | None
    """None for the linear kernel, whose factor is x on the rows and 1 on the centres."""

    @cached_property
    def _starts(self) -> Ints:
        return np.arange(len(self.kernel.width) + 1) if self.factors is None else self.factors.starts

    @cached_property
    def _sizes(self) -> Floats:
        return block_sizes(self.members, np.diff(self._starts))

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        """Feature starts, members, and for each strip: first block, stop, order, offset among the sums."""
        members = self.members
        order = orders(members)
        is_last = np.arange(members.shape[1]) == order[:, None] - 1
        continues = (np.diff(members, axis=0) == is_last[1:]).all(axis=1)
        firsts = np.flatnonzero(np.r_[True, ~continues])
        offsets = np.cumsum(np.r_[0, self._sizes])[firsts].astype(np.int64)
        strips = np.column_stack([firsts, np.r_[firsts[1:], len(members)], order[firsts], offsets])
        return self._starts, members, strips

    def _block_work(self) -> Floats:
        return self._sizes * _NANOSECONDS_A_PRODUCT + 1

    def _tile_rows(self, n_rows: int) -> int:
        widest = max(len(self.blocks), int(self._starts[-1]))
        tiles = -(-n_rows // min(_TILE_ROWS, max(8, 8_000_000 // widest)))
        return -(-n_rows // (8 * tiles)) * 8

    def _compute(self, coordinates: Floats, room: Floats) -> Floats:
        width = room.shape[-1]
        tiles = _padded(coordinates, width).reshape(len(coordinates), -1, width).transpose(1, 0, 2).copy()
        return tiles if self.factors is None else self.factors.at(tiles, room)

    def _slabs(self, chunk: BasisChunk, centres: bool) -> Iterator[tuple[slice, Floats]]:
        """Some rows and their tiles of Φ, which the next slab overwrites unless the chunk keeps them."""
        n_rows = len(chunk.y)
        width = self._tile_rows(n_rows)
        step = max(1, _SLAB_CELLS // (width * max(len(self.members), int(self._starts[-1])))) * width
        room = np.empty((2, step // width * (chunk.factors is None), self._starts[-1], width))
        for start in range(0, n_rows, step):
            check_cancelled()
            rows = slice(start, min(start + step, n_rows))
            if chunk.factors is None:
                tiles = self._compute(chunk.coordinates[:, rows], room)
            else:
                tiles = chunk.factors[start // width : (start + step) // width]
            yield rows, np.ones_like(tiles) if centres and self.factors is None else tiles

    def prepare(self, table: Table, target: Feature) -> Rows[BasisChunk]:
        rank = 0 if self.factors is None else len(self.factors.pivots)
        n_bytes = 8.0 * table.n_rows * (rank + len(table.features))
        if rank and not table.rows.is_streamed and table.rows.runtime.can_keep(n_bytes):
            return table.rows.derive(_with_factors, self, target, n_bytes=n_bytes)
        return table.rows.derive(prepare_chunk, self.kernel, target, n_bytes=n_bytes)

    def all_tiles(self, chunk: BasisChunk) -> Floats:
        width = self._tile_rows(len(chunk.y))
        factors = np.empty((-(-len(chunk.y) // width), self._starts[-1], width))
        for rows, tiles in self._slabs(chunk, centres=False):
            factors[rows.start // width :][: len(tiles)] = tiles
        return factors

    def _sums(self, chunk: BasisChunk, v: Floats, centres: bool) -> Floats:
        sums = np.zeros(int(self._sizes.sum()))
        for rows, tiles in self._slabs(chunk, centres):
            _add_sums(tiles, *self._layout, _padded(v[:, rows], tiles.shape[2]), sums)
        return sums

    def _values(self, chunk: BasisChunk, sums: Floats, centres: bool) -> Iterator[tuple[int, Floats]]:
        room = values = np.empty((0, 0))
        for rows, tiles in self._slabs(chunk, centres):
            if values.shape != (shape := (len(self.members), rows.stop - rows.start)):
                room = np.empty((tiles.shape[1], tiles.shape[2]))
                values = np.empty(shape)
            _block_values(tiles, *self._layout, sums, room, values)
            yield rows.start, values

    def accumulate(self, chunk: BasisChunk, v: Floats) -> Floats:
        return self._sums(chunk, v[None], centres=False)

    def evaluate(self, chunk: BasisChunk, sums: Floats) -> Floats:
        return np.concatenate([slab.sum(axis=0) for _, slab in self._values(chunk, sums, centres=False)])

    def sums(self, chunk: BasisChunk, coef: Floats) -> Floats:
        return self._sums(chunk, coef.reshape(len(self.members), -1), centres=True)

    def score_slabs(self, chunk: BasisChunk, sums: Floats) -> Iterator[tuple[int, Floats]]:
        return self._values(chunk, sums, centres=True)


def _with_factors(chunk: Chunk, basis: FactoredBasis, target: Feature) -> BasisChunk:
    prepared = prepare_chunk(chunk, basis.kernel, target)
    return replace(prepared, factors=basis.all_tiles(prepared))
