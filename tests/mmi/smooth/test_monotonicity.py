import warnings
from dataclasses import replace
from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from dmmi import MMIRegressor
from dmmi.mmi._smooth import search

SIGNS = np.array([1, -1, 1, -1])
VARIANTS = {
    "one index": {"n_indices": 1},
    "two indices": {},
    "three indices": {"n_indices": 3},
    "straight": {"calibrate": False},
    "learned signs": {"directions": "auto"},
    "isotonic": {"link": "isotonic"},
    "lipschitz": {"link": "lipschitz", "lipschitz": 1.0},
    "stopped early": {"max_iter": 1},
}


def humped(n):
    """Noisy, with missing values, and not monotone: the constraints have work to do."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = X[:, 0] - 0.7 * X[:, 0] ** 2 - X[:, 1] + np.sin(3 * X[:, 1]) + X[:, 2] * (0.7 - X[:, 3]) - X[:, 3]
    X[rng.random(n) < 0.15, 2] = np.nan
    return X, y + 0.5 * rng.normal(size=n)


@cache
def fitted(variant):
    parameters = {"n_indices": 2, "calibrate": True, "directions": SIGNS} | VARIANTS[variant]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return MMIRegressor(**parameters).fit(*humped(300))


def assert_monotone(model, seed, reach, stride):
    rng = np.random.default_rng(seed)
    X = reach * rng.normal(size=(1000, 4))
    X[rng.random(1000) < 0.3, 2] = np.nan
    moved = X + stride * model.directions_ * rng.exponential(size=X.shape) * (rng.random(X.shape) < 0.4)
    rise = model.predict(moved) - model.predict(X)
    assert np.isfinite(rise).all()
    assert rise.min() >= -1e-12
    return rise


@pytest.mark.parametrize("variant", VARIANTS)
@given(
    seed=st.integers(0, 1000),
    reach=st.sampled_from([0.5, 1, 3, 1e12]),
    stride=st.sampled_from([1e-9, 1e-2, 1, 1e12]),
)
def test_no_move_in_the_directions_lowers_a_prediction(variant, seed, reach, stride):
    assert_monotone(fitted(variant), seed, reach, stride)


@pytest.mark.parametrize("variant", VARIANTS)
def test_those_models_are_not_flat(variant):
    model = fitted(variant)
    assert model.directions_.tolist() == SIGNS.tolist()
    assert model.selected_features_ == [0, 1, 2, 3]
    assert assert_monotone(model, 0, 1, 1).mean() > 0.3


@pytest.mark.parametrize("k", [1, 2])
def test_rounding_never_moves_a_prediction_over_a_step_of_the_isotonic_link(k):
    """Training rows lie exactly on the steps, and with discrete features so do new rows."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (151, 7)) / 10
    y = X.sum(axis=1) + X[:, 0] * X[:, 1] + 0.03 * rng.normal(size=151)
    model = MMIRegressor(k, directions="increasing", calibrate=True, link="isotonic").fit(X, y)
    together = model.predict(X)
    assert together.tolist() == [model.predict(row[None])[0] for row in X]
    assert (model.predict(np.nextafter(X, -1)) <= together).all()
    assert (model.predict(np.nextafter(X, 1)) >= together).all()


def test_the_lipschitz_link_keeps_to_its_slope():
    a, b = np.random.default_rng(0).normal(size=(2, 2000, 2))
    link = fitted("lipschitz").link_
    assert 0.7 < (np.abs(link(a) - link(b)) / np.linalg.norm(a - b, axis=1)).max() <= 1 + 1e-9


@pytest.mark.parametrize("link", ["spline", "isotonic"])
def test_chunked_rows_past_the_size_of_the_search(link, monkeypatch):
    monkeypatch.setattr(search, "TUNING", replace(search.TUNING, search_rows=300))
    X, y = humped(1500)
    model = MMIRegressor(2, directions=SIGNS, calibrate=True, link=link)
    whole = model.fit(X, y).predict(X)
    with dask.config.set({"dmmi.chunk-rows": 400}):
        model.fit(da.from_array(X, chunks=(64, 2)), da.from_array(y, chunks=50))
    np.testing.assert_allclose(model.predict(X), whole, atol=1e-5)
    assert assert_monotone(model, 0, 2, 0.5).mean() > 0.1
