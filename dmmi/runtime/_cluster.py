"""Calls as futures on a `distributed.Client`."""

import asyncio
import queue
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

from dask.utils import funcname
from distributed import Client, Future, Reschedule, get_worker
from distributed.utils import thread_state

from dmmi.runtime._base import POLL_SECONDS, Call, OnResult, Runtime, cancellable, check_cancelled
from dmmi.runtime._blas import one_blas_thread
from dmmi.runtime._memory import local_memory

_FAN_IN = 16

# For all fits of the process, since warning filters are global.
_submitting = threading.Lock()


def is_in_task() -> bool:
    """Whether this thread runs a worker's task. An actor, `client.run` or a task's helper thread does not."""
    try:
        worker = get_worker()
    except ValueError:
        return False
    return threading.get_ident() in worker.active_threads and not getattr(thread_state, "actor", False)


def is_on_worker(client: Client | None) -> bool:
    """Whether this code runs on a worker, where a new thread knows that only by its default client."""
    try:
        get_worker()
    except ValueError:
        return client is not None and client.id.startswith("Client-worker-")
    return True


@contextmanager
def as_cancellable_task() -> Iterator[None]:
    """Inside a worker's task: let `check_cancelled` stop it once nobody wants its result."""
    worker = get_worker()
    key = worker.get_current_task()
    stopped = False

    def is_cancelled() -> bool:
        nonlocal stopped
        task = worker.state.tasks.get(key)
        stopped = stopped or task is None or task.state == "cancelled"
        return stopped

    try:
        with cancellable(is_cancelled):
            yield
    except CancelledError:
        if stopped:  # The scheduler may want the task again by now, and must not take it to have failed.
            raise Reschedule from None
        raise


@dataclass(frozen=True, eq=False, repr=False)
class _Work:
    """A call's function and plain arguments, out of sight of Dask, which would search them for keys."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    places: list[int]
    """Where among `args` the values of the call's futures go."""

    def __call__(self, *held: Any) -> Any:
        filled = list(self.args)
        for place, value in zip(self.places, held, strict=True):
            filled[place] = value
        with as_cancellable_task(), one_blas_thread():
            return self.function(*filled)

    def __dask_tokenize__(self) -> int:
        """The task's key is unique already. Without this, Dask pickles each task to name the graph."""
        return id(self)


def _task(call: Call) -> tuple[Any, ...]:
    function, *args = call
    places = [place for place, arg in enumerate(args) if isinstance(arg, Future)]
    plain = tuple(None if isinstance(arg, Future) else arg for arg in args)
    return (_Work(function, plain, places), *(args[place] for place in places))


def _shared(value: Any) -> Any:
    return value


class ClusterRuntime(Runtime):
    """A handle here is a future. Each comes from a task, never from a scatter, so it survives its worker."""

    remote = True

    def __init__(self, client: Client, local: Runtime) -> None:
        self._client = client
        self._local = local
        self.verbose = local.verbose
        self._futures: weakref.WeakValueDictionary[int, Future] = weakref.WeakValueDictionary()
        self._closed = False
        self._threads = client.nthreads()
        self.slots = max(1, sum(self._threads.values()))

    @property
    def local(self) -> Runtime:
        return self._local

    @cached_property
    def memory(self) -> int:
        # Workers are taken to be alike, since some versions of Dask describe only the first few.
        limits = [worker["memory_limit"] for worker in self._client.scheduler_info()["workers"].values()]
        return min((limit for limit in limits if limit), default=local_memory()) * max(1, len(self._threads))

    def _submit(self, send: Callable[[], list[Future]]) -> list[Future]:
        check_cancelled()
        with _submitting, warnings.catch_warnings():
            if self._closed:
                raise CancelledError
            # Dask suggests scattering large arguments, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", message="Sending large graph")
            futures = send()
            self._futures.update({id(future): future for future in futures})
        return futures

    def hold(self, calls: Sequence[Call], spread: bool = False) -> list[Any]:
        if not calls:
            return []
        # A task group of its own for each round. Dask would take one ever-growing group for root tasks,
        # and run those wherever a thread is free, away from their data.
        group = f"dmmi_{funcname(calls[0][0]).strip('_<>')}-{uuid.uuid4().hex}"
        # Asked anew each time, so that a worker that has joined since gets its share.
        workers = sorted(self._client.nthreads()) if spread else []
        homes = [[worker] for worker in workers] or [[]]
        futures: list[Any] = [None] * len(calls)
        for first, home in enumerate(homes[: len(calls)]):
            graph = {(group, index): _task(calls[index]) for index in range(first, len(calls), len(homes))}
            send = partial(self._client.get, graph, list(graph), home, bool(home), sync=False)
            futures[first :: len(homes)] = self._submit(send)
        return futures

    def _gather(self, batches: Sequence[list[Future]]) -> Iterator[tuple[int, list[Any]]]:
        """Each batch's index and results, as it ends. Unlike Dask's own waits, this one can be cancelled."""
        loop = cast(Any, self._client.loop).asyncio_loop
        waiting = {
            asyncio.run_coroutine_threadsafe(self._client.gather(batch, asynchronous=True), loop): index
            for index, batch in enumerate(batches)
        }
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for gathering in waiting:
            gathering.add_done_callback(arrivals.put)
        while waiting:
            check_cancelled()
            try:
                arrival = arrivals.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            yield waiting.pop(arrival), arrival.result()

    def run(
        self, calls: Sequence[Call], on_result: OnResult | None = None, spread: bool = False
    ) -> list[Any]:
        futures = self.hold(calls, spread)
        if on_result is None:
            ((_, results),) = self._gather([futures])
            return results
        results = [None] * len(futures)
        for index, (result,) in self._gather([[future] for future in futures]):
            results[index] = result
            on_result(index, result)
        return results

    def total(self, calls: Sequence[Call], combine: Callable[..., Any]) -> Any:
        while len(calls) > _FAN_IN:
            parts = self.hold(calls)
            calls = [(combine, *parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
        return combine(*self.run(calls))

    def load(self, delayed: Sequence[Any]) -> list[Any]:
        return self._submit(partial(self._client.compute, list(delayed)))

    def share(self, values: Sequence[Any]) -> list[Any]:
        return self.hold([(_shared, value) for value in values], spread=True)

    def close(self) -> None:
        """Stop what still runs and free what is held, even where a traceback keeps the futures alive."""
        with _submitting:
            self._closed = True
            # Not `cancel`, which would also take a loaded chunk from the user or from another fit.
            for future in list(self._futures.values()):
                future.release()
