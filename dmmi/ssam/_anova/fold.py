"""What a stage can learn from one fold's training rows. Nothing here sees the held-out rows' y."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.runtime import Rows
from dmmi.ssam._anova.atoms import Atoms, make_atoms
from dmmi.ssam._anova.basis import AnovaBasis
from dmmi.ssam._anova.knots import Knots, LassoAxis
from dmmi.ssam._lasso.basis import BasisChunk
from dmmi.ssam._lasso.placement import RowValues
from dmmi.ssam._lasso.problem import Problem
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._settings import Settings, paper_width
from dmmi.terms import Layout, Term, TermSum, knot_masses


@dataclass(frozen=True)
class Shared:
    """What all folds share. None of it depends on y."""

    settings: Settings
    knots: Knots
    n_rows: int
    effective_rows: float


@record("ssam.plan")
class Plan:
    """The lasso that a stage poses: the terms that it may use, each given by its features, at what cost."""

    stage: str
    terms: tuple[tuple[int, ...], ...]
    penalty: Floats
    codes: tuple[int, ...]
    """The numbers that act as codes, whose values have indicators as levels do."""


@record("ssam.stage-fit")
class StageFit:
    """A stage's plan, and its solution at one alpha. The solution's blocks number the plan's terms."""

    plan: Plan
    solution: Solution


def _masses(chunk: BasisChunk, sizes: Ints, fold: int | None) -> Floats:
    return knot_masses(chunk.coordinates, sizes, chunk.training_weight(fold))


def _moments(
    chunk: BasisChunk, terms: Sequence[tuple[Layout, Floats]], fold: int | None
) -> tuple[float, Floats, Floats]:
    weight = chunk.training_weight(fold)
    first, second = np.zeros((2, len(terms)))
    for term, (layout, table) in enumerate(terms):
        values = layout.total(chunk.coordinates, table)
        first[term], second[term] = weight @ values, (weight * values) @ values
    return weight.sum(), first, second


def _residual(layout: Layout, tables: Floats, intercept: float, chunk: BasisChunk) -> Floats:
    return chunk.y - (layout.total(chunk.coordinates, tables) + intercept)


class Fold:
    """One fold's training rows, or with `number=None` all rows. Its y, and so its terms, are standardised."""

    def __init__(self, rows: Rows[BasisChunk], shared: Shared, number: int | None) -> None:
        self.rows = rows
        self.shared = shared
        self.number = number
        self.knots = shared.knots
        self.settings = shared.settings
        self.tuning = shared.settings.tuning
        sizes = self.knots.sizes
        self._masses = np.split(rows.sum(_masses, sizes, number), np.cumsum(sizes)[:-1], axis=1)
        self._atoms: dict[tuple[int, bool], Atoms] = {}

    def mass(self, axis: LassoAxis) -> Floats:
        """The training rows' weight at each slot."""
        return self._masses[axis.number][0]

    def atoms(self, axis: LassoAxis, codes: Sequence[int] = ()) -> Atoms:
        is_code = axis.recurring and axis.axis.feature in codes
        if (axis.number, is_code) not in self._atoms:
            masses = np.ascontiguousarray(self._masses[axis.number])
            width = paper_width(self.settings.bandwidth, self.shared.effective_rows)
            self._atoms[axis.number, is_code] = make_atoms(axis, masses, is_code, width, self.tuning)
        return self._atoms[axis.number, is_code]

    def varies(self, axis: LassoAxis) -> bool:
        return len(self.atoms(axis).values) > 0

    def _basis(self, terms: Sequence[tuple[int, ...]], penalty: Floats, codes: Sequence[int]) -> AnovaBasis:
        atoms = [[self.atoms(axis, codes) for axis in self.knots.axes(term)] for term in terms]
        return AnovaBasis.of(atoms, penalty, self.knots.sizes)

    def problem(self, plan: Plan) -> Problem:
        basis = self._basis(plan.terms, plan.penalty, plan.codes)
        return Problem(self.rows, basis, self.number, self.settings.fit_intercept)

    def term_sum(self, fit: StageFit) -> TermSum:
        """The terms that have a nonzero column, in the plan's order."""
        plan = fit.plan
        solution = fit.solution
        used, renumbered = np.unique(solution.columns.block, return_inverse=True)
        terms = [plan.terms[block] for block in used]
        basis = self._basis(terms, plan.penalty[used], plan.codes)
        tables = basis.weighted_sum(replace(solution.columns, block=renumbered), solution.coef).tables()
        axes = [tuple(side.axis for side in self.knots.axes(term)) for term in terms]
        return TermSum(solution.intercept, tuple(map(Term, axes, basis.layout.split(tables))))

    def importances(self, fitted: TermSum) -> Floats:
        """Each term's standard deviation."""
        terms = [(self.knots.layout([term.features]), term.values.ravel()) for term in fitted.terms]
        weight, first, second = self.rows.sum(_moments, terms, self.number)
        return np.sqrt(np.maximum(second / weight - (first / weight) ** 2, 0))

    def residual(self, fitted: TermSum) -> RowValues:
        tables = np.concatenate([np.empty(0), *(term.values for term in fitted.terms)], axis=None)
        layout = self.knots.layout(term.features for term in fitted.terms)
        return partial(_residual, layout, tables, fitted.intercept)
