"""Plots of models with a link, classes or bands, and plots of residuals."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import binomtest, norm

from dmmi.losses import Logistic, Poisson, Quantile, Softmax
from dmmi.terms import Axis
from tests.report.pictures import assert_readable, bars, cells, texts
from tests.report.planted import AGE, CITY, DOSE, additive, monotone, patients, tabulated, with_bands

X = patients(3000).assign(exposure=np.log(np.linspace(0.5, 2, 3000)))
TERMS = [
    tabulated([AGE], lambda age: (age - 50) / 20),
    tabulated([CITY], lambda city: (city - 1) / 2),
    tabulated([AGE, CITY], lambda age, city: (age - 50) * city / 100),
    tabulated([AGE, DOSE], lambda age, dose: (age - 50) * (dose - 2) / 50),
]
Z = norm.ppf(0.975)


def link_of(terms):
    encoded = np.column_stack([X["age"], X["dose"], X["city"].map({"Basel": 0, "Bern": 1, "Zug": 2})])
    return sum(term.at(encoded[:, term.features]) for term in terms)


RATE = np.exp(0.5 + link_of(TERMS) + X["exposure"])
VISITS = pd.Series(np.random.default_rng(0).poisson(RATE), name="visits")
PLAIN = X.drop(columns="exposure")


@pytest.fixture(scope="module")
def counts():
    return with_bands(X, VISITS, TERMS, Poisson(), intercept=0.5, offset="exposure")


@pytest.fixture(scope="module")
def three():
    terms = [[tabulated([AGE], lambda age, k=k: k * (age - 50) / 20), TERMS[3]] for k in (-1, 0, 1)]
    return with_bands(PLAIN, MODES, terms, Softmax(3))


SCORES = np.outer((X["age"] - 50) / 20, [-1, 0, 1])
CODES = (SCORES + np.random.default_rng(0).gumbel(size=SCORES.shape)).argmax(axis=1)
MODES = pd.Series(np.array(["_bus", "a$b$", "car"])[CODES], name="mode")


def test_a_curve_names_its_scale_and_has_its_band(counts):
    ax = counts.plot("term", "age")
    assert ax.get_ylabel().replace("\n", " ") == "effect on log rate of visits (95% band)"
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert_allclose(np.abs(y - (x - 50) / 20), Z * (0.1 + 0.01 * x))
    assert len(counts.plot("term", "age", coverage=None).collections) == 1


def test_levels_have_their_bands_as_multipliers(counts):
    ax = counts.plot("term", "city", multipliers=True, coverage=0.5)
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "multiplier of visits (50% band)")
    assert [label.split()[0] for label in texts(ax.get_yticklabels())] == ["Zug", "Bern", "Basel"]
    assert_allclose(ax.lines[0].get_xdata(), np.exp([0.5, 0, -0.5]))
    ends = np.array(ax.collections[0].get_segments())[..., 0].T
    assert_allclose(np.log(ends), norm.interval(0.5, [0.5, 0, -0.5], [0.12, 0.11, 0.1]))


def test_a_pair_with_few_levels_is_a_curve_for_each(counts):
    ax = counts.plot("term", ("age", "city"))
    assert texts(ax.get_legend().get_texts()) == ["Basel", "Bern", "Zug"]
    for city, line in enumerate(ax.lines[:3]):
        assert_allclose(line.get_ydata(), (line.get_xdata() - 50) * city / 100, atol=1e-12)


def test_a_map_is_dotted_where_its_band_includes_zero(counts):
    ax = counts.plot("term", ("age", "dose"), multipliers=True)
    age, dose, values = (array[:-2] for array in cells(ax))
    assert_allclose(np.log(values), (age - 50) * (dose - 2) / 50, atol=1e-12)
    assert_allclose(np.prod(ax.collections[0].get_clim()), 1)
    age, dose = np.asarray(ax.collections[1].get_offsets()).T
    ratios = (np.abs((age - 50) * (dose - 2) / 50) / (Z * (0.1 + 0.01 * age)))[dose < 4]
    assert 0.5 < ratios.max() <= 1


def test_a_surface_is_a_map_with_north_up():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lat": rng.uniform(55, 65, 600), "lon": rng.uniform(0, 20, 600)})
    term = tabulated([Axis(0, np.array([55.0, 65])), Axis(1, np.array([0.0, 20]))], np.subtract)
    ax = with_bands(table, None, [term], shape="surface").plot("term")
    lon, lat, values = cells(ax)
    assert_allclose(values, lat - lon)
    assert ax.get_aspect() == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("n_lats", [3, 10, 30])
def test_a_surface_on_a_coarse_grid_is_a_map_too(n_lats):
    lats, lons = np.meshgrid(np.linspace(55, 65, n_lats), np.linspace(0, 20, 12))
    table = pd.DataFrame({"lat": np.tile(lats.ravel(), 20), "lon": np.tile(lons.ravel(), 20)})
    term = tabulated([Axis(0, np.array([55.0, 65])), Axis(1, np.array([0.0, 20]))], np.subtract)
    ax = with_bands(table, None, [term], shape="surface").plot("term")
    lon, lat, values = cells(ax)
    assert_allclose(values, lat - lon)
    assert_allclose([ax.get_xlim(), ax.get_ylim()], [(0, 20), (55, 65)])
    assert ax.get_aspect() == pytest.approx(2, rel=0.01)


def test_a_common_scale(counts):
    _, age, city, lines, heat = axes = counts.plot(common_scale=True)
    assert age.get_ylim() == lines.get_ylim()
    assert age.get_ylim()[0] < city.get_xlim()[0] < -1.5 - Z * 0.3
    assert heat.collections[0].get_clim()[1] == age.get_ylim()[1] == city.get_xlim()[1] > 1.5 + Z * 0.9
    assert_readable(axes)


def test_three_classes_are_lines_or_panels(three):
    ax = three.plot("term", "age")
    assert texts(ax.get_legend().get_texts()) == ["_bus", "a$b$", "car"]
    assert [line.get_ydata()[-1] for line in ax.lines[:3]] == [-1.5, 0, 1.5]
    panels = three.plot("term", ("age", "dose")).child_axes[:-1]
    assert [panel.get_title() for panel in panels] == ["_bus", "a$b$", "car"]
    ax = three.plot("term", "age", class_label="_bus")
    assert ax.lines[0].get_ydata()[-1] == -1.5
    assert "mode = _bus" in ax.get_ylabel()


def test_a_row_adds_up_on_the_links_scale(counts):
    ax = counts.plot("row", X.iloc[7])
    labels = texts(ax.get_yticklabels())
    assert (labels[:2], labels[-1]) == (["intercept", "offset"], "total")
    assert_allclose(ax.containers[0].datavalues[0], X["exposure"][7])
    assert_allclose(0.5 + ax.containers[0].datavalues.sum(), np.log(RATE[7]))
    assert ax.get_title() == f"prediction: visits ≈ {RATE[7]:.4g}"
    ax = counts.plot("row", X.iloc[7], offset=np.log(3), multipliers=True)
    assert texts(ax.texts)[:2] == ["1.649", "× 3"]


def test_a_row_of_three_classes_explains_the_likeliest_or_the_chosen(three):
    probability = softmax(SCORES[-1])
    for label, place in (None, 2), ("_bus", 0):
        title = three.plot("row", PLAIN.iloc[-1], class_label=label).get_title()
        assert title.endswith(f"{three.classes_[place]} ≈ {probability[place]:.4g}")


def test_partial_residuals_are_the_effect_plus_the_residual():
    table = PLAIN[:500]
    noise = np.random.default_rng(1).normal(size=500)
    model = additive(table, {(0,): np.sqrt, (2,): np.sin})
    ax = model.plot("term", "age", X=table, y=model.predict(table) + noise)
    age, drawn = np.asarray(ax.collections[0].get_offsets()).T
    assert_allclose([age, drawn], [table["age"], np.sqrt(table["age"]) + noise])


def test_partial_residuals_of_counts_show_what_the_curve_misses(counts):
    more = np.random.default_rng(1).poisson(RATE * np.where(X["age"] > 65, 1.3, 1))
    age, drawn = np.asarray(counts.plot("term", "age", X=X, y=more).collections[1].get_offsets()).T
    missed = drawn - (age - 50) / 20
    assert_allclose([missed[age < 63].mean(), missed[age > 67].mean()], [0, 0.3], atol=0.04)


def test_residual_checks_of_a_true_model_of_counts(counts):
    observed, residuals, spread = axes = counts.plot("residuals", X=X, y=VISITS)
    groups = np.split(np.argsort(RATE.to_numpy()), 20)
    means = [[values[rows].mean() for rows in groups] for values in (RATE, VISITS)]
    assert_allclose(observed.lines[0].get_data(), means)
    first = np.asarray(residuals.collections[0].get_offsets())[0]
    assert_allclose(first, [RATE[0], (VISITS[0] - RATE[0]) / np.sqrt(RATE[0])])
    assert_allclose(spread.lines[0].get_ydata(), 1, atol=0.25)
    assert_readable(axes)


def test_residual_checks_of_a_quantile_compare_quantiles():
    y = link_of(TERMS[:1]) + np.random.default_rng(0).normal(size=len(X))
    model = with_bands(PLAIN, y, TERMS[:1], Quantile(0.9, 0.1), intercept=norm.ppf(0.9))
    observed, _, _, normal = model.plot("residuals", X=PLAIN, y=y)
    assert abs(np.subtract(*observed.lines[0].get_data()).mean()) < 0.1
    assert_allclose(np.polyfit(*normal.lines[0].get_data(), 1), [1, -norm.ppf(0.9)], atol=0.06)


def test_a_reliability_curve_has_wilsons_bands():
    sick = np.random.default_rng(0).random(len(X)) < expit(2 * link_of(TERMS[1:2]))
    model = with_bands(PLAIN, sick, TERMS[1:2], Logistic())
    ax = model.plot("reliability", X=PLAIN, y=sick)
    by_city = pd.Series(sick).groupby(X["city"])
    assert_allclose(ax.lines[0].get_data(), [expit([-0.5, 0, 0.5]), by_city.mean()])
    bands = [binomtest(rows.sum(), len(rows)).proportion_ci(method="wilson") for _, rows in by_city]
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1], bands)


def test_three_classes_have_a_reliability_curve_each(three):
    for line in three.plot("reliability", X=PLAIN, y=MODES).lines[:3]:
        assert_allclose(*line.get_data(), atol=0.09)


def test_many_classes_share_one_reliability_curve():
    terms = [[tabulated([AGE], np.zeros_like)]] * 5
    labels = np.arange(len(X)) % 5
    ax = with_bands(PLAIN, labels, terms, Softmax(5)).plot("reliability", X=PLAIN, y=labels)
    assert "all 5 pooled" in ax.get_xlabel()
    assert_allclose(ax.lines[0].get_data(), [[0.2], [0.2]])


def test_a_pair_of_levels_is_points_with_their_bands():
    table = PLAIN.assign(age=PLAIN["age"] > 50)
    term = tabulated([Axis(0, np.arange(2.0), discrete=True), CITY], lambda old, city: old * (city + 1))
    ax = with_bands(table, VISITS, [term]).plot("term")
    assert texts(ax.get_legend().get_texts()) == ["False", "True"]
    assert [line.get_xdata().tolist() for line in ax.lines[:2]] == [[0, 0, 0], [1, 2, 3]]


def test_a_skewed_feature_gets_a_log_axis():
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(2000) < 0.8, 0, np.round(np.exp(7 + 1.5 * rng.normal(size=2000))))
    table = pd.DataFrame(
        {"gain": np.where(rng.random(2000) < 0.1, np.nan, gain), "x": rng.gamma(3, size=2000)}
    )
    axes = additive(table, {(0,): np.nan_to_num, (1,): np.sin, (0, 1): np.fmin}).plot()
    assert [ax.get_xlabel() for ax in axes[1:]] == ["gain (log scale)", "x", "gain (log scale)"]
    assert_readable(axes)
    assert {"0", "1000"} <= set(texts(axes[1].get_xticklabels()))
    assert axes[1].lines[0].get_xdata()[-1] == table["gain"].max()


@pytest.mark.parametrize(
    "levels",
    [
        ["<5", "5-10", "10-20", ">20", "unknown"],
        ["B1", "B2", "B10"],
        ["A", "B", "C"],
        ["Jan", "Feb", "Dec"],
        ["low", "medium", "high"],
        ["(-5.0, 2.5]", "(2.5, 10.0]", "(10.0, 20.0]"],
    ],
)
def test_levels_come_in_their_natural_order(levels):
    ax = additive(pd.DataFrame({"x": levels * 20}), {(0,): np.sin}).plot("term")
    assert [label.rpartition(" ")[0] for label in bars(ax)] == levels


def test_a_monotone_classifier_shows_each_levels_effect_on_the_log_odds():
    table = pd.DataFrame({"age": X["age"] / 50, "city": ["Basel", "Bern", "Bern", "Zug"] * 750})
    sick = pd.Series(X["age"] > 50, name="sick")
    model = monotone(table, [[1, 0.25]], [1, 0], lambda z: 2 * z[:, 0] - 2, sick, Logistic())
    assert model.summary()["level_effects"]["city"] == pytest.approx({"Basel": -0.5, "Bern": 0, "Zug": 0.5})
    assert "log odds of sick = True ~ a monotone link" in repr(model)
    assert "Effect of city: −0.5 for Basel, +0.5 for Zug, 0 for Bern" in repr(model)
    assert list(bars(model.plot("calibration", "city")).values()) == pytest.approx([0.5, 0, -0.5])
    assert model.plot("link").get_ylabel() == "log odds of sick = True"
    assert model.plot("row", table.iloc[0]).get_title().endswith(f"≈ {expit(-1.2):.4g}")
    assert model.plot("reliability", X=table, y=sick).lines[0].get_ydata()[[0, -1]].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["residuals"], {}, r"keeps no rows.*X=X, y=y"),
        (["residuals"], {"X": X}, "both X and y"),
        (["residuals"], {"X": X, "y": VISITS - 1}, "must not be negative"),
        (["reliability"], {"X": X, "y": VISITS}, "kind must be one of .*'residuals'"),
        (["importances"], {"X": X, "y": VISITS}, "takes no X or y"),
        (["term"], {"common_scale": True}, "for the overview"),
        (["term"], {"class_label": 1}, "three or more classes"),
        (["term"], {"offset": 1.0}, "offset goes with"),
        (["term"], {"coverage": 95}, "coverage must be"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(counts, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        counts.plot(*arguments, **options)
    assert not pyplot.get_fignums()


def test_multipliers_need_a_link_and_a_class_must_exist(mixed, three):
    with pytest.raises(ValueError, match="terms add"):
        mixed.plot(multipliers=True)
    with pytest.raises(ValueError, match=r"class_label must be one of '_bus'.*got 'boat'"):
        three.plot(class_label="boat")
