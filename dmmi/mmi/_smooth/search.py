"""The whole fit: candidates of growing size, cross-validation among them, and a last descent on all rows.

Candidates are fitted on a bounded sample, where a fold is one task. They are scored on the whole table.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi._types import Ints
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.isotonic._regression import max_points
from dmmi.mmi._smooth import stages
from dmmi.mmi._smooth.model import (
    Formula,
    SmoothModel,
    constant_formula,
    feature_importances,
    index_range,
    spline_formula,
    with_isotonic_link,
)
from dmmi.mmi._smooth.problem import LEARNED, Problem, Task, robust_scales
from dmmi.mmi._smooth.selection import contradicted, screened
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.validation import Errors, held_out_errors
from dmmi.runtime import Rows

SEARCH_ROWS = 20_000
MAX_FEATURES = 300
_SEARCH_CELLS = 30_000_000
_KNOT_RATE = 0.55
_MOST_KNOTS = 40
_ALL_KNOTS = 300
_UNFINISHED = 0.01
"""A last step that still gains this share of the objective was not the last one needed."""


@record("mmi.smooth.settings")
class Settings:
    """The estimator's parameters. None leaves the choice to cross-validation."""

    directions: Ints
    n_indices: int | None
    calibrate: bool | None
    max_features: int | None
    max_iter: int
    isotonic: bool
    lipschitz: float | None


@record("mmi.smooth.fit")
class Fit:
    """One candidate on one fold. A state of None is the mean."""

    state: State | None
    formula: Formula


@dataclass(frozen=True)
class Candidate:
    n_indices: int
    calibrated: bool
    fits: list[Fit]
    """One a fold, and last the one on every row of the sample."""
    errors: Errors

    @property
    def error(self) -> float:
        return self.errors.mean

    @property
    def n_used(self) -> int:
        return self.fits[-1].formula.loadings.shape[1]


def fit_smooth(table: Table, settings: Settings) -> tuple[SmoothModel, HeldOut | None]:
    search = _Search(table, settings)
    chosen = search.choose()
    whole = table.rows if len(search.sample.y) < table.n_rows else None
    task = Task(search.problem_of(chosen.calibrated), search.sample, None, whole)
    with table.rows.runtime.progress("Final fit", 1) as bar:
        state = stages.finished(task, chosen.fits[-1].state, chosen.n_indices)
        bar.update()
    if state is None:
        formula = constant_formula(table.target.mean, chosen.n_indices)
    else:
        formula = spline_formula(task, state)
        if settings.isotonic:
            size = max_points(len(formula.loadings), settings.lipschitz is not None)
            rows = table.sample(size, formula.calibrations.columns.tolist())
            formula = with_isotonic_link(formula, rows, settings.lipschitz, table.seed)

    directions = np.where(settings.directions == LEARNED, 1, settings.directions)
    if state is not None:
        directions[state.shapes.columns] = state.shapes.signs
    model = SmoothModel(
        formula,
        directions,
        feature_importances(formula, search.sample, table.target.sd),
        index_range(formula, task.rows),
        contradicted(task, state),
        search.results(),
        n_iter=max(1, 0 if state is None else state.n_steps),
        converged=state is None or state.last_gain < _UNFINISHED,
        is_full=settings.max_features is None and formula.loadings.shape[1] >= MAX_FEATURES,
    )
    if not table.n_folds:
        return model, None
    return model, table.held_out([fit.formula.predict for fit in chosen.fits[:-1]])


class _Search:
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.settings = table, settings
        self.sample = table.sample(int(np.clip(_SEARCH_CELLS // len(table.features), 2000, SEARCH_ROWS)))
        self.problem = describe_problem(table, self.sample, settings)
        self.rows = table.rows
        if len(self.sample.y) < table.n_rows or len(table.rows) > 1 or table.rows.is_streamed:
            self.rows = Rows(table.rows.runtime, table.rows.runtime.share([self.sample]))
        self.tried: list[Candidate] = []

    def problem_of(self, calibrated: bool) -> Problem:
        return (
            self.problem
            if calibrated or self.settings.calibrate is False
            else replace(self.problem, calibrate=None)
        )

    def choose(self) -> Candidate:
        wanted, bends = self.settings.n_indices, self.settings.calibrate is not False
        best = last = self._fit(None, 1, bends)
        if wanted is not None:
            for k in range(2, wanted + 1):
                best = self._fit(best, k, bends)
        elif self.table.n_folds:
            while last.n_indices < min(3, last.n_used):
                previous, last = last, self._fit(last, last.n_indices + 1, bends)
                if last.errors.clearly_below(best.errors):
                    best = last
                if last.error >= previous.error:
                    break
        if self.settings.calibrate is None and self.table.n_folds and best.n_used:
            straight = self._fit(best, best.n_indices, False)
            if straight.error <= best.error:
                best = straight
        return best

    def _fit(self, parent: Candidate | None, n_indices: int, calibrated: bool) -> Candidate:
        folds = [*range(self.table.n_folds), None]
        parents = {fold: None if parent is None else parent.fits[i].state for i, fold in enumerate(folds)}
        job = partial(
            _fit_fold,
            self.problem_of(calibrated),
            self.settings,
            n_indices,
            None if parent is None else parents,
        )
        label = f"{n_indices} {'index' if n_indices == 1 else 'indices'}{'' if calibrated else ', straight'}"
        key = (self.settings, n_indices, calibrated)
        fits = self.table.each(job, folds, rows=self.rows, label=label, remember=("mmi-fold", key))
        by_fold = held_out_errors(self.table, [fit.formula for fit in fits[:-1]])
        self.tried.append(Candidate(n_indices, calibrated, fits, by_fold))
        return self.tried[-1]

    def results(self) -> dict[str, np.ndarray]:
        tried = self.tried if self.table.n_folds else []
        scale = np.float64(self.table.target.sd)
        with np.errstate(over="ignore"):
            return {
                "n_indices": np.array([c.n_indices for c in tried], dtype=np.int64),
                "calibrated": np.array([c.calibrated for c in tried], dtype=bool),
                "mean_test_mse": np.array([c.error for c in tried]) * scale * scale,
                "std_test_mse": np.array([c.errors.by_fold.std() for c in tried]) * scale * scale,
            }


def describe_problem(table: Table, sample: Chunk, settings: Settings) -> Problem:
    n = table.effective_rows if table.weights_are_counts(sample) else table.n_rows
    problem = Problem(
        table.features,
        table.target,
        settings.directions,
        *robust_scales(sample, table.features),
        calibrate=settings.calibrate is not False,
        n_knots=2,
        max_features=settings.max_features or MAX_FEATURES,
        max_steps=settings.max_iter,
        n=n,
        weight_unit=n / table.effective_rows,
        seed=table.seed,
    )
    if not problem.calibrate:
        return problem
    n_likely = max(1, len(screened(Task(problem, sample, None), n).features))
    most = np.clip(_ALL_KNOTS // n_likely, 8, _MOST_KNOTS)
    return replace(problem, n_knots=int(np.clip(n**_KNOT_RATE, 5, most)))


def _fit_fold(
    problem: Problem,
    settings: Settings,
    n_indices: int,
    parents: dict[int | None, State | None] | None,
    rows: Rows[Chunk],
    fold: int | None,
) -> Fit:
    sample = rows.reduce(_itself, Chunk.join)
    task = Task(problem, sample, fold)
    weight = sample.training_weight(fold)
    if parents is None:
        state = stages.one_index(task) if weight.any() else None
    elif (state := parents[fold]) is not None:
        grow = stages.one_more_index if len(state.loadings) < n_indices else stages.straightened
        state = grow(task, state)
    if state is None:
        mean = np.average(sample.y, weights=weight) if weight.any() else problem.target.mean
        return Fit(None, constant_formula(float(mean), n_indices))
    formula = spline_formula(task, state)
    if settings.isotonic and fold is not None:
        training = replace(sample, X=sample.X[:, formula.calibrations.columns]).take(weight > 0)
        formula = with_isotonic_link(formula, training, settings.lipschitz, problem.seed)
    return Fit(state, formula)


def _itself(chunk: Chunk) -> Chunk:
    return chunk
