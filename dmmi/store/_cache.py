"""The cache: each entry is a Zarr group in one zip file, named by a hash of all that it depends on."""

import hashlib
import io
import re
import warnings
import zipfile
from typing import Any

import numpy as np

from dmmi._version import __version__
from dmmi.data.table import Chunk, Table
from dmmi.store._codec import UnstorableError, decode, encode
from dmmi.store._folder import Folder, Location, is_draft
from dmmi.store._group import FORMAT_VERSION, ROOT, DamagedError, read_attributes, read_group, write_group

_ENTRIES = "dmmi-entries"
_ENTRY = re.compile(r"[\w-]+-[0-9a-f]{40}\.zarr\.zip")


def table_digest(table: Table) -> str:
    """A hash of the values, weights, folds and columns, from one pass over the rows.

    A table's chunks follow from its shape, so the input's own chunks leave no trace.
    """
    chunks = table.rows.map(_chunk_digest)
    return encode((chunks, table.features, table.target, table.seed)).digest()


def _chunk_digest(chunk: Chunk) -> str:
    sha = hashlib.sha256()
    for array in (chunk.X, chunk.y, chunk.weight, chunk.position, chunk.train, chunk.test):
        sha.update(f"{array.dtype.str}{array.shape}".encode())
        sha.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return sha.hexdigest()


class Cache:
    """The `Memo` of one fit. No failure of the storage reaches the fit: each kind gives one warning."""

    def __init__(self, folder: Folder, digest: str) -> None:
        self._folder, self._digest = folder, digest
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
        data = _pack(result, file)
        try:
            self._folder.write(file, data)
        except Exception as error:
            self._warn("write", f"cannot be written ({error}). The fit goes on without storing its results.")

    def _file(self, name: str, key: Any) -> str | None:
        try:
            digest = encode((FORMAT_VERSION, __version__, self._digest, name, key)).digest()
        except UnstorableError as error:
            self._warn("key", f"skips the results that depend on one of the parameters. {error}")
            return None
        prefix = re.sub(r"[^a-z0-9]+", "-", name.lower())
        return f"{_ENTRIES}/{prefix}-{digest[:40]}.zarr.zip"

    def _warn(self, trouble: str, message: str) -> None:
        if trouble not in self._troubles:
            self._troubles.add(trouble)
            warnings.warn(f"The cache at {self._folder} {message}", stacklevel=2)


def _pack(result: Any, file: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in write_group("cache entry", encode({"file": file, "result": result})).items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _unpack(data: bytes, file: str) -> Any:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entry = decode(read_group(read_attributes(archive.read(ROOT)), archive.read))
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
