"""Each row's prediction without it, at fixed terms and variances."""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision, columns_of
from dmmi.additive.joint.mode import Mode, Point
from dmmi.additive.joint.passes import Placed, linearise, row_hessians
from dmmi.additive.rows.observed import Observed
from dmmi.terms import Axes

_MOST_LEVERAGE = 0.95  # a single Newton step says nothing of a row that decides its own fit


def leave_one_out(mode: Mode, rows: Observed) -> Floats:
    """(outputs, rows): one Newton step away from each row, which is exact for squared error."""
    estimate = mode.point.estimate
    places = Axes(mode.joint.axes).places(rows.X)
    fitted = linearise(Placed(rows, places), estimate.loss, mode.point.design.tables(estimate.coef))
    weight = rows.weight / np.maximum(rows.repeats, 1)
    outputs = len(fitted.eta)
    covariance = (
        _link_covariance(mode.point, mode.precision, places, (weight * fitted.curvature).T)
        * weight[:, None, None]
    )
    leverage = covariance @ row_hessians(fitted).T
    excess = np.maximum(np.einsum("nii->n", leverage) / _MOST_LEVERAGE, 1)[:, None, None]
    change = np.linalg.solve(
        np.eye(outputs) - leverage / excess, covariance / excess @ fitted.gradient.T[:, :, None]
    )
    return fitted.eta + change[:, :, 0].T


def _link_covariance(point: Point, precision: Precision, places: Floats, weight: Floats) -> Floats:
    """(rows, outputs, outputs), over the dispersion. `weight` is the working weight, (rows, outputs)."""
    design = point.design
    curvature = precision.curvature
    columns = columns_of(design, curvature.joint)
    outputs = len(curvature.diagonal)
    factor = precision.factor.reshape(outputs, len(columns), -1)

    def of_exact_functions(tile: slice) -> Floats:
        spread = columns.at(places, tile).T @ factor
        of_levels = np.zeros(1)
        if precision.levels is not None:  # there is then one output
            levels = design.levels_of(curvature.absorbed).at(places[:, tile])
            spread -= levels @ precision.regression @ precision.factor
            of_levels = precision.levels.variances_of(levels)
        return np.einsum("inj,knj->nik", spread, spread) + of_levels[:, None, None]

    calls = [(of_exact_functions, tile) for tile in columns.tiles(places.shape[1])]
    covariance = np.concatenate(point.rows.runtime.local.run(calls))
    alone = curvature.distinct / (curvature.diagonal + precision.prior)
    diagonal = (slice(None), np.arange(outputs), np.arange(outputs))
    # The other functions overlap the joint ones and each other, so their leverages do not simply add up.
    rest = design.squared().tables(alone * ~curvature.is_exact).total(places).T
    covariance[diagonal] += rest * np.maximum(1 - weight * covariance[diagonal], 0) / (1 + weight * rest)
    return covariance
