"""A log link and a learned one, against statsmodels and known truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, ndtri

import dmmi
from dmmi import AdditiveRegressor
from tests.export.engines import ENGINES

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.ExtrapolationWarning")


def draw(link, n_rows, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1.5, 1.5, (n_rows, 4)), columns=list("abcd"))
    mean = link(X["a"] + np.sin(2 * X["b"]) + 0.5 * X["c"] ** 2).to_numpy()
    return X, mean + noise * rng.normal(size=n_rows), mean


def saturating(total):
    return 10 * expit(2 * total)


@pytest.fixture(scope="module")
def bent():
    X, y, _ = draw(saturating, 1500)
    return AdditiveRegressor(link="learned", monotone={"a": 1}).fit(X, y)


def test_a_log_link_is_statsmodels_gaussian_glm():
    X, y, _ = draw(np.exp, 400)
    offset = X.pop("d").to_numpy() / 3
    y = np.exp(0.5 * X["a"] - 0.3 * X["b"] + offset) + 0.3 * np.random.default_rng(1).normal(size=400)
    lines = {"order": 1, "keep": list(X), "shapes": dict.fromkeys(X, "linear")}
    model = AdditiveRegressor(link="log", **lines).fit(X, y, offset=offset)
    family = sm.families.Gaussian(sm.families.links.Log())
    glm = sm.GLM(y, sm.add_constant(X), family, offset=offset).fit(start_params=np.zeros(4))
    for name in X:
        effect = model.effect(name, at=[1], reference=0)
        assert effect["value"].item() == pytest.approx(glm.params[name], abs=1e-4)
        assert effect["se"].item() == pytest.approx(glm.bse[name], rel=0.02)


def test_a_learned_link_takes_the_place_of_interactions(bent):
    X, y, _ = draw(saturating, 1500)
    plain = AdditiveRegressor().fit(X, y)
    new, _, mean = draw(saturating, 3000, seed=1)
    errors = [np.mean((model.predict(new) - mean) ** 2) for model in (bent, plain)]
    assert errors[0] < 0.1 * errors[1]
    assert {term for term in bent.terms_ if term != ("d",)} == {("a",), ("b",), ("c",)}
    assert 'link="learned"' in str(plain)
    lower, upper = bent.predict_band(new)
    assert np.mean((lower < mean) & (mean < upper)) > 0.88
    assert bent.held_out_score_ == pytest.approx(bent.score(*draw(saturating, 3000, seed=1)[:2]), abs=0.002)


def test_the_link_rises_strictly_and_goes_on_straight(bent):
    sums = np.linspace(-300, 300, 60_001)
    rises = np.diff(bent.link_(sums))
    assert rises.min() > 0
    assert_allclose(rises[:100], rises[0], rtol=1e-6)
    assert_allclose(rises[-100:], rises[-1], rtol=1e-6)
    X = draw(saturating, 50, seed=1)[0]
    assert_allclose(bent.link_(bent.intercept_ + bent.predict_terms(X).sum(axis=1)), bent.predict(X))
    assert np.diff([bent.predict(X.assign(a=a)) for a in np.linspace(-3, 3, 40)], axis=0).min() >= 0


def test_an_additive_truth_keeps_a_straight_link_and_gets_no_advice():
    X, y, _ = draw(lambda total: total, 600)
    plain, learned = (AdditiveRegressor(link=link).fit(X, y) for link in (None, "learned"))
    assert_allclose(learned.predict(X), plain.predict(X))
    assert_allclose(learned.link_([-1, 2]), [-1, 2])
    assert "Link" not in str(plain)


@pytest.mark.slow
@pytest.mark.parametrize(("link", "shift"), [("log", 0.0), ("learned", 5e-9)])
def test_ys_units_change_nothing(link, shift):
    X, y, _ = draw(np.exp, 500)
    one, other = (AdditiveRegressor("huber", link=link, order=1).fit(X, z) for z in (y, 1e-9 * y + shift))
    assert_allclose((other.predict(X) - shift) * 1e9, one.predict(X), atol=0.01)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_a_log_link_gives_the_same_terms_and_bands_in_any_currency(factor):
    X, y, _ = draw(np.exp, 300)
    one, other = (
        AdditiveRegressor(link="log", order=1, monotone={"a": 1}).fit(X, z) for z in (y, factor * y)
    )
    assert len(other.terms_) == len(one.terms_) >= 3
    assert_allclose(other.predict(X) / factor, one.predict(X), rtol=1e-4)
    assert_allclose(other.effect("b")["upper"], one.effect("b")["upper"], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["log", "learned"])
def test_a_quantile_holds_among_small_and_large_values(link):
    (X, _, mean), (new, _, new_mean) = draw(np.exp, 3000), draw(np.exp, 6000, seed=1)
    rng = np.random.default_rng(2)
    model = AdditiveRegressor("quantile", quantile=0.8, link=link, order=1)
    predicted = model.fit(X, mean * rng.lognormal(0, 0.3, 3000)).predict(new)
    shares = pd.Series(new_mean * rng.lognormal(0, 0.3, 6000) < predicted).groupby(pd.qcut(new_mean, 3).codes)
    assert_allclose(shares.mean(), 0.8, atol=0.05)
    for engine in ENGINES.values():
        assert_allclose(engine(model, new[:50] * 3), model.predict(new[:50] * 3), rtol=1e-9)


@pytest.mark.parametrize("link", ["log", "learned"])
def test_with_groups_the_prediction_is_the_mean_over_new_ones(link):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(300), 6)
    X = pd.DataFrame(rng.uniform(-1, 1, (1800, 2)), columns=["a", "b"])
    levels = 0.6 * rng.permutation(ndtri((np.arange(300) + 0.5) / 300))
    y = np.exp(X["a"] + X["b"] + levels[group]) + 0.1 * rng.normal(size=1800)
    model = AdditiveRegressor(link=link, order=1).fit(X, y, groups=group)
    assert np.median(model.predict(X) / np.exp(X["a"] + X["b"] + 0.18)) == pytest.approx(1, abs=0.05)


def test_saved_models_exports_and_questions_hold_through_the_link(bent, tmp_path):
    X, y, _ = draw(saturating, 200, seed=1)
    bent.save(tmp_path / "model")
    loaded, far = dmmi.load(tmp_path / "model"), X * np.linspace(0.1, 3, 200)[:, None]
    for predicted in (loaded.predict(far), *(engine(bent, far) for engine in ENGINES.values())):
        assert_allclose(np.ravel(predicted), bent.predict(far), rtol=1e-9, atol=1e-9)
    change = np.mean(bent.predict(X.assign(a=1.0)) - bent.predict(X.assign(a=0.0)))
    assert bent.contrast(X, {"a": 1.0}, {"a": 0.0})["value"].item() == pytest.approx(change)
    report = bent.validate(X, y, against=y * 0 + 5)
    (line,) = loaded.plot("link").lines[:1]
    assert_allclose(line.get_ydata(), bent.link_(line.get_xdata()))
    bent.to_html(tmp_path / "page.html", validation=report)
    bent.to_excel(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"link": "probit"}, "link must be"),
        ({"link": "learned", "loss": "poisson"}, "has a log link"),
        ({"link": "log"}, "predicts positive values"),
    ],
)
def test_a_link_that_cannot_hold_is_refused(parameters, message):
    X, y, _ = draw(np.exp, 50)
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**parameters).fit(X, y - 100)


def test_what_a_learned_link_cannot_hold_is_refused():
    X, y, _ = draw(np.exp, 50)
    with pytest.raises(ValueError, match="finds its own scale"):
        AdditiveRegressor(link="learned").fit(X, y, offset="a")
    with pytest.raises(ValueError, match="cannot have both"):
        AdditiveRegressor("quantile", link="learned").fit(X, y, groups=np.arange(50) % 5)


def test_contrasts_and_draws_have_the_links_own_error_where_it_is_flat(bent):
    X = draw(saturating, 300, seed=1)[0]
    X = X.iloc[np.argsort(bent.predict(X))[[0, 150, -1]]]
    width = np.ptp(bent.predict_band(X), axis=0)
    rows = bent.contrast(X, average=False)
    assert_allclose(rows["upper"] - rows["lower"], width, rtol=0.05)
    assert_allclose(3.92 * bent.predict_draws(X, 200).std(axis=1), width, rtol=0.3)


def test_a_log_link_keeps_its_fit_where_y_is_negative():
    X, _, _ = draw(np.exp, 400)
    y = np.exp(1.5 * X["a"]) - 2 + 0.3 * np.random.default_rng(1).normal(size=400)
    model = AdditiveRegressor(link="log", order=1).fit(X, y)
    assert model.score(X, y) == pytest.approx(model.held_out_score_, abs=0.02)


def test_a_quantiles_slope_goes_through_its_link():
    X, y, _ = draw(np.exp, 400)
    model = AdditiveRegressor("quantile", link="log", order=1).fit(X, y)
    rise = np.mean(model.predict(X.assign(a=X["a"] + 0.02)) - model.predict(X.assign(a=X["a"] - 0.02))) / 0.04
    assert model.slope(X, "a")["value"].item() == pytest.approx(rise, rel=0.1)


def test_draws_under_a_direction_are_centred_on_the_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((2000, 2)), columns=["x", "z"])
    y = 4 * X["x"] * np.maximum(X["z"] - 0.4, 0) + 0.5 * rng.normal(size=2000)
    model = AdditiveRegressor(monotone={"x": 1}).fit(X, y)
    high, low = (model.predict_draws(X.assign(x=x), 100).mean(axis=0) for x in (0.9, 0.1))
    contrast = model.contrast(X, {"x": 0.9}, {"x": 0.1})
    assert np.median(high - low) == pytest.approx(contrast["value"].item(), abs=contrast["se"].item())
