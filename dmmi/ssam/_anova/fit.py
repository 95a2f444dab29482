"""The default fit: runs the stages on the folds, chooses each alpha and the last stage, and fits all rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.runtime import Rows
from dmmi.ssam._anova.basis import Plan
from dmmi.ssam._anova.knots import Axes, choose_axes
from dmmi.ssam._anova.shapes import TableShapes
from dmmi.ssam._anova.stages import Fold, Found, Setting, Terms
from dmmi.ssam._anova.support import nearest_rows
from dmmi.ssam._lasso.basis import Piece
from dmmi.ssam._lasso.operator import Response
from dmmi.ssam._lasso.path import Curve, Effort, Path, complete
from dmmi.ssam._model import SSAMModel, share_among_features
from dmmi.ssam._request import Request, report_fit

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 20_000_000
CONFIG = dict(null=2.0, stage=0.0, last=0.0, stages=("mains", "pairs", "reweighted"), force=None)


@record("ssam.job")
class Job:
    """One stage of one fold: a path, or for all rows (`fold=None`) one alpha."""

    fold: int | None
    stage: int
    before: Found | None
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


def _fold_terms(setting: Setting, rows: Rows[Piece], job: Job) -> Terms:
    assert job.before is not None
    return Fold(rows, setting, job.fold).terms(job.before)


def _piece(chunk: Chunk, axes: Axes) -> Piece:
    return Piece.of(chunk, axes.places(chunk.X))


def _setting(table: Table, request: Request, sample: Chunk) -> Setting:
    axes = choose_axes(sample, table.features, table.effective_rows, len(sample.y) == table.n_rows)
    mains, pairs = np.arange(len(table.features)), None
    if request.terms is not None:
        mains = np.array([term[0] for term in request.terms if len(term) == 1], dtype=np.int64)
        pairs = 2 * np.array([t for t in request.terms if len(t) == 2], dtype=np.int64).reshape(-1, 2) + 1
    return Setting(
        axes=axes,
        ordered=tuple(feature.kind != "levels" for feature in table.features),
        response=Response.of(table.target, request.fit_intercept),
        n_rows=table.n_rows,
        width=4.5 * request.bandwidth * table.effective_rows**-0.1,
        mains=2 * mains,
        pairs=pairs,
        stages=CONFIG["stages"] if request.order == 2 else ("mains", "reweighted"),
    )


class _Fit:
    """The stages so far, on the folds and on all rows."""

    def __init__(self, table: Table, rows: Rows[Piece], setting: Setting, request: Request) -> None:
        self._table, self._rows, self._setting, self._request = table, rows, setting, request
        self._run = partial(_run, setting, request.effort)
        self.curves: list[Curve] = []
        self.folds: list[list[Found]] = []
        self.whole: list[tuple[Found, float]] = []

    def _each(self, jobs: Sequence[Job], stage: int) -> list[Any]:
        label = f"Stage {stage + 1} of {len(self._setting.stages)}"
        remember = "anova-stage", self._request
        return self._table.each(self._run, jobs, rows=self._rows, label=label, remember=remember)

    def _whole_job(self, alpha: float | None) -> Job:
        return Job(None, len(self.whole), self.whole[-1][0] if self.whole else None, alpha)

    def solve_next(self, alpha: float | None) -> None:
        self.whole += self._each([self._whole_job(alpha)], len(self.whole))

    def _cross_validate_next(self) -> None:
        stage, count = len(self.curves), self._table.n_folds
        jobs = [Job(fold, stage, self.folds[-1][fold] if stage else None) for fold in range(count)]
        # The last stage's fit on all rows runs beside these folds, on a worker that would be idle.
        results = self._each(jobs + [self._whole_job(self.curves[-1].best_alpha)] if stage else jobs, stage)
        self.whole += results[count:]
        plans = [plan for plan, _ in results[:count]]

        def extend(folds: Sequence[int], paths: Sequence[Path], reach: int) -> list[Path]:
            jobs = [
                Job(f, stage, None, None, plans[f], path, reach) for f, path in zip(folds, paths, strict=True)
            ]
            return [path for _, path in self._each(jobs, stage)]

        paths, curve = complete([path for _, path in results[:count]], extend)
        self.curves.append(curve)
        self.folds.append([Found(plan, p.at(curve.best_step)) for plan, p in zip(plans, paths, strict=True)])

    def cross_validate(self) -> HeldOut:
        for _ in self._setting.stages:
            self._cross_validate_next()
        stage = self._best_stage()
        if stage is None:
            self.whole = []
            self.solve_next(None)
            null = [
                Job(f, 0, Found(x.plan, replace(x.solution, coef=x.solution.coef * 0)))
                for f, x in enumerate(self.folds[0])
            ]
            jobs = null
        else:
            if stage == len(self.whole):
                self.solve_next(self.curves[stage].best_alpha)
            del self.whole[stage + 1 :]
            jobs = [Job(fold, stage, found) for fold, found in enumerate(self.folds[stage])]
        terms = self._table.each(partial(_fold_terms, self._setting), jobs, rows=self._rows)
        return self._table.held_out([partial(self._predict, fold) for fold in terms])

    def _best_stage(self) -> int | None:
        rows = self.curves[0].weights.sum()
        losses = np.array([curve.best_loss for curve in self.curves])
        losses[1:] *= 1 + CONFIG["stage"] / rows
        losses[-1] *= 1 - CONFIG["last"] / rows
        if CONFIG["force"] is not None:
            return CONFIG["force"]
        if losses.min() * (1 + CONFIG["null"] / rows) >= self.curves[0].mean[0]:
            return None
        return int(losses.argmin())

    def _predict(self, terms: Terms, X: Floats) -> Floats:
        shapes = TableShapes.of(self._setting.axes, terms.grid, terms.tables, np.arange(len(terms.grid.axes)))
        return self._setting.response.restore(shapes.total(X) + terms.intercept)


def fit_anova(table: Table, request: Request) -> tuple[SSAMModel, HeldOut | None]:
    sample = table.sample(min(_SAMPLE_ROWS, max(2000, _SAMPLE_CELLS // len(table.features))))
    setting = _setting(table, request, sample)
    rows = table.rows.derive(_piece, setting.axes, n_bytes=16.0 * table.n_rows * len(table.features))
    fit, held_out, scale = _Fit(table, rows, setting, request), None, setting.response.scale
    if request.alphas is not None:
        for alpha in request.alphas:
            fit.solve_next(alpha / scale)
    elif table.n_folds:
        held_out = fit.cross_validate()
    else:
        fit.solve_next(None)

    whole, found = Fold(rows, setting, None), fit.whole[-1][0]
    terms = whole.terms(found)
    importances = whole.importances(terms) * scale
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    shapes = TableShapes.of(setting.axes, terms.grid, terms.tables * scale, order)
    solutions, alphas = [stage.solution for stage, _ in fit.whole], [alpha for _, alpha in fit.whole]
    model = SSAMModel(
        shapes=shapes,
        intercept=setting.response.restore(terms.intercept),
        term_importances=importances[order],
        feature_importances=share_among_features(
            shapes.terms, importances[order], [True] * len(table.features)
        ),
        support=nearest_rows(sample, setting.axes, whole.centres(found)),
        report=report_fit(request, solutions, alphas, fit.curves, scale),
    )
    return model, held_out
