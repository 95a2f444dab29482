"""Calls as futures on a `distributed.Client`."""

import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from dask.utils import funcname
from distributed import Client, Future, as_completed, get_worker

from dmmi.runtime._base import Call, OnResult, Runtime, cancellable
from dmmi.runtime._blas import one_blas_thread
from dmmi.runtime._memory import local_memory
from dmmi.runtime._progress import Verbose

_FAN_IN = 16


def _work(function: Callable[..., Any], args: tuple[Any, ...], places: list[int], *held: Any) -> Any:
    worker = get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled"

    filled = list(args)
    for place, value in zip(places, held, strict=True):
        filled[place] = value
    with cancellable(is_cancelled), one_blas_thread():
        return function(*filled)


def _shared(value: Any) -> Any:
    return value


class ClusterRuntime(Runtime):
    """A handle here is a future. Each comes from a task, never from a scatter, so it survives its worker."""

    remote = True

    def __init__(self, client: Client, verbose: Verbose) -> None:
        self._client, self.verbose = client, verbose
        self._futures: weakref.WeakValueDictionary[Any, Future] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._closed = False
        self._threads = client.nthreads()
        self.slots = max(1, sum(self._threads.values()))

    @property
    def memory(self) -> int:
        # Workers are taken to be alike, since the scheduler describes only the first few.
        limits = [worker["memory_limit"] for worker in self._client.scheduler_info()["workers"].values()]
        return min((limit for limit in limits if limit), default=local_memory()) * max(1, len(self._threads))

    def _submit(self, call: Call, worker: str | None) -> Future:
        function, *args = call
        places = [place for place, arg in enumerate(args) if isinstance(arg, Future)]
        plain = tuple(None if isinstance(arg, Future) else arg for arg in args)
        with self._lock:
            if self._closed:
                raise CancelledError
            # A partial, because Dask would search plain arguments for keys and futures.
            future = self._client.submit(
                partial(_work, function, plain, places),
                *(args[place] for place in places),
                key=f"dmmi_{funcname(function).strip('_<>')}-{uuid.uuid4().hex}",
                workers=None if worker is None else [worker],
                allow_other_workers=worker is not None,
            )
            self._futures[future.key] = future
        return future

    def hold(self, calls: Sequence[Call], spread: bool = False) -> list[Any]:
        homes: Sequence[str | None] = (sorted(self._threads) if spread else None) or [None]
        with warnings.catch_warnings():
            # Dask suggests scattering large arguments, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", message="Sending large graph")
            return [self._submit(call, homes[index % len(homes)]) for index, call in enumerate(calls)]

    def run(
        self, calls: Sequence[Call], on_result: OnResult | None = None, spread: bool = False
    ) -> list[Any]:
        futures = self.hold(calls, spread)
        if on_result is None:
            return self._client.gather(futures)
        order = {future.key: index for index, future in enumerate(futures)}
        results: list[Any] = [None] * len(futures)
        for future in as_completed(futures, loop=self._client.loop):
            index = order[future.key]
            results[index] = future.result()
            on_result(index, results[index])
        return results

    def total(self, calls: Sequence[Call], combine: Callable[..., Any]) -> Any:
        parts = self.hold(calls)
        while len(parts) > _FAN_IN:
            parts = self.hold([(combine, *parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)])
        return combine(*self._client.gather(parts))

    def load(self, delayed: Sequence[Any]) -> list[Any]:
        futures = self._client.compute(list(delayed))
        self._futures.update({future.key: future for future in futures})
        return futures

    def share(self, values: Sequence[Any]) -> list[Any]:
        return self.hold([(_shared, value) for value in values], spread=True)

    def close(self) -> None:
        """Cancel what still runs and free what is held, even where a traceback keeps the futures alive."""
        with self._lock:
            self._closed = True
            futures = list(self._futures.values())
        if futures and self._client.status == "running":
            self._client.cancel(futures)
