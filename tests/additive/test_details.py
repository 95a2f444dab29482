"""Steps, bends and lone values, against the dense evidence and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import multivariate_normal

from dmmi.additive.prior.details import choose_details, possible_details, sharpest_step
from dmmi.additive.prior.kernels import SILKY
from dmmi.terms import Axis
from tests.additive.tables import without_gaps


def test_a_step_has_five_rows_on_each_side():
    marginal = without_gaps(Axis(0, np.arange(8.0)), [2, 2, 1, 30, 30, 3, 2, 2])
    details = possible_details(marginal, on_knots=True)
    assert details.steps.tolist() == [2, 3, 4]


@pytest.mark.parametrize("seed", range(4))
def test_no_one_details_variance_could_raise_the_dense_evidence(seed):
    rng, n_knots, copies, noise = np.random.default_rng(seed), 12, 6, 0.04
    marginal = without_gaps(Axis(0, np.arange(float(n_knots))), np.full(n_knots, copies))
    x = np.repeat(np.arange(n_knots), copies)
    y = np.sin(x / 4) + 1.5 * (x > 3) - (x > 4) + (x == 9) + np.sqrt(noise) * rng.normal(size=len(x))
    design = np.eye(marginal.axis.size)[x]
    design, y = design - design.mean(axis=0), y - y.mean()
    details, factors = possible_details(marginal, on_knots=True), marginal.factors(SILKY)
    smooth = factors.values * np.sqrt(factors.variances)[:, None]
    gram = design.T @ design
    ratios = choose_details(
        details, smooth, gram, details.strengths(gram), design.T @ y, np.full(len(details.charges), noise)
    )

    def charged_evidence(ratios):
        prior = smooth.T @ smooth + details.functions.T * ratios @ details.functions
        covariance = noise * (design @ prior @ design.T + np.eye(len(y)))
        return multivariate_normal.logpdf(y, cov=covariance) - details.charges @ (ratios > 0)

    assert np.count_nonzero(ratios) >= 2
    changed = [np.where(unit, new, ratios) for unit in np.eye(len(ratios)) for new in (0, 1, 5, 20, 80)]
    assert max(map(charged_evidence, changed)) < charged_evidence(ratios) + 0.05


@pytest.mark.parametrize("seed", range(4))
def test_the_sharpest_step_is_the_split_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    x, weight, residual = rng.integers(15, size=60), rng.uniform(0.2, 3, 60), rng.normal(2, 1, 60)

    def squares(edge):
        sides = (x <= edge, x > edge)
        return sum(
            weight[side].sum() * np.cov(residual[side], aweights=weight[side], ddof=0) for side in sides
        )

    values = np.unique(x)
    best = np.argmin([squares(edge) for edge in values[:-1]])
    assert_array_equal(sharpest_step(x, weight, weight * residual), values[best : best + 2])
