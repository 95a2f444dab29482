"""Replacing a model changes neither who may read it nor the links that lead to it."""

import os
import stat

import pytest

from dmmi.store import Folder, read_model, write_model
from tests.store.test_saved import model

pytestmark = pytest.mark.parametrize("name", ["model.zip", "model.zarr"])


def save(path, number):
    write_model(Folder(path), [number, model(number)], overwrite=True)


def saved_number(path):
    return read_model(Folder(path))[0]


def everything_at(path):
    return [path, *path.rglob("*")]


@pytest.mark.parametrize(("of_files", "of_folders"), [(0o600, 0o700), (0o664, 0o775), (0o444, 0o755)])
def test_the_mode_stays(tmp_path, name, of_files, of_folders):
    path = tmp_path / name
    save(path, 1)
    for part in everything_at(path):
        part.chmod(of_folders if part.is_dir() else of_files)
    save(path, 2)
    assert saved_number(path) == 2
    assert path.is_file() or len(everything_at(path)) > 2
    for part in everything_at(path):
        assert stat.S_IMODE(part.stat().st_mode) == (of_folders if part.is_dir() else of_files)


def test_a_new_model_follows_the_umask(tmp_path, name):
    before = os.umask(0o027)
    try:
        save(tmp_path / name, 1)
    finally:
        os.umask(before)
    for part in everything_at(tmp_path / name):
        assert stat.S_IMODE(part.stat().st_mode) == (0o750 if part.is_dir() else 0o640)


@pytest.mark.parametrize("has_target", [True, False])
@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_links_target_is_written(tmp_path, name, has_target, prefix):
    target, link = tmp_path / "versions" / name, tmp_path / f"latest-{name}"
    if has_target:
        save(target, 1)
    link.symlink_to(f"versions/{name}")
    save(f"{prefix}{link}", 2)
    assert link.is_symlink()
    assert saved_number(target) == saved_number(link) == 2
