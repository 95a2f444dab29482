"""What the factored and the tiled basis share: columns centred on a fold's training rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk, Feature, Table
from dmmi.runtime import Resident, Rows
from dmmi.ssam._lasso.basis import BasisChunk, Columns, Violators
from dmmi.ssam._shrunk.blocks import orders
from dmmi.ssam._shrunk.kernels import Kernel, KernelColumns

# With few blocks, each is cut into orthants that have their own violators, up to about so many slots.
_SLOTS = 1024
# Cuts a double to single precision, but keeps its range: a kernel may have any units.
_COARSE = -(1 << 29)


@compiled
def _keep_strongest(
    scores: Floats,
    first_row: int,
    is_centre: Bools,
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
        values = scores[block]
        peak = 0
        for bits in values.view(np.int64):  # as integers, |values| keep their order and vectorise
            peak = max(peak, bits & 0x7FFFFFFFFFFFFFFF)
        bound = np.int64(peak).view(np.float64)
        if bound <= largest and bound <= threshold + excess[block].min():
            continue
        for i in range(len(values)):
            size = abs(values[i])
            if size > min(threshold, largest) and is_centre[first_row + i]:
                largest = max(largest, size)
                slot = int(values[i] > 0)
                for cut in range(cuts):
                    slot += (coordinates[members[block, cut], first_row + i] > 0) << (cut + 1)
                over = np.int64(np.float64(size - threshold).view(np.int64) & _COARSE).view(np.float64)
                if over > excess[block, slot]:
                    excess[block, slot], row[block, slot] = over, first_row + i
    return largest


@dataclass(frozen=True)
class ShrunkBasis(ABC):
    """The blocks from `first` to `stop`. It is its own `RowMap`."""

    kernel: Kernel
    blocks: Ints
    """All blocks, as `list_blocks` gives them."""
    first: int
    stop: int

    @abstractmethod
    def _block_work(self) -> Floats:
        """Nanoseconds a row that each of this basis's blocks takes in a pass."""

    @abstractmethod
    def prepare(self, table: Table, target: Feature) -> Rows[BasisChunk]:
        """The table's rows as this basis needs them, with y standardised as `target` says."""

    @abstractmethod
    def evaluate(self, chunk: BasisChunk, sums: Floats) -> Floats: ...

    @abstractmethod
    def accumulate(self, chunk: BasisChunk, v: Floats) -> Floats: ...

    @abstractmethod
    def score_slabs(self, chunk: BasisChunk, sums: Floats) -> Iterator[tuple[int, Floats]]:
        """A first row, and the scores, (blocks, rows), of the columns centred on some rows from there on."""

    @abstractmethod
    def sums(self, chunk: BasisChunk, coef: Floats) -> Floats:
        """S·coef, for the columns centred on the chunk's rows."""

    @property
    def members(self) -> Ints:
        return self.blocks[self.first : self.stop]

    @property
    def row_map(self) -> Self:
        return self

    @property
    def work_per_row(self) -> float:
        return float(self._block_work().sum())

    def split(self, parts: int) -> list[Self]:
        work = self._block_work()
        middles = np.cumsum(work) - work / 2
        cuts = np.unique(np.searchsorted(middles, np.linspace(0, work.sum(), parts + 1))) + self.first
        return [replace(self, first=int(a), stop=int(b)) for a, b in itertools.pairwise(cuts)]

    def groups(self, rows: Rows[BasisChunk], fold: int | None) -> Rows["CentredColumns"]:
        # They only refer to their chunks, so each pass may make them again.
        return rows.lazily(CentredColumns, self, fold)

    def pick(self, chunk: BasisChunk, positions: Ints) -> Columns:
        block, row = np.divmod(positions, len(chunk.y))
        centres = chunk.coordinates[self.members[block], row[:, None]]
        return Columns(block + self.first, chunk.position[row].astype(np.int64), centres)

    def functions(self, columns: Columns) -> KernelColumns:
        centres = columns.centre.reshape(len(columns), self.blocks.shape[1])
        return KernelColumns(self.kernel.form, self.blocks[columns.block], centres)

    def weighted_sum(self, columns: Columns, coef: Floats) -> Callable[[Floats], Floats]:
        return partial(self.functions(columns).combine, coef=coef)


def prepare_chunk(chunk: Chunk, kernel: Kernel, target: Feature) -> BasisChunk:
    return BasisChunk.of(chunk, target.standardise(chunk.y), kernel.coordinates(chunk.X))


@dataclass(frozen=True)
class CentredColumns(Resident):
    """The columns centred on a chunk's rows, laid out as (blocks, rows). Held-out rows are no centres."""

    chunk: BasisChunk
    basis: ShrunkBasis
    fold: int | None

    @property
    def _is_centre(self) -> Bools:
        return self.chunk.training_weight(self.fold) > 0

    def scores(self, sums: Floats) -> Floats:
        scores = np.empty((len(self.basis.members), len(self.chunk.y)))
        is_centre = self._is_centre
        for start, slab in self.basis.score_slabs(self.chunk, sums):
            rows = slice(start, start + slab.shape[1])
            np.multiply(slab, is_centre[rows], out=scores[:, rows])
        return scores.ravel()

    def sums(self, coef: Floats) -> Floats:
        return self.basis.sums(self.chunk, coef)

    def pick(self, positions: Ints) -> Columns:
        return self.basis.pick(self.chunk, positions)

    def violators(self, sums: Floats, threshold: float, limit: int) -> Violators:
        basis = self.basis
        is_centre = self._is_centre
        cuts = min(int(orders(basis.blocks[0])), max(0, int(np.log2(_SLOTS / len(basis.blocks))) - 1))
        cuts = 0 if basis.kernel.name == "linear" else cuts  # its columns do not depend on their centres
        slots = 2 << cuts
        excess = np.zeros((len(basis.members), slots))
        row = np.zeros(excess.shape, np.int64)
        largest = 0.0
        for start, slab in basis.score_slabs(self.chunk, sums):
            where = start, is_centre, self.chunk.coordinates, basis.members
            largest = max(largest, _keep_strongest(slab, *where, threshold, cuts, excess, row))
        block, slot = np.nonzero(excess)
        columns = self.pick(block * len(is_centre) + row[block, slot])
        return Violators(columns, excess[block, slot], columns.block * slots + slot, largest, limit).best()
