"""The evidence, the mode, standard errors and leave-one-out against a dense Gaussian process.

Variances are fixed and no kernel is truncated. The oracle works with covariances between rows, and the
fit with precisions between coefficients, so they share only the kernels on the knots.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from dmmi.additive._settings import Settings
from dmmi.additive.joint import curvature as _curvature
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.evidence import Evidence
from dmmi.additive.joint.mode import Joint, Mode
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.model.assembly import assemble
from dmmi.additive.model.leave_one_out import leave_one_out
from dmmi.additive.model.noise import Covariance
from dmmi.additive.prior.basis import Indicators
from dmmi.additive.prior.catalogue import Prior, product_basis
from dmmi.additive.prior.kernels import LEVELS, LINEAR, ROUGH, ROUGHER, Marginal
from dmmi.additive.rows.observed import Observed, Units
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.spectrum import Spectrum
from dmmi.losses import Logistic, Poisson, Softmax, SquaredError
from dmmi.runtime import Rows
from dmmi.terms import Axis, Layout

N_ROWS, DISPERSION = 80, 0.3
AXES = (
    Axis(0, np.array([0, 0.1, 0.3, 0.45, 0.7, 0.8, 1])),
    Axis(1, np.array([0, 0.2, 0.5, 1])),
    Axis(2, np.arange(5.0), discrete=True),
)
KERNELS = (ROUGH, ROUGHER, LEVELS)
RATIOS = {(0,): 2.0, (1,): 0.5, (2,): 1.0, (0, 1): 0.7}

rng = np.random.default_rng(0)
X = np.column_stack([rng.random((N_ROWS, 2)), rng.integers(5, size=N_ROWS)])
X[:6, 1] = np.nan
TRUTH = np.sin(5 * X[:, 0]) * (1 + np.nan_to_num(X[:, 1])) + 0.5 * (X[:, 2] == 1)
Y, WEIGHT = TRUTH + 0.5 * rng.normal(size=N_ROWS), rng.uniform(0.5, 1.5, N_ROWS)
NEW = np.array([[0.0, 1.0, 0], [0.37, np.nan, 1], [0.9, 0.1, 4]])


@pytest.fixture(autouse=True)
def nothing_is_truncated(monkeypatch):
    monkeypatch.setattr(_curvature, "TUNING", replace(_curvature.TUNING, informed=0.0))


def interpolation(axis, x):
    """(rows, slots): hat functions, and an indicator of the missing value."""
    hats = np.column_stack([np.interp(x, axis.knots, unit) for unit in np.eye(len(axis.knots))])
    return np.column_stack([np.nan_to_num(hats), np.isnan(x), np.zeros(len(x))])


MARGINALS = [Marginal(axis, interpolation(axis, X[:, j]).sum(axis=0), j == 1) for j, axis in enumerate(AXES)]
FACTORS = [marginal.factors(kernel) for marginal, kernel in zip(MARGINALS, KERNELS, strict=True)]


def basis_of(term):
    return product_basis([MARGINALS[j] for j in term], [FACTORS[j] for j in term], 10_000, "rough")


def kernel(term, A, B):
    """A term's prior covariance between two sets of rows, at a variance of 1."""
    parts = []
    for j in term:
        on_slots = FACTORS[j].values.T * FACTORS[j].variances @ FACTORS[j].values
        parts.append(interpolation(AXES[j], A[:, j]) @ on_slots @ interpolation(AXES[j], B[:, j]).T)
    return reduce(np.multiply, parts)


def covariance(A, B, terms=RATIOS):
    return sum(RATIOS[term] * kernel(term, A, B) for term in terms)


class Process:
    """y is normal with this covariance, over the dispersion, around a constant that has a flat prior."""

    def __init__(self, prior, y=Y, weight=WEIGHT):
        self.y, self.total = y, prior + np.diag(1 / weight)
        self.inverse = np.linalg.inv(self.total)
        self.pull = self.inverse.sum(axis=0)
        self.projection = self.inverse - np.outer(self.pull, self.pull) / self.pull.sum()

    @property
    def log_evidence(self):
        logdet = np.linalg.slogdet(self.total)[1] + np.log(self.pull.sum())
        return -(self.y @ self.projection @ self.y / DISPERSION + logdet) / 2

    def posterior(self, across, prior_variance, constant=1.0):
        """The mean and standard deviation of values that hold `constant` times the intercept."""
        mean = across @ self.projection @ self.y + constant * (self.pull @ self.y) / self.pull.sum()
        variance = prior_variance - np.sum(across @ self.inverse * across, axis=1)
        variance += (constant - across @ self.pull) ** 2 / self.pull.sum()
        return mean, np.sqrt(DISPERSION * variance)


class Fit:
    """The joint finish, from zero."""

    def __init__(self, loss=None, y=Y, weight=WEIGHT, indicators=False):
        loss, no_folds = loss or SquaredError(), np.zeros((N_ROWS, 0), bool)
        self.rows = Observed(
            X,
            y,
            weight,
            np.ones(N_ROWS),
            np.zeros(N_ROWS),
            no_folds,
            no_folds,
            np.arange(N_ROWS),
            np.ones(N_ROWS),
        )
        bases = {term: basis_of(term) for term in RATIOS}
        if indicators:
            bases[2,] = Indicators((AXES[2],), np.ones(AXES[2].unseen))
        outputs = loss.n_outputs
        components = [Component(b, RATIOS[term], np.zeros((outputs, len(b)))) for term, b in bases.items()]
        estimate = Estimate(loss, np.zeros(outputs), tuple(components), DISPERSION)
        units = Units(0.0, 1.0, 1.0, False, None, False, ())
        self.joint = Joint(Rows.of(self.rows), N_ROWS, units, estimate)
        self.point = self.joint.at(estimate)
        for _ in range(2):
            self.point, converged = self.joint.mode(self.point, self.precision, 1e-14)
        assert converged

    @property
    def precision(self):
        return Precision(self.joint.curvature(self.point), self.point.estimate.precisions)

    @property
    def mode(self):
        return Mode(self.joint, self.point, self.precision, np.zeros(len(RATIOS)), 1e-14)

    @property
    def model(self):
        settings = Settings(self.point.estimate.loss, 2, ("auto",) * 3, (None,) * 3, np.zeros(3, int))
        return assemble(self.mode, Covariance(self.precision.factor, self.precision.variances), settings)

    def left_out(self):
        return leave_one_out(self.mode, self.rows)


def test_a_kernel_is_the_documented_sum_centred_and_scaled():
    knots, share = AXES[0].knots, MARGINALS[0].share

    def standardised(values):
        return (values - share @ values) / np.sqrt(np.cov(values, aweights=share, ddof=0))

    z, r = standardised(knots), standardised(np.cumsum(share) - share / 2)
    smoothed = MARGINALS[0].smooth_ranks
    assert np.all(np.diff(smoothed) > 0)
    assert_allclose(smoothed, standardised(smoothed), atol=1e-12)
    distance = np.sqrt(3) * np.abs(np.subtract.outer(z + smoothed, z + smoothed)) / 2 / 2
    line, smooth = (np.outer(z, z) + np.outer(smoothed, smoothed)) / 2, (1 + distance) * np.exp(-distance)
    centring = np.eye(len(knots)) - share
    expected = 0.1 * line + smooth + 0.5 * np.exp(-np.abs(np.subtract.outer(r, r)) / 1.5)
    expected = centring @ expected @ centring.T
    at_knots = knots[:, None]
    assert_allclose(kernel((0,), at_knots, at_knots), expected / (share @ expected.diagonal()), atol=1e-9)


@pytest.mark.parametrize(("term", "has_fixed_line"), [*((term, False) for term in RATIOS), ((0,), True)])
def test_one_terms_evidence_and_mode(term, has_fixed_line):
    basis, fixed = basis_of(term), np.zeros((N_ROWS, N_ROWS))
    if has_fixed_line:
        line = MARGINALS[0].factors(LINEAR).values
        basis = basis.with_fixed([line], 3.0)
        fixed = 3.0 * np.outer(*[interpolation(AXES[0], X[:, 0]) @ line[0]] * 2)
    layout = Layout([term], [axis.size for axis in AXES])
    places = np.array([axis.places(X[:, axis.feature]) for axis in AXES])
    spectrum = Spectrum(Prior(basis, ROUGH), CellGram(np.array([layout.moments(0, places, WEIGHT)]), ()))
    choice = spectrum.fit(layout.sum_rows(places, WEIGHT * Y)[None], DISPERSION, RatioPrior())

    def gain(ratio):
        return Process(fixed + ratio * kernel(term, X, X)).log_evidence - Process(0.0).log_evidence

    assert_allclose(choice.evidence, gain(choice.ratio), atol=1e-7)
    assert max(map(gain, np.logspace(-3, 3, 40))) < choice.evidence + 0.2
    prior = fixed + choice.ratio * kernel(term, X, X)
    process = Process(prior)
    fitted = layout.total(places, basis.values(choice.coef)[0])
    assert_allclose(fitted, prior @ process.projection @ Y, atol=1e-8)
    assert_allclose(choice.dof, np.trace(prior @ process.projection), atol=1e-8)


def test_the_joint_mode_and_its_band():
    model, rows = Fit().model, np.vstack([X, NEW])
    mean, se = Process(covariance(X, X)).posterior(covariance(rows, X), covariance(rows, rows).diagonal())
    assert_allclose(model.predict(rows), mean, atol=1e-7)
    margins = np.outer(se, [-1, 1]) * model.multiplier(0.95)
    assert_allclose(model.band(0.95, rows, None), mean[:, None] + margins, atol=1e-5)


@pytest.mark.parametrize("from_reference", [False, True])
@pytest.mark.parametrize("term", RATIOS)
def test_an_effect_and_its_standard_error(term, from_reference):
    model, rows = Fit().model, np.vstack([NEW, X])
    # Each new row, less the last training row or the mean over all of them.
    base = np.eye(N_ROWS)[-1] if from_reference else WEIGHT / WEIGHT.sum()
    contrasts = np.column_stack([np.eye(len(NEW)), -np.tile(base, (len(NEW), 1))])
    prior = covariance(rows, rows, [term])
    expected = Process(covariance(X, X)).posterior(
        contrasts @ prior[:, len(NEW) :], np.diag(contrasts @ prior @ contrasts.T), constant=0.0
    )
    found = model.effect(model.terms.index(term), NEW[:, term], X[-1:, term] if from_reference else None)
    assert_allclose(found, expected, atol=1e-5)


def test_each_terms_joint_evidence_and_degrees_of_freedom():
    fit, whole = Fit(), Process(covariance(X, X))
    evidence, dof = Evidence(fit.point.estimate, fit.precision), fit.precision.dof
    for number, term in enumerate(RATIOS):
        without = Process(covariance(X, X, set(RATIOS) - {term}))
        assert_allclose(evidence.of(number), whole.log_evidence - without.log_evidence, atol=1e-6)
        trace = np.trace(covariance(X, X, [term]) @ whole.projection)
        assert_allclose(dof[fit.point.estimate.spans[number]].sum(), trace, atol=1e-6)


def test_dropping_a_term_is_fitting_without_it():
    fit = Fit()
    evidence = Evidence(fit.point.estimate, fit.precision)
    evidence.drop([3])
    prior = covariance(X, X, [(0,), (1,), (2,)])
    mains, fewer = Process(prior), Process(covariance(X, X, [(1,), (2,)]))
    assert_allclose(evidence.of(0), mains.log_evidence - fewer.log_evidence, atol=1e-6)
    dropped = fit.point.estimate.with_coef(evidence.coef)
    fit.point = fit.joint.at(dropped)
    assert_allclose(fit.model.predict(X), mains.posterior(prior, prior.diagonal())[0], atol=1e-7)


def prior_with_independent_levels():
    return covariance(X, X, set(RATIOS) - {(2,)}) + RATIOS[2,] * np.equal.outer(X[:, 2], X[:, 2])


@pytest.mark.parametrize("indicators", [False, True])
def test_leave_one_out_is_a_refit_without_each_row(indicators):
    prior, refits = prior_with_independent_levels() if indicators else covariance(X, X), []
    for row, others in enumerate(~np.eye(N_ROWS, dtype=bool)):
        process = Process(prior[np.ix_(others, others)], Y[others], WEIGHT[others])
        refits.append(process.posterior(prior[[row]][:, others], prior[row, row])[0].item())
    assert_allclose(Fit(indicators=indicators).left_out()[0], refits, atol=1e-6)


def test_levels_without_a_matrix_have_the_same_mode_and_nearly_the_same_band():
    prior, model = prior_with_independent_levels(), Fit(indicators=True).model
    mean, se = Process(prior).posterior(prior, prior.diagonal())
    assert_allclose(model.predict(X), mean, atol=1e-7)
    assert np.all(np.ptp(model.band(0.95, X, None), axis=1) > 0.95 * 2 * 1.96 * se)


LIKELIHOODS = {
    "poisson": (Poisson(), rng.poisson(np.exp(TRUTH)), lambda y, eta: np.exp(eta[:, 0]) - y * eta[:, 0]),
    "logistic": (
        Logistic(),
        rng.random(N_ROWS) < expit(2 * TRUTH),
        lambda y, eta: np.logaddexp(0, eta[:, 0]) - y * eta[:, 0],
    ),
    "softmax": (
        Softmax(3),
        np.digitize(Y, [-0.5, 0.7]),
        lambda y, eta: -log_softmax(eta, axis=1)[np.arange(N_ROWS), y],
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_mode_under_other_losses_is_a_general_optimisers(name):
    loss, y, negative_log_likelihood = LIKELIHOODS[name]
    variances, vectors = np.linalg.eigh(covariance(X, X))
    root = np.column_stack([np.ones(N_ROWS), (vectors * np.sqrt(np.abs(variances)))[:, variances > 1e-9]])

    def objective(flat):
        coef = flat.reshape(-1, loss.n_outputs)
        return WEIGHT @ negative_log_likelihood(y, root @ coef) + np.sum(coef[1:] ** 2) / 2

    best = minimize(objective, np.zeros(root.shape[1] * loss.n_outputs), method="L-BFGS-B", tol=1e-13)
    expected = loss.mean((root @ best.x.reshape(-1, loss.n_outputs)).squeeze())
    assert_allclose(Fit(loss, y.astype(float)).model.predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_leave_one_out_under_other_losses_is_near_a_refit(name):
    loss, y = LIKELIHOODS[name][0], LIKELIHOODS[name][1].astype(float)
    fit, rows = Fit(loss, y), np.arange(0, N_ROWS, 10)
    refits = np.array([Fit(loss, y, WEIGHT * (np.arange(N_ROWS) != i)).model.predict(X)[i] for i in rows])
    left_out, fitted = loss.mean(fit.left_out().T.squeeze())[rows], fit.model.predict(X)[rows]
    assert np.linalg.norm(left_out - refits) < 0.15 * np.linalg.norm(fitted - refits)


@pytest.mark.parametrize(("room", "n_rows", "count"), [((2, 2), 80, 5), ((8, 20), 80, 20), ((8, 20), 1e9, 8)])
def test_the_joint_functions_fill_their_room_and_leave_out_no_term(room, n_rows, count, monkeypatch):
    estimate = Fit().point.estimate
    monkeypatch.setattr(_curvature, "TUNING", replace(_curvature.TUNING, joint_functions=room))
    chosen = _curvature._joint_functions(estimate, np.ones((1, len(estimate.precisions))), n_rows, 0)
    assert len(chosen) == count
    assert {0, *(span.start for span in estimate.spans)} <= set(chosen)
