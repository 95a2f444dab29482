"""The posterior mode over all terms at once, by Newton's method with conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from dmmi._types import Floats
from dmmi.additive._curvature import Curvature, Precision
from dmmi.additive._estimate import Estimate
from dmmi.additive._passes import (
    Design,
    Linearised,
    distinct_axes,
    hessian_sums,
    linearise,
    place,
    slope_sums,
)
from dmmi.additive._rows import Observed, Units
from dmmi.runtime import Rows

_NEWTON_STEPS = 40
_GRADIENT_STEPS = 25
_HALVINGS = 12


@dataclass(frozen=True)
class Point:
    """An estimate, and what one pass over the rows says of it."""

    estimate: Estimate
    design: Design
    rows: Rows[Linearised]
    deviance: float
    slope: Floats
    """Zᵀ times the weighted residual."""
    dispersion_sums: Floats

    @property
    def objective(self) -> float:
        return self.deviance + float(np.sum(self.estimate.precisions * self.estimate.coef**2))

    @property
    def descent(self) -> Floats:
        """Half the objective's gradient, downhill."""
        return self.slope - self.estimate.precisions * self.estimate.coef


class Joint:
    """Some rows, placed on the axes of an estimate. It serves that one, and any with fewer terms."""

    def __init__(
        self, rows: Rows[Observed], n_rows: int, units: Units, estimate: Estimate, bar: tqdm | None = None
    ) -> None:
        self.n_rows, self.units, self._bar = n_rows, units, bar
        self.axes = distinct_axes([component.basis for component in estimate.components])
        self.rows = place(rows, self.axes, n_rows)

    def at(self, estimate: Estimate) -> Point:
        design = Design([component.basis for component in estimate.components], self.axes)
        n_bytes = 24.0 * self.n_rows * len(estimate.intercept)
        rows = self.rows.derive(linearise, estimate.loss, design.tables(estimate.coef), n_bytes=n_bytes)
        if self._bar is not None:
            self._bar.update()
        deviance, cells, sums = rows.sum(slope_sums, design.layout)
        return Point(estimate, design, rows, deviance, design.project(cells), sums)

    def curvature(self, point: Point) -> Curvature:
        return Curvature.of(point.rows, point.design, point.estimate, self.n_rows)

    def with_dispersion(self, point: Point, precision: Precision) -> Point:
        estimate = point.estimate
        dispersion = self.units.dispersion(estimate.loss, point.dispersion_sums, precision.dof.sum())
        return replace(point, estimate=replace(estimate, dispersion=dispersion))

    def mode(
        self,
        point: Point,
        precision: Precision,
        tolerance: float,
        step_of: Callable[[Point], Floats] | None = None,
    ) -> tuple[Point, bool]:
        """The mode, and whether it was reached to within `tolerance` squared standard errors.

        `step_of` replaces Newton's step, as under constraints.
        """
        least = tolerance * point.estimate.dispersion
        for _ in range(_NEWTON_STEPS):
            descent = point.descent
            step = _newton_step(point, precision, least) if step_of is None else step_of(point)
            gain = float(np.vdot(descent, step))
            if gain <= max(least, 1e-13 * abs(point.objective)):
                return point, True
            for halving in range(_HALVINGS):
                trial = self.at(point.estimate.with_coef(point.estimate.coef + step / 2**halving))
                if trial.objective <= point.objective - 0.3 * gain / 2**halving:
                    break
            else:
                return point, gain < point.estimate.dispersion
            point = trial
        return point, gain < point.estimate.dispersion


def _newton_step(point: Point, precision: Precision, least: float) -> Floats:
    """Conjugate gradients, a pass each, preconditioned by `precision`."""
    design, prior, remainder = point.design, point.estimate.precisions, point.descent
    direction = precision.solve(remainder)
    size, step = float(np.vdot(remainder, direction)), np.zeros_like(remainder)
    if size <= least:
        return direction
    enough = max(least / 4, size * (1e-6 if point.estimate.loss.is_quadratic else 1e-2))
    for _ in range(_GRADIENT_STEPS):
        product = design.project(point.rows.sum(hessian_sums, design.tables(direction))) + prior * direction
        length = size / float(np.vdot(direction, product))
        step, remainder = step + length * direction, remainder - length * product
        solved = precision.solve(remainder)
        size, before = float(np.vdot(remainder, solved)), size
        if size <= enough:
            break
        direction = solved + size / before * direction
    return step
