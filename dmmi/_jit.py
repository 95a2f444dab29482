"""The one way in which dmmi compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def compiled(function: F) -> F:
    """Compile with numba, releasing the GIL.

    numba's cache misses edits to a callee in another file, so kernels that call each other share a module.
    """
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache directory is writable
        return cast(F, numba.njit(**_OPTIONS)(function))
