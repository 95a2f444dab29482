"""Tall tables: the sketch of the Hessian, packed rows, and rare values."""

from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.model_selection import KFold

from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.additive.joint import mode as _joint
from dmmi.additive.rows.observed import Observed
from dmmi.additive.rows.packing import _pack, _unpack
from dmmi.additive.tuning import TUNING

N_ROWS = 60_000
SKETCHED = {"joint_work": 1.0, "sketch_rows": (6000, 30_000), "sketch_density": 100.0}


def table(seed=0):
    """One row in 2,000 has the level "rare"."""
    rng = np.random.default_rng(seed)
    level = np.where(np.arange(N_ROWS) % 2000 == 7, "rare", rng.choice(["a", "b"], N_ROWS))
    X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "z": rng.random(N_ROWS), "level": level})
    return X, np.sin(2 * X["x"]) + X["z"] + 1.5 * (level == "rare") + 0.3 * (level == "b"), rng


def sketched_fit(model, *data):
    """The fit, which must have drawn a sketch."""
    sketches, draw = [], _joint.sketch

    def watched(*arguments):
        sketches.append(draw(*arguments))
        return sketches[-1]

    with patch.dict(vars(TUNING), SKETCHED), patch.object(_joint, "sketch", watched):
        model.fit(*data)
    assert sum(len(chunk.rows.y) for chunk in sketches[-1].handles) < N_ROWS / 4
    return model


@pytest.mark.parametrize("monotone", [None, {"z": 1}])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_sketch_leaves_the_mode_and_the_bands_as_they_are(loss, monotone):
    X, link, rng = table()
    y = rng.poisson(np.exp(link)) if loss == "poisson" else link + rng.normal(size=N_ROWS)
    exact = AdditiveRegressor(loss, order=1, monotone=monotone).fit(X, y)
    model = sketched_fit(AdditiveRegressor(loss, order=1, monotone=monotone), X, y)
    assert model.terms_ == exact.terms_
    for feature in X:
        ours, theirs = model.effect(feature), exact.effect(feature)
        assert (abs(ours["value"] - theirs["value"]) < 0.3 * theirs["se"]).all()
        assert_allclose(ours["se"], theirs["se"], rtol=0.1)


def test_a_direction_that_the_sketch_misses_is_still_solved():
    """Two columns differ in ten rows, whose leverage in each column alone is ordinary."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 1)) + np.outer(np.arange(N_ROWS) % 6000 == 5, [0.0, 0.1])
    y = 30 * (X[:, 1] - X[:, 0]) + X[:, 0] + 0.1 * rng.normal(size=N_ROWS)
    model = AdditiveRegressor(order=1, keep=[0, 1], shapes={0: "linear", 1: "linear"})
    from_all_rows = model.fit(X, y).predict(X)
    assert_allclose(sketched_fit(model, X, y).predict(X), from_all_rows, atol=1e-4)
    assert np.mean((from_all_rows - X[:, 0])[5::6000]) == pytest.approx(3, abs=0.2)


def test_packed_rows_are_smaller_and_come_back_exactly():
    rng, no_folds = np.random.default_rng(0), np.zeros((1000, 0), bool)
    X = np.where(rng.random((1000, 4)) < 0.1, np.nan, rng.normal(size=(1000, 4)).astype(np.float32))
    y, weight, ones = rng.integers(0, 300, 1000).astype(float), 1e200 * rng.random(1000), np.ones(1000)
    rows = Observed(
        X.astype(float), y, weight, ones, 0 * ones, no_folds, no_folds, np.arange(1000) + 2**40, ones
    )
    packed = _pack(rows)
    for name, values in vars(_unpack(packed)).items():
        assert_array_equal(values, getattr(rows, name), strict=True)
    assert sum(values.nbytes for values in packed.arrays.values()) < 37 * 1000


def test_rows_that_cannot_be_kept_give_the_same_model():
    X, link, rng = table()
    y = rng.random(N_ROWS) < expit(link)
    with patch.dict(vars(TUNING), whole_rows=5000):
        kept = AdditiveClassifier().fit(X, y)
        with dask.config.set({"dmmi.keep-bytes": 1}):
            packed = AdditiveClassifier().fit(X, y)
    assert_allclose(packed.decision_function(X), kept.decision_function(X), atol=1e-8)


def test_the_samples_imbalance_gives_a_pure_pair_no_main_effects():
    rng = np.random.default_rng(0)
    half = rng.uniform(-1, 1, (N_ROWS // 2, 2))
    X = np.vstack([half, -half])
    with patch.dict(vars(TUNING), whole_rows=1000):
        model = AdditiveRegressor().fit(X, X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=N_ROWS))
    assert list(model.terms_) == [(0, 1)]


def tall_fit(model, *data, **options):
    with patch.dict(vars(TUNING), whole_rows=2000):
        return model.fit(*data, **options)


def error_of_slope(X, y, cv=None, **options):
    model = tall_fit(AdditiveRegressor(order=1, shapes={0: "linear"}, cv=cv), X[:, None], y, **options)
    return model.effect(0, at=[1.0], reference=0.0)["se"].item()


@pytest.mark.parametrize("persistence", [0.0, 0.9])
def test_bands_allow_for_serial_dependence_that_the_sample_cannot_show(persistence):
    draws = np.random.default_rng(0).normal(size=(2, N_ROWS))
    x, noise = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], draws)
    expected = np.sqrt((1 + persistence**2) / (1 - persistence**2) / N_ROWS)
    assert error_of_slope(x, x + noise, KFold(5)) == pytest.approx(expected, rel=0.2)


def test_bands_allow_for_slopes_that_vary_by_group():
    rng, groups = np.random.default_rng(0), np.arange(N_ROWS) % 600
    x, (slopes, levels) = rng.normal(size=N_ROWS), rng.normal(size=(2, 600))
    y = (1 + 0.3 * slopes[groups]) * x + levels[groups] + rng.normal(size=N_ROWS)
    assert error_of_slope(x, y, groups=groups) == pytest.approx(np.sqrt(0.09 / 600 + 1 / N_ROWS), rel=0.2)


@pytest.mark.parametrize("kind", ["two classes", "three classes", "poisson", "tweedie"])
def test_an_event_that_the_sample_misses_is_learned(kind):
    rng = np.random.default_rng(0)
    X, is_event = rng.normal(size=(N_ROWS, 1)), np.zeros(N_ROWS, bool)
    sampled = np.random.default_rng(0).choice(N_ROWS, 2000, replace=False)
    is_event[np.setdiff1d(np.argsort(-X[:, 0])[:60], sampled)[::2]] = True
    if kind.endswith("classes"):
        y = np.where(is_event, 2, rng.integers(0, 1 + (kind == "three classes"), N_ROWS))
        rates = tall_fit(AdditiveClassifier(), X, y).predict_proba(X)[:, -1]
    else:
        rates = tall_fit(AdditiveRegressor(kind), X, 1.0 * is_event).predict(X)
    assert rates.mean() == pytest.approx(is_event.mean(), rel=0.1)
    assert rates[is_event].mean() > 0.2


def test_all_rows_find_a_pair_too_weak_for_the_sample_and_narrow_the_bands():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    y = X.sum(axis=1) + 0.03 * X[:, 0] * X[:, 1] + rng.normal(size=N_ROWS)
    few, many = (tall_fit(AdditiveRegressor(), X[:n], y[:n]) for n in (2000, N_ROWS))
    assert set(many.terms_) - set(few.terms_) == {(0, 1)}
    assert many.effect(2, at=[1.0])["se"].item() < few.effect(2, at=[1.0])["se"].item() / 3


@pytest.mark.parametrize("loss", ["huber", "quantile", "gamma", "tweedie", "negative_binomial"])
def test_each_loss_gives_nearly_the_model_of_a_whole_search(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (20_000, 2))
    y = 1 + rng.poisson(np.exp(1.5 + np.sin(3 * X[:, 0])) * rng.gamma(4, 1 / 4, len(X)))
    whole = AdditiveRegressor(loss).fit(X, y).predict(X)
    tall = tall_fit(AdditiveRegressor(loss), da.from_array(X, 7000), da.from_array(y, 3000)).predict(X)
    assert np.std(tall - whole) + abs(np.mean(tall - whole)) < 0.04 * np.std(whole)


def test_the_progress_bar_gives_the_estimated_cost(capsys):
    X, link, _ = table()
    tall_fit(AdditiveRegressor(verbose=True), X, link)
    assert "Choosing terms on all rows (0.0 GB, about 1 min in all)" in capsys.readouterr().err


@pytest.mark.slow
def test_a_level_and_a_class_of_one_row_in_ten_thousand_are_learned():
    """The search's sample holds about two rows of each."""
    rng = np.random.default_rng(0)
    x, is_rare = rng.uniform(-1, 1, 1_000_000), np.arange(1_000_000) % 10_000 == 3
    with patch.dict(vars(TUNING), whole_rows=20_000):
        X = pd.DataFrame({"x": x, "level": pd.Categorical(np.where(is_rare, "rare", "common"))})
        regressor = AdditiveRegressor().fit(X, x + is_rare + rng.normal(size=len(x)))
        classifier = AdditiveClassifier().fit(X[["x"]], rng.random(len(x)) < expit(3 * x - 10.4))
    difference = regressor.effect("level", at=["rare"], reference="common")
    assert difference["value"].item() == pytest.approx(1, abs=0.3)
    rise = classifier.effect("x", at=[0.9], reference=0.0)
    assert rise["value"].item() == pytest.approx(2.7, abs=0.8)
