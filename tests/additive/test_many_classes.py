import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from dmmi import AdditiveClassifier


@pytest.mark.slow
def test_the_rows_in_the_tails_do_not_derail_a_fit_of_many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 2))
    scores = np.sin(2 * X) @ rng.normal(0, np.sqrt(2.5), size=(2, 20))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    model = AdditiveClassifier(order=1, n_jobs=1).fit(X, y)
    # A right fit is off by about its degrees of freedom, some 700, over twice the rows.
    assert entropy(softmax(scores, axis=1), model.predict_proba(X), axis=1).mean() < 0.005
