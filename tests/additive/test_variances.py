"""The update of the terms' variances, against the dense Gaussian process."""

import numpy as np
from numpy.testing import assert_allclose

from dmmi.additive.joint.variances import retune
from tests.additive.test_exact import Fit, Process, X, kernel, nothing_is_truncated  # noqa: F401


def test_new_variances_raise_the_evidence_and_come_with_their_own_mode():
    def prior(estimate):
        return sum(term.ratio * kernel(term.features, X, X) for term in estimate.components)

    fit = Fit()
    before, (after, _) = fit.point.estimate, retune(fit.point.estimate, fit.precision)
    process = Process(prior(after))
    assert process.log_evidence > Process(prior(before)).log_evidence + 0.1
    fit.point = fit.joint.at(after)
    assert_allclose(
        fit.model.predict(X), process.posterior(prior(after), np.diag(prior(after)))[0], atol=1e-6
    )
