"""The posterior mode over all terms at once, by Newton's method with conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Curvature, Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.passes import (
    Design,
    Linearised,
    Placed,
    distinct_axes,
    hessian_sums,
    linearise,
    mass_sums,
    place,
    slope_sums,
)
from dmmi.additive.joint.sketch import sketch
from dmmi.additive.rows.observed import Observed, Units
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows

_NEWTON_STEPS = 40
_GRADIENT_STEPS = 25
_HALVINGS = 12
_SKETCHED_STEPS = 4  # a sketch that needs more has missed some direction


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
    def n_observations(self) -> float:
        """The rows, each as often as its count says."""
        return float(self.dispersion_sums[0])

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
        self.n_rows = n_rows
        self.units = units
        self._bar = bar
        self.axes = distinct_axes([component.basis for component in estimate.components])
        self.rows = place(rows, self.axes, n_rows)
        self.sketch: Rows[Placed] | None = None
        """Stands in for many rows in the Hessian. `curvature` draws it."""

    def design(self, estimate: Estimate) -> Design:
        return Design([component.basis for component in estimate.components], self.axes)

    def linearised(self, estimate: Estimate) -> Rows[Linearised]:
        arguments = (linearise, estimate.loss, self.design(estimate).tables(estimate.coef), estimate.blur)
        # A tall table's are read about once, and keeping them would cost more than making them.
        if self.n_rows > TUNING.whole_rows or self.rows.pending:
            return self.rows.lazily(*arguments)
        return self.rows.derive(*arguments, n_bytes=24.0 * self.n_rows * len(estimate.intercept))

    def at(self, estimate: Estimate) -> Point:
        design = self.design(estimate)
        rows = self.linearised(estimate)
        if self._bar is not None:
            self._bar.update()
        deviance, cells, sums = rows.sum(slope_sums, design.layout)
        return Point(estimate, design, rows, deviance, design.project(cells), sums)

    def diagonal(self, point: Point) -> Floats:
        """Of the Hessian."""
        return point.design.squared().project(point.rows.sum(mass_sums, point.design.layout))

    def curvature(self, point: Point) -> Curvature:
        self.sketch = sketch(point.rows, self.n_rows, point.design, point.estimate)
        return Curvature.of(self.hessian_rows(point), point.design, point.estimate, self.n_rows)

    def precision(self, point: Point) -> Precision:
        return Precision(self.curvature(point), point.estimate.precisions)

    def hessian_rows(self, point: Point) -> Rows[Linearised]:
        if self.sketch is None:
            return point.rows
        estimate = point.estimate
        return self.sketch.derive(linearise, estimate.loss, point.design.tables(estimate.coef), estimate.blur)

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
        for number in range(_NEWTON_STEPS):
            if step_of is not None:
                step = step_of(point)
            elif self.sketch is not None and number < _SKETCHED_STEPS:
                step = _newton_step(point, self.hessian_rows(point), precision, least, 1e-3)
            else:
                accuracy = 1e-6 if point.estimate.loss.is_quadratic else 1e-2
                step = _newton_step(point, point.rows, precision, least, accuracy)
            gain = float(np.vdot(point.descent, step))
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


@dataclass(frozen=True)
class Mode:
    """The end of a joint fit: the most probable coefficients, and the posterior around them."""

    joint: Joint
    point: Point
    precision: Precision
    evidence: Floats
    """For each term. NaN for one that always stays."""
    tolerance: float
    converged: bool = True


def _newton_step(
    point: Point, rows: Rows[Linearised], precision: Precision, least: float, accuracy: float
) -> Floats:
    """Conjugate gradients, a pass over `rows` each, preconditioned by `precision`."""
    design = point.design
    prior = point.estimate.precisions
    remainder = point.descent
    direction = precision.solve(remainder)
    size = float(np.vdot(remainder, direction))
    step = np.zeros_like(remainder)
    if size <= least:
        return direction
    enough = max(least / 4, size * accuracy)
    for _ in range(_GRADIENT_STEPS):
        product = design.project(rows.sum(hessian_sums, design.tables(direction))) + prior * direction
        length = size / float(np.vdot(direction, product))
        step += length * direction
        remainder -= length * product
        solved = precision.solve(remainder)
        before = size
        size = float(np.vdot(remainder, solved))
        if size <= enough:
            break
        direction = solved + size / before * direction
    return step
