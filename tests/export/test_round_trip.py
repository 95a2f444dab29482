"""A table is made in a real database, read with pandas, fitted, and then scored where it lies."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import time
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from tests.export.engines import assert_exact
from tests.export.planted import PlantedClassifier, PlantedRegressor
from tests.export.test_text import fitted, many_levels_case

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error, pd.errors.DatabaseError)
BAD_VALUE = (duckdb.ConversionException, psycopg.DataError, psycopg.errors.CannotCoerce)
POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)
TYPED = ["duckdb", POSTGRES]


@dataclass
class Database:
    dialect: str
    connection: Any

    def create(self, columns, rows):
        """The table t. Each row is SQL."""
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TEMP TABLE t ({columns})")
        for row in rows:
            self.connection.execute(f"INSERT INTO t VALUES ({row})")

    def read(self, query="SELECT * FROM t"):
        if self.dialect == "duckdb":
            return self.connection.execute(query).df()
        return pd.read_sql(query, self.connection)

    def score(self, model, **options):
        return self.read(model.to_sql("t", self.dialect, **options))["prediction"].to_numpy(float)


@pytest.fixture(params=["sqlite", *TYPED])
def database(request):
    if request.param == "postgres":
        server = request.getfixturevalue("server")
        connection = psycopg.connect(**server, client_encoding="utf8", autocommit=True)
    else:
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    with closing(connection):
        yield Database(request.param, connection)


def only(*dialects):
    return pytest.mark.parametrize("database", dialects, indirect=True)


def model_of(column, name="x"):
    """With a different prediction for each of a few values."""
    X = pd.DataFrame({name: pd.concat([pd.Series(column)] * 4, ignore_index=True)})
    models = (fitted(X, terms=[(0,)], random_state=seed) for seed in range(100))
    return next(model for model in models if len(set(model.predict(X))) == X[name].nunique(dropna=False))


def predicted(model, column):
    return model.predict(pd.DataFrame({"x": column}))


FRACTIONS = ["0.1", "0.7", "2", "1e0 / 3"]
WORDS = ["'a'", "'A'", "'long one'", "''"]
COLUMNS = {
    "SMALLINT": ["-1", "0", "7"],
    "BIGINT": ["20000000", "20000001", "5"],
    "REAL": FRACTIONS,
    "DOUBLE PRECISION": FRACTIONS,
    "DECIMAL(6, 2)": FRACTIONS,
    "BOOLEAN": ["TRUE", "FALSE"],
    "CHAR(8)": WORDS,
    "VARCHAR(8)": [*WORDS, "'a '"],
    "DATE": ["'2024-02-29'", "'1969-01-01'"],
    "TIMESTAMP": ["'2024-02-29 00:00:00'", "'2024-02-29 10:30:15'"],
}
TIMES = {
    "TIMESTAMPTZ": ["'2024-02-29 00:00:00+02'", "'2024-02-29 10:30:15.25+00'"],
    "TIME": ["'00:00:00'", "'14:30:00.5'", "'23:00:00'"],
    "INTERVAL": ["'400 days'", "'-3 hours'", "'1 day 0.5 seconds'"],
}


@pytest.mark.parametrize("as_levels", [False, True], ids=["as read", "as a category"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_type_of_column(database, kind, as_levels):
    database.create(f"x {kind}", [*COLUMNS[kind], "NULL"])
    column = database.read()["x"]
    model = model_of(column.astype("category") if as_levels else column)
    assert_exact(database.score(model), predicted(model, column))


@only(*TYPED)
@pytest.mark.parametrize("kind", TIMES)
def test_each_type_of_time(database, kind):
    database.create(f"x {kind}", [*TIMES[kind], "NULL"])
    column = database.read()["x"]
    model = model_of(column)
    assert_exact(database.score(model), predicted(model, column))
    # As levels they are text, which a database may spell otherwise.
    model = model_of(column.astype("category"))
    found = database.score(model)
    assert_exact(found[~np.isnan(found)], predicted(model, column)[~np.isnan(found)])


@pytest.mark.parametrize("trained", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["REAL", "DOUBLE PRECISION"])
def test_fractions_are_found_in_either_precision(database, kind, trained):
    levels = np.array([0.1, 0.2, 0.3], trained)
    model = model_of(pd.Categorical(levels))
    database.create(f"x {kind}", ["0.1", "0.2", "0.3", "0.1001"])
    assert_exact(database.score(model), predicted(model, np.r_[levels, 9]))


@only("sqlite")
@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(np.array([0.1, 0.2, 2], "float32")),
        pd.Categorical([1 / 3, 0.1, 2.0, None]),
        pd.Categorical([True, False]),
        pd.Series([time(0), time(14, 30, 5, 250_000), time(23), None]),
        pd.to_datetime(["2024-01-01 10:00:00.5", "2025-01-01 00:00:00.0", None]),
        pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Oslo"),
    ],
    ids=["float32", "thirds", "booleans", "times", "dates", "zoned"],
)
def test_what_pandas_writes_to_sqlite(database, column):
    pd.DataFrame({"x": column}).to_sql("t", database.connection, index=False)
    model = model_of(column)
    assert_exact(database.score(model), predicted(model, column))
    if column.dtype == "category":
        assert_exact(predicted(model, database.read()["x"]), predicted(model, column))


@only("sqlite")
def test_an_integer_duration_needs_its_unit(database):
    column = pd.to_timedelta(["0s", "90s", "2 days", None]).as_unit("ns")
    pd.DataFrame({"x": column}).to_sql("t", database.connection, index=False)
    model = model_of(column)
    assert_exact(database.score(model, duration_unit="ns"), predicted(model, column))
    assert np.isnan(database.score(model)).tolist() == [False, True, True, False]
    with pytest.raises(ValueError, match="duration_unit must be"):
        database.score(model, duration_unit="days")


def test_booleans_as_text(database):
    model = model_of([True, False])
    database.create("x TEXT", ["'True'", "'false'", "'1'"])
    assert_exact(database.score(model), predicted(model, [True, False, True]))


@only(*TYPED)
def test_the_text_true_is_found_in_a_boolean_column(database):
    model = model_of(["True", "False", "unsure"])
    database.create("x BOOLEAN", ["TRUE", "FALSE"])
    assert_exact(database.score(model), predicted(model, [True, False]))


DATES = pd.to_datetime(["2020-01-01", "2024-01-01"])
DURATIONS = pd.to_timedelta(["1 day", "800 days"])


@pytest.mark.parametrize(
    ("column", "kind", "value"),
    [
        ([0.0, 9.0], "TEXT", "'n/a'"),
        ([0.0, 9.0], "TEXT", "'1,5'"),
        ([0.0, 9.0], "DOUBLE PRECISION", "'Infinity'"),
        ([True, False], "TEXT", "'maybe'"),
        (DATES, "BIGINT", "1700000000"),
        (DATES, "BIGINT", "2460000"),
        (DATES, "TIME", "'12:30:00'"),
        (DATES, "TEXT", "'now'"),
        (DATES, "TEXT", "'2023-02-31'"),
        (DATES, "TEXT", "'03/04/2023'"),
        (DATES, "TIMESTAMP", "'infinity'"),
        (DATES, "TIMESTAMPTZ", "'2023-01-01 10:00:00+02:00'"),
        (DURATIONS, "INTERVAL", "'1 year'"),
        (DURATIONS, "INTERVAL", "'1 month 2 days'"),
        (DURATIONS, "DATE", "'2023-01-01'"),
        (DURATIONS, "BIGINT", "86400000"),
    ],
)
def test_what_cannot_be_read_gives_no_number(database, column, kind, value):
    model = model_of(column)
    database.create(f"x {kind}", [value])
    with suppress(*BAD_VALUE):
        assert np.isnan(database.score(model)).all()


@only("sqlite")
@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
def test_a_database_in_utf_16(database, encoding):
    case = many_levels_case()
    database.connection.execute(f"PRAGMA encoding = '{encoding}'")
    case.rows.to_sql("t", database.connection, index=False)
    assert database.read("PRAGMA encoding").iloc[0, 0] == encoding
    assert_exact(database.score(case.model), case.expected)


@pytest.mark.parametrize("right", [True, False])
def test_bands_are_read_from_raw_values_or_from_labels(database, right):
    ages, edges = [-5, 0, 0.1, 0.2, 30, 30.5, 65, 99, np.nan], [0, 0.1, 30, 65]
    bands = pd.cut(ages, edges, right=right)
    model = model_of(bands)
    database.create("x DOUBLE PRECISION", [str(age).replace("nan", "NULL") for age in ages])
    assert_exact(database.score(model), predicted(model, bands))
    database.create("x TEXT", ["NULL" if pd.isna(band) else f"'{band}'" for band in bands])
    assert_exact(database.score(model), predicted(model, bands))


def test_bands_of_dates(database):
    days = ["2020-06-01", "2021-01-01", "2021-01-02", "2030-01-01"]
    bands = pd.cut(pd.to_datetime(days), pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"]))
    model = model_of(bands)
    database.create("x DATE", [f"'{day}'" for day in days])
    assert_exact(database.score(model), predicted(model, bands))


def test_the_result_takes_the_users_name_and_never_an_old_column(database):
    model = model_of([0.0, 1.0])
    database.create(
        "x REAL, prediction REAL, dmmi_source TEXT, input_0 REAL", ["0, 7, 'a', 8", "1, 7, 'b', 8"]
    )
    frame = database.read(model.to_sql("t", database.dialect, name='new "score"'))
    pd.testing.assert_frame_equal(frame.iloc[:, :-1], database.read())
    assert_exact(frame['new "score"'].to_numpy(), predicted(model, [0, 1]))
    with pytest.raises(ERRORS, match=r"(?i)(ambiguous|duplicate).*prediction|prediction.*ambiguous"):
        database.score(model)


@pytest.mark.parametrize("feature", ["prediction", "dmmi_source"])
def test_a_feature_may_have_one_of_the_querys_names(database, feature):
    model = model_of([0.0, 1.0], feature)
    database.create(f"{feature} REAL", ["0", "1"])
    frame = database.read(model.to_sql("t", database.dialect))
    assert list(frame) == [feature, "prediction_2" if feature == "prediction" else "prediction"]
    assert_exact(frame.iloc[:, 1].to_numpy(), model.predict(database.read()))
    with pytest.raises(ValueError, match="already that of a feature"):
        model.to_sql("t", database.dialect, name=feature)


@pytest.mark.parametrize(
    "classes", [["é" * 40 + end for end in "abc"], ["a", "A"], list(range(130))], ids=["long", "case", "many"]
)
def test_each_class_has_its_own_column(database, classes):
    X = pd.DataFrame({"x": np.arange(300) % 3})
    model = PlantedClassifier(terms=[(0,)]).fit(X, np.resize(classes, len(X)))
    database.create("x INTEGER", ["0", "1", "2"])
    database.connection.execute(f"CREATE TEMP VIEW v AS {model.to_sql('t', database.dialect)}")
    assert_exact(database.read("SELECT * FROM v").to_numpy(float)[:, 1:], model.predict_proba(X[:3]))


def test_a_classifiers_columns_take_a_prefix_or_whole_names(database):
    model = fitted(pd.DataFrame({"x": np.arange(10)}), ["no", "yes"], terms=[(0,)])
    database.create("x INTEGER", ["0"])
    for name, expected in [("p", ["p_no", "p_yes"]), (["stay", "leave"], ["stay", "leave"])]:
        assert list(database.read(model.to_sql("t", database.dialect, name=name))) == ["x", *expected]
    for name in ["", ["one"], ["same", "same"], 3]:
        with pytest.raises(ValueError, match=r"^name "):
            model.to_sql("t", database.dialect, name=name)


@pytest.mark.parametrize("name", ["x", "angle"], ids=["curve", "cycle"])
def test_a_value_next_to_zero_is_no_error(database, name):
    X = pd.DataFrame({name: [0.0, 1e6] * 5})
    database.create(f"{name} DOUBLE PRECISION", ["1e-320", "-1e-320", "5e-324"])
    for seed in range(6):  # some go on past their edges
        model = PlantedRegressor(seed, "squared_error", terms=[(0,)]).fit(X, np.arange(10))
        assert_exact(database.score(model), model.predict(database.read()))


@only("sqlite")
def test_one_bad_value_blanks_only_its_own_row(database):
    model = fitted(pd.DataFrame({"x": np.arange(9.0)}), [1, 2, 3], terms=[(0,)])
    database.create("x", ["1", "'n/a'", "NULL"])
    found = database.read(model.to_sql("t", "sqlite")).iloc[:, 1:].to_numpy(float)
    assert np.isnan(found[1]).all()
    assert_exact(found[[0, 2]], model.predict_proba(pd.DataFrame({"x": [1, np.nan]})))
