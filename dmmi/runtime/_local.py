"""Calls in this process, on Dask's threaded scheduler or one after another."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import dask
import dask.threaded

from dmmi.runtime._base import (
    POLL_SECONDS,
    Call,
    OnResult,
    Runtime,
    cancellable,
    cancellation,
    check_cancelled,
)
from dmmi.runtime._memory import local_memory
from dmmi.runtime._progress import Verbose


class LocalRuntime(Runtime):
    """A handle here is the value itself. With one slot no thread is started and nothing needs closing."""

    remote = False

    def __init__(self, slots: int = 1, verbose: Verbose = False) -> None:
        self.slots, self.verbose = slots, verbose
        self._closed = threading.Event()
        self._pool = ThreadPoolExecutor(slots, thread_name_prefix="dmmi") if slots > 1 else None
        self._schedulers = ThreadPoolExecutor(thread_name_prefix="dmmi-scheduler")

    @property
    def memory(self) -> int:
        return local_memory()

    def run(
        self, calls: Sequence[Call], on_result: OnResult | None = None, spread: bool = False
    ) -> list[Any]:
        def work(index: int) -> Any:
            check_cancelled()
            function, *args = calls[index]
            result = function(*args)
            if on_result is not None:
                on_result(index, result)
            return result

        caller_is_cancelled = cancellation()

        def work_until_closed(index: int) -> Any:
            with cancellable(lambda: self._closed.is_set() or caller_is_cancelled()):
                return work(index)

        if self._pool is None or len(calls) <= 1:
            return [work(index) for index in range(len(calls))]
        # Partials, because Dask would search plain arguments for keys.
        graph = {("call", index): (partial(work_until_closed, index),) for index in range(len(calls))}
        # No callbacks: a registered Dask progress bar would start anew for every pass.
        return self._wait_for(partial(dask.threaded.get, graph, list(graph), pool=self._pool, callbacks=()))

    def hold(self, calls: Sequence[Call], spread: bool = False) -> list[Any]:
        return self.run(calls)

    def load(self, delayed: Sequence[Any]) -> list[Any]:
        if self._pool is None:
            return list(dask.compute(*delayed, scheduler="sync"))
        return self._wait_for(partial(dask.compute, *delayed, scheduler="threads", pool=self._pool))

    def _wait_for(self, schedule: Callable[[], Any]) -> list[Any]:
        """Dask waits with no timeout, and Ctrl-C cannot break such a wait once Polars has been imported."""
        results = self._schedulers.submit(schedule)
        while not wait([results], POLL_SECONDS).done:
            check_cancelled()
        return list(results.result())

    def share(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def close(self) -> None:
        """Stop the calls that still run, and wait for them."""
        self._closed.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._schedulers.shutdown()
