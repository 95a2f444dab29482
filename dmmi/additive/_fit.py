"""The additive fit, from a table to a model. `docs/additive-method.md` follows the same steps."""

from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint
from dmmi.additive.joint.selection import Evidence, select_jointly
from dmmi.additive.model.assembly import assemble
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.model.level import levelled
from dmmi.additive.model.validation import validate
from dmmi.additive.monotone.mode import constrain
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.prior.catalogue import Catalogue
from dmmi.additive.rows.groups import with_groups
from dmmi.additive.rows.observed import Observed, Units, in_chunks
from dmmi.additive.rows.packing import observed_rows
from dmmi.additive.rows.sample import search_sample
from dmmi.additive.search.all_rows import search_all_rows
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.steps import search
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Feature, HeldOut, Table
from dmmi.runtime import Rows


def fit_additive(table: Table, settings: Settings) -> tuple[AdditiveModel, HeldOut | None]:
    runtime, chunk = table.rows.runtime, search_sample(table)
    features, settings = with_groups(table, chunk, settings)
    units, loss = Units.of(table, chunk, settings.loss, len(features) > len(table.features))
    sample, settings = units.observe(chunk), replace(settings, loss=loss)
    rows = in_chunks(sample, runtime.local) if len(chunk.y) == table.n_rows else observed_rows(table, units)

    choose = partial(_choose_terms, table, features, settings, units, sample, rows)
    estimate = table.remember("additive-terms", settings, choose)

    with runtime.progress("Fitting the terms jointly") as bar:
        joint = Joint(rows, table.n_rows, units, estimate, bar)
        point, precision = select_jointly(joint, estimate, settings)
        is_cheap = table.n_rows * len(precision.prior) < TUNING.exact_work
        tolerance = 1e-9 if is_cheap else TUNING.tolerance
        point, converged = joint.mode(point, precision, tolerance)
        if is_cheap and not loss.is_quadratic:
            precision = Precision(joint.curvature(point), point.estimate.precisions)
        point = joint.with_dispersion(point, precision)
        evidence = Evidence(joint, point.estimate, precision).of_all()
        if settings.monotone.any():
            point, precision, converged = constrain(joint, point, precision, settings.monotone, tolerance)
            # What a direction keeps the model from fitting is noise to it, and weakens all evidence.
            free, point = point.estimate.dispersion, joint.with_dispersion(point, precision)
            evidence = [own * min(1.0, free / point.estimate.dispersion) for own in evidence]
        model = levelled(
            assemble(joint, point, precision, evidence, settings), point, settings, units, sample
        )
    score, held_out = validate(joint, point, precision, settings, chunk, runtime.local)
    model = replace(model, score=score, converged=converged)
    return replace(model, dispersion=model.dispersion / table.weight_scale), held_out


def _choose_terms(
    table: Table,
    features: tuple[Feature, ...],
    settings: Settings,
    units: Units,
    sample: Observed,
    rows: Rows[Observed],
) -> Estimate:
    # A sample may lack some values of a number that is fitted as levels.
    numbers = [
        j for j, feature in enumerate(features) if settings.shapes[j] == "levels" and not feature.has_levels
    ]
    levels = {j: rows.reduce(_distinct_values, _union, j) for j in numbers}
    is_tall, n_rows = len(sample.y) < table.n_rows, table.effective_rows if units.counts else table.n_rows
    axes = SampleAxes(sample, features, settings, n_rows, levels, rows if is_tall else None)
    fit, catalogue = Backfit(axes, units, settings, table.rows.runtime.local), Catalogue(axes, settings)
    banned = search(fit, catalogue)
    return search_all_rows(fit, catalogue, banned, table, rows) if is_tall else fit.estimate


def _distinct_values(rows: Observed, position: int) -> Floats:
    return np.unique(rows.X[~np.isnan(rows.X[:, position]), position])


def _union(*values: Floats) -> Floats:
    return np.unique(np.concatenate(values))
