"""Runs the stages on the folds and on all rows, and chooses each stage's alpha and the last stage."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.data.table import HeldOut, Table
from dmmi.runtime import Rows
from dmmi.ssam._anova.basis import Plan
from dmmi.ssam._anova.shapes import TableShapes
from dmmi.ssam._anova.stages import Fold, Found, Setting, Terms
from dmmi.ssam._lasso.basis import Piece
from dmmi.ssam._lasso.cross_validation import Curve, complete
from dmmi.ssam._lasso.path import Effort, Path
from dmmi.ssam._request import Request

# Stages are compared by held-out rows × log(error), plus these charges. Near ties so go to the model
# that is easier to read. On pure noise the best stage beats the mean by 8 in about one fit of 20.
_CHARGE_A_TERM, _CHARGE_FOR_ALL_PAIRS, _CHARGE_FOR_ANY_TERM = 0.3, 4.0, 8.0


@record("ssam.job")
class Job:
    """One stage of one fold: a path, or for all rows (`fold=None`) one alpha."""

    fold: int | None
    stage: int
    before: Found | None = None
    alpha: float | None = None
    plan: Plan | None = None
    """With `so_far` and `reach`, to take a path further."""
    so_far: Path | None = None
    reach: int = 0


def _run(setting: Setting, effort: Effort, rows: Rows[Piece], job: Job) -> tuple[Any, Any]:
    fold = Fold(rows, setting, job.fold)
    plan = job.plan or fold.plan(job.stage, job.before)
    if job.fold is not None:
        return plan, effort.follow(fold.operator(plan), job.so_far, job.reach)
    solution, alpha = effort.solve(fold.operator(plan), job.alpha)
    return Found(plan, solution), alpha


def _terms(setting: Setting, rows: Rows[Piece], job: tuple[int, Found]) -> Terms:
    return Fold(rows, setting, job[0]).terms(job[1])


class Schedule:
    def __init__(self, table: Table, rows: Rows[Piece], setting: Setting, request: Request) -> None:
        self._table, self._rows, self._setting, self._request = table, rows, setting, request
        self._folds: list[list[tuple[Plan, Path]]] = []
        self.curves: list[Curve] = []
        self.whole: list[tuple[Found, float]] = []
        """What each stage so far found on all rows, and at which alpha."""

    def _each(self, jobs: Sequence[Job]) -> list[Any]:
        return self._table.each(
            partial(_run, self._setting, self._request.effort),
            jobs,
            rows=self._rows,
            label=f"Stage {jobs[0].stage + 1} of {len(self._setting.stages)}",
            remember=("anova-stage", self._request),
        )

    def _whole_job(self, alpha: float | None) -> Job:
        return Job(None, len(self.whole), self.whole[-1][0] if self.whole else None, alpha)

    def solve_next(self, alpha: float | None) -> None:
        """The next stage on all rows. None asks for the model with no terms."""
        self.whole += self._each([self._whole_job(alpha)])

    def _found(self, stage: int, step: int | None = None) -> list[Found]:
        step = self.curves[stage].best_step if step is None else step
        return [Found(plan, path.at(step)) for plan, path in self._folds[stage]]

    def _cross_validate_next(self) -> None:
        stage, count = len(self.curves), self._table.n_folds
        if stage == 0:
            jobs = [Job(fold, stage) for fold in range(count)]
        else:
            # The previous stage's fit on all rows runs beside these folds, on a worker that would be idle.
            jobs = [Job(fold, stage, before) for fold, before in enumerate(self._found(stage - 1))]
            jobs.append(self._whole_job(self.curves[-1].best_alpha))
        results = self._each(jobs)
        self.whole += results[count:]
        plans, paths = zip(*results[:count], strict=True)

        def extend(folds: Sequence[int], paths: Sequence[Path], reach: int) -> list[Path]:
            short = zip(folds, paths, strict=True)
            jobs = [Job(fold, stage, plan=plans[fold], so_far=path, reach=reach) for fold, path in short]
            return [path for _, path in self._each(jobs)]

        completed, curve = complete(paths, extend)
        self.curves.append(curve)
        self._folds.append(list(zip(plans, completed, strict=True)))

    def _best_stage(self) -> int | None:
        """None if no stage clearly beats the mean."""
        # A row that repeated splits hold out many times is still one row's evidence.
        rows = self._table.n_rows * min(1.0, self.curves[0].weights.sum() / self._table.effective_rows)
        losses = [self.curves[0].mean[0], *(curve.best_loss for curve in self.curves)]
        mean_only, *scores = rows * np.log(np.maximum(losses, 1e-300))
        if min(scores) + _CHARGE_FOR_ANY_TERM >= mean_only:
            return None
        for stage, kind in enumerate(self._setting.stages):
            terms = np.mean([len(np.unique(found.solution.columns.block)) for found in self._found(stage)])
            scores[stage] += _CHARGE_A_TERM * terms + _CHARGE_FOR_ALL_PAIRS * (kind == "pairs")
        return int(np.argmin(scores))

    def cross_validate(self) -> HeldOut:
        """Leaves `whole` ending with the best stage."""
        for _ in self._setting.stages:
            self._cross_validate_next()
        stage = self._best_stage()
        if stage is None:
            self.whole.clear()
            self.solve_next(None)
            found = self._found(0, int(self.curves[0].steps[0]))
        else:
            if stage == len(self.whole):
                self.solve_next(self.curves[stage].best_alpha)
            del self.whole[stage + 1 :]
            found = self._found(stage)
        terms = self._table.each(partial(_terms, self._setting), list(enumerate(found)), rows=self._rows)
        return self._table.held_out([partial(self._predict, fold) for fold in terms])

    def _predict(self, terms: Terms, X: Floats) -> Floats:
        shapes = TableShapes.of(self._setting.axes, terms.grid, terms.tables, np.arange(len(terms.grid.axes)))
        return self._setting.response.restore(shapes.total(X) + terms.intercept)
