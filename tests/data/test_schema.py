"""Finding features and terms, values as the user knows them, and unusual forms of a plain table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.data import encode_values
from tests.data.tables import ORDERED, assert_same_table, chunks_of, encode, messy_frame, read

VALUES = np.arange(18.0).reshape(6, 3)


@pytest.mark.parametrize(
    ("labels", "term", "places"),
    [
        (["a", "b", "c"], ("c", 0), (2, 0)),
        (["a", "b", "c"], "b × a", (1, 0)),
        (["a", "b", "b × a"], "b × a", (2,)),
        ([2, 0, 7], np.array([0, 7]), (1, 2)),
        ([("a", 1), ("a", 2), ("b", 1)], ("a", 2), (1,)),
        (None, ["x2", 1], (2, 1)),
    ],
)
def test_a_label_comes_before_a_position(labels, term, places):
    _, schema, table = read(pd.DataFrame(VALUES, columns=labels))
    assert schema.find_term(term, "keep") == table.find_term(term, "keep") == places
    assert table.find_terms([term, term], "keep") == (tuple(sorted(places)),)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("aeg", "keep names 'aeg', which is not a feature of X. Did you mean 'age'"),
        (3, "keep names 3"),
        (True, "keep names True"),
        (("age", 0), "distinct features"),
        ((), "one or more"),
        ([["age"]], r"keep names \['age'\]"),
    ],
)
def test_a_term_that_is_not_there_is_refused(term, message):
    with pytest.raises(ValueError, match=message):
        read(pd.DataFrame(VALUES, columns=["age", "b", "c"]))[1].find_term(term, "keep")


def test_standardised_y_has_unit_variance_unless_it_is_constant():
    rows, _, table = read(VALUES, 1e3 + 7 * VALUES[:, 0])
    z = table.target.standardise(rows.y)
    assert_allclose([z.mean(), z.std()], [0, 1], atol=1e-12)
    assert_allclose(table.target.unstandardise(z), rows.y)
    assert not read(VALUES, np.ones(6))[2].target.standardise(np.ones(6)).any()


def test_encoding_values_undoes_decoding():
    rows, schema, _ = read(messy_frame())
    for j, column in enumerate(rows.X.T):
        assert_allclose(encode_values(schema, j, schema.features[j].decode(column)), column, rtol=1e-15)
    assert encode_values(schema, 5, "2020-01-01 01:00") == pd.Timestamp("2020-01-01").timestamp()
    with pytest.raises(ValueError, match="'colour' has no level 'pink'"):
        encode_values(schema, 2, "pink")


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize("orders", [("low mid", "low mid high"), ("mid high", "low mid")])
def test_parquet_files_with_different_ordered_levels(tmp_path, rows, orders):
    for number, levels in enumerate(map(str.split, orders)):
        frame = pd.DataFrame({"grade": pd.Categorical(levels[::-1], levels, ordered=True)})
        frame.to_parquet(tmp_path / f"{number}.parquet")
    with chunks_of(rows):
        schema = read(dd.read_parquet(tmp_path), accepts=ORDERED)[1]
    assert schema.features[0].levels == ("low", "mid", "high")


def test_a_list_of_masked_rows_keeps_its_gaps():
    rows = list(np.ma.masked_equal(VALUES.astype(int), 4))
    assert_same_table(read(rows), read(np.where(VALUES == 4, np.nan, VALUES)))


def test_big_endian_arrays():
    groups, weight = np.arange(6) // 2, [0, 1, 1, 1, 1, 1]
    swapped = read(VALUES.astype(">f8"), np.arange(6).astype(">f4"), weight, groups.astype(">i4"))
    assert_same_table(swapped, read(VALUES, None, weight, groups))


@pytest.mark.parametrize("unit", [1, 2**70])
def test_polars_integers_of_128_bits(unit):
    wide = pl.Series("a", [unit * row for row in range(6)], pl.Int128)
    numbers = wide.cast(pl.Float64)
    assert_same_table(read(wide.to_frame(), wide.rename("y")), read(numbers.to_frame(), numbers.rename("y")))


@pytest.mark.parametrize(
    ("zone", "name"), [(tz.gettz("Europe/Zurich"), "Europe/Zurich"), (tz.tzoffset(None, 3600), "UTC+01:00")]
)
def test_a_dateutil_zone_keeps_its_clock(zone, name):
    days = pd.DataFrame({"day": pd.date_range("2020", periods=3, freq="100D", tz=zone)})
    schema = read(days)[1]
    assert schema.features[0].zone == name
    assert_array_equal(schema.features[0].decode(encode(days, schema)[:, 0]), days.day.dt.tz_localize(None))
