"""The additive fit, from a table to a model."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._assembly import assemble
from dmmi.additive._axes import SampleAxes
from dmmi.additive._backfit import Backfit
from dmmi.additive._constraints import constrain, opposed_features
from dmmi.additive._curvature import Precision
from dmmi.additive._dependence import with_groups
from dmmi.additive._estimate import Estimate
from dmmi.additive._held_out import leave_one_out, over_new_groups, refit_folds, with_group_folds
from dmmi.additive._joint import Joint, Point
from dmmi.additive._model import AdditiveModel, Score
from dmmi.additive._priors import Priors
from dmmi.additive._rows import Observed, Units, by_row, in_chunks
from dmmi.additive._search import finish, search
from dmmi.additive._tall import AllRows
from dmmi.additive._selection import Evidence, select_jointly
from dmmi.additive._settings import Settings
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Chunk, HeldOut, Table
from dmmi.runtime import Rows, Runtime
from dmmi.terms import TermSum


def fit_additive(table: Table, settings: Settings) -> tuple[AdditiveModel, HeldOut | None]:
    runtime = table.rows.runtime
    chunk = table.sample(min(TUNING.sample_rows, max(2000, TUNING.sample_cells // len(table.features))))
    features, settings = with_groups(table, chunk, settings)
    units, loss = Units.of(table, chunk, settings.loss, len(features) > len(table.features))
    sample = units.observe(chunk)
    fit = Backfit(
        SampleAxes(sample, features, settings, table.effective_rows), units, loss, settings, runtime
    )
    priors = Priors(fit.axes, settings)
    search(fit, priors)
    if len(sample.y) == table.n_rows:
        rows, blocks = in_chunks(sample, runtime), fit
    else:
        rows, blocks = table.rows.derive(units.observe), AllRows(fit)
    joint, point, precision = finish(blocks, priors, rows, table.n_rows, units)
    del fit, blocks
    estimate = point.estimate
    if settings.max_terms is not None:
        point, precision = select_jointly(joint, estimate, settings)
        estimate = point.estimate
    is_cheap = table.n_rows * len(precision.prior) < 3e6
    point, converged = joint.mode(point, precision, 1e-9 if is_cheap else 0.1)
    if is_cheap and not estimate.loss.is_quadratic:
        precision = Precision(joint.curvature(point), estimate.precisions)
    point = joint.with_dispersion(point, precision)
    weigh = Evidence(point.estimate, precision).of
    evidence = [np.nan if component.is_kept else weigh(n) for n, component in enumerate(estimate.components)]
    opposed = opposed_features(point, precision, settings.monotone)
    if settings.monotone.any():
        point, precision, converged = constrain(joint, point, precision, settings.monotone)
    model = assemble(joint, point, precision, evidence, settings)
    model = _levelled(model, point.estimate, settings, sample, rows, units)
    score, held_out = _validate(joint, point, precision, settings, chunk, sample, runtime)
    return replace(model, score=score, converged=converged, opposed=opposed), held_out


def _totals(rows: Observed, model: AdditiveModel) -> Floats:
    return np.array(
        [rows.weight @ rows.y, rows.weight @ model.loss.mean(model.predict_link(rows.X) + rows.offset)]
    )


def _levelled(
    model: AdditiveModel,
    estimate: Estimate,
    settings: Settings,
    sample: Observed,
    rows: Rows[Observed],
    units: Units,
) -> AdditiveModel:
    """The model for new groups. Under a log link, its total over the training rows is the observed one."""
    shift, attenuation = 0.0, 1.0
    if model.loss.link == "log":
        observed, predicted = rows.sum(_totals, model)
        shift = float(np.log(observed / predicted))
    elif settings.random and settings.is_hidden(settings.random):
        eta = np.array([total.total(sample.X) - units.centre for total in model.sums]) / units.scale
        shift, attenuation = over_new_groups(estimate, settings, sample, eta)
    sums = tuple(_scaled(total, units.scale * shift, 1 / attenuation) for total in model.sums)
    return replace(
        model, sums=sums, within_group=attenuation, term_importances=model.term_importances / attenuation
    )


def _scaled(total: TermSum, shift: float, factor: float) -> TermSum:
    terms = []
    for term in total.terms:
        slopes = term.edge_slopes and (factor * term.edge_slopes[0], factor * term.edge_slopes[1])
        terms.append(replace(term, values=factor * term.values, edge_slopes=slopes))
    return TermSum(factor * (total.intercept + shift), tuple(terms))


def _validate(
    joint: Joint,
    point: Point,
    precision: Precision,
    settings: Settings,
    chunk: Chunk,
    sample: Observed,
    runtime: Runtime,
) -> tuple[Score | None, HeldOut | None]:
    units, loss = joint.units, point.estimate.loss
    most = int(np.clip(2e9 / precision.factor.size, 2000, 50_000))
    has_folds = bool(sample.test.shape[1] or settings.random)
    taken = np.arange(len(sample.y))
    if has_folds:
        most = 100_000
    if len(taken) > most:
        taken = np.sort(np.random.default_rng(0).choice(len(taken), most, replace=False))
    rows = sample.take(taken)
    if has_folds:
        method = "cross-validation" if rows.test.shape[1] else "held-out groups"
        rows = rows if rows.test.shape[1] else with_group_folds(rows, settings)
        eta = refit_folds(rows, units, point.estimate, settings, runtime)
    else:
        method, eta = "leave-one-out", leave_one_out(joint, point, precision, rows)
    scored = ~np.isnan(eta[0])
    if scored.sum() < 2:
        return None, None
    held, rows, loss = chunk.take(taken[scored]), rows.take(scored), loss.rescaled(units.scale)
    constant = estimate_constant(point.estimate, sample)[:, None] + rows.offset
    links = [by_row(units.centre + units.scale * own) for own in (eta[:, scored], constant)]
    with np.errstate(over="ignore"):
        errors = [float(np.average(loss.error(held.y, link), weights=held.weight)) for link in links]
    return Score(*errors, method), HeldOut(held, loss.mean(links[0]))


def estimate_constant(estimate: Estimate, sample: Observed) -> Floats:
    return estimate.loss.start(sample.y, sample.weight, sample.offset)
