"""Which repeated rows are copies, and the table that is left of them."""

from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.model_selection import KFold

from dmmi.runtime import LocalRuntime
from tests.data.tables import ANYTHING, read

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")

CLASSES = replace(ANYTHING, classes=True)


def factors(rng, n_rows, *sizes):
    """Text columns, and the sum of a normal effect for each level."""
    codes = [rng.integers(size, size=n_rows) for size in sizes]
    effect = sum(rng.normal(size=size)[code] for size, code in zip(sizes, codes, strict=True))
    return pd.DataFrame({f"f{j}": code.astype(str) for j, code in enumerate(codes)}), effect


def numbers(rng, n_rows, n_columns):
    X = rng.normal(size=(n_rows, n_columns))
    return pd.DataFrame(X), X[:, 0]


def stations(rng, n_rows, count):
    """Columns that go together, so that X repeats far more often than independent columns would."""
    X, effect = numbers(rng, count, 3)
    visited = rng.integers(count, size=n_rows)
    return X.iloc[visited].reset_index(drop=True), effect[visited]


def replicates(rng, n_points, times):
    X, effect = numbers(rng, n_points, 2)
    return X.loc[X.index.repeat(times)].reset_index(drop=True), effect.repeat(times)


DESIGNS = {
    "two arms": lambda rng: factors(rng, 2000, 2),
    "few factors": lambda rng: factors(rng, 1000, 3, 4, 5),
    "sparse factors": lambda rng: factors(rng, 1000, 10, 10, 10),
    "many levels": lambda rng: factors(rng, 2000, 200),
    "stations": lambda rng: stations(rng, 3000, 100),
    "pairs": lambda rng: replicates(rng, 500, 2),
    "triples": lambda rng: replicates(rng, 300, 3),
}
RESPONSES = {
    "classes": lambda rng, effect: rng.random(len(effect)) < expit(effect),
    "clear classes": lambda rng, effect: rng.random(len(effect)) < expit(5 * effect),
    "rare class": lambda rng, effect: rng.random(len(effect)) < 0.02,
    "small counts": lambda rng, effect: rng.poisson(np.exp(effect / 2)),
    "log of large counts": lambda rng, effect: np.log1p(rng.poisson(300 * np.exp(effect))),
    "rounded": lambda rng, effect: np.round(effect + rng.normal(size=len(effect))),
    "rounded, far apart": lambda rng, effect: np.round(50 * effect + rng.normal(size=len(effect)), 2),
    "precise": lambda rng, effect: np.round(10 * effect + 0.3 * rng.normal(size=len(effect))),
    "mostly zero": lambda rng, effect: rng.gamma(rng.poisson(0.2 * np.exp(effect / 2))),
    "a cell's own price, or a random one": lambda rng, effect: np.where(
        rng.random(len(effect)) < 0.5, effect, rng.normal(size=len(effect))
    ),
    "a price list": lambda rng, effect: rng.choice(np.random.default_rng(0).lognormal(size=100), len(effect)),
}


def read_rows(X, y, rows=slice(None), **options):
    y = np.asarray(y)
    return read(X.iloc[rows], y[rows], accepts=CLASSES if y.dtype == bool else ANYTHING, **options)


def assert_same_rows(found, expected):
    for name in ("X", "y", "train", "test", "offset", "groups"):
        assert_array_equal(getattr(found, name), getattr(expected, name))
    assert_allclose(found.weight, expected.weight)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("design", DESIGNS)
def test_rows_that_repeat_by_chance_all_count(design, response):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, effect = DESIGNS[design](rng)
        y = RESPONSES[response](rng, effect)
        rows, _, table = read_rows(X, y)
        assert table.n_rows == len(y)
        assert_array_equal(rows.weight, 1)

        counted = X.assign(y=y).value_counts().reset_index()
        _, _, table = read_rows(counted[X.columns], counted.y, weight=counted["count"], weight_type="counts")
        assert (table.effective_rows, table.declared_copies) == (len(y), 1)


@pytest.mark.parametrize("sizes", [(100,), (100, 2), (6, 6, 6)])
@pytest.mark.parametrize("is_class", [False, True])
def test_a_y_that_follows_from_levels_is_no_copy(sizes, is_class):
    X, effect = factors(np.random.default_rng(0), 3000, *sizes)
    y = effect > 0 if is_class else np.sqrt(X.f0.astype(int))
    assert read_rows(X, y)[2].n_rows == 3000


COPIED = {
    "numbers": (lambda rng: numbers(rng, 300, 4), lambda rng, effect: effect + rng.normal(size=len(effect))),
    "one column": (lambda rng: numbers(rng, 300, 1), RESPONSES["classes"]),
    "classes": (lambda rng: numbers(rng, 300, 4), RESPONSES["classes"]),
    "counts": (lambda rng: numbers(rng, 300, 4), RESPONSES["small counts"]),
    "zeros": (lambda rng: numbers(rng, 300, 4), RESPONSES["mostly zero"]),
    "two arms": (DESIGNS["two arms"], lambda rng, effect: effect + rng.normal(size=len(effect))),
    "tall": (lambda rng: numbers(rng, 20_000, 3), RESPONSES["classes"]),
}
STACKED = {**COPIED, "few factors": (DESIGNS["few factors"], RESPONSES["classes"])}


def draw(design, response):
    rng = np.random.default_rng(0)
    X, effect = design(rng)
    return X, response(rng, effect)


@pytest.mark.parametrize("name", STACKED)
def test_a_table_three_times_over_is_the_table(name):
    X, y = draw(*STACKED[name])
    once, _, _ = read_rows(X, y)
    rows, _, table = read_rows(X, y, np.tile(np.arange(len(y)), 3))
    assert_same_rows(rows, once)
    assert (table.effective_rows, table.weight_scale, table.declared_copies) == pytest.approx((len(y), 1, 1))


@pytest.mark.parametrize("chances", [[0.25] * 4, [0.6, 0, 0, 0.4]], ids=["1 to 4", "some"])
@pytest.mark.parametrize("name", COPIED)
def test_uneven_copies_become_relative_weights(name, chances):
    X, y = draw(*COPIED[name])
    times = np.random.default_rng(1).choice([1, 2, 3, 4], len(y), p=chances)
    weighted, _, _ = read_rows(X, y, weight=times)
    assert_same_rows(read_rows(X, y, np.arange(len(y)).repeat(times))[0], weighted)

    rows, _, table = read_rows(X, y, weight=times, weight_type="counts")
    assert_same_rows(rows, weighted)
    assert table.declared_copies == pytest.approx(times.mean())
    assert not table.weights_are_counts


def test_counts_that_were_all_tripled_stay_counts():
    X, y = draw(*STACKED["few factors"])
    counted = X.assign(y=y).value_counts().reset_index()
    rows, _, table = read_rows(
        counted[X.columns], counted.y, weight=3 * counted["count"], weight_type="counts"
    )
    assert_allclose(rows.weight, counted["count"])
    assert (table.weights_are_counts, table.declared_copies) == (True, 3)


@pytest.mark.parametrize("argument", ["weight", "offset", "groups"])
def test_copies_agree_in_every_argument(argument):
    X, y = draw(*COPIED["numbers"])
    twice = np.tile(np.arange(300), 2)
    assert read_rows(X, y, twice, **{argument: 1 + np.arange(600) // 300})[2].n_rows == 600
    values = 1 + np.arange(300) % 7
    once, _, _ = read_rows(X, y, **{argument: values})
    assert_same_rows(read_rows(X, y, twice, **{argument: values[twice]})[0], once)


def test_copies_may_differ_in_the_bits_of_a_gap_or_a_zero():
    X, y = draw(*COPIED["numbers"])
    X = pd.concat([X.assign(gap=np.nan, zero=0.0), X.assign(gap=-np.nan, zero=-0.0)])
    assert read_rows(X, np.tile(y, 2))[2].n_rows == 300


def test_each_fold_of_a_splitter_gets_some_of_a_stacked_table():
    X, y = draw(*COPIED["numbers"])
    rows, _, _ = read_rows(X, y, np.tile(np.arange(300), 3), cv=KFold(3))
    assert sorted(rows.position % 300) == list(range(300))
    assert_array_equal(rows.test, rows.position // 300 == np.arange(3)[:, None])
    assert rows.test.sum(axis=1).min() > 75


@pytest.mark.parametrize("where", ["threads", "disk", "cluster"])
def test_copies_are_found_across_chunks(where, request, monkeypatch):
    if where == "cluster":
        request.getfixturevalue("client")
    if where == "disk":
        monkeypatch.setattr(LocalRuntime, "can_keep", lambda self, n_bytes: False)
    X, y = draw(*COPIED["classes"])
    X = X.rename(columns=str).assign(shop=[f"shop {row // 20}" for row in range(300)], y=y)
    X["patient"] = [f"patient {row // 2}" for row in range(300)]
    options = {"groups": "patient", "accepts": CLASSES, "class_weight": "balanced"}
    once, _, _ = read(X, "y", **options)
    # The first chunk is left with no row, by its weights, and the last ones by the merge.
    stacked = dd.from_pandas(pd.concat([X] * 4, ignore_index=True), npartitions=5)
    weight = da.from_array(np.repeat([0.0, 1, 1, 1], 300), 500)
    with dask.config.set({"dmmi.chunk-rows": 130}):
        rows, _, table = read(stacked, "y", weight, scheduler="auto", **options)
    assert_same_rows(rows, once)
    assert table.rows.is_streamed == (where == "disk")
