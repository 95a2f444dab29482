import numpy as np
import pytest

from dmmi import AdditiveClassifier
from dmmi.runtime import _local


def test_classes_and_features_that_would_fill_the_memory_are_refused_until_terms_are_listed(monkeypatch):
    monkeypatch.setattr(_local, "local_memory", lambda: 10_000_000)
    X = np.random.default_rng(0).normal(size=(400, 60))
    y = np.digitize(X[:, 0] + X[:, 1], [-1.5, -0.5, 0.5, 1.5])
    with pytest.raises(ValueError, match=r"5 classes with 60 features .* half of this machine's memory"):
        AdditiveClassifier().fit(X, y)
    assert AdditiveClassifier(terms=[0]).fit(X, y).terms_ == [(0,)]
