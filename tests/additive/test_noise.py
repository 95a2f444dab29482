"""The sandwich covariance, the minor terms' evidence and a score's scatter, against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmmi.additive.joint.minor import _evidence, _Likelihood
from dmmi.additive.prior.catalogue import Prior
from dmmi.additive.prior.kernels import ROUGH
from dmmi.additive.search.gram import CellGram, scatter_moments
from dmmi.additive.search.spectrum import Spectrum
from dmmi.terms import Axes, Layout
from tests.additive.test_exact import (
    AXES,
    N_ROWS,
    WEIGHT,
    Fit,
    Process,
    X,
    Y,
    basis_of,
    covariance,
    kernel,
    nothing_is_truncated,  # noqa: F401
)


@pytest.mark.parametrize("indicators", [False, True])
def test_the_sandwich_is_the_dense_one(indicators):
    fit = Fit(indicators=indicators)
    design, precision = fit.point.design, fit.precision
    noise = np.exp(3 * X[:, 0] - 1)
    noisy = fit.point.rows.lazily(
        lambda chunk: replace(chunk, rows=replace(chunk.rows, weight=WEIGHT * noise))
    )
    factor, variances = precision.sandwich(precision.curvature.on(noisy, design))

    Z = design.tables(np.eye(len(precision.prior))).total(Axes(fit.joint.axes).places(X))
    bread = np.linalg.inv(Z * WEIGHT @ Z.T + np.diag(precision.prior))
    expected = bread @ (Z * (WEIGHT * noise) @ Z.T + np.diag(precision.prior)) @ bread
    joint = precision.curvature.joint
    assert_allclose(factor @ factor.T, expected[np.ix_(joint, joint)], atol=1e-7)
    assert_allclose(variances[0], expected.diagonal(), rtol=1e-6)


@pytest.mark.parametrize("ratio", [0.01, 0.3, 5.0])
def test_the_evidence_of_a_shared_variance_is_the_gaussian_processs(ratio):
    fit = Fit()
    estimate = fit.point.estimate
    shared = np.zeros(len(estimate.precisions))
    for component, span in estimate.terms[1:3]:
        shared[span] = component.basis.variances
    strength, squares = _Likelihood(estimate, fit.precision, shared > 0).spectrum(shared)
    others = covariance(X, X, [(0,), (0, 1)])
    pooled = others + ratio * (kernel((1,), X, X) + kernel((2,), X, X))
    expected = Process(pooled).log_evidence - Process(others).log_evidence
    assert_allclose(_evidence(ratio * strength, squares), expected, atol=1e-5)


@pytest.mark.parametrize("term", [(0,), (0, 1)])
def test_a_terms_scores_have_the_scatter_of_its_rows(term):
    basis = basis_of(term)
    layout = Layout([term], [axis.size for axis in AXES])
    places = Axes(AXES).places(X)
    cells = CellGram(np.array([layout.moments(0, places, WEIGHT)]))
    residual = WEIGHT * (Y - np.average(Y, weights=WEIGHT))
    nothing = np.zeros((1, layout.starts[-1]))
    scatter = scatter_moments(layout, nothing, places, residual[None], WEIGHT[None], np.ones(N_ROWS))
    spectrum = Spectrum(Prior(basis, ROUGH), cells)
    sums = layout.sum_rows(places, residual)[None]
    ((_, z, found),) = spectrum.scores(1e12, sums, CellGram(scatter - cells.moments))

    # Hotelling's statistic is the same in any basis.
    Z = basis.at([places[j] for j in term])
    scores = (Z - np.average(Z, axis=1, weights=WEIGHT)[:, None]) * residual
    expected = np.sum(scores.T @ np.linalg.lstsq(scores.T, np.ones(N_ROWS))[0])
    assert z @ np.linalg.solve(found, z) == pytest.approx(expected, rel=1e-3)
