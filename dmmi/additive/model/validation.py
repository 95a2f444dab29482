"""Predictions for rows that the fit did not see. The terms and their variances stay as they are."""

from dataclasses import replace

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision, columns_of
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint, Mode, Point
from dmmi.additive.joint.passes import Placed, linearise
from dmmi.additive.model.fitted import Score
from dmmi.additive.model.level import over_new_groups
from dmmi.additive.rows.observed import Observed, Units, by_output, by_row
from dmmi.additive.rows.problem import Problem
from dmmi.data.table import HeldOut
from dmmi.runtime import Rows, Runtime
from dmmi.terms import Axes

_MOST_LEVERAGE = 0.95
_FOLD_ROWS = 100_000
# Leaving a row out costs the square of the joint functions' number.
_LEFT_OUT_ROWS, _LEFT_OUT_WORK = (2000, 50_000), 2e9


def validate(mode: Mode, problem: Problem) -> tuple[Score | None, HeldOut | None]:
    """The out-of-sample score, and the predictions behind it, for a bounded part of the rows."""
    units = problem.units
    settings = problem.settings
    chunk = problem.chunk
    estimate = mode.point.estimate
    has_folds = bool(len(chunk.test) or settings.groupings)
    most = (
        _FOLD_ROWS
        if has_folds
        else int(np.clip(_LEFT_OUT_WORK / mode.precision.factor.size, *_LEFT_OUT_ROWS))
    )
    if len(chunk.y) > most:
        chunk = chunk.take(np.sort(np.random.default_rng(0).choice(len(chunk.y), most, replace=False)))
    rows = units.observe(chunk)
    if has_folds:
        method = "cross-validation" if len(chunk.test) else "held-out groups"
        folded = rows if len(chunk.test) else _with_group_folds(rows, settings)
        eta = _refit_folds(folded, units, estimate, settings, problem.table.rows.runtime.local)
    else:
        method = "leave-one-out"
        eta = leave_one_out(mode, rows)
    scored = ~np.isnan(eta[0])
    if scored.sum() < 2:
        return None, None
    held = chunk.take(scored)
    loss = units.restored(estimate.loss)
    constant = estimate.loss.start(rows.y, rows.weight, rows.offset)[:, None] + rows.offset
    links = [by_row(units.centre + units.scale * link[:, scored]) for link in (eta, constant)]
    with np.errstate(over="ignore"):
        error, constant_error = (
            float(np.average(loss.error(held.y, link), weights=held.weight)) for link in links
        )
    return Score(error, constant_error, method), HeldOut(held, loss.mean(links[0]))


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
    curvature, eta = by_row(fitted.curvature), by_row(fitted.eta)
    units = [by_row(np.broadcast_to(unit[:, None], fitted.eta.shape)) for unit in np.eye(outputs)]
    hessian = np.array([by_output(estimate.loss.curvature_times(curvature, eta, unit)) for unit in units]).T
    leverage = covariance @ hessian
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

    def of_joint_functions(tile: slice) -> Floats:
        spread = precision.regressed(columns.at(places, tile), design, places[:, tile]).T @ factor
        return np.einsum("inj,knj->nik", spread, spread)

    calls = [(of_joint_functions, tile) for tile in columns.tiles(places.shape[1])]
    covariance = np.concatenate(point.rows.runtime.local.run(calls))
    alone = curvature.distinct / (curvature.diagonal + precision.prior)
    diagonal = (slice(None), np.arange(outputs), np.arange(outputs))
    alone[:, curvature.joint] = 0.0
    is_absorbed = np.isin(np.arange(alone.shape[1]), curvature.absorbed)
    if is_absorbed.any():
        covariance[diagonal] += design.tables(alone * is_absorbed).total(places).T
    # The other functions overlap the joint ones and each other, so their leverages do not simply add up.
    rest = design.squared().tables(alone * ~is_absorbed).total(places).T
    covariance[diagonal] += rest * np.maximum(1 - weight * covariance[diagonal], 0) / (1 + weight * rest)
    return covariance


def _refit_folds(
    rows: Observed, units: Units, estimate: Estimate, settings: Settings, runtime: Runtime
) -> Floats:
    """(outputs, rows): each row's prediction, for a new group, by the last fold that holds it out, or NaN."""
    eta = np.full((len(estimate.intercept), len(rows.y)), np.nan)
    folds = list(zip(rows.train.T, rows.test.T, strict=True))
    calls = [(_refit, rows, train, test, units, estimate, settings) for train, test in folds]
    for (_, test), predicted in zip(folds, runtime.run(calls), strict=True):
        eta[:, test] = predicted
    return eta


def _refit(
    rows: Observed, train: Bools, test: Bools, units: Units, estimate: Estimate, settings: Settings
) -> Floats:
    if not train.any() or not test.any():
        return np.full((len(estimate.intercept), test.sum()), np.nan)
    joint = Joint(Rows.of(rows.take(train)), int(train.sum()), units, estimate)
    point = joint.at(estimate)
    point, _ = joint.mode(point, joint.precision(point), tolerance=0.5)
    coef = point.estimate.coef.copy()
    for component, span in estimate.terms:
        coef[:, span] *= not settings.is_hidden(component.features)
    eta = point.design.tables(coef).total(Axes(joint.axes).places(rows.X))
    if any(settings.is_hidden(component.features) for component in estimate.components):
        shift, attenuation = over_new_groups(estimate, rows.take(train), eta[:, train])
        eta = (eta + shift) / attenuation
    return (eta + rows.offset)[:, test]


def _with_group_folds(rows: Observed, settings: Settings, count: int = 5) -> Observed:
    """Where no splitter was given, the groups are dealt out in the order of their labels."""
    test = np.unique(rows.X[:, settings.groupings[0]], return_inverse=True)[1][:, None] % count == np.arange(
        count
    )
    return replace(rows, train=~test, test=test)
