"""Parsed rows on local disk, for fits on threads whose table is too large for memory."""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.delayed import Delayed

from dmmi.data._sources import task
from dmmi.runtime import Runtime


def spill(tasks: Sequence[Delayed], bytes_each: int, runtime: Runtime) -> list[Delayed]:
    """Compute the tasks once, and return tasks that read their results back.

    The files are private to this user, and are removed when the last of the new tasks is dropped.
    """
    folder = TemporaryDirectory(prefix="dmmi-", dir=dask.config.get("temporary-directory", None))
    writes = [task(partial(_write, Path(folder.name, str(index))), part) for index, part in enumerate(tasks)]
    # In batches, since Dask holds the whole input when each result draws on every chunk of it.
    batch = runtime.slots
    while batch < len(writes) and runtime.can_keep(4 * batch * bytes_each):
        batch *= 2
    try:
        for start in range(0, len(writes), batch):
            runtime.load(writes[start : start + batch])
    except BaseException:
        folder.cleanup()
        raise
    files = _Files(folder)
    return [task(partial(files.read, index)) for index in range(len(tasks))]


def _write(path: Path, value: Any) -> None:
    try:
        with path.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        error.add_note(
            f"The table is too large for memory and could not be kept in {path.parent}. "
            'Point the Dask setting "temporary-directory" at a larger disk, or fit on a cluster.'
        )
        raise


class _Files:
    def __init__(self, folder: TemporaryDirectory[str]) -> None:
        self._folder = folder

    def read(self, index: int) -> Any:
        with Path(self._folder.name, str(index)).open("rb") as file:
            return pickle.load(file)

    def __del__(self) -> None:
        self._folder.cleanup()
