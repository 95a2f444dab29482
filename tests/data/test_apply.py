import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from tests.data.tables import (
    NUMBERS,
    ORDERED,
    apply_to_rows,
    chunks_of,
    encode,
    first_feature,
    read,
    score_rows,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X = pd.DataFrame({"a": [1.0, 2, 6], "b": [0, 1, 0], "c": ["u", "v", "w"]}, index=[7, 5, 5])
ENCODED = [[1, 0, 0], [2, 1, 1], [6, 0, 2]]


@pytest.fixture(scope="module")
def schema():
    return read(X)[1]


@pytest.mark.parametrize(
    "given",
    [
        X[["c", "a", "b"]],
        X.assign(extra=1j),
        pl.from_pandas(X[["c", "a", "b"]]),
        X.to_numpy(),
        pd.DataFrame(X.to_numpy()),
        X.astype({"a": "Int8", "b": bool, "c": pd.CategoricalDtype(["w", "z", "v", "u"])}),
        X.astype("category"),
    ],
)
def test_columns_and_levels_are_matched_by_label(schema, given):
    assert_array_equal(encode(given, schema), ENCODED)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[["a", "b", "b"]], "lacks the column 'c'"),
        (X[["a", "b", "b", "c"]], "'b' more than once"),
        (np.ones((2, 1)), r"X has 1 features, but \w+ is expecting 3 features as input"),
        (X.iloc[0], "Reshape your data"),
        (X.assign(a=np.inf), "infinity in the column 'a'"),
        (X.assign(a="1.5"), "'a' of X holds text, but the model was fitted on numbers"),
        (X.assign(b=pd.Timestamp(0)), "'b' of X holds datetimes"),
    ],
)
def test_other_columns_are_refused_by_name(schema, given, message):
    with pytest.raises(ValueError, match=message):
        encode(given, schema)


def test_columns_without_names_are_matched_by_position():
    _, schema, _ = read(X.to_numpy())
    assert_array_equal(encode(X, schema), ENCODED)
    assert_array_equal(encode(pd.DataFrame(X.to_numpy())[[2, 0, 1]], schema), ENCODED)


def test_names_of_any_type_are_kept():
    named = X.set_axis([("m/s", 1), 2020, "größe, [mm]"], axis=1)
    _, schema, _ = read(named)
    assert schema.labels == list(named)
    assert_array_equal(encode(named.iloc[:, ::-1], schema), ENCODED)


def test_unseen_levels_and_new_missing_values_give_one_warning(schema):
    given = pd.DataFrame({"a": [np.nan] * 50, "b": 1, "c": ["blue"] * 49 + [None]})
    for _ in range(2):
        with chunks_of(7), pytest.warns(UserWarning, match="'c', such as 'blue'.*NaN.*'a', 'c'") as caught:
            assert_array_equal(encode(given, schema), [[3, 1, -1]] * 50)
        assert [warning.filename for warning in caught] == [inspect.getfile(encode)]


def test_missing_values_that_training_had_stay_missing():
    _, schema, _ = read(X.mask(np.eye(3, dtype=bool)))
    assert np.isnan(encode(pd.DataFrame({"a": [None], "b": [pd.NA], "c": [np.nan]}), schema)).all()


def test_an_unseen_ordered_level_counts_as_missing_where_codes_are_numbers():
    _, schema, _ = read(X.astype({"c": pd.CategoricalDtype(list("uvw"), ordered=True)}), accepts=ORDERED)
    with pytest.warns(UserWarning, match="unseen levels") as caught:
        assert_array_equal(encode(X.assign(c="z"), schema)[:, 2], 1)
    assert len(caught) == 1


def test_a_model_without_missing_values_refuses_them_later_too():
    _, schema, _ = read(X[["a", "b"]], accepts=NUMBERS)
    with pytest.raises(ValueError, match="NaN in the column 'b'"):
        encode(X.assign(b=np.nan), schema)


def test_the_function_sees_bounded_tiles_and_never_an_empty_one(schema):
    with chunks_of(2):
        assert_array_equal(apply_to_rows(lambda tile: np.full(len(tile), len(tile)), X, schema), [1, 2, 2])
    assert apply_to_rows(None, X[:0], schema).shape == (0,)


def test_a_table_of_results_is_of_the_inputs_kind(schema):
    def two(given):
        return apply_to_rows(lambda tile: tile[:, :2], given, schema, columns=["p", "q"])

    expected = pd.DataFrame({"p": X.a, "q": X.b * 1.0})
    pd.testing.assert_frame_equal(two(X), expected)
    assert two(pl.from_pandas(X)).equals(pl.from_pandas(expected))
    assert type(two(X.to_numpy())) is type(apply_to_rows(first_feature, X, schema)) is np.ndarray


@pytest.mark.parametrize("y", [[1, 3, 5], [2, 2, 2], [1, 2, 6], [1e8, 1e8 + 1, 1e8 + 3]])
@pytest.mark.parametrize("weight", [None, [1, 0, 3]])
def test_the_score_is_scikit_learns(schema, y, weight):
    with chunks_of(1):
        assert_allclose(
            score_rows(first_feature, X, y, weight, schema), r2_score(y, X.a, sample_weight=weight)
        )
