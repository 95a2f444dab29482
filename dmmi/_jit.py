"""The one way in which dmmi compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class _LabelledFiles(IndexDataCacheFile):
    """Code is stored with what it was compiled for, and is used for nothing else.

    numba numbers a function's files and writes their index apart from them. So the index can name the wrong
    code after two processes took the same number, or after one stopped between the two writes.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._label(key), data))

    def load(self, key: Any) -> Any:
        label, data = super().load(key) or (None, None)
        return data if label == self._label(key) else None

    def _label(self, key: Any) -> tuple[Any, ...]:
        return numba.__version__, self._source_stamp, key


class _ForgivingCache(FunctionCache):
    """numba's cache, in which a race, a cut file or a full disk costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling raises many kinds
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index too
            super().save_overload(sig, data)


def compiled(function: F) -> F:
    """Compile with numba, releasing the GIL.

    numba's cache misses edits to a callee in another file, so kernels that call each other share a module.
    """
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher
