"""A saved model's folder.

Each save writes arrays under new names, then replaces the root file that names them, and only then
deletes the earlier arrays. That one replacement is atomic on a disk and in an object store, so the
folder holds the earlier model or the new one at every moment.
"""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from dmmi.store._codec import Encoded
from dmmi.store._folder import Folder, NotReplacedError, is_draft
from dmmi.store._group import (
    ARRAY_NAME,
    ROOT,
    DamagedError,
    array_files,
    array_names,
    read_attributes,
    read_group,
    write_group,
)
from dmmi.store._model_checks import MODEL, check_format, check_overwrite

# Until then, arrays that the root does not name may belong to a save that is still running.
_ABANDONED_SECONDS = 3600


def write_folder(folder: Folder, encoded: Encoded, overwrite: bool) -> None:
    obsolete = _check_destination(folder, overwrite)
    files = write_group(MODEL, encoded, _new_stamp())
    root = files.pop(ROOT)
    written = {name.partition("/")[0] for name in files}
    try:
        for name, data in files.items():
            folder.write(name, data, durable=True, like=ROOT)
    except BaseException:
        _remove_arrays(folder, written)
        raise
    try:
        folder.write(ROOT, root, durable=True, like=ROOT)
    except NotReplacedError:  # after any other failure the root may be the new one, so its arrays stay
        _remove_arrays(folder, written)
        raise
    _remove_obsolete(folder, obsolete)


def _remove_obsolete(folder: Folder, obsolete: set[str]) -> None:
    """The root is read back first, so that no file system's quirk can cost the arrays that it names."""
    if not obsolete:
        return
    if obsolete & set(array_names(read_attributes(folder.read(ROOT))).values()):
        raise OSError(f"{folder} still shows the earlier model after the save. Save to a new path.")
    _remove_arrays(folder, obsolete)


def _check_destination(folder: Folder, overwrite: bool) -> set[str]:
    """Refuse a place that is neither free nor a model to replace. Return the arrays to delete afterwards."""
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file, not a dmmi model. Save to another path.")
    names = set(folder.sizes())
    arrays = set(filter(ARRAY_NAME.fullmatch, names))
    others = sorted(name for name in names - arrays if not is_draft(name))
    abandoned = set(filter(_is_old, arrays))
    if not others:
        return abandoned
    is_model = False
    current = arrays
    if ROOT in names:
        try:
            attributes = read_attributes(folder.read(ROOT))
            is_model = attributes.get("dmmi") == MODEL
            current = set(array_names(attributes).values())
        except DamagedError:
            is_model = is_model or (bool(arrays) and others == [ROOT])
    if not is_model:
        raise FileExistsError(
            f"{folder} holds {others[0]!r} and is not a dmmi model, so it is not replaced. "
            "Save to a new or an empty folder."
        )
    check_overwrite(folder, overwrite)
    return current | abandoned


def _new_stamp() -> str:
    """The time, then random digits."""
    return f"{int(time.time()):010x}{secrets.token_hex(3)}"


def _is_old(array: str) -> bool:
    return int(array.split("-")[1][:10], 16) < time.time() - _ABANDONED_SECONDS


def _remove_arrays(folder: Folder, names: Iterable[str]) -> None:
    for name in names:
        with suppress(OSError):  # a leftover does no harm, and a later save removes it
            drafts = [f"{name}/{file}" for file in folder.sizes(name) if is_draft(file)]
            for file in [*array_files(name), *drafts]:
                folder.remove(file)
            folder.remove_if_empty(name)


def read_folder(folder: Folder) -> tuple[dict[str, Any], Encoded]:
    """The group's attributes and its value."""
    root = _read_root(folder)
    while True:
        attributes = read_attributes(root)
        check_format(folder, attributes)
        try:
            return attributes, read_group(attributes, folder.read)
        except DamagedError:
            # A save may have replaced the model, and deleted these arrays, since the root was read.
            earlier, root = root, _read_root(folder)
            if root == earlier:
                raise


def _read_root(folder: Folder) -> bytes:
    try:
        return folder.read(ROOT)
    except FileNotFoundError:
        if not folder.exists():
            raise FileNotFoundError(f"There is no saved model at {folder}.") from None
        if any(map(ARRAY_NAME.fullmatch, folder.sizes())):
            raise DamagedError(f"{ROOT} is missing, as after a first save that did not finish") from None
        raise ValueError(f"{folder} is not a dmmi model: it is not a folder with a {ROOT}.") from None
