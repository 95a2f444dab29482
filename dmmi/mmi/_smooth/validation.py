"""Held-out errors, kept in enough detail to tell a real gain from luck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, Table
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.tuning import TUNING

_BLOCKS = 251


@dataclass(frozen=True)
class Errors:
    """Weighted squared errors of the standardised y, summed by fold and by block of rows."""

    squares: Floats
    """(folds, blocks)."""
    weights: Floats

    @property
    def by_fold(self) -> Floats:
        return self.squares.sum(axis=1) / self.weights.sum(axis=1)

    @property
    def mean(self) -> float:
        return float(self.squares.sum() / self.weights.sum())

    def clearly_below(self, other: "Errors") -> bool:
        """Whether the gain over `other` exceeds its standard error, and is large enough to matter."""
        gain, weights = other.mean - self.mean, self.weights.sum(axis=0)
        deviations = (other.squares - self.squares).sum(axis=0) - gain * weights
        standard_error = np.linalg.norm(deviations) / weights.sum()
        return bool(gain > max(standard_error, TUNING.index_gain_per_row * other.mean, 1e-5))


def held_out_errors(table: Table, formulas: Sequence[Formula]) -> Errors:
    """One pass that scores each fold's formula on the rows that the fold held out."""
    if not formulas:
        return Errors(np.zeros((0, _BLOCKS)), np.zeros((0, _BLOCKS)))
    return Errors(*table.rows.sum(_sums, formulas, table.target.scale))


def _sums(chunk: Chunk, formulas: Sequence[Formula], unit: float) -> tuple[Floats, Floats]:
    squares, weights = np.zeros((2, len(formulas), _BLOCKS))
    for fold, formula in enumerate(formulas):
        rows = np.flatnonzero(chunk.test[fold])
        error = (chunk.y[rows] - formula.predict(chunk.X[rows])) / unit
        blocks, weight = (chunk.first + rows) % _BLOCKS, chunk.weight[rows]
        squares[fold] = np.bincount(blocks, weight * error**2, _BLOCKS)
        weights[fold] = np.bincount(blocks, weight, _BLOCKS)
    return squares, weights
