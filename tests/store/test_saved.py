"""A saved model's folder, on a disk and on S3, with a plain value for the model."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
import zarr

from dmmi.store import Folder, encode, read_model, write_model


def model(number):
    return {"number": number, "coef": np.sqrt(np.arange(100.0) + number), "rows": np.arange(100) + number}


def save(place, number, overwrite=False):
    write_model(Folder(place.url), model(number), overwrite)


def saved_number(place):
    found = read_model(Folder(place.url))
    np.testing.assert_equal(found, model(found["number"]))
    return found["number"]


def edit_attributes(place, **changes):
    root = json.loads(place.files()["zarr.json"])
    root["attributes"].update(changes)
    place.write("zarr.json", json.dumps(root).encode())


def test_xarray_opens_a_saved_model(place):
    save(place, 1)
    store = (
        zarr.storage.FsspecStore.from_url(place.url)
        if "://" in place.url
        else zarr.storage.LocalStore(place.url)
    )
    dataset = xr.open_zarr(store, consolidated=False)
    assert dataset.attrs["format_version"] == 3
    np.testing.assert_array_equal(dataset[dataset.attrs["arrays"]["float64"]], model(1)["coef"])


def test_replacing_a_model_needs_overwrite_and_leaves_no_old_file(place):
    save(place, 1)
    first = place.files()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(place, 2)
    assert place.files() == first
    save(place, 2, overwrite=True)
    assert saved_number(place) == 2
    assert len(place.files()) == len(first)
    assert len(Folder(place.url).sizes()) == 3


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("notes.txt", b"mine"),
        ("deep/notes.txt", b"mine"),
        ("zarr.json", b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'),
        ("zarr.json", b"not JSON"),
    ],
)
def test_another_folder_is_neither_replaced_nor_loaded(place, name, data):
    place.write(name, data)
    for overwrite in (False, True):
        with pytest.raises(FileExistsError, match="not a dmmi model"):
            save(place, 1, overwrite)
    with pytest.raises(ValueError, match=r"not a dmmi model|not Zarr metadata"):
        saved_number(place)
    assert place.files() == {name: data}


def test_a_file_is_neither_replaced_nor_loaded(place):
    place.fs.pipe_file(place.root, b"mine")
    with pytest.raises(FileExistsError, match="is a file"):
        save(place, 1, overwrite=True)
    with pytest.raises(ValueError, match="not a dmmi model"):
        saved_number(place)
    assert place.fs.cat_file(place.root) == b"mine"


def test_overwrite_keeps_what_the_user_put_beside_a_model(place):
    save(place, 1)
    array = min(place.files()).partition("/")[0]
    mine = {"notes.txt": b"a", "plots/fit.png": b"b", f"{array}/notes.txt": b"c"}
    for name, data in mine.items():
        place.write(name, data)
    save(place, 2, overwrite=True)
    assert saved_number(place) == 2
    assert mine.items() <= place.files().items()


def test_loading_nothing_says_so_and_creates_nothing(place):
    with pytest.raises(FileNotFoundError, match="no saved model"):
        saved_number(place)
    assert not place.fs.exists(place.root)


def test_a_newer_format_asks_for_an_upgrade(place):
    save(place, 1)
    edit_attributes(place, format_version=99, dmmi_version="9.0")
    with pytest.raises(ValueError, match=r"format_version 99.*dmmi 9\.0.*upgrade"):
        saved_number(place)


def test_an_unknown_record_asks_for_an_upgrade(disk):
    write_model(Folder(disk.url), 1, False)
    later = encode(1)
    object.__setattr__(later, "tree", {"record": "forest", "fields": {}})
    edit_attributes(disk, content=later.tree, sha256=later.digest())
    with pytest.raises(ValueError, match=r"forest.*upgrade"):
        saved_number(disk)


def test_any_lost_or_cut_file_is_an_error_and_can_be_overwritten(place):
    save(place, 1)
    for name, data in place.files().items():
        place.remove(name)
        with pytest.raises(ValueError, match="damaged"):
            saved_number(place)
        place.write(name, data[: len(data) // 2])
        with pytest.raises(ValueError, match="damaged"):
            saved_number(place)
        place.write(name, data)
    place.write("zarr.json", b"")
    save(place, 2, overwrite=True)
    assert saved_number(place) == 2
    assert len(place.files()) == 5


def test_no_flipped_bit_gives_wrong_numbers(disk):
    save(disk, 1)
    rng, refusals = np.random.default_rng(0), 0
    for name, data in disk.files().items():
        for _ in range(30):
            flipped = bytearray(data)
            flipped[rng.integers(len(data))] ^= 1 << rng.integers(8)
            disk.write(name, bytes(flipped))
            try:
                assert saved_number(disk) == 1  # the bit was one that does not matter
            except ValueError:
                refusals += 1
        disk.write(name, data)
    assert refusals > 100


def test_a_valid_chunk_of_another_model_is_refused(disk):
    save(disk, 2)
    other = next(data for name, data in disk.files().items() if name.endswith("float64/c.0"))
    save(disk, 1, overwrite=True)
    disk.write(next(name for name in disk.files() if name.endswith("float64/c.0")), other)
    with pytest.raises(ValueError, match="checksum"):
        saved_number(disk)


def test_a_store_cannot_choose_its_codec(disk):
    save(disk, 1)
    name, data = next(item for item in disk.files().items() if item[0].endswith("/zarr.json"))
    disk.write(name, data.replace(b'"zstd"', b'"numcodecs.pickle"'))
    with pytest.raises(ValueError, match="unexpected codecs"):
        saved_number(disk)


def test_array_names_cannot_lead_out_of_the_folder(disk, tmp_path):
    zarr.create_array(tmp_path / "mine", data=np.ones(3))
    save(disk, 1)
    edit_attributes(disk, arrays={"float64": "../mine"})
    with pytest.raises(ValueError, match="list of arrays"):
        saved_number(disk)
    save(disk, 2, overwrite=True)
    assert zarr.open_array(tmp_path / "mine", mode="r")[:].sum() == 3


def test_after_every_step_of_a_save_the_folder_holds_a_whole_model(place):
    seen = []

    class Watched(Folder):
        def write(self, *args, **options):
            super().write(*args, **options)
            seen.append(saved_number(place))

        def remove(self, name):
            super().remove(name)
            seen.append(saved_number(place))

    save(place, 1)
    write_model(Watched(place.url), model(2), True)
    assert seen == [1] * 4 + [2] * 5


@pytest.mark.parametrize("failing", range(5))
def test_a_full_disk_leaves_the_earlier_model(disk, monkeypatch, failing):
    save(disk, 1)
    before, writes = disk.files(), iter(range(5))

    def fsync(_):
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save(disk, 2, overwrite=True)
    assert saved_number(disk) == 1
    assert failing == 4 or disk.files() == before


KILLED_SAVE = """
import os, signal, sys
import numpy as np
from dmmi.store import Folder, write_model
replace = os.replace
os.replace = lambda a, b: os.kill(os.getpid(), signal.SIGKILL) if "float64" not in b else replace(a, b)
write_model(Folder(sys.argv[1]), [np.ones(100), np.arange(100)], True)
"""


def test_a_killed_save_leaves_the_earlier_model_and_a_later_one_tidies_up(disk, monkeypatch):
    save(disk, 1)
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, disk.url]).returncode == -signal.SIGKILL
    assert saved_number(disk) == 1
    assert len(disk.files()) == 8
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    save(disk, 2, overwrite=True)
    assert len(disk.files()) == 5


def test_an_unfinished_first_save_does_not_block_the_next(place):
    save(place, 1)
    place.remove("zarr.json")
    save(place, 2)
    assert saved_number(place) == 2


def test_saves_at_the_same_time_leave_one_whole_model(place):
    save(place, 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: save(place, number, overwrite=True), range(1, 9)))
    assert saved_number(place) in range(1, 9)


def test_a_load_that_a_save_overtakes_gives_the_new_model(place):
    class Overtaken(Folder):
        def read(self, name):
            data = super().read(name)
            if saved_number(place) == 1:
                save(place, 2, overwrite=True)
            return data

    save(place, 1)
    np.testing.assert_equal(read_model(Overtaken(place.url)), model(2))


def test_storage_options_reach_the_file_system(s3_options):
    folder = Folder("s3://bucket/with-options", s3_options)
    write_model(folder, "model", False)
    assert read_model(folder) == "model"


def test_a_missing_bucket_is_not_created(s3):
    with pytest.raises(FileNotFoundError):
        write_model(Folder("s3://no-bucket/model"), model(1), False)
    assert not s3.exists("no-bucket")


def test_messages_show_no_password_or_token():
    with pytest.raises(FileNotFoundError, match="at 'memory://host/model'"):
        read_model(Folder("memory://me:p/ss@host/model?token=secret"))


@pytest.mark.parametrize("location", ["", None, 3, b"model"])
def test_a_location_must_be_a_path_or_url(location):
    with pytest.raises(ValueError, match="path or an fsspec URL"):
        Folder(location)
