import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from tests.data.tables import NUMBERS, ORDERED, assert_same_table, chunks_of, encode, read

X = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [0.0, 1, 0, 2]})
y = pd.Series([1.0, 0, 3, 2], name="price")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("houses.csv", y), "got 'houses.csv'. Load files"),
        ((X.iloc[0], y), "X.to_dict.. for a single row"),
        ((X, 1), "string that names a column; got 1"),
        ((X.assign(b=[0, 1, 2, -1.79e308]), y), "'b' of X holds -1.79e.308"),
        ((X.assign(b=X.b * 1e-310), y), "'b' of X varies by only"),
        ((X, y * 1e307), "y holds 3e.307"),
        (([[1, 2], [3]], y), "X is not a rectangular array"),
        ((X.a, y), "Reshape your data"),
        ((np.ones((4, 2, 2)), y), "3 dimension"),
        ((X[:0], y[:0]), r"0 sample\(s\)"),
        ((X[[]], y), r"0 feature\(s\) \(shape=\(4, 0\)\) while a minimum of 1 is required"),
        ((X[["a", "a"]], y), "duplicate column 'a'"),
        ((X.assign(b=1j), y), "Complex data not supported: Column 'b'"),
        ((X.assign(b=[0, 0, 0, -np.inf]), y), "infinity in the column 'b'"),
        (
            (X.assign(b=[pd.Timestamp(0), pd.Timestamp(0, tz="UTC")] * 2), y),
            "'b'.* with and without a time zone",
        ),
        ((X, y[:3]), "X has 4 rows and y has 3"),
        ((X, X), "y should be a 1d array.* 2 columns"),
        ((X, "c"), "y='c' is not the name of a column"),
        ((X, y.where(y < 3)), r"y \('price'\) contains NaN, as in row 2"),
        ((X, y.astype("Float64").where(y < 3)), "contains NaN"),
        ((X, y.where(y < 3, np.inf)), r"'price'\) contains infinity"),
        ((X, list("abab")), "y must hold numbers; it holds text such as 'a'"),
        ((X, pd.date_range("2020", periods=4)), "y must hold numbers; it holds datetimes"),
        ((X, y, [1, 1, -1, 1]), "sample_weight .* row 2 has the weight -1"),
        ((X, y, [1, np.nan, 1, 1]), "sample_weight .* NaN"),
        ((X, y, [1, np.inf, 1, 1]), "sample_weight .* inf"),
        ((X, y, [0, 0, 0, 0]), "sample_weight is zero"),
        ((X, y, [1, 1]), "X has 4 rows and sample_weight has 2"),
        ((X, y, 2.0), "one weight a row"),
        ((X, y, None, [1, 2, None, 1]), "groups has a missing value in row 2"),
        ((X, y, None, [1, 1, 1, 1]), "single group"),
    ],
)
@pytest.mark.parametrize("rows", [1, 4])
def test_bad_arguments_are_refused_by_name(arguments, message, rows):
    with chunks_of(rows), pytest.raises(ValueError, match=message):
        read(*arguments)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sparse.csr_array(X), "Sparse data"),
        (sparse.dok_array(X.to_numpy()), "Sparse data"),
        (X.assign(b=[{}, 1, 2, 3]), "'b'.* argument must be a string or a number"),
        (pl.DataFrame({"b": [[1], [2], [3], [4]]}), "'b' of X holds a container"),
    ],
)
def test_what_is_not_a_table_of_values_is_a_type_error(table, message):
    with pytest.raises(TypeError, match=message):
        read(table, y)


@pytest.mark.parametrize(
    ("accepts", "values", "message"),
    [
        (NUMBERS, [1, 2, 3, np.nan], "NaN in the column 'b', and the paper's model"),
        (NUMBERS, pd.array([1, 2, 3, None]), "NaN in the column 'b'"),
        (NUMBERS, pd.Categorical(list("abab"), ordered=True), "categories in the column 'b'"),
        (ORDERED, list("abab"), "column 'b', which the monotone model"),
        (ORDERED, pd.Categorical([1, 2, 1, 2]), "unordered categories in the column 'b'"),
    ],
)
def test_an_estimator_refuses_the_columns_that_it_does_not_take(accepts, values, message):
    with pytest.raises(ValueError, match=message):
        read(X.assign(b=values), y, accepts=accepts)


@pytest.mark.parametrize(
    "target",
    [y.astype("Float64"), y.astype("category"), y.astype(object), pl.from_pandas(y), xr.DataArray(y)],
)
def test_y_of_any_numeric_type_keeps_its_name(target):
    rows, schema, _ = read(X, target)
    assert_array_equal(rows.y, y)
    assert schema.target.label == "price"


def test_a_column_vector_y_is_used_with_a_warning():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert_same_table(read(X, y.to_frame()), read(X, y))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_arguments_may_name_columns_which_are_then_not_features(convert):
    weight, groups = [1, 2, 3, 4], list("uuvv")
    found = read(convert(X.assign(price=y, w=weight, g=groups)), "price", "w", "g")
    assert_same_table(found, read(X, y, weight, groups))


@pytest.mark.parametrize(
    "arguments",
    [
        (X, y[::-1]),
        (X, y, y[::-1]),
        (X, y, None, y[::-1]),
        (X, y[::-1].to_xarray()),
        (X.to_xarray(), y[::-1]),
        (dd.from_pandas(X, npartitions=2), y[::-1]),
        (X.set_axis(list("aabb")), y.set_axis(list("abab"))),
        (X.set_index(["a", "b"], drop=False), y.set_axis(pd.MultiIndex.from_frame(X))[::-1]),
    ],
)
def test_the_same_labels_in_another_order_are_refused(arguments):
    with pytest.raises(ValueError, match=r"another order.*\.loc\[X.index\]"):
        read(*arguments)


@pytest.mark.parametrize("index", [[3, 2, 1, 9], [0, 0, 0, 1], pd.date_range("2020", periods=4)])
def test_rows_with_other_labels_pair_by_position(index):
    assert_array_equal(read(X, y.set_axis(index))[0].y, y)


def test_y_left_among_the_features_gets_a_warning(recwarn):
    read(X.assign(price=y.shift()), y)
    assert not recwarn
    for table in (X.assign(price=y), X.assign(price=y).to_xarray()):
        with pytest.warns(UserWarning, match="'price' of X appears to be y itself"):
            read(table, y)


def test_the_odd_cell_of_a_y_left_as_text_is_shown():
    with pytest.raises(ValueError, match="text such as 'n/a', '1'"):
        read(X, ["1", "2", "3", "n/a"])


def test_a_dict_of_single_values_is_one_row():
    assert_array_equal(encode({"b": 2, "a": 1}, read(X, y)[1]), [[1, 2]])


def test_counts_describe_the_table_as_repeated_rows_do():
    weight = [1, 2, 3, 1]
    _, weighted, table = read(X, y, weight, weight_type="counts")
    _, repeated, _ = read(X.loc[X.index.repeat(weight)], y.repeat(weight))
    assert table.effective_rows == 7
    for ours, theirs in zip(
        (*weighted.features, weighted.target), (*repeated.features, repeated.target), strict=True
    ):
        assert_allclose([ours.mean, ours.sd], [theirs.mean, theirs.sd])


def test_rows_of_weight_zero_leave_no_trace():
    clean = X.assign(c=list("uvuv"))
    junk = pd.DataFrame({"a": [1e6, np.inf], "b": [np.nan, 0], "c": ["w", "w"]})
    dirty = pd.concat([clean[:2], junk, clean[2:]])
    found = read(dirty, [*y[:2], 1e6, np.nan, *y[2:]], [1, 1, 0, 0, 1, 1])
    assert_same_table(found, read(clean, y))
    assert_array_equal(found[0].position, [0, 1, 4, 5])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_unit_of_weights_changes_nothing(scale):
    rows, _, table = read(X, y, scale * np.array([1, 2, 3, 4]))
    assert table.effective_rows == 4
    assert_allclose(rows.weight, [0.4, 0.8, 1.2, 1.6])


def test_a_bad_chunk_setting_is_named():
    with chunks_of(0), pytest.raises(ValueError, match="chunk-rows"):
        read(X, y)
