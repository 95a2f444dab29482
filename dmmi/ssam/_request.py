"""What was asked of a fit, whether it can be done in time, and the report on it."""

from collections.abc import Sequence
from typing import Any

import dask

from dmmi._records import record
from dmmi.data.table import Table
from dmmi.ssam._lasso.apg import BYTES_PER_COLUMN
from dmmi.ssam._lasso.path import Curve, Effort, cv_results
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._model import FitReport

_MAX_HOURS = 2.0
_PASSES_A_SOLVE, _SOLVES_A_PATH = 20, 5


@record("ssam.request")
class Request:
    """The estimator's checked parameters, with features given by position."""

    alphas: tuple[float, ...] | None
    """One a stage, in y's units. None asks for cross-validation."""
    order: int
    terms: tuple[tuple[int, ...], ...] | None
    kernel: Any
    bandwidth: float
    fit_intercept: bool
    effort: Effort


def refuse_if_too_large(
    table: Table, request: Request, n_columns: int, work_per_row: float, hint: str
) -> None:
    runtime, apg = table.rows.runtime, request.effort.solver == "apg"
    size = f"K has {table.n_rows:,} rows and {n_columns:,} columns"
    if apg and n_columns * BYTES_PER_COLUMN > runtime.memory / 2:
        raise ValueError(
            f'{size}, for which solver="apg" needs {n_columns * BYTES_PER_COLUMN / 1e9:,.1f} GB: more than '
            'half of the memory. Use solver="working-set".'
        )
    passes = 2 * min(request.effort.max_iter, 1000) if apg else min(request.effort.max_iter, _PASSES_A_SOLVE)
    passes *= 1 + _SOLVES_A_PATH * table.n_folds
    hours = passes * table.n_rows * work_per_row / runtime.slots / 3.6e12
    limit = dask.config.get("dmmi.max-hours", _MAX_HOURS)
    if hours > limit:
        raise ValueError(
            f"{size}. The fit would take about {hours:,.1f} hours on {runtime.slots} thread(s), and the "
            f"limit is {limit:g}. {hint}, give a fixed alpha, or use fewer rows or more workers. "
            'dask.config.set({"dmmi.max-hours": ...}) raises the limit.'
        )


def report_fit(
    request: Request,
    stages: Sequence[Solution],
    alphas: Sequence[float],
    curves: Sequence[Curve],
    scale: float,
) -> FitReport:
    """From each stage's solution and alpha, with y divided by `scale`."""
    last = stages[-1]
    return FitReport(
        stage_alphas=request.alphas or tuple(float(alpha) * scale for alpha in alphas),
        objective=last.objective * scale * scale,
        gap=last.gap,
        n_iter=last.n_iter,
        worst_gap=max(stage.gap for stage in stages),
        cv_results=cv_results(curves, scale),
    )
