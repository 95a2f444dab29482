"""Runs an export on rows in its real engine. Each gives (rows,), or (rows, classes)."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd

MANUAL = Path(__file__).parents[2] / "docs" / "use" / "production.md"
TABLE = 'my "rows"; --'


def results_of(frame, rows):
    """The query's own columns, which follow the table's."""
    assert list(frame.columns[: rows.shape[1]]) == list(rows.columns)
    results = frame.iloc[:, rows.shape[1] :].to_numpy(np.float64)
    return results[:, 0] if results.shape[1] == 1 else results


def plain_columns(rows):
    """Categoricals as their values' own type, as a database would hold them."""
    categoricals = rows.select_dtypes("category")
    return rows.assign(
        **{name: column.astype(object).infer_objects() for name, column in categoricals.items()}
    )


def sqlite_frame(model, rows):
    durations = rows.select_dtypes("timedelta")
    rows = plain_columns(rows).assign(
        **{name: column.dt.total_seconds() for name, column in durations.items()}
    )
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql(TABLE, database, index=False)
        return pd.read_sql(model.to_sql(TABLE, "sqlite"), database)


def duckdb_frame(model, rows):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register(TABLE, plain_columns(rows))
        return database.execute(model.to_sql(TABLE, "duckdb")).df()


@cache
def from_manual(name):
    """A function that the manual gives its readers."""
    (block,) = [
        code
        for code in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
        if f"def {name}(" in code
    ]
    namespace = {"np": np, "pd": pd}
    exec(block, namespace)
    return namespace[name]


def in_onnxruntime(model, rows):
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return session.run(None, from_manual("onnx_inputs")(session, rows))[0]


def in_pandas(model, rows):
    tables, read = model.to_tables(), from_manual("link_value")
    link = tables["intercept"]["link"].iloc[0]
    if link == "softmax":
        by_class = [
            {
                name: t if name == "features" else t.loc[[c] if name == "intercept" else c]
                for name, t in tables.items()
            }
            for c in model.classes_
        ]
        odds = np.exp(np.column_stack([read(one, rows) for one in by_class]))
        return odds / odds.sum(axis=1, keepdims=True)
    value = read(tables, rows)
    if link == "learned":
        piece = tables["link"].iloc[tables["link"].index.searchsorted(value, "right") - 1]
        distance = (value - piece["origin"]) / piece["unit"]
        return sum(piece[f"c{power}"] * distance**power for power in range(4)).to_numpy()
    if link == "logit":
        return 1 / (1 + np.exp(np.outer(value, [1, -1])))
    return np.exp(value) if link == "log" else value


ENGINES = {
    "sqlite": lambda model, rows: results_of(sqlite_frame(model, rows), rows),
    "duckdb": lambda model, rows: results_of(duckdb_frame(model, rows), rows),
    "onnxruntime": in_onnxruntime,
    "pandas": in_pandas,
}


def assert_exact(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, equal_nan=False)
