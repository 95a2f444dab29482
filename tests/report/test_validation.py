"""`validate` against scikit-learn's metrics and pandas' groups."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from dmmi.losses import Gamma, Logistic, Poisson, Quantile, Softmax, SquaredError, Tweedie
from dmmi.report._validate import run
from dmmi.terms import Axis
from tests.report.pictures import Page, assert_readable, texts
from tests.report.planted import additive, tabulated, with_bands
from tests.store.models import load
from tests.store.write_fixtures import FIXTURES, model_in, rows_in

pytestmark = pytest.mark.filterwarnings(
    "ignore::dmmi.exceptions.UnseenValueWarning", "ignore::dmmi.exceptions.ExtrapolationWarning"
)

AREAS = ["$a$", "<b>", "=1+1"]
AGE, AREA = Axis(0, np.array([18.0, 80.0])), Axis(1, np.arange(3.0), discrete=True)
TABLES = ["scores", "actual_expected", "lift", "double_lift", "lorenz", "drift", "drift_groups"]


def book(seed, n=1500):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(18, 81, n).astype(float), "area": rng.choice(AREAS, n)})
    table["log years"] = np.log(rng.uniform(0.2, 3, n))
    table["weight"] = rng.lognormal(0, 0.5, n)
    table["channel"] = rng.choice(["web", "broker"], n)
    risk = 0.5 - table["age"] / 40 + 0.3 * table["area"].map(AREAS.index)
    table["claims"] = rng.poisson(np.exp(risk + table["log years"]))
    table["cost"] = rng.gamma(2, np.exp(risk) / 2)
    table["bad"] = np.where(rng.random(n) < expit(risk), "yes", "no")
    table["grade"] = np.digitize(risk + rng.logistic(size=n), [-1, 0.5])
    table["tariff"] = np.exp(table["log years"] - table["age"] / 100)
    return table


def planted(target, loss, offset=None):
    def terms(sign):
        return [
            tabulated([AGE], lambda age: sign * (0.5 - age / 40)),
            tabulated([AREA], lambda a: sign * 0.3 * a),
        ]

    by_output = [terms(sign) for sign in (-1, 0, 1)] if loss.n_outputs > 1 else terms(1)
    train = book(0)
    return with_bands(
        train[["age", "area", *[offset] * bool(offset)]], train[target], by_output, loss, offset=offset
    )


NEW = book(1)


@pytest.fixture(scope="module")
def frequency():
    return planted("claims", Poisson(), "log years")


@pytest.fixture(scope="module")
def report(frequency):
    return frequency.validate(NEW, "claims", by="channel", against="tariff", sample_weight="weight")


def test_actual_and_expected_are_rates_per_exposure(frequency, report):
    weight = NEW["weight"]
    rows = pd.DataFrame(
        {"actual": NEW["claims"], "expected": frequency.predict(NEW), "against": NEW["tariff"]}
    )
    rows = rows.assign(exposure=np.exp(NEW["log years"])).mul(weight, axis=0)
    ages = report.actual_expected.loc["age"]
    cuts = [float(label[1:].split(",")[0]) for label in ages.index[1:-1]] + [float(ages.index[-1][3:])]
    rate = frequency.predict(NEW, offset=0)
    cases = [(report.actual_expected.loc[name].sort_index(), NEW[name]) for name in ("area", "channel")]
    cases += [(ages, np.digitize(NEW["age"], cuts))]
    cases += [(report.lift, np.digitize(rate * (1 + 1e-10), report.lift["from"]))]
    ratio = rows["expected"] / rows["against"]
    cases += [(report.double_lift, np.digitize(ratio * (1 + 1e-10), report.double_lift["from"]))]
    for table, group in cases:
        sums = rows.groupby(group).sum()
        assert_allclose(
            table[["actual", "expected", "against"]], sums.iloc[:, :3].div(sums["exposure"], axis=0)
        )
        assert_allclose(table["ratio"], sums["actual"] / sums["expected"])
    assert_allclose(report.lift["weight"], rows["exposure"].sum() / 10, rtol=0.15)
    assert report.lift["captured"].iloc[0] == pytest.approx(1)


def test_gini_is_that_of_all_pairs_of_rows(frequency, report):
    rate = frequency.predict(NEW, offset=0).round(10)
    exposure, claims = (NEW["weight"] * np.exp(NEW["log years"])), NEW["weight"] * NEW["claims"]
    gini = claims @ np.sign(rate[:, None] - rate) @ exposure / claims.sum() / exposure.sum()
    assert report.scores.loc["all", "gini"] == pytest.approx(gini)
    assert 1 - 2 * metrics.auc(report.lorenz.index, report.lorenz["model"]) == pytest.approx(gini, abs=1e-3)


def test_scores_by_segment_have_the_offset_in_the_constant(frequency, report):
    years = np.exp(NEW["log years"])
    constant = years * np.average(NEW["claims"] / years, weights=years * NEW["weight"])
    web = NEW["channel"] == "web"
    ours, theirs, null = (
        metrics.mean_poisson_deviance(NEW["claims"][web], mean[web], sample_weight=NEW["weight"][web])
        for mean in (frequency.predict(NEW), NEW["tariff"], constant)
    )
    found = report.scores.loc["channel: web", ["loss", "against_loss", "explained"]]
    assert_allclose(found, [ours, theirs, 1 - ours / null])


@pytest.mark.parametrize(
    "loss", [SquaredError(), Gamma(), Tweedie(1.3), Quantile(0.8)], ids=lambda loss: loss.name
)
def test_the_share_explained_is_the_models_score(loss):
    model = planted("cost", loss)
    scores = model.validate(NEW, "cost", sample_weight="weight", against=model).scores.loc["all"]
    assert_allclose(scores[["explained", "against_explained"]], model.score(NEW, "cost", "weight"))


def test_a_quantile_is_judged_by_the_share_below_it_and_ties_count_either_way():
    model = planted("cost", Quantile(0.3, low=0.0))
    prediction = model.predict(NEW)
    assert model.validate(NEW, "cost").scores.loc["all", "actual"] == np.mean(NEW["cost"] < prediction)
    at_zero = NEW[prediction == 0]
    assert model.validate(at_zero, "claims").scores.loc["all", "ratio"] == pytest.approx(1)


def test_two_classes():
    model = planted("bad", Logistic())
    rival = LogisticRegression().fit(NEW[["age"]], NEW["bad"])
    scores = model.validate(NEW, "bad", by="area", against=rival).scores
    for segment, rows in ("all", NEW), ("area: <b>", NEW[NEW["area"] == "<b>"]):
        bad = rows["bad"] == "yes"
        for prefix, chance in (
            ("", model.predict_proba(rows)),
            ("against_", rival.predict_proba(rows[["age"]])),
        ):
            chance = chance[:, 1].round(12)
            expected = {
                "loss": metrics.log_loss(bad, chance),
                "gini": 2 * metrics.roc_auc_score(bad, chance) - 1,
                "ks": ks_2samp(chance[bad], chance[~bad], method="asymp").statistic,
                "brier": metrics.brier_score_loss(bad, chance),
            }
            assert_allclose(scores.loc[segment, [prefix + name for name in expected]], [*expected.values()])
    assert np.isnan(model.validate(NEW, "bad", by="bad").scores["auc"][1:]).all()


def test_three_classes():
    model = planted("grade", Softmax(3))
    chances, options = model.predict_proba(NEW).round(12), {"sample_weight": NEW["weight"]}
    report = model.validate(NEW, "grade", against=pd.DataFrame(chances)[[2, 0, 1]], **options)
    expected = {
        "loss": metrics.log_loss(NEW["grade"], chances, **options),
        "explained": metrics.d2_log_loss_score(NEW["grade"], chances, **options),
        "auc": metrics.roc_auc_score(NEW["grade"], chances, multi_class="ovr", **options),
    }
    for prefix in "", "against_":
        assert_allclose(
            report.scores.loc["all", [prefix + name for name in expected]], [*expected.values()], 1e-4
        )
    assert report.lift.loc["2", "actual_total"].sum() == pytest.approx(NEW["weight"] @ (NEW["grade"] == 2))
    assert report.plot("lift", class_label=2).get_ylabel() == "share of 2"


def test_bands_cover_a_true_model_even_where_events_are_rare(frequency):
    rows = book(2, 30_000).assign(**{"log years": -2.0})
    rng = np.random.default_rng(0)
    rows["claims"] = rng.poisson(frequency.predict(rows))
    table = frequency.validate(rows, "claims", by=rng.integers(0, 500, len(rows)).astype(str)).actual_expected
    assert (table["actual"] == 0).any()
    assert 0.94 < table["expected"].between(table["lower"], table["upper"]).mean() < 0.99


def test_drift_is_the_stability_index_and_sees_new_gaps_and_levels(frequency):
    train = book(0)
    assert_allclose(frequency.validate(train, "claims").drift[["psi", "shift"]].fillna(0), 0, atol=1e-9)
    calm = frequency.validate(NEW, "claims").drift
    assert (calm["psi"] < calm["psi_by_chance"]).all()
    moved = NEW.assign(
        age=NEW["age"].where(NEW.index >= 150) + 10, area=NEW["area"].where(NEW.index >= 75, "new")
    )
    drift = frequency.validate(moved, "claims").drift
    now = moved["area"].value_counts(normalize=True)
    before = train["area"].value_counts(normalize=True).reindex(now.index, fill_value=1e-4)
    assert_allclose(drift.loc["area", ["psi", "outside"]], [(now - before) @ np.log(now / before), 0.05])
    shift = (moved["age"].mean() - train["age"].mean()) / train["age"].std(ddof=0)
    assert_allclose(
        drift.loc["age", ["shift", "outside", "missing"]], [shift, (moved["age"] > 80).mean(), 0.1]
    )


@pytest.mark.parametrize("class_weight", ["balanced", {"yes": 9}])
def test_class_weights_are_no_drift(class_weight):
    model, train = planted("bad", Logistic()), book(0)
    model.class_weight = class_weight
    model.fit(train[["age", "area"]], train["bad"])._fit_parameters["class_weight"] = class_weight
    assert_allclose(model.validate(train, "bad").drift["psi"], 0, atol=1e-9)


def test_every_kind_of_column_gives_groups(mixed, table):
    when = pd.Series(pd.date_range("2020-01-01 05:00", periods=len(table), freq="7h", tz="Europe/Zurich"))
    by = {
        "when": when,
        "span": when - when[0],
        "flag": table.index % 2 == 0,
        "none": np.full(len(table), np.nan),
    }
    report = mixed.validate(table, np.ones(len(table)), by=by)
    assert (report.actual_expected["rows"].groupby("feature").sum() == len(table)).all()
    assert report.drift["psi"].max() < 1e-3
    label, count = next(iter(report.actual_expected.loc["when", "rows"].items()))
    assert count == (when < pd.Timestamp(label[2:], tz="Europe/Zurich")).sum()
    assert len(label) == len("< 2020-01-01")


@pytest.mark.parametrize("where", ["threads", pytest.param("client", marks=pytest.mark.slow)])
def test_chunks_change_nothing(frequency, where, request, monkeypatch):
    if where == "client":
        request.getfixturevalue(where)
    monkeypatch.setattr(run, "_SAMPLE_ROWS", 400)
    rows = NEW.assign(weight=NEW["weight"].where(NEW.index >= 200, 0)).sort_values("channel", kind="stable")
    rows = rows.reset_index(drop=True)
    options = {"by": ["channel", "cost"], "against": "tariff", "sample_weight": "weight"}
    whole = frequency.validate(rows, "claims", **options)
    with dask.config.set({"dmmi.chunk-rows": 170}):
        lazy = frequency.validate(dd.from_pandas(rows, npartitions=3), "claims", **options)
    for name in TABLES:
        assert_frame_equal(getattr(lazy, name), getattr(whole, name), rtol=1e-9)
    monkeypatch.undo()
    exact = frequency.validate(rows, "claims", **options)
    assert whole.scores.loc["all", "gini"] == pytest.approx(exact.scores.loc["all", "gini"], abs=1e-3)


def test_a_list_holds_positions_unless_it_repeats():
    X = np.column_stack([np.arange(6.0), [5, 5, 5, 7, 7, 7]])
    model = additive(X, {(0,): np.sqrt})
    assert list(model.validate(X.tolist(), X[:, 0], by=[1]).scores.index) == ["all", "x1: 5", "x1: 7"]
    assert list(model.validate(X, X[:, 0], by=[0, 1, 1, 1, 1, 1]).scores["rows"]) == [6, 1, 5]


def test_a_grid_gives_what_its_table_gives(frequency, report):
    grid = NEW.set_index(pd.MultiIndex.from_product([range(30), range(50)], names=["a", "b"])).to_xarray()
    found = frequency.validate(grid, "claims", by="channel", against="tariff", sample_weight="weight")
    assert_frame_equal(found.scores, report.scores)


def saved(folder):
    is_quick = folder.name in ("anova", "mmi", "near-net", "additive-knowledge", "additive-three-classes")
    return pytest.param(
        folder, id=f"{folder.parent.name}/{folder.name}", marks=[] if is_quick else pytest.mark.slow
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("folder", [*map(saved, sorted(FIXTURES.glob("format-[12]/*")))])
def test_a_saved_model_of_any_kind_is_validated(folder):
    model, rows = load(model_in(folder), folder.name), rows_in(folder)
    y = model.predict(rows)
    report = model.validate(rows, y)
    assert report.scores.loc["all", "rows"] == len(rows)
    assert len(report.drift) >= len(model.selected_features_)
    assert np.isfinite(report.drift["psi"]).all()
    if not hasattr(model, "classes_"):
        assert report.scores.loc["all", "loss"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "chanel"}, "by='chanel' is not the name of a column"),
        ({"by": NEW.index.astype(str)}, "more than 1,000 levels"),
        ({"by": NEW["channel"][::-1]}, "in another order"),
        ({"against": np.ones(3)}, "inconsistent numbers"),
        ({"against": "claims"}, "positive, finite predictions"),
        ({"against": LogisticRegression()}, "cannot be told the offset"),
        ({"n_groups": 1}, "n_groups must be"),
    ],
)
def test_bad_arguments_are_named(frequency, options, message):
    with pytest.raises(ValueError, match=message):
        frequency.validate(NEW, "claims", **options)


@pytest.mark.slow
def test_plots_are_readable_and_say_what_they_lack(report):
    assert_readable(report.plot())
    assert texts(report.plot("actual_expected", "area").get_xticklabels()) == AREAS
    constant = additive(NEW[["age"]], {}).validate(NEW, "log years")
    assert "1,500 rows" in repr(constant)
    for kind in "double_lift", "lorenz", "segments", "drift", "actual_expected":
        with pytest.raises(ValueError, match="needs"):
            constant.plot(kind)


@pytest.mark.slow
def test_the_page_has_the_validation_and_keeps_text_as_text(frequency, report, tmp_path):
    path = tmp_path / "page.html"
    frequency.to_html(path, validation=pickle.loads(pickle.dumps(report)), title="</title>", notes="<i>\nb")
    page = Page(path.read_text(encoding="utf-8"))
    assert not {"b", "i"} & page.texts.keys()
    assert page.texts["h1"] == ["</title>"]
    assert page.texts["p"][0] == "<i>\nb"
    assert {"channel: web", "<b>", f"{report.scores.loc['all', 'gini']:.4g}"} <= set(page.texts["td"])
    with pytest.raises(ValueError, match="another model"):
        planted("cost", Gamma()).to_html(path, validation=report)
