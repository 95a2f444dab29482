import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from tests.data.tables import chunks_of, read


def folds(n, weight=None, groups=None, **options):
    return read(np.zeros((n, 1)), None, weight, groups, **options)[0]


@given(st.integers(2, 200), st.integers(2, 10))
def test_each_row_is_held_out_once_in_folds_of_equal_size(n, cv):
    rows = folds(n, cv=cv)
    assert len(rows.test) == min(n, cv)
    assert_array_equal(rows.test.sum(axis=0), 1)
    assert_array_equal(rows.train, ~rows.test)
    assert np.ptp(rows.test.sum(axis=1)) <= 1


def test_folds_are_shuffled_by_the_seed_alone():
    with chunks_of(3001):
        chunked = folds(20_000)
    assert_array_equal(chunked.test, folds(20_000).test)
    agreement = np.mean(chunked.test.argmax(axis=0) == folds(20_000, seed=1).test.argmax(axis=0))
    assert agreement == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("n", "cv", "count"), [(1, 5, 0), (9, None, 0), (100_000, 5, 3), (300_000, 5, 1)])
def test_tiny_and_tall_tables_have_fewer_folds(n, cv, count):
    assert folds(n, cv=cv).test.shape == (count, n)


@pytest.mark.parametrize("n_groups", [3, 40, 50_500])
def test_groups_stay_together_in_balanced_folds(n_groups):
    groups = np.tile(np.arange(n_groups), 2)
    with chunks_of(n_groups // 2 + 1):
        test = folds(2 * n_groups, groups=groups).test
    assert_array_equal(test, folds(2 * n_groups, groups=groups.astype(float)).test)
    assert_array_equal(test[:, :n_groups], test[:, n_groups:])
    assert test.mean(axis=1) == pytest.approx(1 / min(n_groups, 5), rel=0.05)


@pytest.mark.parametrize(
    "cv", [KFold(3), TimeSeriesSplit(3, gap=2), GroupKFold(3), ShuffleSplit(2, random_state=0), LeaveOneOut()]
)
def test_a_splitter_and_its_list_of_splits_are_followed(cv):
    groups = np.arange(30) % 7 if isinstance(cv, GroupKFold) else None
    splits = list(cv.split(np.zeros(30), groups=groups))
    for given_ in (cv, splits):
        with chunks_of(8):
            rows = folds(30, groups=groups, cv=given_)
        for (train, test), trains, tests in zip(splits, rows.train, rows.test, strict=True):
            assert_array_equal(np.flatnonzero(trains), np.sort(train))
            assert_array_equal(np.flatnonzero(tests), np.sort(test))


def test_splits_count_the_users_rows_and_those_without_weight_drop_out():
    rows = folds(6, [0, 0, 1, 1, 0, 1], cv=KFold(3))
    assert_array_equal(rows.test, [[1, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([0, 1], [9])], "among the 4 rows"),
        ([([0, 1], [])], "no split"),
        ([], "no split"),
        ([0, 1], "pairs of"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        folds(4, cv=cv)


def test_splits_may_be_tuples_masks_or_slices():
    rows = folds(4, cv=[((0, 1), range(2, 4)), ([False, True, True, True], slice(1))])
    assert_array_equal(rows.test, [[0, 0, 1, 1], [1, 0, 0, 0]])
    assert_array_equal(rows.train, ~rows.test)


def test_too_many_folds_are_refused():
    with pytest.raises(ValueError, match="too many splits"):
        folds(40_000, cv=40_000)
