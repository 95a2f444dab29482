"""Where tasks run: on this thread, on a pool of threads or on a Dask cluster."""

from dmmi.runtime._base import Runtime, check_cancelled
from dmmi.runtime._choose import SCHEDULERS, open_runtime
from dmmi.runtime._local import LocalRuntime
from dmmi.runtime._memory import Resident
from dmmi.runtime._rows import Rows, add

__all__ = [
    "SCHEDULERS",
    "LocalRuntime",
    "Resident",
    "Rows",
    "Runtime",
    "add",
    "check_cancelled",
    "open_runtime",
]
