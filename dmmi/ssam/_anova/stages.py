"""One fold's three stages: main effects, screened pairs, and the survivors reweighted.

All that depends on y is worked out here from the fold's own training rows, so nothing leaks.
"""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.runtime import Rows
from dmmi.ssam._anova.atoms import Atoms, Dictionary, axis_atoms
from dmmi.ssam._anova.basis import AnovaBasis, Plan
from dmmi.ssam._anova.codes import find_codes
from dmmi.ssam._anova.knots import Axes
from dmmi.ssam._anova.screening import best_pairs
from dmmi.ssam._anova.tables import Grid, knot_masses
from dmmi.ssam._lasso.basis import Piece
from dmmi.ssam._lasso.operator import Operator, Response
from dmmi.ssam._lasso.solution import Solution

_SCREENED_PAIRS = 45
_ALWAYS_PAIRED = 7  # the strongest features, whose pairs need not pass the screening
_PAIR_PENALTY = 1.5
# Noise alone gives a term a spread of about sd/√m. Terms under this many times that are penalised steeply.
_DOUBTFUL = 1.5
# Of two identical features the first wins, by a margin that rounding cannot overturn.
_TIE_BREAK = 1e-5
_NO_CODES = np.empty(0, np.int64)


@dataclass(frozen=True)
class Setting:
    """What all folds share."""

    axes: Axes
    recurring: Bools
    """Whether each axis has a knot at each of a number's recurring values."""
    ordered: tuple[bool, ...]
    """Whether each feature's values have an order."""
    response: Response
    n_rows: int
    effective_rows: float
    weight_of_a_row: float
    """How much weight is one observation's evidence."""
    width: float
    """The paper's bandwidth, in standard deviations."""
    mains: Ints
    """The axes of the main effects that may be used."""
    pairs: Ints | None
    """(pairs, 2): the axes of the pairs that may be used. None allows all."""
    stages: tuple[str, ...]


@record("ssam.found")
class Found:
    """What a stage found."""

    plan: Plan
    solution: Solution


@dataclass(frozen=True)
class Terms:
    """A solution's nonzero terms, as tables."""

    grid: Grid
    tables: Floats
    intercept: float


def _masses(piece: Piece, sizes: Ints, fold: int | None) -> Floats:
    return knot_masses(piece.coordinates, sizes, piece.chunk.training_weight(fold))


def _moments(piece: Piece, grid: Grid, tables: Floats, fold: int | None) -> tuple[float, Floats, Floats]:
    weight = piece.chunk.training_weight(fold)
    first, second = np.zeros((2, len(grid.axes)))
    for term, (start, stop) in enumerate(itertools.pairwise(grid.starts)):
        alone = Grid(grid.axes[term : term + 1], grid.shapes[term : term + 1], grid.starts[:1])
        values = alone.total(piece.coordinates, tables[start:stop])
        first[term], second[term] = weight @ values, (weight * values) @ values
    return weight.sum(), first, second


def _residual(response: Response, terms: Terms, piece: Piece) -> Floats:
    return response(piece.chunk) - (terms.grid.total(piece.coordinates, terms.tables) + terms.intercept)


def _weighted_residual(response: Response, terms: Terms, fold: int | None, piece: Piece) -> Floats:
    return _residual(response, terms, piece) * piece.chunk.training_weight(fold)


def _all_pairs(axes: Ints) -> Ints:
    return np.array(list(itertools.combinations(np.sort(axes), 2)), dtype=np.int64).reshape(-1, 2)


class Fold:
    """One fold's training rows, or with `fold=None` all rows."""

    def __init__(self, rows: Rows[Piece], setting: Setting, fold: int | None) -> None:
        self._rows, self._setting, self._fold = rows, setting, fold
        sizes = setting.axes.sizes
        self._masses = np.split(rows.sum(_masses, sizes, fold), np.cumsum(sizes)[:-1], axis=1)
        self._atoms: dict[tuple[int, bool], Atoms] = {}

    def dictionary(self, axes: Ints, codes: Ints = _NO_CODES) -> Dictionary:
        setting, used = self._setting, np.unique(axes[axes >= 0])
        wanted = list(zip(used.tolist(), np.isin(used, codes).tolist(), strict=True))
        for axis, code in set(wanted) - set(self._atoms):
            ordered, masses = setting.ordered[axis // 2], np.ascontiguousarray(self._masses[axis])
            self._atoms[axis, code] = axis_atoms(setting.axes, axis, ordered, code, masses, setting.width)
        return Dictionary.of(setting.axes.sizes, {axis: self._atoms[axis, code] for axis, code in wanted})

    def operator(self, plan: Plan) -> Operator:
        basis = AnovaBasis.of(self.dictionary(plan.axes, plan.codes), plan)
        return Operator(self._rows, basis, self._setting.response, self._fold)

    def terms(self, found: Found) -> Terms:
        plan, solution = found.plan, found.solution
        basis = AnovaBasis.of(self.dictionary(plan.axes[solution.columns.block], plan.codes), plan)
        recipe = basis.recipe(solution.columns)
        return Terms(recipe.grid, recipe.tables(solution.coef), solution.intercept)

    def centres(self, found: Found) -> tuple[Ints, Ints]:
        """Each nonzero column's two axes, and the knot on each at which it is centred (−1 if at none)."""
        columns = found.solution.columns
        axes = found.plan.axes[columns.block]
        dictionary = self.dictionary(axes, found.plan.codes)
        atoms = np.column_stack(np.divmod(columns.index, dictionary.first[axes[:, 1], 0]))
        return axes, dictionary.centre[dictionary.first[axes, 1] + atoms]

    def importances(self, terms: Terms) -> Floats:
        """Each term's standard deviation."""
        weight, first, second = self._rows.sum(_moments, terms.grid, terms.tables, self._fold)
        return np.sqrt(np.maximum(second / weight - (first / weight) ** 2, 0))

    def plan(self, stage: int, before: Found | None) -> Plan:
        if before is None:
            no_axes = np.empty((0, 2), np.int64)
            nothing = Terms(Grid.of(no_axes, self._setting.axes.sizes), np.empty(0), 0.0)
            return self._mains_and(no_axes, self._codes(nothing))
        terms = self.terms(before)
        codes = self._codes(terms) if stage == 1 else before.plan.codes
        if self._setting.stages[stage] == "pairs":
            return self._mains_and(self._screen(terms), codes)
        strength = self.importances(terms)
        axes, strength = terms.grid.axes[strength > 0], strength[strength > 0]
        noise = np.sqrt(2 * before.solution.objective / self._setting.effective_rows)
        penalty = self._penalty(axes) * (1 + (_DOUBTFUL * noise / strength) ** 2) / np.sqrt(strength)
        return Plan(axes, penalty, codes)

    def _codes(self, mains: Terms) -> Ints:
        setting, grid = self._setting, mains.grid
        residual = partial(_residual, setting.response, mains)
        curves = dict(zip(grid.axes[:, 0].tolist(), np.split(mains.tables, grid.starts[1:]), strict=False))
        recurring = np.flatnonzero(setting.recurring)
        axes, unit = recurring[recurring % 2 == 0], setting.weight_of_a_row
        codes = find_codes(self._rows, residual, self._fold, self._masses, curves, axes, unit)
        return recurring[np.isin(recurring // 2, codes // 2)]

    def _vary(self, axes: Ints) -> Bools:
        return self.dictionary(axes).first[axes, 0] > 0

    def _penalty(self, axes: Ints) -> Floats:
        tie_break = 1 + _TIE_BREAK * np.maximum(axes, 0).sum(axis=1) / len(self._setting.axes.feature)
        return np.where(axes[:, 1] < 0, 1.0, _PAIR_PENALTY) * tie_break

    def _mains_and(self, pairs: Ints, codes: Ints) -> Plan:
        mains = self._setting.mains
        axes = np.vstack([np.column_stack([mains, np.full(len(mains), -1)]), pairs])
        axes = axes[self._vary(axes).all(axis=1)]
        return Plan(axes, self._penalty(axes), codes)

    def _screen(self, mains: Terms) -> Ints:
        setting = self._setting
        if setting.pairs is not None:
            return setting.pairs
        strength = np.zeros(len(setting.ordered))
        strength[mains.grid.axes[:, 0] // 2] = self.importances(mains)
        axes = 2 * np.argsort(-strength.astype(np.float32), kind="stable") + 1
        axes = axes[self._vary(axes)]
        if len(axes) * (len(axes) - 1) // 2 <= _SCREENED_PAIRS:
            return _all_pairs(axes)
        residual = partial(_weighted_residual, setting.response, mains, self._fold)
        dictionary = self.dictionary(axes)
        screened = best_pairs(
            self._rows, residual, dictionary, self._masses, axes, _SCREENED_PAIRS, setting.n_rows
        )
        strongest = axes[:_ALWAYS_PAIRED]
        return np.unique(np.vstack([screened, _all_pairs(strongest[strength[strongest // 2] > 0])]), axis=0)
