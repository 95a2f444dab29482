"""How much memory there is, and how much an object takes."""

from contextlib import suppress
from pathlib import Path

import psutil
from dask.sizeof import sizeof

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Resident:
    """Base of objects that stay on workers, so that Dask sees their true size and can spill them."""

    def __sizeof__(self) -> int:
        return sum(sizeof(value) for value in vars(self).values())


def local_memory() -> int:
    """Bytes that this process may use, by the machine's and the container's limits.

    `distributed.system` knows this too, but importing it would slow every first fit on a laptop.
    """
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
