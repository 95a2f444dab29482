"""Learning a rising link from the sum of the terms to the prediction, as in a single-index model.

The link is a cubic spline whose slopes are the exponentials of its parameters, so it always rises. Their
prior is a smooth random walk around the straight line, with a variance that the evidence chooses. The terms
follow each step by their regression on it: alone, the link could hardly move from where they have settled.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint, Point
from dmmi.additive.joint.passes import Linearised, hessian_sums, sum_rows
from dmmi.additive.joint.variances import retune
from dmmi.additive.rows.observed import Observed
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss, Spline, SplineLinked, weighted_quantiles
from dmmi.terms import Layout

_SIZE = 14  # of the spline
_TAIL = 0.002  # the share of rows past each end of the knots, where the link is straight
_VARIANCES = np.exp(np.arange(-12.0, 3.0, 0.5))  # of the log slope, over a standard deviation of the sum
_LARGEST_MOVE = 1.5  # of a log slope in one step
_FLATTEST = 7.0  # the most by which a log slope lies under the largest
_HALVINGS = 5
_SETTLED = 0.002  # of the deviance


@dataclass(frozen=True)
class _Bend:
    """A link, and the directions in which it may change. They have a prior variance of 1 each."""

    loss: SplineLinked
    logs: Floats
    """Of the slopes between the spline's coefficients."""
    directions: Floats
    """(slopes, directions)."""
    position: Floats
    """Along the directions, from the straight line."""
    means: Floats
    pull: Floats
    """Of the link's derivatives by its log slopes, and the sample's weights in such a mean."""

    def changes(self, eta: Floats) -> Floats:
        """(directions, rows): the move of the sum that each direction is as good as."""
        derivatives = _by_log_slope(self.loss.spline, eta) - self.means[:, None]
        return self.directions.T @ derivatives / self.loss.unlinked_slopes(eta)


def with_link(joint: Joint, estimate: Estimate, sample: Observed, n_steps: int) -> Point | None:
    """The mode over the link and the terms, or None if the evidence is for a straight link."""
    point = joint.at(estimate)
    for step in range(n_steps + 1):
        precision = joint.precision(point)
        point = joint.with_dispersion(joint.mode(point, precision, 1.0)[0], precision)
        estimate, precision = retune(point.estimate, precision)
        if step == n_steps:
            break
        eta = np.hstack(point.rows.map(_eta))
        if len(np.unique(_inside(eta, sample).astype(np.float32))) < 4:  # any link can fit so few sums
            return None
        loss = sample.refitted(estimate.loss, eta[None], float(precision.dof.sum()), sample.repeats.sum())
        bend = _bend_of(loss, eta, sample)
        start = joint.at(replace(estimate, loss=bend.loss))
        point = _stepped(joint, start, precision, bend, eta)
        assert isinstance(point.estimate.loss, SplineLinked)
        if point.estimate.loss.evidence < TUNING.clear_evidence:
            return None
        if start.deviance - point.deviance < _SETTLED * point.deviance:
            return point
    return joint.at(estimate)


def _eta(chunk: Linearised) -> Floats:
    return chunk.eta[0]


def _inside(eta: Floats, sample: Observed) -> Floats:
    return eta.clip(*weighted_quantiles(eta, sample.repeats, np.array([_TAIL, 1 - _TAIL])))


def _bend_of(loss: Loss, eta: Floats, sample: Observed) -> _Bend:
    """The present link, on knots that suit the present sums."""
    inside = _inside(eta, sample)
    spline = Spline.flat(inside[:, None], sample.repeats, _SIZE, margin=0.0, pull=0.5)
    sites = spline.sites[0]
    middles = (sites[1:] + sites[:-1]) / 2
    grid = np.interp(np.linspace(0, _SIZE - 3, 10 * _SIZE), range(_SIZE - 2), spline.knots[0, 3:-3])
    spline = spline.through(spline.knots[0], grid, loss.unlinked_values(grid))
    logs = np.log(np.diff(spline.coefficients) / np.diff(sites))
    linked = SplineLinked(loss.unlinked, spline)
    slopes = linked.unlinked_slopes(eta)
    pull = sample.weight * linked.derivatives(sample.y, eta)[1] / slopes

    places = middles / np.sqrt(np.cov(inside, aweights=sample.repeats, ddof=0))
    gaps = np.diff(places)
    rises = np.diff(np.eye(len(places)), axis=0) / gaps[:, None]
    bends = np.diff(rises, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None]
    roughness, shapes = np.linalg.eigh(rises.T * gaps @ rises + bends.T @ bends)
    root, shapes = np.sqrt(roughness[1:]), shapes[:, 1:]
    # A common factor of the slopes would only rescale the terms. It is set so that they need not move.
    derivatives = _by_log_slope(spline, eta)
    means = np.average(derivatives, axis=1, weights=pull)
    stretches = (derivatives - means[:, None]) @ (pull * eta)
    directions = (shapes - stretches @ shapes / stretches.sum()) / root
    return _Bend(linked, logs, directions, root * (logs @ shapes), means, pull)


def _linked(like: SplineLinked, logs: Floats, eta: Floats, values: Floats, weight: Floats) -> SplineLinked:
    """With these log slopes, and at the height at which it has the mean of these values."""
    slopes = np.exp(np.maximum(logs, logs.max() - _FLATTEST))
    coefficients = np.r_[0.0, np.cumsum(slopes * np.diff(like.spline.sites[0]))]
    spline = replace(like.spline, coefficients=coefficients, edge_slopes=slopes[None, [0, -1]])
    height = np.average(values - spline(eta[:, None]), weights=weight)
    return replace(like, spline=replace(spline, coefficients=coefficients + height))


def _by_log_slope(spline: Spline, eta: Floats) -> Floats:
    """(slopes, rows): the link's derivatives, with its lowest coefficient held."""
    _, _, positions, basis = spline.expand(eta[:, None])
    functions = np.zeros((len(spline.coefficients), len(eta)))
    functions[positions.T, np.arange(len(eta))] = basis.T
    derivatives = np.cumsum(functions[:0:-1], axis=0)[::-1] * np.diff(spline.coefficients)[:, None]
    assert spline.edge_slopes is not None
    derivatives[0] += spline.edge_slopes[0, 0] * np.minimum(eta - spline.knots[0, 0], 0.0)
    derivatives[-1] += spline.edge_slopes[0, 1] * np.maximum(eta - spline.knots[0, -1], 0.0)
    return derivatives


def _sums(chunk: Linearised, bend: _Bend, layout: Layout) -> tuple[Floats, ...]:
    """The changes' Gram matrix, their scores with their scatter, and their weighted sums on the cells."""
    changes = bend.changes(chunk.eta[0])
    scores = changes * chunk.residual
    weighted = changes * chunk.weight
    scatter = scores / chunk.rows.repeats @ scores.T
    return weighted @ changes.T, scores.sum(axis=1), scatter, sum_rows(layout, chunk.places, weighted)


def _stepped(joint: Joint, point: Point, precision: Precision, bend: _Bend, eta: Floats) -> Point:
    """One step of Gauss and Newton, as far as the objective falls."""
    estimate, design = point.estimate, point.design
    gram, score, scatter, cells = point.rows.sum(_sums, bend, design.layout)
    cross = design.project(cells)
    follow = np.vstack([precision.solve(row[None]) for row in cross])
    products = [design.project(point.rows.sum(hessian_sums, design.tables(row[None]))) for row in follow]
    shared = follow @ cross.T
    left = gram - shared - shared.T + (np.vstack(products) + estimate.precisions * follow) @ follow.T
    score = score - follow @ point.descent[0]

    # Uneven noise and dependent rows scatter the scores more than the dispersion says.
    noise = max(estimate.dispersion, np.trace(scatter) / np.trace(gram)) * estimate.discount
    strength, vectors = np.linalg.eigh(left / noise)
    strength = strength.clip(0)
    pulled = (score / noise) @ vectors + strength * (bend.position @ vectors)
    informed = np.outer(_VARIANCES, strength)
    evidence = np.sum(pulled**2 * _VARIANCES[:, None] / (1 + informed) - np.log1p(informed), axis=1) / 2
    best = int(evidence.argmax())
    variance = _VARIANCES[best]
    change = vectors @ (pulled * variance / (1 + informed[best])) - bend.position
    change /= max(np.abs(bend.directions @ change).max() / _LARGEST_MOVE, 1.0)

    dof = float(np.sum(informed[best] / (1 + informed[best])))
    information = np.sum(bend.pull / bend.loss.unlinked_slopes(eta)) * estimate.dispersion / noise
    doubt = float(np.sqrt((dof + 2) / information))  # its height and its slope are fitted too
    loss = replace(bend.loss, dof=dof, evidence=float(evidence[best]), doubt=doubt)
    values = loss.unlinked_values(eta)
    before = point.objective + noise / variance * bend.position @ bend.position
    for halving in range(_HALVINGS):
        move = change / 2**halving
        moved = _linked(loss, bend.logs + bend.directions @ move, eta, values, bend.pull)
        trial = joint.at(replace(estimate, loss=moved).with_coef(estimate.coef - move @ follow))
        if trial.objective + noise / variance * np.sum((bend.position + move) ** 2) < before:
            return trial
    return replace(point, estimate=replace(estimate, loss=loss))
