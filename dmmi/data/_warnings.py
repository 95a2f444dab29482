"""Warnings that point at the user's own line, and that reach the user from a worker."""

import inspect
import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if _is_on_worker():
        sys.modules["distributed"].warn(message, category)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("dmmi."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _is_on_worker() -> bool:
    try:
        return sys.modules["distributed"].get_worker() is not None
    except (KeyError, ValueError):
        return False
