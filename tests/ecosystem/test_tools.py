"""The estimators inside scikit-learn's tools, and what they promise as scikit-learn estimators."""

from fractions import Fraction
from importlib.metadata import version

import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dmmi
from tests.ecosystem.kinds import every_kind, make, numeric_table, results

X, y = numeric_table()
X_new, y_new = numeric_table(seed=1)


@every_kind
def test_in_a_pipeline(kind):
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), make(kind)).fit(X, y)
    assert pipeline.score(X_new, y_new) > 0.85
    assert {"m/s", "a:b"} <= set(pipeline[-1].selected_features_)
    assert type(pipeline[-1]).__name__ in pipeline._repr_html_()


@pytest.mark.parametrize(
    ("kind", "name", "poor", "good"),
    [
        ("anova", "alpha", 10.0, 0.01),
        ("shrunk", "alpha", 10.0, 0.001),
        ("mmi", "max_features", 1, 2),
        ("near-net", "sparsity", 1, 2),
    ],
)
def test_a_grid_search_finds_the_better_setting(kind, name, poor, good):
    search = GridSearchCV(make(kind), {name: [poor, good]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {name: good}


@every_kind
def test_group_and_time_series_splitters(kind):
    groups = np.arange(len(y)) // 10
    assert make(kind, cv=GroupKFold(2)).fit(X, y, groups=groups).score(X_new, y_new) > 0.85
    assert make(kind, cv=TimeSeriesSplit(2)).fit(X, y).score(X_new, y_new) > 0.85
    scores = cross_val_score(make(kind), X, y, groups=groups, cv=GroupKFold(2), params={"groups": groups})
    assert scores.min() > 0.7


@every_kind
def test_inspection_tools(kind):
    model = make(kind).fit(X, y)
    importances = permutation_importance(model, X_new, y_new, n_repeats=2, random_state=0).importances_mean
    assert importances[0] > importances[1] > 10 * abs(importances[2])
    features = ["m/s", ("m/s", "a:b")]
    display = PartialDependenceDisplay.from_estimator(
        model, X, features, grid_resolution=4, ax=Figure().subplots()
    )
    assert np.all(np.diff(display.pd_results[0].average) > 0)


@every_kind
def test_score_is_scikit_learns_r2_on_any_input(kind):
    model, weight = make(kind).fit(X.to_numpy(), y), np.linspace(0, 2, len(y))
    rows = X_new.to_numpy()
    expected = pytest.approx(r2_score(y_new, model.predict(rows), sample_weight=weight))
    assert model.score(rows, y_new, weight) == expected
    assert model.score(da.from_array(rows, 50), da.from_array(y_new.to_numpy(), 35), weight) == expected


@every_kind
def test_a_failed_or_interrupted_refit_leaves_the_estimator_as_it_was(kind, monkeypatch):
    model = make(kind).fit(X, y)
    before = results(model, X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((50, 7), np.inf), np.zeros(50))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(model), "_expose", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X.to_numpy()[:60, :2], -y[:60])
    np.testing.assert_equal(results(model, X), before)


@every_kind
def test_before_a_fit_every_method_says_so(kind, tmp_path):
    model = make(kind)
    for method, *args in [
        ("predict_interval", X),
        ("score", X, y),
        ("save", tmp_path / "model"),
        ("summary",),
    ]:
        with pytest.raises(NotFittedError):
            getattr(model, method)(*args)
    assert not list(tmp_path.iterdir())


def test_a_refit_on_an_array_forgets_the_names():
    model = make("mmi").fit(X, y).fit(X.to_numpy()[:, :2], y)
    assert not hasattr(model, "feature_names_in_")
    assert (model.n_features_in_, model.selected_features_) == (2, [0, 1])


@pytest.mark.parametrize("regressor", [dmmi.AdditiveRegressor, dmmi.MMIRegressor])
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": np.array(["poisson", "gamma"])}, "loss must be one of"),
        ({"loss": "quantile", "quantile": "high"}, "quantile must be"),
        ({"loss": "tweedie", "power": 1}, 'power must be.*loss="poisson"'),
    ],
)
def test_a_bad_loss_is_refused_by_fit_and_not_by_the_tags(regressor, parameters, message):
    model = regressor(**parameters)
    assert is_regressor(model)
    with pytest.raises(ValueError, match=message):
        model.fit("not read", y)


@pytest.mark.parametrize(
    ("loss", "name", "value"),
    [("quantile", "quantile", Fraction(3, 4)), ("tweedie", "power", np.float32(1.3))],
)
def test_any_type_of_number_gives_the_loss_that_its_float_gives(loss, name, value):
    given, plain = (
        dmmi.AdditiveRegressor(loss, order=1, **{name: number}).fit(X, abs(y))
        for number in (value, float(value))
    )
    assert given.score(X, abs(y)) == plain.score(X, abs(y)) > 0.5


def test_a_bad_weight_type_is_offered_the_good_ones():
    with pytest.raises(ValueError, match="weight_type must be one of 'relative', 'counts'; got 'exposure'"):
        dmmi.AdditiveRegressor(weight_type="exposure").fit(X, y)


def test_public_names():
    assert dmmi.__version__ == version("dmmi")
    for name in dmmi.__all__:
        assert getattr(dmmi, name) is not None
    assert set(dir(dmmi)) == {*dmmi.__all__, "ssam"}
    with pytest.raises(AttributeError, match="Regressor"):
        _ = dmmi.Regressor
