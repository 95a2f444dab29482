"""From the `scheduler` and `n_jobs` parameters to an open runtime."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from dask.system import CPU_COUNT

from dmmi.runtime._base import Runtime
from dmmi.runtime._blas import one_blas_thread
from dmmi.runtime._local import LocalRuntime
from dmmi.runtime._progress import Verbose

SCHEDULERS = ("auto", "threads", "distributed", "sync")


@contextmanager
def open_runtime(
    scheduler: str = "auto", n_jobs: int | None = -1, verbose: Verbose = False
) -> Iterator[Runtime]:
    """Open a runtime. On leaving, by an error or Ctrl-C too, nothing of it runs or is held any more."""
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        is_local = scheduler in ("threads", "sync")
        client = None if is_local else _find_client(stack, required=scheduler == "distributed")
        slots = 1 if scheduler == "sync" else _thread_count(n_jobs)
        if client is None:
            yield stack.enter_context(closing(LocalRuntime(slots, verbose)))
            return
        from dmmi.runtime._cluster import ClusterRuntime, is_in_task

        # A worker's other cores belong to its other tasks.
        local = stack.enter_context(closing(LocalRuntime(1 if is_in_task() else slots, verbose)))
        yield stack.enter_context(closing(ClusterRuntime(client, local)))


def _thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, −1 is every core, −2 all but one."""
    if n_jobs is None:
        return 1
    return n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)


def _find_client(stack: ExitStack, required: bool) -> Any:
    """The client on which this thread can wait for results, or else None."""
    client = None
    obstacle = "needs an active distributed.Client. Create one"
    if "distributed" in sys.modules:  # or else no client can exist
        import distributed

        from dmmi.runtime._cluster import as_cancellable_task, is_in_task, is_on_worker

        if is_in_task():
            stack.enter_context(as_cancellable_task())
            # The task gives up its slot while it waits, or fits could fill the cluster and block each other.
            return stack.enter_context(distributed.worker_client())
        with suppress(ValueError):
            client = distributed.Client.current()
        if is_on_worker(client):
            client = None
            obstacle = (
                "works on a worker only on a task's own thread: elsewhere, waiting could block the cluster. "
                "Submit the fit as a task"
            )
        elif client is not None and client.asynchronous:
            client = None
            obstacle = (
                "cannot wait for an asynchronous client on its own event loop. "
                "Call `await asyncio.to_thread(model.fit, X, y)`"
            )
    if client is None and required:
        raise ValueError(f'scheduler="distributed" {obstacle}, or use scheduler="threads".')
    return client
