"""Each row's prediction without it, at fixed terms and variances."""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision, columns_of
from dmmi.additive.joint.mode import Mode
from dmmi.additive.joint.passes import Columns, Design, Linearised, Placed, linearise
from dmmi.additive.rows.observed import Observed, by_output, by_row
from dmmi.terms import Axes

_MOST_LEVERAGE = 0.95  # a single Newton step says nothing of a row that decides its own fit
_TILE_CELLS = 1 << 20
_LEAST_TILE_ROWS = 32
_BLOCK_COLUMNS = 192


def leave_one_out(mode: Mode, rows: Observed) -> Floats:
    """(outputs, rows): one Newton step away from each row, which is exact for squared error."""
    estimate = mode.point.estimate
    design = mode.point.design
    precision = mode.precision
    curvature = precision.curvature
    outputs = len(estimate.intercept)
    axes = Axes(mode.joint.axes)
    tables = design.tables(estimate.coef)
    columns = columns_of(design, curvature.joint)
    alone = curvature.distinct / (curvature.diagonal + precision.prior)
    of_others = design.squared().tables(alone * ~curvature.is_exact)
    factor = precision.factor.reshape(outputs, len(columns), -1)

    def of_tile(tile: Observed) -> Floats:
        places = axes.places(tile.X)
        fitted = linearise(Placed(tile, places), estimate.loss, tables)
        weight = tile.weight / np.maximum(tile.repeats, 1)
        covariance = _exact_covariance(design, precision, columns, factor, places)
        # The other functions overlap the joint ones and each other, so their leverages do not simply add up.
        rest = of_others.total(places).T
        working = (weight * fitted.curvature).T
        variances = np.einsum("nii->ni", covariance)
        variances += rest * np.maximum(1 - working * variances, 0) / (1 + working * rest)
        covariance *= weight[:, None, None]
        return fitted.eta + _step(fitted, covariance)

    step = max(_LEAST_TILE_ROWS, _TILE_CELLS // (outputs * len(precision.factor)))
    calls = [(of_tile, rows.take(slice(first, first + step))) for first in range(0, len(rows.y), step)]
    return np.hstack(mode.point.rows.runtime.local.run(calls))


def _exact_covariance(
    design: Design, precision: Precision, columns: Columns, factor: Floats, places: Floats
) -> Floats:
    """(rows, outputs, outputs): of the joint and absorbed functions' sum, over the dispersion.

    `factor` is the precision's, as (outputs, columns, all outputs' columns).
    """
    values = columns.at(places, slice(None)).T
    spread = np.empty((len(factor), len(values), factor.shape[2]))
    for first in range(0, factor.shape[2], _BLOCK_COLUMNS):  # the factor is zero below its diagonal
        last = first + _BLOCK_COLUMNS
        np.matmul(values[:, :last], factor[:, :last, first:last], out=spread[:, :, first:last])
    of_levels = np.zeros(1)
    if precision.levels is not None:  # there is then one output
        levels = design.levels_of(precision.curvature.absorbed).at(places)
        spread -= levels @ precision.regression @ precision.factor
        of_levels = precision.levels.variances_of(levels)
    spread = spread.swapaxes(0, 1)
    return spread @ spread.mT + of_levels[:, None, None]


def _step(fitted: Linearised, covariance: Floats) -> Floats:
    """(outputs, rows), given each row's covariance times its weight."""
    outputs = len(fitted.eta)
    # Each row of a covariance is a change of the outputs, so no row's Hessian need be formed.
    curvature, eta = (by_row(values.repeat(outputs, axis=1)) for values in (fitted.curvature, fitted.eta))
    leverage = fitted.loss.curvature_times(curvature, eta, by_row(covariance.reshape(-1, outputs).T))
    leverage = leverage.reshape(covariance.shape)
    excess = np.maximum(np.einsum("nii->n", leverage) / _MOST_LEVERAGE, 1)[:, None, None]
    pull = covariance @ fitted.gradient.T[:, :, None]
    return by_output(np.linalg.solve(excess * np.eye(outputs) - leverage, pull)[:, :, 0])
