"""What the factored and the tiled basis share: columns centred on a fold's training rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.ssam._lasso.basis import Columns, Offers, Piece
from dmmi.ssam._shrunk.kernels import KernelColumns, KernelFunction

# With few blocks, each is cut into orthants that offer their own columns, up to about so many slots.
_SLOTS = 1024
# Cuts a double to single precision, but keeps its range: a kernel may have any units.
_COARSE = -(1 << 29)


@compiled
def _keep_strongest(
    scores: Floats,
    first_row: int,
    eligible: Bools,
    coordinates: Floats,
    members: Ints,
    threshold: float,
    cuts: int,
    excess: Floats,
    row: Ints,
) -> float:
    """Update each slot's best `excess` and its `row`, and return the largest |score|.

    A slot is a block, a sign, and an orthant of the block's first `cuts` features.
    """
    largest = 0.0
    for block in range(len(scores)):
        values, peak = scores[block], 0
        for bits in values.view(np.int64):  # as integers, |values| keep their order and vectorise
            peak = max(peak, bits & 0x7FFFFFFFFFFFFFFF)
        bound = np.int64(peak).view(np.float64)
        if bound <= largest and bound <= threshold + excess[block].min():
            continue
        for i in range(len(values)):
            size = abs(values[i])
            if size > min(threshold, largest) and eligible[first_row + i]:
                largest = max(largest, size)
                slot = int(values[i] > 0)
                for place in range(cuts):
                    slot += (coordinates[members[block, place], first_row + i] > 0) << (place + 1)
                over = np.int64(np.float64(size - threshold).view(np.int64) & _COARSE).view(np.float64)
                if over > excess[block, slot]:
                    excess[block, slot], row[block, slot] = over, first_row + i
    return largest


@dataclass(frozen=True)
class ShrunkBasis(ABC):
    """Scores and coefficients are laid out as (blocks, the piece's rows)."""

    kernel: str | KernelFunction
    blocks: Ints
    """All blocks, of which this basis has those from `first` to `stop`."""
    fold: int | None
    first: int
    stop: int

    centred_on_rows = True

    @property
    def members(self) -> Ints:
        return self.blocks[self.first : self.stop]

    @abstractmethod
    def _block_work(self) -> Floats:
        """Nanoseconds a row that each of this basis's blocks takes in a pass."""

    @abstractmethod
    def _score_slabs(self, piece: Piece, sums: Floats) -> Iterator[tuple[int, Floats]]:
        """A first row, and the scores of all blocks on some rows from there on."""

    @property
    def work_per_row(self) -> float:
        return float(self._block_work().sum())

    def split(self, parts: int) -> list[Self]:
        work = self._block_work()
        middles = np.cumsum(work) - work / 2
        cuts = np.unique(np.searchsorted(middles, np.linspace(0, work.sum(), parts + 1))) + self.first
        return [replace(self, first=int(a), stop=int(b)) for a, b in itertools.pairwise(cuts)]

    def _eligible(self, piece: Piece) -> Bools:
        return piece.chunk.training_weight(self.fold) > 0

    def scores(self, piece: Piece, sums: Floats) -> Floats:
        scores, eligible = np.empty((len(self.members), len(piece.chunk.y))), self._eligible(piece)
        for start, slab in self._score_slabs(piece, sums):
            rows = slice(start, start + slab.shape[1])
            np.multiply(slab, eligible[rows], out=scores[:, rows])
        return scores.ravel()

    def pick(self, piece: Piece, places: Ints) -> Columns:
        block, row = np.divmod(places, len(piece.chunk.y))
        centres = piece.coordinates[self.members[block], row[:, None]]
        return Columns(block + self.first, piece.chunk.position[row].astype(np.int64), centres)

    def offers(self, piece: Piece, sums: Floats, threshold: float, limit: int) -> Offers:
        cuts = min(self.blocks.shape[1], max(0, int(np.log2(_SLOTS / len(self.blocks))) - 1))
        cuts = 0 if self.kernel == "linear" else min(cuts, int((self.blocks[0] >= 0).sum()))
        excess = np.zeros((len(self.members), 2 << cuts))
        row, eligible, largest = np.zeros(excess.shape, np.int64), self._eligible(piece), 0.0
        for start, slab in self._score_slabs(piece, sums):
            where = start, eligible, piece.coordinates, self.members
            largest = max(largest, _keep_strongest(slab, *where, threshold, cuts, excess, row))
        block, slot = np.nonzero(excess)
        columns = self.pick(piece, block * len(eligible) + row[block, slot])
        return Offers(columns, excess[block, slot], columns.block * (2 << cuts) + slot, largest, limit).best()

    def recipe(self, columns: Columns) -> KernelColumns:
        centres = columns.centre.reshape(len(columns), self.blocks.shape[1])
        return KernelColumns(self.kernel, self.blocks[columns.block], centres)
