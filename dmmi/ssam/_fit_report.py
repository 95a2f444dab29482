"""How a fit went: its alphas, its gaps and its cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.ssam._lasso.cross_validation import Curve
from dmmi.ssam._lasso.path import alpha_at
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._request import Request


@record("ssam.fit")
class FitReport:
    """In y's own units."""

    stage_alphas: tuple[float, ...]
    objective: float
    gap: float
    n_iter: int
    worst_gap: float
    """Over all stages, since each steers the next."""
    cv_results: dict[str, Any]


def _cv_results(curves: Sequence[Curve], scale: float) -> dict[str, np.ndarray]:
    """One row for each stage and alpha, in y's own units."""

    def joined(parts: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *parts])

    with np.errstate(over="ignore"):
        return {
            "stage": np.repeat(np.arange(1, len(curves) + 1), [len(curve.steps) for curve in curves] or 0),
            "alpha": np.array([alpha_at(int(step)) for curve in curves for step in curve.steps]) * scale,
            "mean_test_mse": joined([curve.mean for curve in curves]) * scale * scale,
            "std_test_mse": joined([curve.losses.std(axis=0) for curve in curves]) * scale * scale,
        }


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
        cv_results=_cv_results(curves, scale),
    )
