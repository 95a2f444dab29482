"""Keeping the chunks of a table that is too large for memory in a private temporary folder."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask
from dask.delayed import Delayed

from dmmi.data._containers import task
from dmmi.runtime import Runtime


def spill(tasks: Sequence[Delayed], bytes_each: int, runtime: Runtime) -> list[Delayed]:
    """Compute the tasks once, and return tasks that read their results from disk."""
    folder = _Folder()
    writes = [task(partial(folder.write, index), one) for index, one in enumerate(tasks)]
    # In batches, since Dask holds the whole input when each result draws on every chunk of it.
    batch = runtime.slots
    while batch < len(writes) and runtime.can_keep(4 * batch * bytes_each):
        batch *= 2
    try:
        for start in range(0, len(writes), batch):
            runtime.load(writes[start : start + batch])
    except BaseException:
        folder.remove()
        raise
    return [task(partial(folder.read, index)) for index in range(len(tasks))]


class _Folder:
    """Files that only this user can read or change, and that last as long as this object."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        if parent is not None:
            Path(parent).mkdir(parents=True, exist_ok=True)
        self._path = Path(tempfile.mkdtemp(prefix="dmmi-", dir=parent))
        self.remove = weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)

    def write(self, index: int, value: Any) -> None:
        try:
            with (self._path / str(index)).open("wb") as file:
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            error.add_note(
                f"The table is too large for memory and could not be kept in {self._path.parent}. "
                'Point the Dask setting "temporary-directory" at a larger disk, or fit on a cluster.'
            )
            raise

    def read(self, index: int) -> Any:
        with (self._path / str(index)).open("rb") as file:
            return pickle.load(file)
