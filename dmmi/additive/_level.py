"""The last touch to a model's level: from within a group to a new group, and to the observed total."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._estimate import Estimate
from dmmi.additive._joint import Point
from dmmi.additive._model import AdditiveModel
from dmmi.additive._passes import Linearised
from dmmi.additive._rows import Observed, Units
from dmmi.additive._settings import Settings
from dmmi.terms import TermSum


def group_variance(estimate: Estimate, settings: Settings) -> float:
    return estimate.dispersion * sum(
        c.ratio * c.discount for c in estimate.components if c.features == settings.random
    )


def over_new_groups(
    estimate: Estimate, settings: Settings, rows: Observed, eta: Floats
) -> tuple[float, float]:
    """What to add to a prediction within a group, and then divide it by, to average over new groups."""
    loss, outputs = estimate.loss, len(eta)
    if loss.link in ("logit", "softmax"):  # the approximation of Zeger, Liang and Albert (1988)
        variance = group_variance(estimate, settings) * (1 if outputs == 1 else 2 - 2 / outputs)
        return 0.0, float(np.sqrt(1 + 0.346 * variance))
    if loss.link == "log" or not loss.predicts_mean:
        return float(loss.start(rows.y, rows.weight, eta[0] + rows.offset)[0]), 1.0
    return 0.0, 1.0


def levelled(
    model: AdditiveModel, point: Point, settings: Settings, units: Units, sample: Observed
) -> AdditiveModel:
    """The model for new groups. Under a log link, its total over the training rows is the observed one."""
    shift, attenuation = 0.0, 1.0
    if model.loss.link == "log":
        observed, predicted = point.rows.sum(_totals, model.sums[0])
        shift = float(np.log(observed / predicted))
    elif settings.random and settings.is_hidden(settings.random):
        eta = np.array([total.total(sample.X) - units.centre for total in model.sums]) / units.scale
        shift, attenuation = over_new_groups(point.estimate, settings, sample, eta)
    sums = tuple(_scaled(total, units.scale * shift, 1 / attenuation) for total in model.sums)
    return replace(
        model, sums=sums, within_group=attenuation, term_importances=model.term_importances / attenuation
    )


def _totals(chunk: Linearised, total: TermSum) -> Floats:
    rows = chunk.rows
    return np.array([rows.y, chunk.loss.mean(total.total(rows.X) + rows.offset)]) @ rows.weight


def _scaled(total: TermSum, shift: float, factor: float) -> TermSum:
    terms = []
    for term in total.terms:
        slopes = term.edge_slopes and (factor * term.edge_slopes[0], factor * term.edge_slopes[1])
        terms.append(replace(term, values=factor * term.values, edge_slopes=slopes))
    return TermSum(factor * (total.intercept + shift), tuple(terms))
