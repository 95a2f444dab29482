"""A folder at a path or an fsspec URL, in which a file appears whole or not at all."""

import os
import re
import stat
import uuid
from contextlib import suppress
from typing import IO, Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem, make_path_posix

Location = str | os.PathLike[str]

_DRAFT = re.compile(r"\.dmmi-[0-9a-f]{32}\.tmp")
# These have no folders, and show a file only once its upload is complete.
_OBJECT_STORES = {"s3", "gs", "abfs", "oss", "oci", "memory"}


class NotReplacedError(OSError):
    """The file system cannot put a new file in the place of an old one in one step, as on HDFS."""


def is_draft(name: str) -> bool:
    """Whether this is a file that is being written, or whose writer was killed."""
    return _DRAFT.fullmatch(name) is not None


def _unwrap(fs: Any, path: str) -> tuple[Any, str]:
    """The file system that holds the files. A caching layer would show a replaced file as it was."""
    while isinstance(fs, CachingFileSystem | DirFileSystem):
        if isinstance(fs, DirFileSystem):
            path = f"{fs.path.rstrip('/')}/{path.lstrip('/')}"
        fs = fs.fs
    return fs, path


def _copy_permissions(source: str, target: str) -> None:
    """The owner, the group and the mode, as far as this user and this file system may set them."""
    status = os.stat(source)
    if hasattr(os, "chown"):
        for owner in status.st_uid, -1:
            with suppress(OSError):
                os.chown(target, owner, status.st_gid)
                break
    with suppress(OSError):
        os.chmod(target, stat.S_IMODE(status.st_mode))


class Folder:
    """Names are relative, with "/" between their parts, and "" names the location itself.

    Nothing is read or written until a method is called. A local link stands for its target.
    """

    def __init__(self, location: Location, storage_options: dict[str, Any] | None = None) -> None:
        text = os.fspath(location) if isinstance(location, os.PathLike) else location
        if not (isinstance(text, str) and text):
            raise ValueError(f"Expected a path or an fsspec URL; got {location!r}.")
        if "://" in text:
            self._fs, root = _unwrap(*fsspec.url_to_fs(text, **storage_options or {}))
            self._shown = re.sub(r"(?<=://).*@|\?.*", "", text)
        else:  # fsspec would take "::" in a plain path for a chain of protocols
            self._fs = LocalFileSystem()
            root = make_path_posix(text)
            self._shown = text
        self._is_local = isinstance(self._fs, LocalFileSystem)
        if self._is_local:
            root = make_path_posix(os.path.realpath(root))
        self._root: str = root.rstrip("/")
        protocols = [self._fs.protocol] if isinstance(self._fs.protocol, str) else self._fs.protocol
        self._is_object_store = not _OBJECT_STORES.isdisjoint(protocols)

    def __str__(self) -> str:
        """The location in quotes, without any password or token."""
        return repr(self._shown)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def has_suffix(self, suffix: str) -> bool:
        # Shown without its query, which a signed URL has after the name.
        return any(path.lower().endswith(suffix) for path in (self._root, self._shown))

    def exists(self) -> bool:
        self._fs.invalidate_cache()
        return self._fs.exists(self._root)

    def is_file(self) -> bool:
        self._fs.invalidate_cache()
        return self._fs.isfile(self._root)

    def sizes(self, within: str = "") -> dict[str, int]:
        """The size of each file or folder directly inside. Empty if there is no such folder."""
        self._fs.invalidate_cache()  # other processes write here too
        path = self._path(within) or "/"
        try:
            entries = self._fs.ls(path, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        sizes = {entry["name"].rstrip("/"): entry["size"] or 0 for entry in entries}
        return {name.rpartition("/")[2]: size for name, size in sizes.items() if name != path}

    def read(self, name: str) -> bytes:
        try:
            return self._fs.cat_file(self._path(name))
        except (NotADirectoryError, IsADirectoryError) as error:
            raise FileNotFoundError(name) from error

    def open(self, name: str) -> IO[bytes]:
        """For reading parts of a file that may be large."""
        return self._fs.open(self._path(name), "rb")

    def write(self, name: str, data: bytes, durable: bool = False, like: str | None = None) -> None:
        """Create or replace a file in one step. A `durable` local file also survives a power cut.

        A local file takes the permissions of the file `like`, if that exists, and any folder between it and
        the location takes the location's.
        """
        path = self._path(name)
        if self._is_object_store:
            self._fs.pipe_file(path, data)
            return
        parent = path.rpartition("/")[0]
        draft = f"{parent}/.dmmi-{uuid.uuid4().hex}.tmp"
        self._fs.makedirs(parent or "/", exist_ok=True)
        try:
            with self._fs.open(draft, "wb") as file:
                if like is not None and self._is_local and os.path.exists(self._path(like)):
                    _copy_permissions(self._path(like), draft)  # while it is still empty
                    if "/" in name:
                        _copy_permissions(self._root, parent)
                file.write(data)
                if durable and self._is_local:
                    file.flush()
                    os.fsync(file.fileno())
            self._rename(draft, path)
        except BaseException:
            with suppress(OSError):
                self._fs.rm_file(draft)
            raise

    def _rename(self, draft: str, path: str) -> None:
        if self._is_local:
            os.replace(draft, path)
        elif type(self._fs).mv is AbstractFileSystem.mv:  # which would read a path as a pattern
            self._fs.cp_file(draft, path)
            self._fs.rm_file(draft)
        else:
            self._fs.mv(draft, path)
            self._fs.invalidate_cache()
            if self._fs.exists(draft):  # HDFS refuses by a result that fsspec ignores
                raise NotReplacedError(
                    f"The file system of {self} cannot replace a file in one step, so what was there is "
                    "unchanged. Save to a new path."
                )

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def remove_if_empty(self, name: str) -> None:
        if not self._is_object_store:
            with suppress(OSError):
                self._fs.rmdir(self._path(name))
