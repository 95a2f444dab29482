"""What the solvers need of a basis.

A basis is a matrix K that is never formed. It is a product K = E·S. S takes coefficients to a few
*sums* (small matrices, or tables over knots), and E takes those to values on the rows. So the columns'
*scores* Kᵀv are Sᵀ(Eᵀv), where Eᵀv adds up over chunks. The columns come in numbered *blocks*, one a term.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.runtime import Rows


@dataclass(frozen=True, kw_only=True)
class BasisChunk(Chunk):
    """A chunk whose y is standardised, and whose X has given way to a basis's own coordinates."""

    coordinates: Floats
    """(coordinates, rows)."""
    factors: Floats | None = None
    """Whatever else the basis keeps, so as not to compute it in each pass."""

    @staticmethod
    def of(chunk: Chunk, y: Floats, coordinates: Floats) -> "BasisChunk":
        return BasisChunk(**vars(replace(chunk, X=np.empty((len(y), 0)), y=y)), coordinates=coordinates)


@record("ssam.columns")
class Columns:
    """A few of K's columns."""

    block: Ints
    index: Ints
    """Which of its block's columns each is."""
    centre: Floats
    """(columns, any): what else the basis needs to compute them."""

    def __len__(self) -> int:
        return len(self.block)

    @property
    def keys(self) -> Ints:
        """One integer a column, to sort and compare them by."""
        return (self.block << 40) + self.index

    def take(self, which: Any) -> "Columns":
        return Columns(self.block[which], self.index[which], self.centre[which])

    @staticmethod
    def none() -> "Columns":
        return Columns(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0)))

    @staticmethod
    def join(*parts: "Columns") -> "Columns":
        parts = tuple(part for part in parts if len(part)) or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return Columns(
            np.concatenate([part.block for part in parts]),
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.centre for part in parts]),
        )


@dataclass(frozen=True)
class Violators:
    """Columns whose |score| passes a threshold, so that they would lower the objective."""

    columns: Columns
    excess: Floats
    """By how much each passes it, to single precision so that identical columns tie."""
    slot: Ints
    """Columns in one slot are too alike for more than one to be worth taking."""
    largest: float
    """The largest |score| of all columns, listed or not."""
    limit: int

    def best(self) -> "Violators":
        """The strongest of each slot, strongest first, up to the limit."""
        order = np.lexsort((self.columns.keys, -self.excess))
        firsts = np.unique(self.slot[order], return_index=True)[1]
        kept = order[np.sort(firsts)[: self.limit]]
        return Violators(
            self.columns.take(kept), self.excess[kept], self.slot[kept], self.largest, self.limit
        )

    @staticmethod
    def merge(*parts: "Violators") -> "Violators":
        if len(parts) == 1:
            return parts[0]
        return Violators(
            Columns.join(*(part.columns for part in parts)),
            np.concatenate([part.excess for part in parts]),
            np.concatenate([part.slot for part in parts]),
            max(part.largest for part in parts),
            parts[0].limit,
        ).best()


class ColumnFunctions(Protocol):
    """A few columns, as functions that can be computed on any rows."""

    def __len__(self) -> int: ...

    def fill(self, coordinates: Floats, start: int, out: Floats) -> None:
        """Overwrite `out`, (columns, rows), with the values on the rows from `start`."""

    @property
    def typical(self) -> Floats:
        """A value near each column's mean. Subtracting it keeps the digits of their products."""


def row_tiles(columns: ColumnFunctions, coordinates: Floats, room: Floats) -> Iterator[tuple[slice, Floats]]:
    """Some rows and the columns' values there, (columns, rows), each written over the flat array `room`.

    A Dask worker returns freed memory at once, and the page faults of new tiles would double the time.
    """
    n_rows = coordinates.shape[1]
    step = len(room) // len(columns)
    for start in range(0, n_rows, step):
        width = min(step, n_rows - start)
        values = room[: len(columns) * width].reshape(len(columns), width)
        columns.fill(coordinates, start, values)
        yield slice(start, start + width), values


class RowMap(Protocol):
    """E. It is sent to every chunk in every pass, so it is small."""

    def evaluate(self, chunk: BasisChunk, sums: Floats) -> Floats:
        """E·sums on the chunk's rows."""

    def accumulate(self, chunk: BasisChunk, v: Floats) -> Floats:
        """The chunk's share of Eᵀv."""


class ColumnGroup(Protocol):
    """S, for the columns that one worker scores."""

    def scores(self, sums: Floats) -> Floats:
        """Sᵀ·sums: a score for every column of the group."""

    def sums(self, coef: Floats) -> Floats:
        """S·coef, for coefficients laid out as the scores are."""

    def pick(self, positions: Ints) -> Columns:
        """The columns at these positions among the scores."""

    def violators(self, sums: Floats, threshold: float, limit: int) -> Violators:
        """Up to `limit` columns whose |score| passes `threshold`, without holding all scores."""


class Basis(Protocol):
    """K, for some or all of the blocks."""

    @property
    def row_map(self) -> RowMap: ...

    @property
    def work_per_row(self) -> float:
        """About how many nanoseconds a pass takes for a row."""

    def split(self, parts: int) -> Sequence["Basis"]:
        """At most so many bases of like cost that share out the blocks, which keep their numbers."""

    def groups(self, rows: Rows[BasisChunk], fold: int | None) -> Rows[Any]:
        """A fold's columns as `ColumnGroup`s: one a chunk if they are centred on rows, and else one."""

    def functions(self, columns: Columns) -> ColumnFunctions: ...

    def weighted_sum(self, columns: Columns, coef: Floats) -> Callable[[Floats], Floats]:
        """As a function of the rows' coordinates."""
