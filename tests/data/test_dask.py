import gc
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Future, wait
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold

from tests.data.tables import (
    ORDERED,
    apply_to_rows,
    assert_same_table,
    chunks_of,
    encode,
    first_feature,
    messy_frame,
    no_computing,
    read,
    score_rows,
)

rng = np.random.default_rng(0)
X, y, weight = rng.random((200, 3)), rng.random(200), rng.integers(0, 3, 200)
chunkings = st.lists(st.integers(0, 200), max_size=5).map(
    lambda cuts: tuple(np.diff([0, *sorted(cuts), 200]).tolist())
)


@settings(max_examples=12)
@given(chunkings, chunkings, st.integers(1, 3), st.integers(20, 200))
def test_any_chunks_give_the_table_of_numpy(x_chunks, y_chunks, columns, rows):
    lazy = da.from_array(X, (x_chunks, columns))
    with chunks_of(rows):
        found = read(lazy, da.from_array(y, (y_chunks,)), weight)
    assert_same_table(found, read(X, y, weight))
    assert_array_equal(apply_to_rows(first_feature, lazy, found[1]), X[:, 0])


def test_small_input_is_one_chunk_however_it_came():
    assert len(read(da.from_array(X, (64, 2)), da.from_array(y, 50))[2].rows) == 1
    assert_same_table(read(X, da.from_array(y, 50)), read(X, y))


@pytest.mark.parametrize("as_array", [False, True])
def test_a_filtered_frame_with_an_empty_partition_is_its_pandas_frame(as_array):
    frame = (pd.DataFrame(X, columns=list("abc")) if as_array else messy_frame(200)).assign(
        y=y, row=range(200)
    )
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = (table[(table.row < 45) | (table.row > 110)] for table in (lazy, frame))
    features = lazy.drop(columns="y")
    features, target = (features.values, lazy.y.values) if as_array else (features, lazy.y)
    with chunks_of(60):
        found = read(features, target)
    assert_same_table(found, read(frame.drop(columns="y"), frame.y), names=not as_array)
    with no_computing():
        values = apply_to_rows(first_feature, features, found[1])
        table = apply_to_rows(lambda tile: tile[:, :2], features, found[1], columns=["p", "q"])
    assert isinstance(values, da.Array)
    assert_array_equal(values.compute(), frame.iloc[:, 0])
    assert_array_equal(table.compute(), found[0].X[:, :2])
    assert as_array or table.compute().index.equals(frame.index)


def test_columns_of_a_lazy_frame_are_matched_by_name():
    frame = messy_frame()
    rows, schema, _ = read(frame)
    assert_array_equal(
        encode(dd.from_pandas(frame.iloc[:, ::-1].assign(extra=1), npartitions=3), schema), rows.X
    )


@pytest.mark.parametrize("rows", [50, 200])
def test_partitions_that_each_have_their_own_categories_agree(rows):
    frame = messy_frame()[["colour", "grade"]]
    with chunks_of(rows):
        found = read(dd.from_pandas(frame, npartitions=5).astype({"colour": "category"}))
    assert_same_table(found, read(frame))


def test_an_order_survives_parquet(tmp_path):
    frame = messy_frame().drop(columns="colour").assign(y=y[:120])
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    with chunks_of(50):
        assert_same_table(
            read(dd.read_parquet(tmp_path), "y", accepts=ORDERED), read(frame, "y", accepts=ORDERED)
        )


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort_values("a"),
        lambda frame: frame.set_index("key"),
        lambda frame: frame.merge(frame[["key"]].drop_duplicates(), on="key"),
        lambda frame: frame.groupby("key").mean(),
        lambda frame: frame.repartition(npartitions=3).dropna().sample(frac=0.5, random_state=0),
        lambda frame: dd.concat([frame, 2 * frame[frame.a > 0.5]]),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_frame_may_come_from_any_query(change, by_name, tmp_path):
    frame = pd.DataFrame({"a": y, "key": np.arange(200) % 17, "y": 2 * y, "unused": 0.0})
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    lazy = change(dd.read_parquet(tmp_path))
    rows, schema, _ = read(lazy[["a", "y"]], "y") if by_name else read(lazy[["a"]], lazy.y)
    assert_allclose(rows.y, 2 * rows.X[:, 0])
    assert_allclose(np.sort(rows.y), np.sort(lazy.y.compute()))
    assert_allclose(np.sort(apply_to_rows(first_feature, lazy, schema).compute()), np.sort(rows.X[:, 0]))


def test_arrays_that_are_shuffled_apart_are_reported():
    lazy = dd.from_pandas(pd.DataFrame({"a": y, "y": 2 * y, "key": weight}), npartitions=4).shuffle("key")
    with pytest.warns(UserWarning, match="separate Dask shuffles"):
        read(lazy[["a"]].values, lazy.y.values)
    together = lazy.values
    with warnings.catch_warnings(action="error", category=UserWarning):
        rows, _, _ = read(together[:, :1], together[:, 1])
    assert_array_equal(rows.y, 2 * rows.X[:, 0])


def test_faults_in_the_last_chunk_are_found():
    last = np.arange(200) == 199
    lazy = da.from_array(X, 64)
    with chunks_of(50):
        with pytest.raises(ValueError, match="y contains NaN, as in row 199"):
            read(lazy, da.where(last, np.nan, y))
        with pytest.raises(ValueError, match="infinity in the column 2"):
            read(da.where(np.outer(last, [0, 0, 1]), np.inf, lazy), y)
    with pytest.raises(ValueError, match="X has 199 rows and y has 200"):
        read(lazy[da.from_array(~last, 64)], y)
    with pytest.raises(ValueError, match="63 rows where 64 were expected"):
        read(lazy[:64].map_blocks(lambda block: block[1:]), y[:64])


def test_a_splitter_gets_lazy_groups():
    groups = np.arange(200) // 9
    with chunks_of(70):
        found = read(
            da.from_array(X, 64), da.from_array(y, 50), weight, da.from_array(groups, 30), cv=GroupKFold(3)
        )
    assert_same_table(found, read(X, y, weight, groups, cv=GroupKFold(3)))


def test_a_lazy_score():
    with chunks_of(70):
        score = score_rows(first_feature, da.from_array(X, 64), da.from_array(y, 50), weight, read(X)[1])
    assert_allclose(score, r2_score(y, X[:, 0], sample_weight=weight))


def test_a_table_too_large_to_keep_is_read_once_and_its_files_are_removed(tmp_path):
    reads = []

    def counted(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, (50, 3)).map_blocks(counted, meta=X[:0])
    with chunks_of(50), dask.config.set({"dmmi.keep-bytes": 0, "temporary-directory": str(tmp_path)}):
        found = read(lazy, y, weight)
    assert found[2].rows.is_streamed
    assert_array_equal(found[0].X, X[weight > 0])
    assert_same_table(found, read(X, y, weight))
    assert sum(reads) == 200
    assert any(tmp_path.iterdir())
    del found
    gc.collect()
    assert not any(tmp_path.iterdir())


def test_lazy_chunks_share_one_warning():
    unseen = apply_to_rows(first_feature, da.full((200, 3), np.nan, chunks=20), read(X)[1])
    with pytest.warns(UserWarning, match="missing values") as caught:
        unseen.compute()
    assert len(caught) == 1


def test_rows_stay_on_a_clusters_workers_and_warnings_come_back(client):
    with chunks_of(70):
        found = read(da.from_array(X, (64, 2)), y, weight, scheduler="distributed")
    assert all(isinstance(handle, Future) for handle in found[2].rows.handles)
    assert_same_table(found, read(X, y, weight))
    with pytest.warns(UserWarning, match="missing values"):
        apply_to_rows(first_feature, da.full((9, 3), np.nan), found[1]).compute()


@pytest.mark.filterwarnings("error:.*separate Dask shuffles")
def test_a_shuffled_frame_keeps_its_columns_together(client):
    frame = pd.DataFrame({"a": y, "key": np.arange(200) % 17})
    lazy = dd.from_pandas(frame, npartitions=4).shuffle("key")
    with chunks_of(30):
        rows, _, _ = read(lazy, 2 * lazy.a, None, lazy.key, cv=GroupKFold(3), scheduler="distributed")
    assert_array_equal(rows.y, 2 * rows.X[:, 0])
    assert_array_equal(np.sort(rows.y), np.sort(2 * y))
    assert sum(len(set(rows.X[test, 1])) for test in rows.test) == 17


def test_a_store_rewritten_in_place_is_read_afresh(client, tmp_path):
    store = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(64, 2))
    dd.from_array(X, chunksize=64, columns=list("abc")).to_parquet(tmp_path / "X.parquet")

    def opened():
        return da.from_zarr(tmp_path / "X.zarr"), dd.read_parquet(tmp_path / "X.parquet")

    old = [table.persist() for table in opened()]
    wait(old)
    store[:] = X + 1
    dd.from_array(X + 1, chunksize=64, columns=list("abc")).to_parquet(tmp_path / "X.parquet")
    for new, kept in zip(opened(), old, strict=True):
        rows, schema, _ = read(new, y, scheduler="distributed")
        assert_array_equal(rows.X, X + 1)
        assert_array_equal(encode(new, schema), X + 1)
        assert_array_equal(read(kept, y, scheduler="distributed")[0].X, X)
