"""Names and levels stay text, and columns may come in any of the types that the manual lists."""

import json
import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from tests.export.engines import ENGINES, assert_exact, duckdb_frame, sqlite_frame
from tests.export.planted import AWKWARD, Case, PlantedClassifier, PlantedRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The last few are names that the exports use themselves.
TEXTS = [*AWKWARD, "two\n  lines", " a.b ", "/* $$", "NULL", "input_0", "t1", "probabilities", "features"]


def fitted(X, y=None, **options):
    if y is None:
        return PlantedRegressor(loss="squared_error", **options).fit(X, np.arange(len(X)) % 3)
    return PlantedClassifier(**options).fit(X, np.resize(y, len(X)))


@cache
def awkward_case():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(TEXTS, 60) for name in TEXTS})
    return Case(fitted(X, AWKWARD[:2], terms=[(0, 1), *((j,) for j in range(len(TEXTS)))]), X)


@pytest.mark.parametrize("engine", ENGINES)
def test_awkward_names_and_levels_stay_text(engine):
    case = awkward_case()
    assert_exact(ENGINES[engine](case.model, case.rows), case.expected)


@pytest.mark.parametrize("run", [sqlite_frame, duckdb_frame])
def test_a_query_keeps_the_rows_and_names_each_class(run):
    case = awkward_case()
    frame = run(case.model, case.rows)
    assert list(frame.columns) == [*TEXTS, "probability_O'Neil", 'probability_a"; --']
    assert frame[TEXTS].to_numpy().tolist() == case.rows.to_numpy().tolist()


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres"])
def test_a_query_is_one_select(dialect):
    (statement,) = sqlglot.parse(awkward_case().model.to_sql("a; DROP TABLE b", dialect), dialect)
    assert statement.key == "select"


def test_a_graph_names_its_inputs_and_classes():
    model = awkward_case().model.to_onnx()
    assert [value.name for value in model.graph.input] == TEXTS
    assert json.loads(model.metadata_props[0].value) == AWKWARD[:2]
    assert {node.domain for node in model.graph.node} == {"", "ai.onnx.ml"}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "levels",
    [[False, True], [2**62, 2**62 + 1], ["1", "1.0", "01"], ["", "_", "a"]],
    ids=["booleans", "long", "digits", "empty"],
)
def test_levels_of_each_type_are_told_apart(levels, engine):
    X = pd.DataFrame({"level": pd.Categorical(levels * 5)})
    model = fitted(X, terms=[(0,)], random_state=2)
    assert len(set(model.predict(X))) == len(levels)
    assert_exact(ENGINES[engine](model, X), model.predict(X))


@cache
def many_levels_case():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("aAZ \n_ä€😀"), 3)) for _ in range(600)]
    X = pd.DataFrame({"text": texts, "number": pd.Categorical(rng.integers(-200, 200, 600))})
    return Case(fitted(X[:300], terms=[(0,), (1,)]), X)


@pytest.mark.parametrize("engine", ENGINES)
def test_many_levels_are_each_found(engine):
    case = many_levels_case()
    assert_exact(ENGINES[engine](case.model, case.rows), case.expected)


@pytest.mark.parametrize(("dialect", "connect"), [("sqlite", sqlite3.connect), ("duckdb", duckdb.connect)])
def test_a_columns_collation_does_not_join_levels(dialect, connect):
    X = pd.DataFrame({"x": ["a", "A"] * 5})
    model = fitted(X, terms=[(0,)], random_state=2)
    with closing(connect(":memory:")) as database:
        database.execute("CREATE TABLE t (x TEXT COLLATE NOCASE)")
        database.execute("INSERT INTO t VALUES ('a'), ('A')")
        found = np.array([row[1] for row in database.execute(model.to_sql("t", dialect)).fetchall()])
    assert found[0] != found[1]
    assert_exact(found, model.predict(X[:2]))


def test_where_empty_text_is_a_level_the_graph_names_another_gap():
    model = fitted(pd.DataFrame({"level": ["", "a", None] * 5}), terms=[(0,)])
    assert "'_' for a gap" in model.to_onnx().graph.input[0].doc_string


@pytest.mark.parametrize("engine", ENGINES)
def test_empty_text_and_a_gap_are_told_apart(engine):
    X = pd.DataFrame({"level": ["", "a", None] * 5})
    model = fitted(X, terms=[(0,)], random_state=2)
    assert len(set(model.predict(X))) == 3
    assert_exact(ENGINES[engine](model, X), model.predict(X))


def test_duckdb_reads_its_other_types_from_a_view_in_a_schema():
    X = pd.DataFrame(
        {
            "day": pd.date_range("2020-02-20", periods=20),
            "price": np.r_[np.nan, np.arange(19) / 4],
            "amount": np.arange(20) / 100,
            "mood": ["ok", "sad"] * 10,
        }
    )
    model = fitted(X, terms=[(0,), (1,), (2,), (3,)])
    with duckdb.connect() as database:
        database.execute("CREATE SCHEMA \"a.b\"; CREATE TYPE moods AS ENUM ('sad', 'ok')")
        database.register("X", X)
        database.execute(
            "CREATE VIEW \"a.b\".c AS SELECT day::DATE AS day, coalesce(price, 'NaN')::FLOAT AS price, "
            "amount::DECIMAL(4, 2) AS amount, mood::moods AS mood FROM X"
        )
        found = database.execute(model.to_sql(("a.b", "c"))).df()["prediction"].to_numpy()
    assert_exact(found, model.predict(X))


def test_sqlite_reads_each_form_of_a_date_and_empty_text_as_a_gap():
    texts = ["2024-03-31", "2024-03-31T00:00:01Z", "2024-03-31 02:00:01.9997+02:00", "2024-03-31 00:00:03.25"]
    X = pd.DataFrame({"x0": [pd.to_datetime(text, utc=True) for text in texts], "x1": [np.nan, 0, 1, 2]})
    model = fitted(X, terms=[(0,), (1,)])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (x0, x1)")
        database.executemany("INSERT INTO t VALUES (?, ?)", zip(texts, ["", 0, 1, "2"], strict=True))
        found = pd.read_sql(model.to_sql("main.t", "sqlite"), database)["prediction"].to_numpy()
    assert_exact(found, model.predict(X))


def test_sqlite_refuses_a_table_that_lacks_a_feature():
    with pytest.raises(pd.errors.DatabaseError, match=r"no such column.*größe"):
        sqlite_frame(awkward_case().model, awkward_case().rows.drop(columns="größe"))


@pytest.mark.parametrize("engine", ENGINES)
def test_features_without_names_are_x0_and_x1(engine):
    X = np.random.default_rng(0).random((20, 2))
    model = fitted(X, terms=[(0, 1)])
    assert_exact(ENGINES[engine](model, pd.DataFrame(X, columns=["x0", "x1"])), model.predict(X))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [1, 2], "Age": [3, 1]}, "'age' and 'Age' are one column"),
        ({"pair": [(1, 2), (3, 4)]}, "'pair' are tuples"),
        ({"text": ["a\0b", "c"]}, "NUL"),
    ],
)
def test_what_sql_cannot_hold_is_refused_by_name(columns, message):
    model = fitted(pd.concat([pd.DataFrame(columns)] * 5), terms=[(j,) for j in range(len(columns))])
    with pytest.raises(ValueError, match=message):
        model.to_sql("t")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("t", "oracle"), "dialect"),
        (("t", None), "dialect"),
        (("",), "table"),
        (("a..b",), "table"),
        ((3,), "table"),
    ],
)
def test_a_bad_table_or_dialect_is_refused(arguments, name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        awkward_case().model.to_sql(*arguments)
