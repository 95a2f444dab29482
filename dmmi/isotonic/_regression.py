"""Isotonic regression: merging of ties, and the choice of algorithm."""

from typing import Any

import numpy as np

from dmmi._parameters import check_positive
from dmmi._types import Floats, Ints
from dmmi.isotonic import _lipschitz, _min_cut
from dmmi.isotonic._inputs import UNBOUNDED, Bounds, as_bounds, as_matrix, as_vector, as_weights, power_of_two
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._staircase import fit_plane


def isotonic_regression(
    points: Any,
    y: Any,
    sample_weight: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    lipschitz: float | None = None,
) -> Floats:
    """The closest values to y that never fall as any coordinate of the points rises.

    Minimises `Σ wᵢ·(yᵢ − Fᵢ)²` exactly, subject to `Fᵢ ≤ Fⱼ` wherever `zᵢ ≤ zⱼ` in every coordinate.
    Equal points get equal values.

    Parameters
    ----------
    points : array of shape (n,) or (n, k)
        Any number of them in one or two dimensions. At most 50,000 distinct ones in more, and 20,000 with
        `lipschitz`.
    y : array of shape (n,)
    sample_weight : array of shape (n,), optional
        Nonnegative. A row of weight zero has no influence, and its value is interpolated from the others.
    bounds : (low, high), optional
        Limits on the fitted values. Either may be None.
    lipschitz : float, optional
        L in the further constraints `Fᵢ − Fⱼ ≤ L·‖(zᵢ − zⱼ)⁺‖`, which hold exactly when a monotone function
        with slope at most L passes through the values.

    Returns
    -------
    array of shape (n,)
        The fitted values. `dmmi.isotonic.interpolate` extends them to other points.

    Examples
    --------
    >>> isotonic_regression([1, 2, 2, 2, 3], [0, 3, 3, 6, 0])
    array([0., 3., 3., 3., 3.])
    """
    check_positive("lipschitz", lipschitz, also=[None])
    limits = as_bounds(bounds)
    points = as_matrix("points", points)
    y, weight = as_vector("y", y, len(points)), as_weights(sample_weight, len(points))

    used = weight > 0
    fitted = np.empty(len(y))
    fitted[used] = fit_isotonic(points[used], y[used], weight[used], limits, lipschitz)
    if not used.all():
        fitted[~used] = Interpolant.through(points[used], fitted[used], lipschitz)(points[~used])
    return fitted


def max_points(n_dimensions: int, lipschitz: bool = False) -> int:
    """The size of sample on which an estimator fits an isotonic link: a few seconds' work at most."""
    if lipschitz:
        return 4_000
    return 200_000 if n_dimensions <= 2 else 15_000


def fit_isotonic(
    points: Floats, y: Floats, weight: Floats, bounds: Bounds | None = None, lipschitz: float | None = None
) -> Floats:
    """`isotonic_regression` without its checks, for finite (n, k) points and positive weights."""
    bounds = bounds or UNBOUNDED
    unit = power_of_two(np.abs(y).max())
    y, weight = y / unit, np.maximum(weight / power_of_two(weight.max()), 1e-150)
    points, group = _distinct(points)
    mass = _totals(group, weight)
    mean = _totals(group, y) if len(points) == len(y) else _totals(group, weight * y) / mass
    points = _ordering_columns(points) if lipschitz is None else points

    if len(points) == 1:
        fitted = mean
    elif lipschitz is not None:
        _check_size(len(points), _lipschitz.MAX_POINTS, "with lipschitz")
        limits = (bounds[0] / unit, bounds[1] / unit)
        fitted = _lipschitz.fit_lipschitz(points, mean, mass, limits, lipschitz / unit)
    elif points.shape[1] == 1:
        from scipy.optimize import isotonic_regression as fit_line

        fitted = fit_line(mean, weights=mass).x
    elif points.shape[1] == 2:
        fitted = fit_plane(points, mean, mass)
    else:
        _check_size(len(points), _min_cut.MAX_POINTS, "in three or more dimensions")
        fitted = _min_cut.fit_space(points, mean, mass)
    fitted = fitted[group] * unit
    # Without a Lipschitz limit, the bounded fit is the free one clipped.
    return fitted if bounds == UNBOUNDED else np.clip(fitted, *bounds)


def _totals(group: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(group, values), dtype=np.float64)


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    """The distinct points in lexicographic order, and each row's place among them."""
    order = np.argsort(points[:, 0])
    leading = points[order, 0]
    group = np.empty(len(points), np.int64)
    if (leading[1:] != leading[:-1]).all():  # the usual case, and several times quicker
        group[order] = np.arange(len(points))
        return points.take(order, axis=0), group
    order = np.lexsort(points.T[::-1])
    points = points.take(order, axis=0)
    is_new = np.append(True, (points[1:] != points[:-1]).any(axis=1))
    group[order] = np.cumsum(is_new) - 1
    return points[is_new], group


def _ordering_columns(points: Floats) -> Floats:
    """Sorted points without the later columns that never fall, since the rows' order implies those."""
    if points.shape[1] <= 2:
        return points
    return points[:, np.append(True, (points[1:, 1:] < points[:-1, 1:]).any(axis=0))]


def _check_size(n_points: int, limit: int, case: str) -> None:
    if n_points > limit:
        raise ValueError(
            f"Isotonic regression {case} takes at most {limit:,} distinct points; got {n_points:,}. "
            "Use a sample of the rows, or round the points to merge them."
        )
