"""A saved model as one zip file, on a disk and on S3."""

import errno
import io
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
import zarr

import dmmi
from tests.store.test_saved import model, save, saved_number
from tests.store.write_fixtures import FIXTURES


def zip_in(place):
    return replace(place, url=f"{place.url}/model.zip")


def zipped(files, onto=b""):
    buffer = io.BytesIO(onto)
    with zipfile.ZipFile(buffer, "a") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_it_is_one_file_and_replacing_it_needs_overwrite(place):
    with pytest.raises(FileNotFoundError, match="no saved model"):
        saved_number(zip_in(place))
    save(zip_in(place), 1)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(zip_in(place), 2)
    assert saved_number(zip_in(place)) == 1
    save(zip_in(place), 2, overwrite=True)
    assert saved_number(zip_in(place)) == 2
    assert list(place.files()) == ["model.zip"]


def test_xarray_opens_it_and_unzipped_it_is_a_models_folder(disk):
    save(zip_in(disk), 1)
    with zarr.storage.ZipStore(zip_in(disk).url) as store:
        dataset = xr.open_zarr(store, consolidated=False)
        np.testing.assert_array_equal(dataset[dataset.attrs["arrays"]["float64"]], model(1)["coef"])
    shutil.unpack_archive(zip_in(disk).url, disk.root)
    assert saved_number(disk) == 1


@pytest.mark.parametrize(
    "data",
    [b"", b"mine", zipped({"notes.txt": "mine"}), zipped({"zarr.json": '{"attributes": {}}'})],
    ids=["empty", "not a zip", "another zip", "another store"],
)
def test_another_file_is_neither_replaced_nor_loaded(place, data):
    place.write("model.zip", data)
    with pytest.raises(FileExistsError, match="not a dmmi model"):
        save(zip_in(place), 1, overwrite=True)
    with pytest.raises(ValueError, match="not a dmmi model"):
        saved_number(zip_in(place))
    assert place.files() == {"model.zip": data}


def test_what_the_user_added_to_it_is_not_erased(disk):
    save(zip_in(disk), 1)
    disk.write("model.zip", zipped({"notes.txt": "mine"}, onto=disk.files()["model.zip"]))
    with pytest.raises(FileExistsError, match=r"'notes\.txt' besides"):
        save(zip_in(disk), 2, overwrite=True)
    assert saved_number(zip_in(disk)) == 1


def test_no_cut_or_flipped_bit_gives_wrong_numbers(disk):
    save(zip_in(disk), 1)
    data, rng, refusals = disk.files()["model.zip"], np.random.default_rng(0), 0
    disk.write("model.zip", data[:-30])
    with pytest.raises(ValueError, match="damaged"):
        saved_number(zip_in(disk))
    for _ in range(100):
        flipped = bytearray(data)
        flipped[rng.integers(len(data))] ^= 1 << rng.integers(8)
        disk.write("model.zip", bytes(flipped))
        try:
            assert saved_number(zip_in(disk)) == 1  # the bit was one that does not matter
        except ValueError:
            refusals += 1
    assert refusals > 70


def test_a_full_disk_leaves_the_earlier_model(disk, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(zip_in(disk), 1)
    before = disk.files()
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save(zip_in(disk), 2, overwrite=True)
    assert disk.files() == before


def test_saves_and_loads_at_the_same_time_meet_only_whole_models(disk):
    def save_and_load(number):
        save(zip_in(disk), number, overwrite=True)
        return saved_number(zip_in(disk))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(8))) <= set(range(8))


def test_a_folder_named_as_a_zip_file_stays_a_folder(tmp_path):
    path = shutil.copytree(FIXTURES / "format-1" / "mmi" / "model", tmp_path / "model.zip")
    old = dmmi.load(path)
    old.save(path, overwrite=True)
    old.save(tmp_path / "MODEL 2.ZIP")
    assert path.is_dir()
    assert zipfile.is_zipfile(tmp_path / "MODEL 2.ZIP")
    for loaded in map(dmmi.load, (path, tmp_path / "MODEL 2.ZIP")):
        np.testing.assert_array_equal(loaded.coef_, old.coef_)
