"""The SQL on a real PostgreSQL server."""

import pandas as pd
import psycopg
import pytest
from psycopg import sql

from tests.export.engines import TABLE, assert_exact, plain_columns, results_of
from tests.export.planted import KINDS, plant
from tests.export.test_text import awkward_case, many_levels_case

pytestmark = pytest.mark.slow


def column_type(column):
    if column.dtype.kind == "M":
        return "timestamptz" if column.dt.tz else "timestamp"
    kinds = {"floating": "float8", "integer": "bigint", "boolean": "boolean", "timedelta64": "interval"}
    return kinds.get(pd.api.types.infer_dtype(column), 'text COLLATE "und-x-icu"')


def scored(server, model, rows):
    rows, table = plain_columns(rows), sql.Identifier(TABLE)
    columns = [sql.SQL("{} {}").format(sql.Identifier(n), sql.SQL(column_type(c))) for n, c in rows.items()]
    with psycopg.connect(**server, client_encoding="utf8") as database, database.cursor() as cursor:
        cursor.execute("SET TIME ZONE 'Asia/Tokyo'")  # a session's zone must not matter
        cursor.execute(sql.SQL("CREATE TEMP TABLE {} ({})").format(table, sql.SQL(",").join(columns)))
        with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
            for row in rows.astype(object).where(rows.notna(), None).itertuples(index=False):
                copy.write_row(row)
        cursor.execute(model.to_sql(TABLE, "postgres"))
        return results_of(pd.DataFrame(cursor.fetchall(), columns=[c.name for c in cursor.description]), rows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model(server, kind, seed):
    case = plant(kind, seed)
    assert_exact(scored(server, case.model, case.rows), case.expected)


@pytest.mark.parametrize("make_case", [awkward_case, many_levels_case])
def test_names_and_levels_stay_text(server, make_case):
    case = make_case()
    assert_exact(scored(server, case.model, case.rows), case.expected)


def test_a_probability_that_rounds_to_zero_is_no_error(server):
    case = plant("two classes", 0)
    case = case.with_rows(case.rows.assign(exposure=case.rows["exposure"] * 1e4))
    assert_exact(scored(server, case.model, case.rows), case.expected)
