"""Ways for a test to watch a cluster, and to disturb it at a chosen moment."""

import signal
import threading
import time
from contextlib import contextmanager, suppress

import psutil


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)


def family(process):
    return [process, *process.children(recursive=True)]


def listening_hosts(process):
    """The addresses on which a process and its descendants accept connections."""
    connections = []
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            connections += member.net_connections()
    return {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}


def leftovers(client):
    """The keys that the scheduler knows, or that a worker holds or runs."""
    known = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
    on_workers = client.run(lambda dask_worker: [*dask_worker.data, *dask_worker.active_keys])
    return set(known).union(*on_workers.values())


def assert_left_clean(client, but=()):
    eventually(lambda: leftovers(client) == set(but))


def tasks_done(client):
    """How many tasks each worker has run since it started."""
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@contextmanager
def ctrl_c_when(condition):
    """Send the main thread a real SIGINT as soon as the condition holds."""
    over = threading.Event()

    def watch():
        while not over.wait(0.01):
            if condition():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                return

    # A shell starts background jobs with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGINT, handler)
