"""What the runtime relies on in `distributed`, checked on worker processes."""

import asyncio
import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, wait

from dmmi.runtime import Rows, check_cancelled, open_runtime
from tests.cluster.watch import assert_left_clean, ctrl_c_when, eventually, listening_hosts


def endless(chunk, folder):
    """Far longer than any test waits, unless it is cancelled."""
    (folder / str(os.getpid())).touch()
    for _ in range(30_000):
        check_cancelled()
        time.sleep(0.01)


def test_the_tests_own_cluster_listens_on_loopback_alone(client):
    assert listening_hosts(psutil.Process()) == {"127.0.0.1"}


def test_auto_takes_the_active_client_and_threads_ignores_it(client):
    with open_runtime("auto") as runtime:
        assert (runtime.remote, runtime.slots) == (True, 2)
        assert len(set(runtime.run([(os.getpid,)] * 2, spread=True)) - {os.getpid()}) == 2
    with open_runtime("threads") as runtime:
        assert runtime.run([(os.getpid,)]) == [os.getpid()]


def test_a_cluster_fit_also_has_threads_of_its_own_process(client):
    def local_threads():
        with open_runtime(n_jobs=3) as runtime:
            assert runtime.remote
            assert runtime.local.run([(os.getpid,)] * 2) == [os.getpid()] * 2
            return runtime.local.slots

    assert (local_threads(), client.submit(local_threads).result(timeout=60)) == (3, 1)


def test_a_client_that_is_not_the_default_is_used_as_current(cluster):
    with Client(cluster, set_as_default=False) as client, client.as_current(), open_runtime() as runtime:
        assert runtime.remote


def test_passes_go_to_their_chunks(client):
    with open_runtime() as runtime:
        rows = Rows(runtime, runtime.share([np.ones(500_000)] * 4))
        homes = rows.map(lambda chunk: os.getpid())
        assert len(set(homes)) == 2
        for _ in range(10):
            assert rows.map(lambda chunk: os.getpid()) == homes


def test_large_values_travel_without_a_warning(client):
    with warnings.catch_warnings(action="error", category=UserWarning), open_runtime() as runtime:
        assert Rows(runtime, runtime.share([np.ones(2_000_000)])).sum(np.sum) == 2_000_000


def test_a_calls_arguments_are_pickled_only_to_be_sent(client):
    pickled = []

    class Counted:
        def __reduce__(self):
            pickled.append(True)
            return int, ()

    with open_runtime() as runtime:
        assert runtime.run([(abs, Counted())]) == [0]
    assert len(pickled) == 1


def test_closing_frees_handles_that_are_still_referenced(client):
    with open_runtime() as runtime:
        rows = Rows(runtime, runtime.share([1, 2])).derive(float)
        assert rows.sum(abs) == 3
    assert_left_clean(client)
    assert len(rows) == 2


def test_closing_spares_what_the_user_persisted(client):
    persisted = dask.delayed(np.ones)(3).persist()
    with open_runtime() as runtime:
        assert Rows(runtime, runtime.load([persisted])).sum(np.sum) == 3
    assert_left_clean(client, but=[persisted.key])
    assert persisted.compute().sum() == 3


def test_closing_spares_a_chunk_that_another_fit_loaded(client):
    chunk = dask.delayed(np.ones)(3)
    with open_runtime() as longer:
        rows = Rows(longer, longer.load([chunk]))
        with open_runtime() as shorter:
            wait(shorter.load([chunk]))
        assert rows.sum(np.sum) == 3


@pytest.mark.parametrize("n_chunks", [1, 2])
def test_ctrl_c_stops_the_tasks_and_their_drivers(client, tmp_path, n_chunks):
    def fit():
        with open_runtime() as runtime:
            rows = Rows(runtime, runtime.share([0] * n_chunks))
            rows.each(lambda rows, folder: rows.map(endless, folder), [tmp_path] * 3, print)

    with pytest.raises(KeyboardInterrupt), ctrl_c_when(lambda: len(list(tmp_path.iterdir())) == 2):
        fit()
    assert_left_clean(client)


def test_cancelling_a_task_stops_the_fit_inside_it(client, tmp_path):
    def fit():
        with open_runtime() as runtime:
            Rows(runtime, runtime.share([0, 0])).map(endless, tmp_path)

    task = client.submit(fit)
    eventually(lambda: any(tmp_path.iterdir()))
    task.cancel()
    assert_left_clean(client)


def test_more_fits_than_threads_inside_tasks_do_not_block_each_other(client):
    def fit(value):
        with open_runtime() as runtime:
            rows = Rows(runtime, runtime.share([value, value]))
            return runtime.remote, rows.each(lambda rows, job: job * rows.sum(abs), [1, 2])

    tasks = client.map(fit, range(5))
    assert [task.result(timeout=120) for task in tasks] == [(True, [2 * v, 4 * v]) for v in range(5)]


def small_fit(scheduler="auto"):
    """Whether it ran on the cluster, or why it was refused."""
    try:
        with open_runtime(scheduler) as runtime:
            assert Rows(runtime, runtime.share([-1, 2])).sum(abs) == 3
            return runtime.remote
    except ValueError as error:
        return str(error)


def both_ways():
    return small_fit(), small_fit("distributed")


def on_a_helper_thread():
    assert small_fit() is True  # this makes the worker's client the default of its process
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(both_ways).result()


class Actor:
    def fit(self):
        return both_ways()


async def in_a_coroutine():
    return both_ways()


def test_a_fit_on_a_worker_that_has_no_slot_to_give_up_uses_threads(client):
    tasks = [client.submit(on_a_helper_thread, workers=[worker], pure=False) for worker in client.nthreads()]
    found = [task.result(timeout=60) for task in tasks]
    found += client.run(both_ways).values()
    found.append(client.submit(Actor, actor=True).result().fit().result(timeout=60))
    found.append(client.submit(in_a_coroutine).result(timeout=60))
    assert len(found) == 6
    for is_remote, refusal in found:
        assert is_remote is False
        assert "Submit the fit as a task" in refusal


def test_an_asynchronous_client_is_used_from_any_thread_but_its_own(cluster):
    async def main():
        async with Client(cluster.scheduler_address, asynchronous=True):
            return both_ways(), await asyncio.to_thread(both_ways)

    (is_remote, refusal), on_a_thread = asyncio.run(main())
    assert is_remote is False
    assert "asyncio.to_thread" in refusal
    assert on_a_thread == (True, True)
