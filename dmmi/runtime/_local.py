"""Calls in this process, on a pool of threads or one after another."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import dask

from dmmi.runtime._base import (
    POLL_SECONDS,
    Call,
    OnResult,
    Runtime,
    cancellable,
    cancellation,
    check_cancelled,
)
from dmmi.runtime._blas import limit_this_thread
from dmmi.runtime._memory import local_memory
from dmmi.runtime._progress import Verbose


class _Round:
    """Calls that any number of threads take one at a time. The first error stops them all."""

    def __init__(self, calls: Sequence[Call], on_result: OnResult | None, closed: threading.Event) -> None:
        self.results: list[Any] = [None] * len(calls)
        self.errors: list[BaseException] = []
        self._waiting = deque(enumerate(calls))
        self._on_result = on_result
        self._closed = closed
        self._caller_is_cancelled = cancellation()

    def _is_cancelled(self) -> bool:
        return bool(self.errors) or self._closed.is_set() or self._caller_is_cancelled()

    def _take(self) -> tuple[int, Call] | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def work(self) -> None:
        try:
            with cancellable(self._is_cancelled):
                for index, (function, *args) in iter(self._take, None):
                    check_cancelled()
                    self.results[index] = function(*args)
                    if self._on_result is not None:
                        self._on_result(index, self.results[index])
        except BaseException as error:
            self.errors.append(error)
            raise


def _wait_for(future: Future) -> Any:
    """In short waits, since Ctrl-C cannot break one with no timeout once Polars has been imported."""
    while not future.done():
        check_cancelled()
        with suppress(TimeoutError):
            future.exception(POLL_SECONDS)
    return future.result()


class LocalRuntime(Runtime):
    """A handle here is the value itself. With one slot no thread is started and nothing needs closing."""

    remote = False

    def __init__(self, slots: int = 1, verbose: Verbose = False) -> None:
        self.slots = slots
        self.verbose = verbose
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(slots, "dmmi", limit_this_thread) if slots > 1 else None

    @property
    def memory(self) -> int:
        return local_memory()

    def run(
        self, calls: Sequence[Call], on_result: OnResult | None = None, spread: bool = False
    ) -> list[Any]:
        """The calling thread fills one slot itself, so a short round never waits for a thread to wake."""
        round_ = _Round(calls, on_result, self._closed)
        helpers = [self._start(round_.work) for _ in range(min(self.slots, len(calls)) - 1)]
        try:
            round_.work()
            for helper in helpers:
                if not helper.cancel():
                    _wait_for(helper)
        except CancelledError:
            if not round_.errors or isinstance(round_.errors[0], CancelledError):
                raise
        if round_.errors:
            raise round_.errors[0]
        return round_.results

    def _start(self, function: Callable[[], None]) -> Future:
        assert self._pool is not None
        # In the caller's context, so that NumPy's error state is the same whichever thread takes a call.
        return self._pool.submit(copy_context().run, function)

    def hold(self, calls: Sequence[Call], spread: bool = False) -> list[Any]:
        return self.run(calls)

    def load(self, delayed: Sequence[Any]) -> list[Any]:
        if self._pool is None:
            return list(dask.compute(*delayed, scheduler="sync"))
        # Dask waits with no timeout, so it does that on a thread of its own.
        scheduler = ThreadPoolExecutor(1, "dmmi-scheduler")
        loading = scheduler.submit(dask.compute, *delayed, scheduler="threads", pool=self._pool)
        scheduler.shutdown(wait=False)
        return list(_wait_for(loading))

    def share(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def close(self) -> None:
        """Stop the calls that still run, and wait for them."""
        self._closed.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
