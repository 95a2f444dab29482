"""How much memory there is, and how much an object takes."""

import psutil
from dask.sizeof import sizeof


class Resident:
    """Base of objects that stay on workers, so that Dask sees their true size and can spill them."""

    def __sizeof__(self) -> int:
        return sum(sizeof(value) for value in vars(self).values())


def local_memory() -> int:
    """Bytes that this process may use, by the machine's, the container's and the process's limits."""
    from distributed.system import MEMORY_LIMIT

    return min(MEMORY_LIMIT, psutil.virtual_memory().total)
