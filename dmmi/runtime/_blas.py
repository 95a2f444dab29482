"""Keeps BLAS to one thread while dmmi's own tasks fill the cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for libraries)
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

Limits = dict[LibController, int]

_lock = threading.Lock()
_users = 0
_process_limits: Limits = {}


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _has_limit_per_thread(library: LibController) -> bool:
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return library.internal_api == "mkl"


def _set(limits: Limits) -> None:
    for library, limit in limits.items():
        # threadpoolctl ignores every thread but the first that set OpenBLAS's limit, until that is cleared.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(limit)
        OpenBLASController.clear_controlling_thread()


def _limit(per_thread: bool) -> Limits:
    """Hold the libraries of one kind to one thread. Return the limits that they had."""
    libraries = [library for library in _libraries() if _has_limit_per_thread(library) == per_thread]
    before = {library: library.num_threads for library in libraries}
    _set(dict.fromkeys(libraries, 1))
    return before


def limit_this_thread() -> None:
    """For a thread that dmmi starts, which a limit for another thread does not reach."""
    _limit(per_thread=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Concurrent fits share a process-wide limit, and the last one out restores it."""
    global _users, _process_limits
    thread_limits = _limit(per_thread=True)
    with _lock:
        if _users == 0:
            _process_limits = _limit(per_thread=False)
        _users += 1
    try:
        yield
    finally:
        _set(thread_limits)
        with _lock:
            _users -= 1
            if _users == 0:
                _set(_process_limits)
