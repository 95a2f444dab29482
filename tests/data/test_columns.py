import datetime as dt
import io
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.exceptions import DataWarning, LevelsWarning
from tests.data.tables import ORDERED, assert_same_table, chunks_of, encode, messy_frame, read

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAN = np.nan


def read_column(values, **options):
    """The encoded column and its description. Later input must be encoded the same way."""
    X = values if isinstance(values, pl.DataFrame) else pd.DataFrame({"a": values})
    rows, schema, _ = read(X, **options)
    assert_array_equal(encode(X, schema), rows.X)
    return rows.X[:, 0], schema


@pytest.mark.parametrize(
    "values",
    [
        *(
            pd.array([1, None, 0], dtype)
            for dtype in ("Int64", "UInt8", "Float64", "Float32", "int64[pyarrow]")
        ),
        pd.array([True, None, False], "boolean"),
        pd.array([True, None, False], "bool[pyarrow]"),
        pd.array([Decimal(1), None, Decimal(0)], pd.ArrowDtype(pa.decimal128(5, 2))),
        pd.arrays.SparseArray([1, NAN, 0]),
        np.array([1, NAN, 0], np.float16),
        np.array([1, NAN, 0], ">f8"),
        np.array([1, pd.NA, 0.0], object),
        [True, None, False],
        [Decimal(1), Decimal("NaN"), Fraction(0)],
        *(
            pl.DataFrame({"a": pl.Series([1, None, 0]).cast(t)})
            for t in (pl.Int8, pl.Boolean, pl.Decimal(5, 2))
        ),
    ],
)
def test_every_kind_of_number_is_a_float(values):
    column, schema = read_column(values)
    assert_array_equal(column, [1, NAN, 0])
    assert_allclose([schema.features[0].mean, schema.features[0].missing], [0.5, 1 / 3])


TEXT = ["pear", None, "apple", "pear"]


@pytest.mark.parametrize(
    "values",
    [
        *(
            pd.Series(TEXT, dtype=t)
            for t in (object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()))
        ),
        pd.Categorical(TEXT, ["unused", "pear", "apple"]),
        pd.arrays.ArrowExtensionArray(pa.array(TEXT).dictionary_encode()),
        [b"pear", NAN, "apple", "pear"],
        pl.DataFrame({"a": TEXT}),
        pl.DataFrame({"a": TEXT}, {"a": pl.Categorical}),
    ],
)
def test_every_kind_of_text_has_sorted_codes(values):
    column, schema = read_column(values)
    assert_array_equal(column, [1, NAN, 0, 1])
    assert (schema.features[0].kind, schema.features[0].levels) == ("levels", ("apple", "pear"))
    assert schema.features[0].decode(column).tolist() == TEXT


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True),
        pl.DataFrame({"a": ["high", "low"]}, {"a": pl.Enum(["low", "mid", "high"])}),
    ],
)
def test_an_ordered_categorical_follows_its_order_and_not_the_alphabet(values):
    assert read_column(values)[1].features[0].levels == ("low", "high")
    column, schema = read_column(values, accepts=ORDERED)
    assert_array_equal(column, [2, 0])
    assert_array_equal(encode(pd.DataFrame({"a": ["mid"]}), schema), [[1]])


def test_bins_and_categoricals_of_numbers_are_levels():
    assert_array_equal(read_column(pd.cut([15, 3, 7], [2, 5, 10, 20]))[0], [2, 0, 1])
    column, schema = read_column(pd.Categorical([10, 9, 100]))
    assert_array_equal(column, [1, 0, 2])
    assert_array_equal(encode(np.array([[100.0], [9.0]]), schema), [[2], [0]])


DAYS = pd.to_datetime(["1969-12-30", None, "2021-03-04"])


@pytest.mark.parametrize(
    "values",
    [
        *(DAYS.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        DAYS.to_period("D"),
        DAYS.astype(object),
        [dt.date(1969, 12, 30), None, dt.date(2021, 3, 4)],
        pd.Series(DAYS).astype("timestamp[ms][pyarrow]"),
        pd.Series(DAYS).astype("date32[pyarrow]"),
        pl.DataFrame({"a": DAYS}).cast(pl.Date),
    ],
)
def test_datetimes_are_seconds_at_every_resolution(values):
    column, schema = read_column(values)
    assert_array_equal(column, [-2 * 86400, NAN, 1614816000])
    assert_array_equal(schema.features[0].decode(column), DAYS)


def test_zoned_datetimes_are_instants_and_are_shown_on_their_own_clock():
    column, schema = read_column(DAYS.tz_localize("Asia/Tokyo"))
    assert column[2] == 1614816000 - 9 * 3600
    assert_array_equal(schema.features[0].decode(column), DAYS)
    elsewhere = pd.DataFrame({"a": DAYS.tz_localize("Asia/Tokyo").tz_convert("America/Lima")})
    assert_array_equal(encode(elsewhere, schema)[:, 0], column)
    with pytest.raises(ValueError, match=r"'a'.* without a time zone, but .* with a time zone"):
        encode(pd.DataFrame({"a": DAYS}), schema)


@pytest.mark.parametrize("unit", ["Y", "D", "h", "ns"])
def test_numpy_datetimes_of_any_unit(unit):
    X = np.array([["1970"], ["1971"]], f"datetime64[{unit}]")
    assert_array_equal(read(X)[0].X[:, 0], [0, 365 * 86400])


@pytest.mark.parametrize(
    "values",
    [
        pd.to_timedelta([1500, None], "ms"),
        pd.to_timedelta([1500, None], "ms").as_unit("ns").astype(object),
        [dt.time(0, 0, 1, 500_000), None],
    ],
)
def test_durations_are_seconds(values):
    column, schema = read_column(values)
    assert_array_equal(column, [1.5, NAN])
    assert schema.features[0].decode(column)[0] == np.timedelta64(1500, "ms")


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.set_axis([0] * len(frame)),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
    ],
)
def test_the_container_does_not_matter(convert):
    frame = messy_frame().astype({"grade": object})
    with chunks_of(50):
        found = read(convert(frame), np.arange(120.0))
    assert_same_table(found, read(frame), names=False)


def test_a_masked_array_has_missing_values():
    X = np.ma.masked_equal([[1, 2], [-999, 4]], -999)
    assert_array_equal(read(X)[0].X, [[1, 2], [NAN, 4]])


def test_the_users_table_is_left_as_it_was():
    X = np.array([[1.0, 2], [3, 4]])
    _, schema, _ = read(X)
    X[0, 0] = NAN
    with pytest.warns(UserWarning, match="missing values"):
        encode(X, schema)
    assert np.isnan(X[0, 0])


@pytest.mark.parametrize("rows", [8, 31, 119])
def test_chunks_do_not_change_the_table(rows):
    frame, weight = messy_frame(), np.arange(120) % 4 * (np.arange(120) // 30 != 1)
    with chunks_of(rows):
        found = read(frame, None, weight)
    assert_same_table(found, read(frame, None, weight))
    assert all(0 < len(chunk.y) <= rows for chunk in found[2].rows.handles)


@pytest.mark.parametrize(("offset", "scale"), [(1e8, 1), (0, 1e20), (0, 1e-20), (0, 1e304), (0, 1e-300)])
@pytest.mark.parametrize("rows", [7, 100])
def test_statistics_hold_in_any_units(offset, scale, rows):
    x, weight = np.random.default_rng(0).normal(size=100), np.arange(1.0, 101)
    mean = np.average(x, weights=weight)
    sd = np.average((x - mean) ** 2, weights=weight) ** 0.5
    with chunks_of(rows):
        _, schema, _ = read(
            offset + scale * x[:, None], offset + scale * x, weight / scale / 1e10 ** (scale < 1)
        )
    for feature in (schema.features[0], schema.target):
        assert_allclose([(feature.mean - offset) / scale, feature.sd / scale], [mean, sd], atol=1e-7)


def test_constant_and_empty_columns_have_no_spread():
    with chunks_of(3), pytest.warns(DataWarning, match="no value in the columns 'b', 'c'"):
        _, schema, _ = read(
            pd.DataFrame({"a": [0.1] * 10, "b": NAN, "c": None, "d": "x"}), None, np.arange(1, 11) / 7
        )
    assert [(f.sd, f.missing) for f in schema.features] == [(0, 0), (0, 1), (0, 1), (0, 0)]
    assert schema.features[0].mean == 0.1


@pytest.mark.parametrize("rows", [2, 10])
def test_numbers_mixed_with_text_are_levels_with_a_warning(rows):
    with (
        chunks_of(rows),
        pytest.warns(UserWarning, match=r"'a' of X mixes numbers with text \('\?'\)") as caught,
    ):
        column, _ = read_column([2, 1.0, 1, "?"])
    assert_array_equal(column, [1, 0, 0, 2])
    assert [warning.filename.endswith("tables.py") for warning in caught] == [True]


def test_a_level_is_the_same_whether_a_reader_took_it_for_a_number_or_for_text():
    column, schema = read_column(["1", "2", "3+"])
    assert_array_equal(encode(pd.DataFrame({"a": [2.0, 1.0]}), schema), [[1], [0]])
    with pytest.warns(UserWarning, match="mixes numbers with text"):
        column, schema = read_column([1, 2, "1", "3+"])
    assert schema.features[0].decode(column).tolist() == ["1", 2, "1", "3+"]


def test_numbers_and_dates_left_as_text_by_a_csv_reader_are_reported():
    lines = [
        f"{day / 4 if day else '?'},{pd.Timestamp(day, unit='D'):%Y-%m-%d},{day:05}" for day in range(40)
    ]
    frame = pd.read_csv(io.StringIO("\n".join(lines)), names=["power", "day", "zip"], dtype={"zip": str})
    with pytest.warns(LevelsWarning) as caught:
        read(pd.concat([frame] * 5))
    (message,) = (str(warning.message) for warning in caught)
    assert "Column 'power' of X holds numbers as text, perhaps because of '?'" in message
    assert "Column 'day' of X holds dates as text" in message
    assert "zip" not in message


@pytest.mark.parametrize(
    ("form", "found"),
    [
        *[(form, "numbers") for form in ("1 2{},5", "−0.{}", "({})", "{}.5 kg", "${}", "{}%", ".{}")],
        *[(form, "dates") for form in ("3 March 20{}", "Mar 3, 20{}", "03-Mar-{}", "03.03.20{}")],
        *[(form, None) for form in ("A{}", "{}B", "12345-00{}", "{} High Street")],
    ],
)
def test_the_ways_in_which_people_write_numbers_and_dates_are_told_from_codes(form, found, recwarn):
    read_column([form.format(value) for value in range(10, 50)] * 5)
    assert [f"holds {found} as text" in str(w.message) for w in recwarn] == ([True] if found else [])


@pytest.mark.parametrize("rows", [20_000, 60_000])
def test_an_identifier_is_ignored_with_a_warning(rows):
    frame = pd.DataFrame({"id": [f"u{i}" for i in range(50_001)], "a": 1.0})
    with chunks_of(rows), pytest.warns(UserWarning, match="ignores the column 'id'"):
        table, schema, _ = read(frame)
    assert schema.features[0].levels == ()
    assert_array_equal(np.vstack([table.X, encode(frame[:5], schema)]), [[0, 1]] * 50_006)
