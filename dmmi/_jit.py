"""The one way in which dmmi compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class _ForgivingCache(FunctionCache):
    """numba's cache, in which a cut file or a full disk costs only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling raises many kinds
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # the index is written first, and may now name the file of an earlier source
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def compiled(function: F) -> F:
    """Compile with numba, releasing the GIL.

    numba's cache misses edits to a callee in another file, so kernels that call each other share a module.
    """
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher
