"""The screening of pairs, on a balanced design, where its diagonal Gram matrix is the true one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from dmmi.additive.prior.catalogue import product_basis
from dmmi.additive.prior.kernels import ROUGH
from dmmi.additive.search.screening import _INFORMATION, Probes, screening_scores, screening_sums
from dmmi.terms import Axis
from tests.additive.tables import without_gaps

SIZES, WIDTH, DISPERSION = (5, 4, 3), 2, 0.5


@pytest.mark.parametrize("one_set", [False, True])
def test_a_pairs_score_is_its_dense_evidence_at_the_best_variance(one_set):
    places = np.indices(SIZES).reshape(3, -1).astype(float)
    n_rows, bases = places.shape[1], []
    for feature, size in enumerate(SIZES):
        marginal = without_gaps(Axis(feature, np.arange(float(size))), np.full(size, n_rows / size))
        bases.append(product_basis([marginal], [marginal.factors(ROUGH)], WIDTH, "rough"))
    y = (places[0] - 2) * (places[1] - 1.5) / 2 + np.random.default_rng(0).normal(size=n_rows)
    partners = Probes(bases, [[0], [1], [2]], WIDTH)
    leaders = partners if one_set else Probes(bases[:1], [[0]], WIDTH)
    weight = np.full((1, n_rows), 2.0)
    sums = screening_sums(leaders, partners, places, weight * y, weight, slice(None))
    scores = screening_scores(leaders, partners, sums, DISPERSION)

    def kernel(feature):
        functions = bases[feature].at([places[feature]])
        return functions.T * bases[feature].variances @ functions

    def log_density(prior):
        return multivariate_normal.logpdf(y, cov=DISPERSION / 2 * (np.eye(n_rows) + prior))

    for partner in (1, 2):
        product = kernel(0) * kernel(partner)
        product /= np.linalg.eigvalsh(product).max()
        expected = max(log_density(information * product) for information in _INFORMATION) - log_density(0)
        assert_allclose(scores[0, partner], expected, rtol=1e-4)
