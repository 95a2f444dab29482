"""The cache: each entry is a Zarr group in one zip file, named by a hash of all that it depends on."""

import hashlib
import re
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from dmmi._version import __version__
from dmmi.data.table import Chunk, Table
from dmmi.exceptions import CacheWarning, warn
from dmmi.store._codec import UnstorableError, decode, encode
from dmmi.store._folder import Folder, Location, NotReplacedError, is_draft
from dmmi.store._group import (
    ROOT,
    DamagedError,
    read_attributes,
    read_group,
    write_zipped_group,
    zipped_files,
)

_ENTRIES = "dmmi-entries"
_ENTRY = re.compile(r"[\w-]+-[0-9a-f]{40}\.zarr\.zip")


def _code_digest(package: Path) -> str:
    """A hash of dmmi's source. The version number would miss the changes between two releases."""
    sha = hashlib.sha256(__version__.encode())
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        with suppress(OSError):  # such as an editor's lock file, which is a link to nothing
            sha.update(name.encode() + hashlib.sha256((package / name).read_bytes()).digest())
    return sha.hexdigest()


# Taken on import: a long session goes on running this code after an upgrade has replaced the files.
_CODE = _code_digest(Path(__file__).parents[1])


def table_digest(table: Table) -> str:
    """A hash of all that the numerics can learn from a table, from one pass over the rows.

    A table's chunks follow from its shape, so the input's own chunks leave no trace.
    """
    described = {field.name: getattr(table, field.name) for field in fields(table) if field.name != "memo"}
    return encode(described | {"rows": table.rows.map(_chunk_digests)}).digest()


def _chunk_digests(chunk: Chunk) -> list[str]:
    values = (getattr(chunk, field.name) for field in fields(chunk))
    in_one_order = (np.ascontiguousarray(v) if isinstance(v, np.ndarray) else v for v in values)
    return [encode(value).digest() for value in in_one_order]


class Cache:
    """The `Memo` of one fit. No failure of the storage reaches the fit: each kind gives one warning."""

    def __init__(self, folder: Folder, digest: str) -> None:
        self._folder = folder
        self._digest = digest
        self._troubles: set[str] = set()

    def get(self, name: str, key: Any) -> Any:
        file = self._file(name, key)
        if file is None or "read" in self._troubles:
            return None
        try:
            data = self._folder.read(file)
        except FileNotFoundError:
            return None
        except Exception as error:  # each file system has errors of its own
            self._warn("read", f"cannot be read ({error}). The fit goes on and computes everything.")
            return None
        try:
            return _unpack(data, file)
        except Exception as error:
            self._warn("damage", f"has a damaged entry, {file} ({error}). Damaged entries are recomputed.")
            return None

    def put(self, name: str, key: Any, result: Any) -> None:
        file = self._file(name, key)
        if file is None or "write" in self._troubles:
            return
        data = write_zipped_group("cache entry", encode({"file": file, "result": result}))
        try:
            self._replace(file, data)
        except Exception as error:
            self._warn("write", f"cannot be written ({error}). The fit goes on without storing its results.")

    def _replace(self, file: str, data: bytes) -> None:
        try:
            self._folder.write(file, data)
        except NotReplacedError:  # an entry that is absent for a moment does no harm
            self._folder.remove(file)
            self._folder.write(file, data)

    def _file(self, name: str, key: Any) -> str | None:
        try:
            digest = encode((_CODE, self._digest, name, key)).digest()
        except UnstorableError as error:
            self._warn("key", f"skips the results that depend on one of the parameters. {error}")
            return None
        prefix = re.sub(r"[^a-z0-9]+", "-", name.lower())
        return f"{_ENTRIES}/{prefix}-{digest[:40]}.zarr.zip"

    def _warn(self, trouble: str, message: str) -> None:
        if trouble not in self._troubles:
            self._troubles.add(trouble)
            warn(f"The cache at {self._folder} {message}", CacheWarning)


def _unpack(data: bytes, file: str) -> Any:
    read = zipped_files(data)
    entry = decode(read_group(read_attributes(read(ROOT)), read))
    if entry["file"] != file:
        raise DamagedError("it belongs to another key")
    return entry["result"]


def _entries(folder: Folder) -> dict[str, int]:
    sizes = folder.sizes(_ENTRIES)
    return {name: size for name, size in sizes.items() if _ENTRY.fullmatch(name) or is_draft(name)}


def cache_size(cache: Location) -> int:
    """The bytes that dmmi's entries take in a cache.

    Parameters
    ----------
    cache : path or fsspec URL
        What was given to an estimator as `cache`. One that does not exist has size 0.
    """
    return sum(_entries(Folder(cache)).values())


def clear_cache(cache: Location) -> int:
    """Delete dmmi's entries from a cache, and nothing else. Return the bytes freed.

    Parameters
    ----------
    cache : path or fsspec URL
        What was given to an estimator as `cache`.
    """
    folder = Folder(cache)
    entries = _entries(folder)
    for name in entries:
        folder.remove(f"{_ENTRIES}/{name}")
    folder.remove_if_empty(_ENTRIES)
    return sum(entries.values())
