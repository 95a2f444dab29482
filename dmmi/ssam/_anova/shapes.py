"""The default model's fitted terms: tables over knots, read by linear interpolation."""

from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.ssam._anova.knots import Axes
from dmmi.ssam._anova.tables import Grid

_JAGGED = 6  # how many times a term crosses its own range


@record("ssam.table-shapes")
class TableShapes:
    axes: Axes
    term_axes: Ints
    """(terms, 2). A main effect's second axis is −1."""
    tables: Floats
    """The terms' tables one after another, each in row-major order."""

    @staticmethod
    def of(axes: Axes, grid: Grid, tables: Floats, order: Ints) -> "TableShapes":
        """The grid's terms in this order, with only the axes that they use."""
        term_axes = grid.axes[order]
        used = np.unique(term_axes[term_axes >= 0])
        parts = [tables[grid.starts[term] : grid.starts[term + 1]] for term in order]
        renumbered = np.where(term_axes < 0, -1, np.searchsorted(used, term_axes))
        return TableShapes(axes.take(used), renumbered, np.concatenate([np.empty(0), *parts]))

    @property
    def _grid(self) -> Grid:
        return Grid.of(self.term_axes, self.axes.sizes)

    @property
    def terms(self) -> list[tuple[int, ...]]:
        return [tuple(self.axes.feature[axes[axes >= 0]].tolist()) for axes in self.term_axes]

    def term_values(self, term: int, values: Floats) -> Floats:
        alone = TableShapes.of(self.axes, self._grid, self.tables, np.array([term]))
        axes = replace(alone.axes, feature=np.arange(len(alone.axes.feature)))
        return replace(alone, axes=axes).total(values)

    def jagged_values(self, feature: int) -> Floats:
        grid, axes = self._grid, np.flatnonzero((self.axes.feature == feature) & ~self.axes.discrete)
        for term, side in np.argwhere(np.isin(self.term_axes, axes)):
            table = self.tables[grid.starts[term] : grid.starts[term + 1]].reshape(grid.shapes[term])
            table = table.swapaxes(0, side)[:-2]
            if len(table) and np.abs(np.diff(table, axis=0)).sum() > _JAGGED * np.ptp(table, axis=0).sum():
                return np.unique(self.axes.take(axes).knots)
        return np.empty(0)

    def each(self, X: Floats) -> Floats:
        return self._grid.each(self.axes.places(X), self.tables).T

    def total(self, X: Floats) -> Floats:
        return self._grid.total(self.axes.places(X), self.tables)
