"""Where the products with K are computed.

A pass has two halves. The rows turn a residual into a *message*, and groups of columns score it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dmmi._types import Floats, Ints
from dmmi.runtime import Resident, Rows
from dmmi.ssam._lasso.basis import Basis, BasisChunk, ColumnGroup, Columns, RowMap, Violators

RowValues = Callable[[BasisChunk], Floats]
# From a chunk, some totals over its rows, and the values v to be scored.
Measure = Callable[[BasisChunk], tuple[Any, Floats]]

# Below this many nanoseconds a pass, handing it to threads costs more than it saves.
_WORTH_THREADS = 4e6


def _accumulated(chunk: BasisChunk, measure: Measure, row_map: RowMap) -> tuple[Any, Floats]:
    totals, v = measure(chunk)
    return totals, row_map.accumulate(chunk, v)


class SplitByRows:
    """For many chunks. They stay where they are and apply E, so the message is Eᵀv."""

    def __init__(self, rows: Rows[BasisChunk], basis: Basis, fold: int | None) -> None:
        self.rows = rows
        self._row_map = basis.row_map
        self.groups: Rows[ColumnGroup] = basis.groups(rows, fold)

    def message(self, measure: Measure) -> tuple[Any, Floats]:
        """The totals over all rows, and the message for the groups."""
        return self.rows.sum(_accumulated, measure, self._row_map)

    def fitted(self, sums: Floats) -> RowValues:
        """K·coef, from the total of the groups' `sums(coef)`."""
        return partial(self._row_map.evaluate, sums=sums)


@dataclass(frozen=True)
class _GroupWithRows(Resident):
    """A group that holds all the rows and applies E itself. Its sums are values on the rows."""

    chunk: BasisChunk
    row_map: RowMap
    group: ColumnGroup

    @staticmethod
    def of(fold: int | None, chunk: BasisChunk, basis: Basis) -> ColumnGroup:
        (group,) = basis.groups(Rows.of(chunk), fold).map(lambda group: group)
        return _GroupWithRows(chunk, basis.row_map, group)

    def scores(self, sums: Floats) -> Floats:
        return self.group.scores(self.row_map.accumulate(self.chunk, sums))

    def sums(self, coef: Floats) -> Floats:
        return self.row_map.evaluate(self.chunk, self.group.sums(coef))

    def pick(self, positions: Ints) -> Columns:
        return self.group.pick(positions)

    def violators(self, sums: Floats, threshold: float, limit: int) -> Violators:
        return self.group.violators(self.row_map.accumulate(self.chunk, sums), threshold, limit)


def _without_factors(chunk: BasisChunk) -> BasisChunk:
    return replace(chunk, factors=None)


class SplitByBlocks:
    """For one chunk. The caller and every worker have it, and share out the blocks. The message is v."""

    def __init__(self, rows: Rows[BasisChunk], basis: Basis, fold: int | None) -> None:
        (self._chunk,) = rows.map(_without_factors)
        self.rows = Rows.of(self._chunk)
        is_shared = rows.runtime.remote or basis.work_per_row * len(self._chunk.y) > _WORTH_THREADS
        parts = basis.split(rows.runtime.slots if is_shared else 1)
        self.groups: Rows[ColumnGroup] = rows.fan_out(partial(_GroupWithRows.of, fold), parts)

    def message(self, measure: Measure) -> tuple[Any, Floats]:
        return measure(self._chunk)

    def fitted(self, sums: Floats) -> RowValues:
        return lambda _: sums
