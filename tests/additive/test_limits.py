import dask
import dask.array as da
import numpy as np
import pytest

from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.runtime import _local


def test_classes_and_features_that_would_fill_the_memory_are_refused_until_terms_are_listed(monkeypatch):
    monkeypatch.setattr(_local, "local_memory", lambda: 10_000_000)
    X = np.random.default_rng(0).normal(size=(400, 60))
    y = np.digitize(X[:, 0] + X[:, 1], [-1.5, -0.5, 0.5, 1.5])
    with pytest.raises(ValueError, match=r"5 classes with 60 features .* half of this machine's memory"):
        AdditiveClassifier().fit(X, y)
    assert AdditiveClassifier(terms=[0]).fit(X, y).terms_ == [(0,)]


def test_the_memory_that_classes_need_grows_with_the_rows(monkeypatch):
    monkeypatch.setattr(_local, "local_memory", lambda: 1_000_000_000)
    X = np.random.default_rng(0).normal(size=(100_000, 1))
    with pytest.raises(ValueError, match=r"150 classes with 1 features and 100,000 rows need about 2\.0 GB"):
        AdditiveClassifier().fit(X, np.arange(len(X)) % 150)


def test_a_lazy_table_that_would_take_too_long_is_refused_before_it_is_read():
    def unreadable(block):
        raise AssertionError("read")

    X = da.zeros((10**11, 10), chunks=(10**9, 10)).map_blocks(unreadable, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=r"100,000,000,000 rows \(12,000 GB .* the limit is 2"):
        AdditiveRegressor().fit(X, X[:, 0])


def test_the_limit_on_hours_is_a_setting():
    X = np.random.default_rng(0).normal(size=(100, 2))
    with dask.config.set({"dmmi.max-hours": 1e-12}), pytest.raises(ValueError, match="the limit is 1e-12"):
        AdditiveRegressor().fit(X, X[:, 0])


def test_one_wild_offset_among_many_rows_is_refused():
    X, offset = np.random.default_rng(0).normal(size=(100_000, 1)), np.zeros(100_000)
    offset[5] = 200
    with pytest.raises(ValueError, match="The offset runs from 0 to 200"):
        AdditiveRegressor("poisson").fit(X, X[:, 0] > 0, offset=offset)
