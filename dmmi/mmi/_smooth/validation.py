"""Held-out errors, kept in enough detail to tell a real gain from luck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.losses import Loss
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.response import Response
from dmmi.report import FoldScore

_BLOCKS = 251
_ROUNDING = 1e-5  # of a standard deviance


@dataclass(frozen=True)
class Errors:
    """Weighted deviances on the standard scale, summed by fold and by block of rows."""

    deviances: Floats
    """(folds, blocks)."""
    weights: Floats

    @staticmethod
    def none() -> "Errors":
        return Errors(np.zeros((0, _BLOCKS)), np.zeros((0, _BLOCKS)))

    @property
    def by_fold(self) -> Floats:
        return self.deviances.sum(axis=1) / self.weights.sum(axis=1)

    @property
    def mean(self) -> float:
        return float(self.deviances.sum() / self.weights.sum())

    def first(self, n_folds: int) -> "Errors":
        return Errors(self.deviances[:n_folds], self.weights[:n_folds])

    def without(self, fold: int) -> "Errors":
        return Errors(np.delete(self.deviances, fold, axis=0), np.delete(self.weights, fold, axis=0))

    def completed(self, other: "Errors") -> "Errors":
        """With the folds that only `other` has, at the ratio that the two have on the shared folds."""
        n_folds = len(self.deviances)
        ratio = self.mean / (other.first(n_folds).mean or 1.0)
        return Errors(np.vstack([self.deviances, ratio * other.deviances[n_folds:]]), other.weights)

    def is_below(self, other: "Errors", by: float = 0.0) -> bool:
        """Whether these cover the same folds as `other`, and are lower by at least a share `by`."""
        return len(self.deviances) == len(other.deviances) and self.mean <= (1 - by) * other.mean

    def is_clearly_below(self, other: "Errors", by: float) -> bool:
        """Whether the gain also exceeds its standard error."""
        if not self.is_below(other, by):
            return False
        gain = other.mean - self.mean
        weights = self.weights.sum(axis=0)
        deviations = (other.deviances - self.deviances).sum(axis=0) - gain * weights
        return bool(gain > max(np.linalg.norm(deviations) / weights.sum(), _ROUNDING))


def held_out_errors(table: Table, formulas: Sequence[Formula], response: Response, loss: Loss) -> Errors:
    """One pass that scores each fold's formula on the rows that the fold held out."""
    return Errors(*table.rows.sum(_sums, formulas, response, loss))


def _sums(chunk: Chunk, formulas: Sequence[Formula], response: Response, loss: Loss) -> tuple[Floats, Floats]:
    deviances, weights = np.zeros((2, len(formulas), _BLOCKS))
    for fold, formula in enumerate(formulas):
        rows = chunk.take(chunk.test[fold])
        blocks = (chunk.first + np.flatnonzero(chunk.test[fold])) % _BLOCKS
        y, offset = response.outcomes(rows)
        deviance = loss.deviance(y, response.units.standardise(formula.predict(rows.X)) + offset)
        deviances[fold] = np.bincount(blocks, rows.weight * deviance, _BLOCKS)
        weights[fold] = np.bincount(blocks, rows.weight, _BLOCKS)
    return deviances, weights


def held_out(table: Table, formulas: Sequence[Formula], loss: Loss) -> tuple[HeldOut, FoldScore | None]:
    """A sample of the rows that these folds held out, with their predicted means, and its score."""
    unfitted = [_no_prediction] * (table.n_folds - len(formulas))
    found = table.held_out([*(formula.predict for formula in formulas), *unfitted])
    eta = found.prediction + (0.0 if found.rows.offset is None else found.rows.offset)
    return HeldOut(found.rows, loss.mean(eta)), FoldScore.of(found.rows, eta, loss, len(formulas))


def _no_prediction(X: Floats) -> Floats:
    return np.full(len(X), np.nan)
