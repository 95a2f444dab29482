"""The whole fit: candidates of growing size, cross-validation among them, and a last descent on all rows.

Candidates are fitted on a bounded sample, where a fold is one task. They are scored on the whole table.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.mmi._smooth import fits, formulas
from dmmi.mmi._smooth.describe import Settings, describe_problem
from dmmi.mmi._smooth.equations import Design
from dmmi.mmi._smooth.model import Formula, SmoothModel
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.mmi._smooth.validation import Errors, held_out, held_out_errors
from dmmi.runtime import Rows


@record("mmi.fit")
class Fit:
    """One candidate on one fold. A state of None is the constant model."""

    state: State | None
    formula: Formula


@dataclass(frozen=True)
class Candidate:
    n_indices: int
    calibrated: bool
    fits: list[Fit]
    """By fold. One that was abandoned has only the first folds'."""
    errors: Errors

    @property
    def states(self) -> list[State]:
        return [fit.state for fit in self.fits if fit.state is not None]

    @property
    def n_used(self) -> int:
        return max((len(state.calibrations) for state in self.states), default=0)


def fit_smooth(table: Table, settings: Settings) -> tuple[SmoothModel, HeldOut | None]:
    """Choose a candidate, finish it on all rows, and describe the result."""
    search = _Search(table, settings)
    chosen = search.choose()
    whole = table.rows if len(search.sample.y) < table.n_rows else None
    task = Task(search.problem_of(chosen.calibrated), search.sample, None, whole)
    with table.rows.runtime.progress("Final fit", 1) as bar:
        state = fits.finished(task, _best_start(task, chosen.states), chosen.n_indices)
        bar.update()

    formula = formulas.formula_of(task, state, chosen.n_indices, settings)
    response = task.problem.response
    calibrations = () if state is None else state.calibrations
    directions = np.where(settings.directions.is_learned, 1, settings.directions.signs)
    for calibration in calibrations:
        directions[calibration.feature] = calibration.sign
    model = SmoothModel(
        formula,
        response.restored(response.loss if state is None else state.loss),
        directions,
        formulas.feature_importances(formula, search.sample, response.units.scale),
        formulas.index_range(formula, task.rows),
        search.results(),
        n_iter=max(1, 0 if state is None else state.n_steps),
        converged=state is None or state.last_gain < TUNING.unfinished,
        reached_feature_limit=settings.max_features is None and len(calibrations) >= TUNING.max_features,
    )
    if not chosen.fits:
        return model, None
    on_folds = [search.chosen_by_others(fold).fits[fold].formula for fold in range(search.n_folds)]
    held, score = held_out(table, on_folds, model.loss)
    return replace(model, score=score), held


def _best_start(task: Task, states: list[State]) -> State | None:
    """The fold's fit that does best on the whole sample."""
    on_sample = replace(task, whole=None)
    deviances = []
    for state in states:
        misfit = Design(on_sample, state.calibrations).misfit(replace(state, loss=states[0].loss))
        deviances.append(misfit.deviance / misfit.n)
    return states[int(np.round(deviances, 6).argmin())] if states else None


class _Search:
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table = table
        self.settings = settings
        affordable = max(TUNING.search_cells // len(table.features), TUNING.least_search_rows)
        self.sample = table.sample(min(affordable, TUNING.search_rows))
        self.problem = describe_problem(table, self.sample, settings)
        self.rows = table.rows
        if len(self.sample.y) < table.n_rows or len(table.rows) > 1 or table.rows.is_streamed:
            self.rows = Rows(table.rows.runtime, table.rows.runtime.share([self.sample]))
        self.n_folds = self.n_first_folds = table.n_folds
        if table.n_folds and not settings.uses_every_fold:
            self.n_first_folds = min(TUNING.first_folds, table.n_folds)
            enough = np.ceil(table.n_folds * TUNING.enough_held_out / table.n_rows)
            self.n_folds = int(np.clip(enough, self.n_first_folds, table.n_folds))
        self.loss = self.problem.response.loss
        """The one loss by which all candidates are scored."""
        self.tried: list[Candidate] = []

    def problem_of(self, calibrated: bool) -> Problem:
        return replace(self.problem, bends_monotone=calibrated)

    def choose(self) -> Candidate:
        """Add indices while the held-out error falls, and then see whether straight calibrations will do."""
        wanted = self.settings.n_indices
        bends = self.settings.calibrate is not False
        if not self.n_folds:
            return Candidate(wanted or 1, bends, [], Errors.none())
        best = last = self._try(None, 1, bends)
        if wanted is not None:
            for k in range(2, wanted + 1):
                best = self._try(best, k, bends)
        else:
            while last.n_indices < min(len(TUNING.link_sizes), last.n_used):
                previous, last = last, self._try(last, last.n_indices + 1, bends, may_abandon=True)
                if not last.errors.is_below(previous.errors, by=TUNING.index_gain):
                    break
                if self._replaces(last, best):
                    best = last
        if self.settings.calibrate is None and best.n_used:
            straight = self._try(best, best.n_indices, False, may_abandon=True)
            if self._replaces(straight, best):
                best = straight
        return best

    def _replaces(self, later: Candidate, best: Candidate) -> bool:
        """A straight candidate need only be as good. One more index must be clearly better, or asked for."""
        if later.calibrated != best.calibrated:
            return later.errors.is_below(best.errors)
        is_wanted = self.settings.n_indices is not None
        return is_wanted or later.errors.is_clearly_below(best.errors, by=TUNING.index_gain)

    def chosen_by_others(self, fold: int) -> Candidate:
        """The choice of the other folds, if there are any. At its own choice a fold's error is too low."""
        best = self.tried[0]
        for later in self.tried[1:]:
            n_shared = min(len(later.fits), len(best.fits))
            if fold < n_shared:
                pair = [(one, one.errors.first(n_shared)) for one in (later, best)]
                judged = [replace(one, errors=e.without(fold) if n_shared > 1 else e) for one, e in pair]
                best = later if self._replaces(*judged) else best
        return best

    def _try(
        self, parent: Candidate | None, n_indices: int, calibrated: bool, may_abandon: bool = False
    ) -> Candidate:
        """Fit a candidate on the folds and score it. One that trails its parent on the first folds stops."""
        n_first = self.n_first_folds if may_abandon else self.n_folds
        results = self._fit(parent, n_indices, calibrated, range(n_first))
        if parent is None and results[0].state is not None:
            self.loss = results[0].state.loss
        errors = self._score(results)
        if parent is not None and n_first < self.n_folds and errors.is_below(parent.errors.first(n_first)):
            results += self._fit(parent, n_indices, calibrated, range(n_first, self.n_folds))
            errors = self._score(results)
        self.tried.append(Candidate(n_indices, calibrated, results, errors))
        return self.tried[-1]

    def _fit(self, parent: Candidate | None, n_indices: int, calibrated: bool, folds: range) -> list[Fit]:
        """Each fold starts from the parent's fit on the same fold, so none sees its held-out rows."""
        parents = None if parent is None else {fold: parent.fits[fold].state for fold in folds}
        job = partial(_fit_fold, self.problem_of(calibrated), self.settings, n_indices, parents)
        label = f"{n_indices} {'index' if n_indices == 1 else 'indices'}{'' if calibrated else ', straight'}"
        key = (self.settings, n_indices, calibrated)
        return self.table.each(job, list(folds), rows=self.rows, label=label, remember=("mmi-fold", key))

    def _score(self, results: list[Fit]) -> Errors:
        return held_out_errors(self.table, [fit.formula for fit in results], self.problem.response, self.loss)

    def results(self) -> dict[str, np.ndarray]:
        """An abandoned candidate's errors on the later folds are estimated from the best one's."""
        complete = [c.errors for c in self.tried if len(c.fits) == self.n_folds]
        errors = [c.errors.completed(min(complete, key=lambda e: e.mean)) for c in self.tried]
        name = "mse" if self.loss.is_quadratic else "deviance"
        with np.errstate(over="ignore"):
            unit = self.problem.response.deviance_unit(self.loss)
            return {
                "n_indices": np.array([c.n_indices for c in self.tried], dtype=np.int64),
                "calibrated": np.array([c.calibrated for c in self.tried], dtype=bool),
                "n_folds": np.array([len(c.fits) for c in self.tried], dtype=np.int64),
                f"mean_test_{name}": np.array([one.mean for one in errors]) * unit,
                f"std_test_{name}": np.array([one.by_fold.std() for one in errors]) * unit,
            }


def _fit_fold(
    problem: Problem,
    settings: Settings,
    n_indices: int,
    parents: dict[int, State | None] | None,
    rows: Rows[Chunk],
    fold: int,
) -> Fit:
    task = Task(problem, rows.reduce(_itself, Chunk.join), fold)
    state = None
    if not len(task.training.y):  # the sample may miss a small fold
        return Fit(None, formulas.constant_formula(problem.response.units.mean, n_indices))
    if parents is None:
        state = fits.one_index(task)
    elif (parent := parents[fold]) is not None:
        grow = fits.one_more_index if parent.n_indices < n_indices else fits.straightened
        state = grow(task, parent)
    return Fit(state, formulas.formula_of(task, state, n_indices, settings))


def _itself(chunk: Chunk) -> Chunk:
    return chunk
