"""The whole fit: candidates of growing size, cross-validation among them, and a last descent on all rows.

Candidates are fitted on a bounded sample, where a fold is one task. They are scored on the whole table.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.isotonic._regression import max_points
from dmmi.mmi._smooth import fits, formulas
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.model import Formula, SmoothModel
from dmmi.mmi._smooth.problem import Problem, Task, robust_scales
from dmmi.mmi._smooth.selection import contradicted, screened
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.mmi._smooth.validation import Errors, held_out_errors
from dmmi.runtime import Rows


@record("mmi.settings")
class Settings:
    """The estimator's checked parameters. None leaves the choice to cross-validation."""

    directions: Directions
    n_indices: int | None
    calibrate: bool | None
    max_features: int | None
    max_iter: int
    isotonic: bool
    lipschitz: float | None


@record("mmi.fit")
class Fit:
    """One candidate on one fold. A state of None is the mean."""

    state: State | None
    formula: Formula


@dataclass(frozen=True)
class Candidate:
    n_indices: int
    calibrated: bool
    fits: dict[int | None, Fit]
    """By fold, and under None the one on every row of the sample."""
    errors: Errors

    @property
    def n_used(self) -> int:
        return len(self.fits[None].formula.calibrations)


def fit_smooth(table: Table, settings: Settings) -> tuple[SmoothModel, HeldOut | None]:
    """Choose a candidate, finish it on all rows, and describe the result."""
    search = _Search(table, settings)
    chosen = search.choose()
    whole = table.rows if len(search.sample.y) < table.n_rows else None
    task = Task(search.problem_of(chosen.calibrated), search.sample, None, whole)
    with table.rows.runtime.progress("Final fit", 1) as bar:
        state = fits.finished(task, chosen.fits[None].state, chosen.n_indices)
        bar.update()

    directions = np.where(settings.directions.is_learned, 1, settings.directions.signs)
    if state is None:
        formula = formulas.constant_formula(table.target.mean, chosen.n_indices)
    else:
        formula = formulas.spline_formula(task, state)
        if settings.isotonic:
            rows = table.sample(max_points(state.n_indices, settings.lipschitz is not None), formula.features)
            formula = formulas.with_isotonic_link(formula, rows, settings.lipschitz, table.seed)
        for calibration in state.calibrations:
            directions[calibration.feature] = calibration.sign
    model = SmoothModel(
        formula,
        directions,
        formulas.feature_importances(formula, search.sample, table.target.sd),
        formulas.index_range(formula, task.rows),
        contradicted(task, state),
        search.results(),
        n_iter=max(1, 0 if state is None else state.n_steps),
        converged=state is None or state.last_gain < TUNING.unfinished,
        reached_feature_limit=settings.max_features is None and len(formula.features) >= TUNING.max_features,
    )
    if not table.n_folds:
        return model, None
    return model, table.held_out([chosen.fits[fold].formula.predict for fold in range(table.n_folds)])


class _Search:
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.settings = table, settings
        affordable = max(TUNING.search_cells // len(table.features), TUNING.least_search_rows)
        self.sample = table.sample(min(affordable, TUNING.search_rows))
        self.problem = describe_problem(table, self.sample, settings)
        self.rows = table.rows
        if len(self.sample.y) < table.n_rows or len(table.rows) > 1 or table.rows.is_streamed:
            self.rows = Rows(table.rows.runtime, table.rows.runtime.share([self.sample]))
        self.tried: list[Candidate] = []

    def problem_of(self, calibrated: bool) -> Problem:
        return replace(self.problem, bends_monotone=calibrated)

    def choose(self) -> Candidate:
        """Add indices while the held-out error falls, and then see whether straight calibrations will do."""
        wanted, bends = self.settings.n_indices, self.settings.calibrate is not False
        best = last = self._fit(None, 1, bends)
        if wanted is not None:
            for k in range(2, wanted + 1):
                best = self._fit(best, k, bends)
        elif self.table.n_folds:
            while last.n_indices < min(len(TUNING.link_sizes), last.n_used):
                previous, last = last, self._fit(last, last.n_indices + 1, bends)
                if last.errors.clearly_below(best.errors):
                    best = last
                if last.errors.mean >= previous.errors.mean:
                    break
        if self.settings.calibrate is None and self.table.n_folds and best.n_used:
            straight = self._fit(best, best.n_indices, False)
            if straight.errors.mean <= best.errors.mean:
                best = straight
        return best

    def _fit(self, parent: Candidate | None, n_indices: int, calibrated: bool) -> Candidate:
        """Fit a candidate on every fold, each from its parent's fit on the same fold, and score it."""
        folds = [*range(self.table.n_folds), None]
        parents = None if parent is None else {fold: fit.state for fold, fit in parent.fits.items()}
        job = partial(_fit_fold, self.problem_of(calibrated), self.settings, n_indices, parents)
        label = f"{n_indices} {'index' if n_indices == 1 else 'indices'}{'' if calibrated else ', straight'}"
        key = (self.settings, n_indices, calibrated)
        results = self.table.each(job, folds, rows=self.rows, label=label, remember=("mmi-fold", key))
        by_fold = dict(zip(folds, results, strict=True))
        errors = held_out_errors(self.table, [by_fold[fold].formula for fold in range(self.table.n_folds)])
        self.tried.append(Candidate(n_indices, calibrated, by_fold, errors))
        return self.tried[-1]

    def results(self) -> dict[str, np.ndarray]:
        tried = self.tried if self.table.n_folds else []
        scale = np.float64(self.table.target.sd)
        with np.errstate(over="ignore"):
            return {
                "n_indices": np.array([c.n_indices for c in tried], dtype=np.int64),
                "calibrated": np.array([c.calibrated for c in tried], dtype=bool),
                "mean_test_mse": np.array([c.errors.mean for c in tried]) * scale * scale,
                "std_test_mse": np.array([c.errors.by_fold.std() for c in tried]) * scale * scale,
            }


def describe_problem(table: Table, sample: Chunk, settings: Settings) -> Problem:
    n = table.effective_rows if table.weights_are_counts(sample) else table.n_rows
    bends = settings.calibrate is not False
    problem = Problem(
        table.features,
        table.target,
        settings.directions,
        *robust_scales(sample, table.features),
        bends_monotone=bends,
        bends_free=bends,
        n_knots=2,
        max_features=settings.max_features or TUNING.max_features,
        max_steps=settings.max_iter,
        n=n,
        weight_unit=n / table.effective_rows,
        seed=table.seed,
    )
    if not bends:
        return problem
    n_likely = max(1, len(screened(Task(problem, sample, None), n).features))
    share, (least, most) = max(TUNING.all_knots // n_likely, TUNING.least_shared_knots), TUNING.knots
    return replace(problem, n_knots=int(np.clip(n**TUNING.knot_power, least, min(share, most))))


def _fit_fold(
    problem: Problem,
    settings: Settings,
    n_indices: int,
    parents: dict[int | None, State | None] | None,
    rows: Rows[Chunk],
    fold: int | None,
) -> Fit:
    task = Task(problem, rows.reduce(_itself, Chunk.join), fold)
    training = task.training
    if not len(training.y):  # the sample may miss a small fold
        return Fit(None, formulas.constant_formula(problem.target.mean, n_indices))
    if parents is None:
        state = fits.one_index(task)
    elif (state := parents[fold]) is not None:
        grow = fits.one_more_index if state.n_indices < n_indices else fits.straightened
        state = grow(task, state)
    if state is None:
        mean = float(np.average(training.y, weights=training.weight))
        return Fit(None, formulas.constant_formula(mean, n_indices))
    formula = formulas.spline_formula(task, state)
    if settings.isotonic and fold is not None:
        used = replace(training, X=training.X[:, formula.features])
        formula = formulas.with_isotonic_link(formula, used, settings.lipschitz, problem.seed)
    return Fit(state, formula)


def _itself(chunk: Chunk) -> Chunk:
    return chunk
