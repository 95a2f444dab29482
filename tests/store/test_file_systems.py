"""Saving where a file system behaves neither as a disk nor as S3 does."""

from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dmmi.store import Cache, Folder
from tests.store.test_saved import save, saved_number

every_layout = pytest.mark.parametrize("name", ["model", "model.zip"])


def at(url):
    return SimpleNamespace(url=url)


@pytest.fixture
def stand_in():
    """A file system in memory at stand-in://, which has folders and fsspec's own `mv`."""

    class StandIn(MemoryFileSystem):
        protocol, cachable = "stand-in", False

        def __init__(self):
            super().__init__()
            self.store, self.pseudo_dirs = files, folders

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("stand-in://"))

    files, folders = {}, [""]
    fsspec.register_implementation("stand-in", StandIn, clobber=True)
    return StandIn


def rename_as_hdfs_does(fs, source, target):
    if not fs.exists(target):
        fs.cp_file(source, target)
        fs.rm_file(source)


@every_layout
def test_a_rename_that_is_refused_in_silence_is_an_error_and_keeps_the_model(stand_in, name):
    stand_in.mv = rename_as_hdfs_does
    place = at(f"stand-in://{name}")
    save(place, 1)
    before = stand_in().find("/")
    with pytest.raises(OSError, match="cannot replace a file"):
        save(place, 2, overwrite=True)
    assert saved_number(place) == 1
    assert stand_in().find("/") == before


def test_arrays_are_kept_while_the_root_still_names_them(stand_in):
    save(at("stand-in://model"), 1)
    stand_in.mv = lambda fs, source, target: (
        rename_as_hdfs_does(fs, source, target),
        fs.store.pop(source, 0),
    )
    with pytest.raises(OSError, match="still shows the earlier model"):
        save(at("stand-in://model"), 2, overwrite=True)
    assert saved_number(at("stand-in://model")) == 1


def test_a_cache_replaces_an_entry_where_a_rename_cannot(stand_in):
    stand_in.mv = rename_as_hdfs_does
    cache = Cache(Folder("stand-in://cache"), "table")
    cache.put("path", 1, np.zeros(2))
    cache.put("path", 1, np.ones(2))
    assert cache.get("path", 1).tolist() == [1, 1]


@every_layout
@pytest.mark.parametrize("protocol", ["stand-in", "memory"])
def test_a_path_is_never_read_as_a_pattern(stand_in, protocol, name):
    plain, odd = (at(f"{protocol}://{folder}/{name}") for folder in ("run1", "run[1]"))
    save(plain, 1, overwrite=True)
    save(odd, 2, overwrite=True)
    save(odd, 3, overwrite=True)
    assert (saved_number(plain), saved_number(odd)) == (1, 3)


@every_layout
@pytest.mark.parametrize("wrapper", ["simplecache::", "filecache::", "blockcache::", "dir::"])
def test_a_wrapper_around_a_disk_makes_folders_and_shows_the_latest_model(tmp_path, wrapper, name):
    url = f"{wrapper}file://{tmp_path}/new/{name}"
    place = at(f"dir://new/{name}::file://{tmp_path}" if wrapper == "dir::" else url)
    for number in (1, 2):
        save(place, number, overwrite=True)
        assert saved_number(place) == saved_number(at(tmp_path / "new" / name)) == number


def test_an_asynchronous_file_system_that_has_folders_gets_them(stand_in):
    def open_in_a_folder(fs, path, mode="rb", **options):
        assert fs.isdir(fs._parent(path))
        return MemoryFileSystem._open(fs, path, mode, **options)

    stand_in.async_impl, stand_in.mirror_sync_methods, stand_in._open = True, False, open_in_a_folder
    save(at("stand-in://deep/model"), 1)
    assert saved_number(at("stand-in://deep/model")) == 1
