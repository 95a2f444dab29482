"""Monotone functions through given values: the paper's two, and the midpoint of the envelopes."""

from typing import Any

import numpy as np

from dmmi._parameters import check_choice, check_positive
from dmmi._records import record
from dmmi._types import Floats
from dmmi.isotonic._envelope import lower_envelope, tree_order
from dmmi.isotonic._inputs import UNBOUNDED, Bounds, as_bounds, as_floats, as_matrix, as_vector, power_of_two

METHODS = ("midpoint", "step", "lipschitz")
_BATCH = 262_144


@record("interpolant")
class Interpolant:
    """A function that never falls in any argument. Call it on an array of shape (rows, dimensions)."""

    points: Floats
    values: Floats
    method: str
    """One of `interpolate`'s."""
    lipschitz: float | None
    low: float
    """The lower envelope where no point lies under the query."""
    high: float

    @staticmethod
    def through(
        points: Floats,
        values: Floats,
        lipschitz: float | None = None,
        method: str = "midpoint",
        bounds: Bounds = UNBOUNDED,
        prune: bool = True,
    ) -> "Interpolant":
        """Interpolate values that are already isotonic.

        Pruning drops the points that no prediction depends on, which pays when the function is kept.
        """
        low = bounds[0] if np.isfinite(bounds[0]) else values.min()
        high = bounds[1] if np.isfinite(bounds[1]) else values.max()
        if prune:
            points, first = np.unique(points, axis=0, return_index=True)
            values = values[first]
        order = tree_order(points)
        points, values = points.take(order, axis=0), values[order]
        if prune:
            needed = lower_envelope(points, values, points, np.inf, -np.inf, strict=True) < values
            if method == "midpoint":
                needed |= lower_envelope(-points, -values, -points, np.inf, -np.inf, strict=True) < -values
            kept = np.flatnonzero(needed)[tree_order(points[needed])]
            points, values = points[kept], values[kept]
        slope = None if lipschitz is None else float(lipschitz)
        return Interpolant(points, values, method, slope, float(low), float(high))

    def __call__(self, queries: Any) -> Floats:
        """The function at each row. A row with NaN gives NaN."""
        queries = as_floats("queries", queries)
        k = self.points.shape[1]
        if queries.ndim == 1 and k == 1:
            queries = queries[:, None]
        if queries.ndim != 2 or queries.shape[1] != k:
            raise ValueError(f"queries must have shape (rows, {k}), like the points; got {queries.shape}.")
        result = np.empty(len(queries))
        for start in range(0, len(queries), _BATCH):
            batch = queries[start : start + _BATCH]
            result[start : start + _BATCH] = np.where(np.isnan(batch).any(axis=1), np.nan, self._at(batch))
        return result

    def _at(self, queries: Floats) -> Floats:
        if self.method != "midpoint":
            return self.envelope(queries, 1)
        columns = np.ascontiguousarray(self.points.T)
        queries = np.clip(queries, columns.min(axis=1), columns.max(axis=1))
        return self.envelope(queries, 1) / 2 + self.envelope(queries, -1) / 2

    def envelope(self, queries: Floats, side: int) -> Floats:
        """The lowest monotone function through the points, or for `side` −1 its mirror image, the highest."""
        floor = self.low if side == 1 else -self.high
        points, values, queries = side * self.points, side * self.values, side * queries
        if self.lipschitz is None:
            return side * lower_envelope(points, values, queries, np.inf, floor)
        # Distances are squared in units of the values, so those are first brought near 1.
        unit = power_of_two(max(abs(self.low), abs(self.high)))
        slope = self.lipschitz / unit
        return side * unit * lower_envelope(points, values / unit, queries, slope, floor / unit)


def interpolate(
    points: Any,
    values: Any,
    queries: Any,
    method: str = "midpoint",
    lipschitz: float | None = None,
    bounds: tuple[float | None, float | None] | None = None,
) -> Floats:
    """Evaluate a monotone function that passes through isotonic values.

    Parameters
    ----------
    points : array of shape (n,) or (n, k)
    values : array of shape (n,)
        As `isotonic_regression` returns them, for the same `lipschitz` and `bounds`.
    queries : array of shape (m,) or (m, k)
        A row with NaN gives NaN.
    method : {"midpoint", "step", "lipschitz"}
        "step" is the function of the paper's Algorithm 2, `max{Fᵢ : zᵢ ≤ z}`, and "lipschitz" is its
        Algorithm 5, `maxᵢ Fᵢ − L·‖(zᵢ − z)⁺‖`. Both are the lowest function possible, and so biased low.
        "midpoint" lies halfway between the lowest and the highest, and holds its edge value outside the
        points' range.
    lipschitz : float, optional
        L, the limit on the slope. "lipschitz" needs it and "midpoint" may have it.
    bounds : (low, high), optional
        The function's range; by default, that of the values. The paper's is (0, b).

    Returns
    -------
    array of shape (m,)

    Examples
    --------
    >>> interpolate([0, 1], [0, 2], [-1, 0.5, 1])
    array([0., 1., 2.])
    """
    check_choice("method", method, METHODS)
    check_positive("lipschitz", lipschitz, also=[None])
    if method == "lipschitz" and lipschitz is None:
        raise ValueError('method="lipschitz" needs the limit on the slope: pass lipschitz=L.')
    if method == "step" and lipschitz is not None:
        raise ValueError(
            f'method="step" cannot keep to lipschitz={lipschitz}. Use "lipschitz" or "midpoint".'
        )
    limits = as_bounds(bounds)
    points = as_matrix("points", points)
    values = as_vector("values", values, len(points))
    if values.min() < limits[0] or values.max() > limits[1]:
        raise ValueError(f"values run from {values.min()} to {values.max()}, outside bounds={bounds!r}.")

    function = Interpolant.through(points, values, lipschitz, method, limits, prune=False)
    excess = function.envelope(points, 1) - values
    if excess.max() > 1e-6 * (values.max() - values.min()) + 1e-12 * np.abs(values).max():
        kind = "monotone function" if lipschitz is None else f"monotone function of slope at most {lipschitz}"
        raise ValueError(
            f"No {kind} passes through these values: row {excess.argmax()} is too low by "
            f"{excess.max():.3g}. Fit them with isotonic_regression first."
        )
    return function(queries)
