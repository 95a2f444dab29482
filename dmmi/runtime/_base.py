"""What every scheduler offers to the numerics."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import dask
from dask.utils import parse_bytes
from tqdm import tqdm

from dmmi.runtime._progress import Verbose, progress_bar

# A function and its arguments. A handle among the arguments reaches the function as its value.
Call = tuple[Any, ...]
OnResult = Callable[[int, Any], None]

# How often a wait looks for Ctrl-C or a cancellation.
POLL_SECONDS = 0.1

_task = threading.local()


def cancellation() -> Callable[[], bool]:
    """What `check_cancelled` asks on this thread."""
    return getattr(_task, "is_cancelled", lambda: False)


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Let `check_cancelled` on this thread ask `is_cancelled`."""
    outer = cancellation()
    _task.is_cancelled = is_cancelled
    try:
        yield
    finally:
        _task.is_cancelled = outer


def check_cancelled() -> None:
    """Raise `CancelledError` in a task whose fit has been interrupted or has failed.

    Threads cannot be killed, so long tasks ask. Every pass over rows does.
    """
    if cancellation()():
        raise CancelledError


class Runtime(ABC):
    """Runs calls, and holds values where the calls run. Open one with `open_runtime`."""

    slots: int
    """How many calls run at once."""
    remote: bool
    """Whether calls run in other processes."""
    verbose: Verbose

    @property
    def local(self) -> "Runtime":
        """This process's threads, for short rounds on what is here already, such as a sample."""
        return self

    @property
    @abstractmethod
    def memory(self) -> int:
        """Bytes of memory over all workers."""

    @abstractmethod
    def run(
        self, calls: Sequence[Call], on_result: OnResult | None = None, spread: bool = False
    ) -> list[Any]:
        """Run the calls and return their results, telling `on_result(index, result)` as each ends.

        Calls run where their handles are; `spread` deals them out over the workers instead.
        """

    @abstractmethod
    def hold(self, calls: Sequence[Call], spread: bool = False) -> list[Any]:
        """Run the calls and return handles to their results, which stay where they were made."""

    @abstractmethod
    def load(self, delayed: Sequence[Any]) -> list[Any]:
        """Compute `dask.delayed` objects and return handles to their values."""

    @abstractmethod
    def share(self, values: Sequence[Any]) -> list[Any]:
        """Send values to the workers once and return handles to them."""

    def total(self, calls: Sequence[Call], combine: Callable[..., Any]) -> Any:
        """Run the calls and return `combine(*results)`. `combine` must be associative."""
        step = max(16, 2 * self.slots)  # a batch at a time, so that memory does not grow with the chunks
        total = combine(*self.run(calls[:step]))
        for first in range(step, len(calls), step):
            total = combine(total, *self.run(calls[first : first + step]))
        return total

    def progress(self, label: str | None, total: int | None = None) -> tqdm:
        """A progress bar, to be used as a context manager."""
        return progress_bar(label, total, self.verbose)

    def can_keep(self, n_bytes: float) -> bool:
        """Whether so many more bytes may stay in memory for the rest of the fit."""
        limit = dask.config.get("dmmi.keep-bytes", None)
        limit = parse_bytes(limit) if isinstance(limit, str) else limit
        return n_bytes <= (self.memory / 4 if limit is None else limit)
