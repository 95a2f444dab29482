import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from dmmi.data.table import Feature
from dmmi.store import UnstorableError, decode, encode
from dmmi.store._codec import DTYPES, Encoded
from dmmi.store._group import ROOT, read_attributes, read_group, write_group

any_text = st.text(st.characters(exclude_categories=["Cs"]) | st.just("\udcff"), max_size=5)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | any_text
arrays = hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_dims=0, min_side=0, max_side=12))
values = st.recursive(
    scalars | arrays | arrays.map(np.transpose),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(any_text | st.integers() | st.sampled_from(["record", "tuple"]), inner, max_size=3)
    ),
    max_leaves=6,
)


def through_files(value):
    files = write_group("test", encode(value))
    json.loads(files[ROOT], parse_constant=pytest.fail)  # NaN and Infinity are not JSON
    return decode(read_group(read_attributes(files[ROOT]), files.__getitem__))


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert np.isfortran(found) == np.isfortran(expected)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(expected)


@given(values)
def test_values_come_back_with_their_types_and_bits(value):
    assert_same(through_files(value), value)


def test_large_arrays_share_one_zarr_array_for_each_dtype():
    rng = np.random.default_rng(0)
    value = [rng.normal(size=(20, 9)).T, np.zeros(100), np.arange(300)[::2], np.full(70, np.nan)] * 10
    assert len(write_group("test", encode(value))) == 5
    assert_same(through_files(value), value)


def test_records_keep_labels_of_every_plain_type():
    levels = ("m/s", "größe, [mm]", "../x", 1, 1.5, True, ("a", 2), 10**30)
    feature = through_files(Feature(("a", 1), "levels", np.float64(0.1), 1.0, 0.0, np.inf, levels=levels))
    assert (feature.label, feature.mean, feature.high) == (("a", 1), 0.1, np.inf)
    assert_same(feature.levels, levels)


def test_arrays_of_text_and_objects():
    value = [np.array(["auto", "b"]), np.array(["auto", 1, None] * 30, dtype=object).reshape(3, 30)]
    assert_same(through_files(value), value)


@pytest.mark.parametrize("value", [len, object(), {1}, 1j, np.zeros(2, complex), np.array([len])])
def test_code_and_unknown_types_are_refused(value):
    with pytest.raises(UnstorableError):
        encode({"nested": [value]})


def test_only_registered_records_are_built():
    with pytest.raises(KeyError, match="Path"):
        decode(Encoded({"record": "pathlib.Path", "fields": {}}, {}))


def test_the_hash_tells_apart_values_that_python_calls_equal():
    big = np.arange(100.0)
    distinct = [1, 1.0, True, "1", (1,), [1], np.ones(1), big, big.reshape(10, 10), big.astype(int), big + 1]
    assert len({encode(value).digest() for value in distinct}) == len(distinct)
    assert encode(np.int64(3)).digest() == encode(3).digest()
    assert encode(big.astype(">f8")).digest() == encode(big).digest()
