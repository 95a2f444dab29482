"""From the posterior mode to a model in the user's units, with centred terms, strongest first."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import rq

from dmmi._types import Floats, Ints
from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.mode import Joint, Point
from dmmi.additive.joint.passes import Placed, Tables, sum_rows
from dmmi.additive.model.fitted import AdditiveModel, TermNotes
from dmmi.additive.model.level import group_variance
from dmmi.additive.model.posterior import Posterior, TermPosterior
from dmmi.additive.monotone.guarantee import repaired
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.terms import Term, TermSum, share_among_features

# A curve goes on with its mean slope over this share of the rows at that end.
_EDGE_SHARE = 0.1
_NEGLIGIBLE_VARIANCE = 1e-3
_FLAT = 1e-4  # of a standard error


def _moments(chunk: Placed, tables: Tables) -> tuple[Floats, Floats]:
    """The rows' weight on the cells, and each term's weighted sum of squares for each output."""
    weight, layout = chunk.rows.weight, tables.layout
    squares = np.zeros((len(tables.values), len(layout)))
    for first in range(0, len(weight), 16_384):
        places, own = (
            np.ascontiguousarray(chunk.places[:, first : first + 16_384]),
            weight[first : first + 16_384],
        )
        squares += [layout.each(places, values) ** 2 @ own for values in tables.values]
    return sum_rows(layout, chunk.places, weight[None]), squares


@dataclass(frozen=True)
class _Shown:
    """A term that the model shows, and where the training rows lie on it."""

    component: Component
    span: slice
    evidence: float
    share: Floats
    """Of the weight, on each cell."""
    mean: Floats
    """For each output."""
    spread: float

    @property
    def thinned(self) -> set[int]:
        """Its features whose rare levels share the unseen slot."""
        axes = enumerate(self.component.basis.axes)
        return {axis.feature for side, axis in axes if self.share.take(axis.unseen, side).any()}

    @property
    def is_centred(self) -> bool:
        """The unseen slot stays zero, so centring would change the fit of any rows that are there."""
        return not self.thinned


def _shown_terms(joint: Joint, point: Point, evidence: list[float], settings: Settings) -> list[_Shown]:
    """Strongest first, without the groups' intercepts, and without terms that a constraint has flattened."""
    estimate, design, shown = point.estimate, point.design, []
    sums, squares = joint.rows.sum(_moments, design.tables(estimate.coef))
    total = sums[0, 0]
    for n, (component, cells) in enumerate(zip(estimate.components, design.cells(sums), strict=True)):
        mean = component.values @ cells[0] / total
        spread = float(np.sqrt(np.maximum(squares[:, n] / total - mean**2, 0).mean()))
        is_flat = spread <= _FLAT * np.sqrt(estimate.dispersion / total) and not component.is_kept
        if not (is_flat or settings.is_hidden(component.features)):
            share = cells[0].reshape(design.layout.shapes[n]) / total
            shown.append(_Shown(component, estimate.spans[n], evidence[n], share, mean, spread))
    return sorted(shown, key=lambda term: -np.float32(term.spread))


def assemble(
    joint: Joint, point: Point, precision: Precision, evidence: list[float], settings: Settings
) -> AdditiveModel:
    """Any groups' intercepts are left out, and `levelled` makes up for them afterwards."""
    estimate, units, shown = point.estimate, joint.units, _shown_terms(joint, point, evidence, settings)
    sums = []
    for output, intercept in enumerate(estimate.intercept):
        terms = []
        for term in shown:
            mean = term.mean[output] * term.is_centred
            intercept += mean
            values = units.scale * (term.component.values[output] - mean)
            terms.append(_term(term.component, values, _edge_weights(term.component, term.share, settings)))
        sums.append(
            TermSum(float(units.centre + units.scale * intercept), tuple(repaired(terms, settings.monotone)))
        )
    importances = units.scale * np.array([term.spread for term in shown])
    features, dofs = [term.component.features for term in shown], [precision.dof[term.span] for term in shown]
    scale = float(units.scale * np.sqrt(estimate.dispersion))
    return AdditiveModel(
        loss=estimate.loss.rescaled(units.scale),
        sums=tuple(sums),
        term_importances=importances,
        feature_importances=share_among_features(features, importances, [True] * len(settings.monotone)),
        notes=tuple(
            TermNotes(_shape(term.component, dof), float(dof.sum()), term.evidence)
            for term, dof in zip(shown, dofs, strict=True)
        ),
        masses=tuple(_mass(term, final) for term, final in zip(shown, sums[0].terms, strict=True)),
        posterior=_posterior(shown, precision, estimate, scale, settings),
        monotone=settings.monotone,
        dispersion=scale * scale / units.weight_factor,
        score=None,
        thinned=tuple(sorted({feature for term in shown for feature in term.thinned})),
        group_sd=float(units.scale * np.sqrt(group_variance(estimate, settings))),
    )


def _mass(term: _Shown, final: Term) -> Floats:
    """The term's shares on its final axes, to which a monotone repair may have added knots."""
    slots = [
        np.append(after.knots.searchsorted(before.knots), [after.missing, after.unseen])
        for before, after in zip(term.component.basis.axes, final.axes, strict=True)
    ]
    mass: Any = np.zeros(final.values.shape, np.float32)
    mass[np.ix_(*slots)] = term.share
    return mass


def _posterior(
    shown: list[_Shown], precision: Precision, estimate: Estimate, scale: float, settings: Settings
) -> Posterior:
    widening = np.sqrt(max((component.discount for component in estimate.components), default=1.0))
    terms, joint_rows = [], [np.zeros(1, np.int64)]
    for term in shown:
        rows = np.arange(*precision.curvature.joint.searchsorted([term.span.start, term.span.stop]))
        edges, first = _edge_weights(term.component, term.share, settings), sum(map(len, joint_rows))
        own = _term_posterior(
            term.component, term.span, rows, first, precision, term.share * term.is_centred, edges
        )
        terms.append(replace(own, unseen_variance=term.spread**2 / estimate.dispersion))
        joint_rows.append(rows)
    return Posterior(
        tuple(terms),
        _packed(precision, joint_rows, terms, widening),
        len(precision.curvature.diagonal),
        scale,
    )


def _term(component: Component, values: Floats, edges: Floats | None) -> Term:
    axes = component.basis.axes
    table = values.reshape([axis.size for axis in axes])
    for side, axis in enumerate(axes):
        table.swapaxes(0, side)[axis.unseen] = 0.0
    if edges is None:
        return Term(axes, table)
    below, above = (table @ edges).tolist()
    return Term(axes, table, (below, above))


def _edge_weights(component: Component, share: Floats, settings: Settings) -> Floats | None:
    """(slots, 2): how the slopes past the edges follow from a curve's values. None if it holds its edges."""
    axis, *others = component.basis.axes
    goes_on = settings.extrapolate or settings.shapes[axis.feature] == "linear"
    if others or axis.discrete or axis.cycle or len(axis.knots) < 2 or not goes_on:
        return None
    last, below = axis.missing - 1, np.cumsum(share[: axis.missing])
    low, high = below.searchsorted(np.array([_EDGE_SHARE, 1 - _EDGE_SHARE]) * below[-1])
    weights = np.zeros((axis.size, 2))
    for end, (a, b) in enumerate([(0, np.clip(low, 1, last)), (np.clip(high, 0, last - 1), last)]):
        weights[[a, b], end] = np.array([-1, 1]) / (axis.knots[b] - axis.knots[a])
    return weights


def _shape(component: Component, dof: Floats) -> str:
    """A kept curve whose bend has been shrunk away is a line."""
    basis = component.basis
    is_line = basis.shape == "smooth" and basis.n_fixed and dof[basis.n_fixed :].sum() < 0.1
    return "linear" if is_line else basis.shape


def _term_posterior(
    component: Component,
    span: slice,
    rows: Ints,
    first: int,
    precision: Precision,
    share: Floats,
    edges: Floats | None,
) -> TermPosterior:
    """`rows` are the term's among the joint functions, and start at `first` in the stored factor."""
    basis, variances = component.basis, precision.variances[:, span]
    widening = float(np.sqrt(component.discount))
    if isinstance(basis, Indicators):
        return TermPosterior(basis, rows, variances.astype(np.float32), np.empty(0), None, widening)
    joint = precision.curvature.joint[rows] - span.start
    rest = np.setdiff1d(np.arange(len(basis)), joint)
    total = variances.sum(axis=0)
    rest = rest[np.argsort(total[rest], kind="stable")]
    rest = np.sort(rest[np.cumsum(total[rest]) > _NEGLIGIBLE_VARIANCE * total.sum()])
    basis = basis.take(np.concatenate([joint, rest]))
    slopes = None if edges is None else basis.factors[0][basis.index[0]] @ edges
    means = basis.project(share.reshape(1, -1))[0]
    return TermPosterior(
        _compact(basis), first + np.arange(len(rows)), variances[:, rest], means, slopes, widening
    )


def _compact(basis: Basis) -> Basis:
    """Single precision is ample for a standard error, and halves a saved model."""
    factors: Any = tuple(own.astype(np.float32) for own in basis.factors)
    return replace(
        basis,
        factors=factors,
        index=basis.index.astype(np.int16),
        variances=basis.variances.astype(np.float32),
    )


def _packed(
    precision: Precision, joint_rows: list[Ints], terms: list[TermPosterior], widening: float
) -> Floats:
    """The covariance's factor for the shown terms in their order, with the centred terms' intercept.

    Dependent rows multiply the intercept's standard error by `widening`.
    """
    outputs = len(precision.curvature.diagonal)
    factor = precision.factor.reshape(outputs, len(precision.curvature.joint), -1)[
        :, np.concatenate(joint_rows)
    ]
    for term in terms:
        factor[:, 0] += term.means[: len(term.joint)] @ factor[:, term.joint]
    factor[:, 0] *= widening
    factor = factor.reshape(-1, factor.shape[-1])
    upper = rq(factor, mode="r", check_finite=False)[:, -len(factor) :]
    return upper[np.triu_indices(len(upper))].astype(np.float32)
