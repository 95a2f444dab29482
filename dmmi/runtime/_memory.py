"""How much memory there is, and how much an object takes."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from dask.sizeof import sizeof


class Resident:
    """Base of objects that stay on workers, so that Dask sees their true size and can spill them."""

    def __sizeof__(self) -> int:
        return sum(sizeof(value) for value in vars(self).values())


def local_memory() -> int:
    """Bytes that this process may use, by the same limits of machine, container and user as a worker's."""
    return _distributed_system().memory_limit()


@cache
def _distributed_system() -> Any:
    """`distributed.system` without the rest of its package, whose import would slow every first fit."""
    package: Any = find_spec("distributed")
    spec: Any = PathFinder.find_spec("distributed.system", package.submodule_search_locations)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
