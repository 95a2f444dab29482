"""A tariff and a scorecard, read from their documents as a person would read them."""

import sys
from itertools import product

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pytest

import dmmi
from dmmi import Bins
from tests.export.engines import ENGINES, assert_exact
from tests.export.test_postgres import scored

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")

N = 1500
REGION = "region: [a/b]? 'and more than a sheet's name holds"
REGIONS = ["=1+1", "#N/A", "(missing)", "north"]
NEW_YEAR = pd.Timestamp("2021-01-01")


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(N) < 0.1, np.nan, rng.integers(18, 80, N)),
            "History": rng.choice([-0.3, 0, 0.1, 0.5, 0.7, 0.9], N),
            REGION: rng.choice(REGIONS, N),
            "start": NEW_YEAR + pd.to_timedelta(rng.integers(-20, 20, N), "D"),
            "garage": rng.random(N) < 0.3,
        }
    )
    is_north = X[REGION] == "north"
    link = (X.age < 25) * (0.5 + is_north) + X.History + (X.History == -0.3) + 0.3 * (X.start >= NEW_YEAR)
    return X, (link - 0.5 * X.garage).to_numpy(float)


def with_ranges(estimator, **parameters):
    shapes = {"age": Bins([25, 50]), "History": Bins([0, 0.7]), "start": Bins([NEW_YEAR])}
    keep = [("age", REGION), ("History", "garage"), "start"]
    return estimator(
        shapes=shapes, special_values={"History": [-0.3, 0]}, terms=keep, keep=keep, **parameters
    )


@pytest.fixture(scope="module")
def tariff(policies):
    X, link = policies
    model = with_ranges(dmmi.AdditiveRegressor, loss="poisson", fixed={REGION: {"=1+1": 0, "#N/A": 0.1}})
    return model.fit(X, np.random.default_rng(1).poisson(np.exp(link)))


@pytest.fixture(scope="module")
def curved(policies):
    X, link = policies
    model = dmmi.AdditiveRegressor(
        keep=[("age", "History")], special_values={"History": [-0.3], "age": [30, 99]}, extrapolate=True
    )
    return model.fit(X, link + np.random.default_rng(1).normal(0, 0.3, N))


@pytest.fixture(scope="module")
def rows(policies):
    """With values at the cuts, far outside, missing and unseen."""
    X = policies[0][:200].copy()
    X.loc[:6, "age"] = [25, np.nextafter(25, 0), 50, -5, 99, 120, 30]
    X.loc[5:10, "History"] = [0.7, 0.6999, np.nan, -1, 5, 1e-9]
    X.loc[11:14, "start"] = [NEW_YEAR, NEW_YEAR - pd.Timedelta("1s"), pd.NaT, pd.Timestamp("2250-01-01")]
    return X


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["tariff", "curved"])
def test_exports_carry_ranges_and_special_values(request, name, rows, engine):
    model = request.getfixturevalue(name)
    single = rows.astype({"History": np.float32})
    both = pd.concat([rows, single.astype({"History": float})], ignore_index=True)
    for X in [rows, single] if engine == "pandas" else [both]:
        assert_exact(ENGINES[engine](model, X), model.predict(X))


@pytest.mark.slow
def test_postgres_carries_them_too(server, tariff, curved, rows):
    rows = rows.astype({"History": np.float32}).astype({"History": float})
    for model in (tariff, curved):
        assert_exact(scored(server, model, rows), model.predict(rows))


def test_a_range_holds_its_cut_in_either_precision(tariff, rows):
    assert np.array_equal(tariff.predict(rows.astype({"History": np.float32})), tariff.predict(rows))
    below, at, above = tariff.effect("History", at=[0.6999, 0.7, 5])["value"].values
    assert below != at == above
    special, first, within = tariff.effect("History", at=[0, 1e-9, 0.5])["value"].values
    assert special != first == within == tariff.effect("History")["value"][1]


@pytest.mark.parametrize("name", ["tariff", "curved"])
def test_relativities_are_one_at_the_bases_and_give_the_same_prices(request, name, rows):
    model = request.getfixturevalue(name)
    base = {"age": 40.5, "History": 0.5, REGION: "north", "start": NEW_YEAR, "garage": False}
    tables = model.to_tables(reference=base)

    class Rebased:
        to_tables = staticmethod(lambda: tables)

    assert_exact(ENGINES["pandas"](Rebased, rows), model.predict(rows))
    base_rate = tables["intercept"].iloc[0].get("factor", tables["intercept"].iloc[0]["effect"])
    assert base_rate == pytest.approx(model.predict(pd.DataFrame([base]))[0])
    ages = tables["age"]["effect"]
    assert ages[pd.Interval(25.0, 50.0, "left") if name == "tariff" else 40.5] == pytest.approx(0, abs=1e-12)


def test_the_heaviest_levels_are_the_bases(tariff, policies):
    tables = tariff.to_tables("heaviest")
    commonest = policies[0][REGION].mode()[0]
    assert tables[REGION].loc[commonest, "factor"] == tables["age"]["factor"].iloc[2] == 1
    np.testing.assert_allclose(tables[f"age × {REGION}"].xs(commonest, level=REGION)["factor"], 1)
    with pytest.raises(ValueError, match="no level 'south'"):
        tariff.to_tables({REGION: "south"})
    with pytest.raises(ValueError, match="heaviest"):
        tariff.to_tables("first")


def holds(row, name, value, sheet):
    """Whether a row of a sheet is the one for this value."""
    labels = [other[name] for other in sheet]
    if pd.isna(value):
        return row[name] == ("(missing)_" if "(missing)_" in labels else "(missing)")
    if value in labels:
        return row[name] == value
    low, high = row.get(f"{name} from"), row.get(f"{name} below")
    if low is None and high is None:
        return row[name] == "(other)"
    return (low is None or low <= value) and (high is None or value < high)


@pytest.mark.parametrize("reference", [None, "heaviest"])
def test_the_workbook_the_sql_and_predict_give_the_same_price(tariff, rows, tmp_path, reference):
    rows = rows[:60].copy()
    rows.loc[20:23, REGION] = ["new", None, "new", None]
    tariff.to_excel(tmp_path / "tariff.xlsx", reference)
    book = openpyxl.load_workbook(tmp_path / "tariff.xlsx")
    assert all(cell.data_type in "nsbd" for sheet in book for row in sheet for cell in row)
    assert all(len(title) <= 31 and title != "History" for title in book.sheetnames)
    front = dict(book["Model"].values)
    prices = np.full(len(rows), front["Base factor"])
    for title in book.sheetnames[2:]:
        header, *lines = book[title].values
        sheet = [dict(zip(header, line, strict=True)) for line in lines]
        for number, policy in enumerate(rows.to_dict("records")):
            names = front[title].split(" × ")
            (row,) = [row for row in sheet if all(holds(row, name, policy[name], sheet) for name in names)]
            prices[number] *= row["factor"]
    assert_exact(prices, tariff.predict(rows))
    assert_exact(prices, ENGINES["sqlite"](tariff, rows))


def test_the_workbook_names_its_extra(tariff, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"dmmi\[excel\]"):
        tariff.to_excel(tmp_path / "tariff.xlsx")


@pytest.fixture(scope="module")
def classifier(policies):
    X, link = policies
    defaults = np.random.default_rng(1).random(N) < 1 / (1 + np.exp(2 - 2 * link))
    return with_ranges(dmmi.AdditiveClassifier, monotone={"age": -1, "History": 1}).fit(X, defaults)


def card_score(card, applicant):
    score = card["points"].iloc[0]
    for name, part in card[1:].groupby("term"):
        names = name.split(" × ")
        cells = [value if len(names) > 1 else (value,) for value in part["value"]]
        found = []
        for feature, labels in zip(names, zip(*cells, strict=True), strict=True):
            value = applicant[feature]
            if pd.isna(value):
                value = "(missing)"
            elif feature == "start":
                value = "under 2021-01-01" if value < NEW_YEAR else "2021-01-01 and over"
            found.append(
                value if value in labels else next(r for r in labels if hasattr(r, "left") and value in r)
            )
        score += part["points"].iloc[cells.index(tuple(found))]
    return score


def test_a_cards_points_add_up_to_the_score_and_follow_the_odds(classifier, policies):
    X = policies[0][:40].astype({"garage": object})
    X.loc[0, "garage"] = None
    card = classifier.to_scorecard(points=500, odds=10, double=40)
    scores = classifier.reasons(X, points=500, odds=10, double=40)["score"]
    assert card["points"].dtype == np.int64
    assert scores.tolist() == [card_score(card, applicant) for applicant in X.to_dict("records")]
    good, bad = classifier.predict_proba(X).T
    np.testing.assert_allclose(scores, 500 + 40 * np.log2(good / bad / 10), atol=card["term"].nunique() / 2)
    np.testing.assert_array_equal(
        classifier.to_scorecard(good=True)["points"][1:], -classifier.to_scorecard()["points"][1:]
    )


def test_rounding_to_points_keeps_the_directions(classifier):
    grid = product(REGIONS, [False, True], [NEW_YEAR], [20, 30, 60], [-1, 0.5, 0.9])
    X = pd.DataFrame(grid, columns=[REGION, "garage", "start", "age", "History"])
    for double in np.linspace(0.5, 8, 16):
        scores = classifier.reasons(X, double=double)["score"].to_numpy().reshape(-1, 3, 3)
        assert np.diff(scores, axis=1).min() >= 0 >= np.diff(scores, axis=2).max()


def test_reasons_name_features_and_add_up_to_the_points_lost(classifier):
    values = [
        [20, 30, 60, np.nan],
        [-1, -0.3, 0, 0.5, 0.9],
        REGIONS,
        [NEW_YEAR - pd.Timedelta("1D"), NEW_YEAR],
        [False, True],
    ]
    X = pd.DataFrame(product(*values), columns=classifier.feature_names_in_)
    reasons = classifier.reasons(X, n=2)
    ordinary = reasons["score"][X["age"].notna() & ~X["History"].isin([-0.3, 0])]
    np.testing.assert_allclose(reasons["points_lost"], ordinary.max() - reasons["score"])
    np.testing.assert_allclose(
        reasons[["points_1", "points_2", "points_other"]].sum(axis=1), reasons["points_lost"]
    )
    assert (reasons["points_1"] >= reasons["points_2"]).all()
    best = X.loc[[ordinary.idxmax()]]
    assert classifier.reasons(best)["reason_1"].isna().all()
    (young,) = classifier.reasons(best.assign(age=20), n=9).to_dict("records")
    assert (young["reason_1"], young["points_1"], young["points_2"]) == ("age", young["points_lost"], 0)
    lazy = classifier.reasons(dd.from_pandas(X, npartitions=3), n=2)
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), reasons)


def test_a_model_with_curves_has_reasons_but_no_card(policies):
    X, link = policies[0][["History"]].to_numpy(), policies[1]
    model = dmmi.AdditiveClassifier().fit(X, link > 0.8)
    with pytest.raises(ValueError, match=r"curve in 0\. Fit it with shapes=\{0: dmmi.Bins\(6\)\}"):
        model.to_scorecard()
    np.testing.assert_allclose(
        model.reasons(X)["score"], 600 - 20 * (model.decision_function(X) + np.log(50)) / np.log(2)
    )
