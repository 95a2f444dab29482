"""The cache's entries and keys, on a disk and on S3."""

import io
import resource
import shutil
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, make_dataclass, replace
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import dmmi
from dmmi.data import Accepts, read_table
from dmmi.exceptions import CacheWarning
from dmmi.runtime import LocalRuntime, Rows, open_runtime
from dmmi.store import Cache, Folder, _cache, table_digest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RESULT = np.sqrt(np.arange(500.0))
rng = np.random.default_rng(0)
X, y = rng.normal(size=(90, 3)), rng.normal(size=90)


def cache_at(place, digest="table"):
    return Cache(Folder(place.url), digest)


def digest(X=X, y=y, weight=None, groups=None, cv=3, seed=0, scheduler="sync"):
    with open_runtime(scheduler) as runtime:
        accepts = Accepts(True, True, True, "the test")
        table, _ = read_table(X, y, weight, groups, runtime=runtime, accepts=accepts, cv=cv, seed=seed)
        return table_digest(table)


@pytest.mark.parametrize("chunk_rows", [1000, 25])
def test_the_key_does_not_depend_on_the_input_chunks(chunk_rows):
    weight = np.linspace(0, 0.3, 90)
    with dask.config.set({"dmmi.chunk-rows": chunk_rows}):
        expected = digest(weight=weight)
        assert digest(np.asfortranarray(X), weight=weight) == expected
        for chunks in [(90, 3), (7, 2), ((1, 0, 89), (3,))]:
            assert digest(da.from_array(X, chunks), da.from_array(y, 50), weight) == expected


def test_the_key_is_the_same_on_a_cluster(client):
    assert digest(da.from_array(X, 20), scheduler="distributed") == digest()


def test_any_change_to_the_table_changes_the_key():
    nudged = X.copy()
    nudged[-1, -1] = np.nextafter(X[-1, -1], 9)
    frame = pd.DataFrame(X, columns=list("abc"))
    digests = [
        digest(),
        digest(nudged),
        digest(X[::-1], y[::-1]),
        digest(y=y[::-1]),
        digest(weight=np.full(90, 2)),
        digest(weight=np.arange(90)),
        digest(groups=np.arange(90) // 10),
        digest(cv=4),
        digest(cv=None),
        digest(cv=None, seed=1),
        digest(frame),
        digest(frame.set_axis(list("bac"), axis=1)),
        digest(frame.assign(a=["p", "q"] * 45)),
        digest(frame.assign(a=["p", "r"] * 45)),
    ]
    assert len(set(digests)) == len(digests)


def with_a_new_field(record, value):
    cls = make_dataclass("Later", [("new", object, None)], bases=(type(record),), frozen=True)
    return cls(**{field.name: getattr(record, field.name) for field in fields(record)}, new=value)


def test_a_field_added_to_the_table_or_its_chunks_is_part_of_the_key():
    accepts = Accepts(True, True, True, "the test")
    table, _ = read_table(X, y, None, None, runtime=LocalRuntime(), accepts=accepts, cv=3, seed=0)
    (chunk,) = table.rows.map(lambda chunk: chunk)
    values = [None, y, -y]
    tables = [with_a_new_field(table, value) for value in values]
    tables += [replace(table, rows=Rows.of(with_a_new_field(chunk, value))) for value in values]
    assert len(set(map(table_digest, tables))) == 6


def test_an_entry_answers_only_the_code_that_wrote_it(disk, tmp_path, monkeypatch):
    cache_at(disk).put("path", 1, RESULT)
    skipped = shutil.ignore_patterns("__pycache__")
    elsewhere = shutil.copytree(Path(dmmi.__file__).parent, tmp_path / "dmmi", ignore=skipped)
    monkeypatch.setattr(_cache, "_CODE", _cache._code_digest(elsewhere))
    np.testing.assert_array_equal(cache_at(disk).get("path", 1), RESULT)
    with (elsewhere / "isotonic" / "__init__.py").open("a") as source:
        source.write("TOLERANCE = 1e-3\n")
    monkeypatch.setattr(_cache, "_CODE", _cache._code_digest(elsewhere))
    assert cache_at(disk).get("path", 1) is None


def test_a_store_rewritten_in_place_gets_a_new_key(client, tmp_path):
    stored = zarr.create_array(tmp_path / "X", data=X, chunks=(30, 3))
    stale = da.from_zarr(str(tmp_path / "X")).persist()
    before = digest(stale, scheduler="distributed")
    stored[89, 0] = 7.0
    after = digest(da.from_zarr(str(tmp_path / "X")), scheduler="distributed")
    assert before == digest()
    assert after == digest(stored[:])


def test_an_entry_answers_only_its_own_table_name_and_key(place):
    cache_at(place).put("path", (1, "m/s"), RESULT)
    np.testing.assert_array_equal(cache_at(place).get("path", (1, "m/s")), RESULT)
    assert cache_at(place).get("path", (2, "m/s")) is None
    assert cache_at(place).get("fit", (1, "m/s")) is None
    assert cache_at(place, "another table").get("path", (1, "m/s")) is None


def test_xarray_opens_an_entry(disk):
    cache_at(disk).put("path", 1, RESULT)
    (name,) = disk.files()
    with zarr.storage.ZipStore(f"{disk.root}/{name}") as store:
        np.testing.assert_array_equal(xr.open_zarr(store, consolidated=False)["dmmi-0-float64"], RESULT)


def without_chunk(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as whole, zipfile.ZipFile(buffer, "w") as partial:
        for name in whole.namelist()[1:]:
            partial.writestr(name, whole.read(name))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-200], lambda data: data[:500] + b"??" + data[502:], without_chunk],
    ids=["empty", "cut", "changed", "chunk missing"],
)
def test_a_damaged_entry_is_a_miss_with_a_warning_until_it_is_written_again(place, damage):
    cache_at(place).put("path", 1, RESULT)
    ((name, data),) = place.files().items()
    place.write(name, damage(data))
    cache = cache_at(place)
    with pytest.warns(CacheWarning, match="damaged entry"):
        assert cache.get("path", 1) is None
    cache.put("path", 1, RESULT)
    np.testing.assert_array_equal(cache_at(place).get("path", 1), RESULT)


def test_an_entry_under_the_wrong_name_is_damaged(disk):
    cache_at(disk).put("a", 1, 1.0)
    cache_at(disk).put("b", 1, 2.0)
    (first, _), (_, second) = sorted(disk.files().items())
    disk.write(first, second)
    with pytest.warns(CacheWarning, match="another key"):
        assert cache_at(disk).get("a", 1) is None


def test_writers_and_readers_at_once_never_meet_half_an_entry(place):
    def work(_):
        cache = cache_at(place)
        for key in range(4):
            found = cache.get("path", key)
            assert found is None or np.array_equal(found, RESULT + key)
            cache.put("path", key, RESULT + key)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert len(place.files()) == 4


def test_a_full_disk_gives_one_warning_and_leaves_no_file(disk):
    cache, limits = cache_at(disk), resource.getrlimit(resource.RLIMIT_FSIZE)
    with warnings.catch_warnings(record=True, action="always") as caught:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            for key in range(3):
                cache.put("path", key, RESULT)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ["cannot be written" in str(warning.message) for warning in caught] == [True]
    assert disk.files() == {}


def test_a_key_that_holds_a_function_is_never_stored(disk):
    cache = cache_at(disk)
    with pytest.warns(CacheWarning, match="function cannot be stored"):
        cache.put("path", (lambda: 1, 2), RESULT)
    assert cache.get("path", (lambda: 2, 2)) is None
    assert disk.files() == {}


def test_size_and_clearing_concern_only_the_entries(place):
    assert dmmi.cache_size(place.url) == dmmi.clear_cache(place.url) == 0
    assert not place.fs.exists(place.root)
    for key in range(3):
        cache_at(place).put("path", key, RESULT)
    place.write(f"dmmi-entries/.dmmi-{'0' * 32}.tmp", b"left by a killed fit")
    size = sum(map(len, place.files().values()))
    mine = {"data.zarr.zip": b"a", "dmmi-entries/notes.txt": b"b", "model/zarr.json": b"c"}
    for name, data in mine.items():
        place.write(name, data)
    assert dmmi.cache_size(place.url) == size
    assert dmmi.clear_cache(place.url) == size
    assert place.files() == mine
    assert dmmi.cache_size(place.url) == 0
