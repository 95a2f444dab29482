"""Products with K, laid out over the workers. The solvers see nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, Feature
from dmmi.runtime import Resident, Rows
from dmmi.ssam._lasso.basis import Basis, Columns, Offers, Piece, Recipe, RowSide, row_tiles

_TILE_CELLS = 1 << 17
# Below this many nanoseconds a pass, handing it to threads costs more than it saves.
_WORTH_THREADS = 4e6


@dataclass(frozen=True)
class Response:
    """y as the solvers see it: of unit size, so that its own units cause no overflow."""

    centre: float
    scale: float
    fit_intercept: bool

    @staticmethod
    def of(target: Feature, fit_intercept: bool) -> "Response":
        if fit_intercept:
            return Response(target.mean, target.sd or 1.0, True)
        return Response(0.0, float(np.hypot(target.mean, target.sd)) or 1.0, False)

    def __call__(self, chunk: Chunk) -> Floats:
        return (chunk.y - self.centre) / self.scale

    def restore(self, value: Any) -> Any:
        return self.centre + self.scale * value


@dataclass(frozen=True)
class Residual:
    """Weighted means over the training rows, of a residual r = y − fit."""

    square: float
    times_fit: float
    held_out_square: float
    message: Floats
    """What the sections need to compute Kᵀr."""


@dataclass(frozen=True)
class Products:
    """Weighted moments of new columns, centred if there is an intercept."""

    gram: Floats
    """(new columns, all columns)."""
    with_y: Floats
    mean: Floats


class Identity:
    """The row side on whichever end of an exchange does not apply E."""

    def evaluate(self, piece: Piece, sums: Floats) -> Floats:
        return sums

    def accumulate(self, piece: Piece, v: Floats) -> Floats:
        return v


@dataclass(frozen=True)
class Section(Resident):
    """Some of K's columns, on the worker that scores them."""

    piece: Piece
    basis: Basis
    side: RowSide

    def scores(self, message: Floats) -> Floats:
        return self.basis.scores(self.piece, self.side.accumulate(self.piece, message))

    def spread(self, coef: Floats) -> Floats:
        return self.side.evaluate(self.piece, self.basis.spread(self.piece, coef))

    def offers(self, message: Floats, threshold: float, limit: int) -> Offers:
        return self.basis.offers(self.piece, self.side.accumulate(self.piece, message), threshold, limit)


@dataclass(frozen=True)
class _Fold:
    """One fold's view of the rows. Each method gives a piece's share of a sum."""

    fold: int | None
    response: Response
    side: RowSide
    total_weight: float = 1.0

    def _weight(self, piece: Piece) -> Floats:
        return piece.chunk.training_weight(self.fold) / self.total_weight

    def totals(self, piece: Piece) -> Floats:
        weight, held_out = self._weight(piece), piece.chunk.held_out_weight(self.fold)
        return np.array([weight.sum(), weight @ self.response(piece.chunk), held_out.sum()])

    def constant(self, piece: Piece) -> Floats:
        return self.side.accumulate(piece, self._weight(piece))

    def _residual(self, piece: Piece, fit: Floats) -> tuple[Floats, Floats]:
        r = self.response(piece.chunk) - fit
        v, held_out = self._weight(piece) * r, piece.chunk.held_out_weight(self.fold) * r
        moments = np.array([v @ r, v @ fit, held_out @ r, v.sum(), held_out.sum()])
        return moments, self.side.accumulate(piece, v)

    def sparse_residual(
        self, piece: Piece, recipe: Recipe, coef: Floats, intercept: float
    ) -> tuple[Floats, Floats]:
        return self._residual(piece, recipe.combine(piece.coordinates, coef) + intercept)

    def dense_residual(self, piece: Piece, spread: Floats) -> tuple[Floats, Floats]:
        return self._residual(piece, self.side.evaluate(piece, spread))

    def products(self, piece: Piece, recipe: Recipe, shift: Floats) -> tuple[Floats, ...]:
        weight, y, new = self._weight(piece), self.response(piece.chunk), len(shift)
        gram, with_y, mean = np.zeros((new, len(recipe))), np.zeros(new), np.zeros(new)
        step = min(len(y), max(256, _TILE_CELLS // len(recipe)))
        room, product = np.empty((new, step)), np.empty_like(gram)
        for rows, values in row_tiles(recipe, piece.coordinates, np.empty(len(recipe) * step)):
            weighted = np.subtract(values[-new:], shift[:, None], out=room[:, : values.shape[1]])
            weighted *= weight[rows]
            gram += np.matmul(weighted, values.T, out=product)
            with_y += weighted @ y[rows]
            mean += weighted.sum(axis=1)
        return gram, with_y, mean


def _call(piece: Piece, method: Any, *args: Any) -> Any:
    return method(piece, *args)


def _without_factors(piece: Piece) -> Piece:
    return replace(piece, factors=None)


def _whole_section(piece: Piece, basis: Basis) -> Section:
    return Section(piece, basis, basis.row_side)


def _column_section(piece: Any, basis: Basis) -> Section:
    return Section(piece, basis, Identity())


class Operator:
    """K for one fold's training rows, with weights that sum to 1.

    Rows in one chunk are split by blocks: the caller keeps the residual, and sends it to a section
    on each worker. Rows in many chunks stay where they are, and send Eᵀr. Either way, what the
    sections get is the *message*.
    """

    def __init__(self, rows: Rows[Piece], basis: Basis, response: Response, fold: int | None) -> None:
        self.basis, self.fit_intercept = basis, response.fit_intercept
        self.sections: Rows[Section]
        self._progress, self._on_pass = rows.runtime.progress, lambda: None
        side: RowSide = basis.row_side
        if len(rows) == 1:
            (piece,) = rows.map(_without_factors)
            runtime = rows.runtime
            shared = runtime.remote or basis.work_per_row * len(piece.chunk.y) > _WORTH_THREADS
            self.sections = rows.fan_out(_whole_section, basis.split(runtime.slots if shared else 1))
            rows, side = Rows.of(piece), Identity()
        elif basis.centred_on_rows:
            self.sections = rows.derive(_column_section, basis, n_bytes=np.inf)
        else:
            self.sections = Rows.of(_column_section(None, basis))
        self._rows = rows
        self._fold = _Fold(fold, response, side)
        weight, y, self.held_out_weight = self._sum(self._fold.totals)
        self._fold = replace(self._fold, total_weight=weight)
        self.mean_y = y / weight if self.fit_intercept else 0.0
        self._constant: Floats | None = None

    @contextmanager
    def counting_passes(self) -> Iterator[None]:
        with self._progress("Solving") as bar:
            self._on_pass = bar.update
            yield

    def _sum(self, method: Any, *args: Any) -> Any:
        return self._rows.sum(_call, method, *args)

    def _held_out_mean(self, total: float) -> float:
        return total / self.held_out_weight if self.held_out_weight else 0.0

    def residual(self, columns: Columns, coef: Floats, intercept: float) -> Residual:
        self._on_pass()
        moments, message = self._sum(self._fold.sparse_residual, self.basis.recipe(columns), coef, intercept)
        return Residual(moments[0], moments[1], self._held_out_mean(moments[2]), message)

    def dense_residual(self, spread: Floats) -> tuple[Residual, float]:
        """The residual, and the best intercept, given the total of the sections' `spread`."""
        self._on_pass()
        (square, times_fit, held_out, mean, held_out_sum), message = self._sum(
            self._fold.dense_residual, spread
        )
        if not self.fit_intercept:
            return Residual(square, times_fit, self._held_out_mean(held_out), message), 0.0
        if self._constant is None:
            self._constant = self._sum(self._fold.constant)
        held_out += mean * (mean * self.held_out_weight - 2 * held_out_sum)
        residual = Residual(
            max(square - mean**2, 0.0),
            times_fit - mean * (self.mean_y - mean),
            self._held_out_mean(held_out),
            message - mean * self._constant,
        )
        return residual, mean

    def offers(self, residual: Residual, threshold: float, limit: int) -> Offers:
        """One pass over all columns."""
        return self.sections.reduce(Section.offers, Offers.merge, residual.message, threshold, limit)

    def products(self, columns: Columns, old_mean: Floats) -> Products:
        """Moments of the last columns with all of them. `old_mean` has the means of the others."""
        recipe = self.basis.recipe(columns)
        shift = recipe.typical[len(old_mean) :] * self.fit_intercept
        gram, with_y, offset = self._sum(self._fold.products, recipe, shift)
        if not self.fit_intercept:
            return Products(gram, with_y, np.zeros_like(offset))
        mean = offset + shift
        gram -= offset[:, None] * np.concatenate([old_mean, mean])
        return Products(gram, with_y - offset * self.mean_y, mean)
