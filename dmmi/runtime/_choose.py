"""From the `scheduler` and `n_jobs` parameters to an open runtime."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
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
        client = _find_client(stack) if scheduler in ("auto", "distributed") else None
        if client is not None:
            from dmmi.runtime._cluster import ClusterRuntime

            yield stack.enter_context(closing(ClusterRuntime(client, verbose)))
        elif scheduler == "distributed":
            raise ValueError(
                'scheduler="distributed" needs an active distributed.Client. '
                'Create one, or use scheduler="threads".'
            )
        else:
            slots = 1 if scheduler == "sync" else _thread_count(n_jobs)
            yield stack.enter_context(closing(LocalRuntime(slots, verbose)))


def _thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, −1 is every core, −2 all but one."""
    if n_jobs is None:
        return 1
    return n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)


def _find_client(stack: ExitStack) -> Any:
    if "distributed" not in sys.modules:  # then no client can exist
        return None
    import distributed

    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.Client.current()
        except ValueError:
            return None
    from dmmi.runtime._cluster import as_cancellable_task

    stack.enter_context(as_cancellable_task())
    # Inside a task: give up its slot while waiting, or fits could fill the cluster and block each other.
    return stack.enter_context(distributed.worker_client())
