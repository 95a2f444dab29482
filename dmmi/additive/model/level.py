"""The last touch to a model's level: from within a group to a new group, and to the observed total."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from dmmi._types import Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Point
from dmmi.additive.joint.passes import Linearised
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.rows.observed import Observed, Units
from dmmi.terms import TermSum

_SIMULATED_CELLS = 200_000


def group_variance(estimate: Estimate, settings: Settings) -> float:
    return estimate.dispersion * sum(
        c.ratio * c.discount for c in estimate.components if c.features == settings.random
    )


def over_new_groups(
    estimate: Estimate, settings: Settings, rows: Observed, eta: Floats
) -> tuple[float, float]:
    """What to add to a prediction within a group, and then divide it by, to average over new groups."""
    loss, variance = estimate.loss, group_variance(estimate, settings)
    if loss.link == "logit":  # the approximation of Zeger, Liang and Albert (1988)
        return 0.0, float(np.sqrt(1 + 0.346 * variance))
    if loss.link == "softmax":
        return 0.0, class_attenuation(eta.T, rows.weight, variance)
    if loss.link == "log" or not loss.predicts_mean:
        return float(loss.start(rows.y, rows.weight, eta[0] + rows.offset)[0]), 1.0
    return 0.0, 1.0


def class_attenuation(scores: Floats, weight: Floats, variance: float) -> float:
    """The divisor of (rows, classes) scores that best gives their mean probabilities over new groups.

    It falls as more classes compete for a row, and has no closed form, so groups are simulated.
    """
    if variance == 0 or not np.ptp(scores, axis=1).any():
        return 1.0
    # Evenly by weight, in an order that is not the table's.
    order, count = np.argsort(scores[:, 0]), _SIMULATED_CELLS // scores.shape[1]
    total = np.cumsum(weight[order])
    scores = scores[order[total.searchsorted((np.arange(count) + 0.5) / count * total[-1])]]
    intercepts = np.random.default_rng(0).normal(0.0, np.sqrt(variance), scores.shape)
    # Taking off the same groups' shares at equal scores removes noise that would drown weak scores.
    shares = np.mean(
        [softmax(scores + own, axis=1) - softmax(own, axis=1) for own in (intercepts, -intercepts)], axis=0
    )
    shares += 1 / scores.shape[1]

    def log_loss(divisor: float) -> float:
        return -float(np.vdot(shares, log_softmax(scores / divisor, axis=1)))

    return float(minimize_scalar(log_loss, bounds=(1.0, 1 + np.sqrt(2 * variance)), method="bounded").x)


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
