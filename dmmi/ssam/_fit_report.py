"""How a fit went: its alphas, its gaps and its cross-validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi.ssam._lasso.solution import Solution
from dmmi.ssam._lasso.validation import Validation
from dmmi.ssam._settings import Settings


@record("ssam.fit")
class FitReport:
    """In y's own units. `objective`, `gap` and `n_iter` are the last stage's."""

    stage_alphas: tuple[float, ...]
    objective: float
    gap: float
    n_iter: int
    worst_gap: float
    """Over all stages, since each steers the next."""
    cv_results: dict[str, Any]
    """Arrays with an entry for each stage and alpha."""
    limits: tuple[str, ...]
    """A message for each bound that left out levels or pairs."""


def report_fit(
    settings: Settings,
    solutions: Sequence[Solution],
    validations: Sequence[Validation],
    scale: float,
    limits: tuple[str, ...] = (),
) -> FitReport:
    """From each stage's solution and validation, which are for y divided by `scale`."""
    with np.errstate(over="ignore"):
        cv_results = {
            "stage": np.array([n for n, one in enumerate(validations, 1) for _ in one.steps], np.int64),
            "alpha": np.array([alpha for one in validations for alpha in one.alphas]) * scale,
            "mean_test_mse": np.array([mse for one in validations for mse in one.mean]) * scale * scale,
            "std_test_mse": np.array([sd for one in validations for sd in one.errors.std(0)]) * scale * scale,
        }
    return FitReport(
        stage_alphas=settings.alphas or tuple(float(solution.alpha) * scale for solution in solutions),
        objective=solutions[-1].objective * scale * scale,
        gap=solutions[-1].gap,
        n_iter=solutions[-1].n_iter,
        worst_gap=max(solution.gap for solution in solutions),
        cv_results=cv_results,
        limits=limits,
    )
