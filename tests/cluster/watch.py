"""Ways for a test to watch a cluster, and to disturb it at a chosen moment."""

import signal
import threading
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

import psutil

from dmmi.runtime._cluster import ClusterRuntime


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


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@contextmanager
def ctrl_c_when(condition):
    over = threading.Event()

    def watch():
        while not over.wait(0.01):
            if condition():
                press_ctrl_c()
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


@contextmanager
def after_round(number, action):
    """Call `action` once, just after a fit has sent its `number`th graph. Yields the list of all sent."""
    submit, sent, lock = ClusterRuntime._submit, [], threading.Lock()

    def counting(runtime, send):
        futures = submit(runtime, send)
        with lock:
            sent.append(len(futures))
            if len(sent) == number:
                action()
        return futures

    with patch.object(ClusterRuntime, "_submit", counting):
        yield sent


def count_rounds(fit):
    with after_round(None, None) as sent:
        fit()
    return len(sent)
