"""What the solvers need of a basis.

A basis is a matrix K that is never formed. It is a product K = E·S. S takes coefficients to a few
*sums* (small matrices, or tables over knots), and E takes those to values on the rows. So Kᵀv is
Sᵀ(Eᵀv), where Eᵀv adds up over row chunks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.runtime import Resident


@dataclass(frozen=True)
class Piece(Resident):
    """A chunk of rows as a basis sees it."""

    chunk: Chunk
    """Without its X."""
    coordinates: Floats
    """(axes, rows)."""
    factors: Floats | None = None
    """Whatever else the basis keeps, so as not to compute it in each pass."""

    @staticmethod
    def of(chunk: Chunk, coordinates: Floats, factors: Floats | None = None) -> "Piece":
        return Piece(replace(chunk, X=np.empty((len(chunk.y), 0))), coordinates, factors)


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
class Offers:
    """The columns that correlate most with a residual, best first."""

    columns: Columns
    excess: Floats
    """By how much each |score| passes the threshold, to single precision so that twins tie."""
    slot: Ints
    """Columns in one slot are too alike for more than one to be worth taking."""
    largest: float
    """The largest |score| of all columns, offered or not."""
    limit: int

    def best(self) -> "Offers":
        order = np.lexsort((self.columns.keys, -self.excess))
        firsts = np.unique(self.slot[order], return_index=True)[1]
        kept = order[np.sort(firsts)[: self.limit]]
        return Offers(self.columns.take(kept), self.excess[kept], self.slot[kept], self.largest, self.limit)

    @staticmethod
    def merge(*parts: "Offers") -> "Offers":
        if len(parts) == 1:
            return parts[0]
        return Offers(
            Columns.join(*(part.columns for part in parts)),
            np.concatenate([part.excess for part in parts]),
            np.concatenate([part.slot for part in parts]),
            max(part.largest for part in parts),
            parts[0].limit,
        ).best()


class Recipe(Protocol):
    """All that is needed to compute a few columns on any rows."""

    def __len__(self) -> int: ...

    def fill(self, coordinates: Floats, start: int, out: Floats) -> None:
        """Overwrite `out`, (columns, rows), with the values on the rows from `start`."""

    def combine(self, coordinates: Floats, coef: Floats) -> Floats:
        """The columns' weighted sum on every row."""

    @property
    def typical(self) -> Floats:
        """A value near each column's mean. Subtracting it spares products a cancellation."""


def row_tiles(recipe: Recipe, coordinates: Floats, room: Floats) -> Iterator[tuple[slice, Floats]]:
    """Some rows and the columns' values there, (columns, rows), each written over the flat array `room`.

    A Dask worker returns freed memory at once, and the page faults of new tiles would double the time.
    """
    n_rows, step = coordinates.shape[1], len(room) // len(recipe)
    for start in range(0, n_rows, step):
        width = min(step, n_rows - start)
        values = room[: len(recipe) * width].reshape(len(recipe), width)
        recipe.fill(coordinates, start, values)
        yield slice(start, start + width), values


class RowSide(Protocol):
    """E. It is sent to every chunk in every pass, so it is small."""

    def evaluate(self, piece: Piece, sums: Floats) -> Floats:
        """E·sums on the piece's rows."""

    def accumulate(self, piece: Piece, v: Floats) -> Floats:
        """The piece's share of Eᵀv."""


class Basis(Protocol):
    """S, for some or all of the blocks. Methods concern the columns that belong to `piece`."""

    @property
    def row_side(self) -> RowSide: ...

    @property
    def centred_on_rows(self) -> bool:
        """Whether each piece has columns of its own. Otherwise the methods ignore `piece`."""

    @property
    def work_per_row(self) -> float:
        """About how many nanoseconds a pass takes for a row."""

    def split(self, parts: int) -> Sequence["Basis"]:
        """At most so many bases of like cost that share out the blocks, which keep their numbers."""

    def scores(self, piece: Piece, sums: Floats) -> Floats:
        """Sᵀ·sums: a score for every column."""

    def spread(self, piece: Piece, coef: Floats) -> Floats:
        """S·coef, for coefficients laid out as the scores are."""

    def pick(self, piece: Piece, places: Ints) -> Columns:
        """The columns at these places among the scores."""

    def offers(self, piece: Piece, sums: Floats, threshold: float, limit: int) -> Offers:
        """Up to `limit` columns whose |score| passes `threshold`, without holding all scores."""

    def recipe(self, columns: Columns) -> Recipe: ...
