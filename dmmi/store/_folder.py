"""A folder at a path or an fsspec URL, in which a file appears whole or not at all."""

import os
import re
import uuid
from contextlib import suppress
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

Location = str | os.PathLike[str]

_DRAFT = re.compile(r"\.dmmi-[0-9a-f]{32}\.tmp")


def is_draft(name: str) -> bool:
    """Whether this is a file that is being written, or whose writer was killed."""
    return _DRAFT.fullmatch(name) is not None


class Folder:
    """Names are relative, with "/" between their parts. Nothing is touched until a method is called."""

    def __init__(self, location: Location, storage_options: dict[str, Any] | None = None) -> None:
        text = os.fspath(location) if isinstance(location, os.PathLike) else location
        if not (isinstance(text, str) and text):
            raise ValueError(f"Expected a path or an fsspec URL; got {location!r}.")
        if "://" in text:
            self._fs, root = fsspec.url_to_fs(text, **storage_options or {})
            self._shown = re.sub(r"(?<=://).*@|\?.*", "", text)
        else:  # fsspec would take "::" in a plain path for a chain of protocols
            self._fs, root, self._shown = LocalFileSystem(), make_path_posix(text), text
        self._root: str = root.rstrip("/")

    def __str__(self) -> str:
        """The location in quotes, without any password or token."""
        return repr(self._shown)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def exists(self) -> bool:
        self._fs.invalidate_cache()
        return self._fs.exists(self._root)

    def is_file(self) -> bool:
        self._fs.invalidate_cache()
        return self._fs.isfile(self._root)

    def sizes(self, within: str = "") -> dict[str, int]:
        """The size of each file or folder directly inside. Empty if there is no such folder."""
        self._fs.invalidate_cache()  # other processes write here too
        path = self._path(within).rstrip("/") or "/"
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

    def write(self, name: str, data: bytes, durable: bool = False) -> None:
        """Create or replace a file in one step. A `durable` local file also survives a power cut."""
        path = self._path(name)
        if self._fs.async_impl:  # an object store: it has no folders, and shows only complete uploads
            self._fs.pipe_file(path, data)
            return
        parent = path.rpartition("/")[0]
        draft = f"{parent}/.dmmi-{uuid.uuid4().hex}.tmp"
        is_local = isinstance(self._fs, LocalFileSystem)
        self._fs.makedirs(parent, exist_ok=True)
        try:
            with self._fs.open(draft, "wb") as file:
                file.write(data)
                if durable and is_local:
                    file.flush()
                    os.fsync(file.fileno())
            (os.replace if is_local else self._fs.mv)(draft, path)
        except BaseException:
            with suppress(OSError):
                self._fs.rm_file(draft)
            raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def remove_if_empty(self, name: str) -> None:
        if not self._fs.async_impl:
            with suppress(OSError):
                self._fs.rmdir(self._path(name))
