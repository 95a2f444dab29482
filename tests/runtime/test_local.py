import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_info, threadpool_limits

from dmmi.runtime import Rows, _blas, check_cancelled, open_runtime
from tests.cluster.watch import ctrl_c_when


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("scheduler", "n_jobs", "slots"),
    [("auto", -1, CPU_COUNT), ("threads", 3, 3), ("threads", None, 1), ("threads", -999, 1), ("sync", 4, 1)],
)
def test_n_jobs_counts_as_in_scikit_learn(scheduler, n_jobs, slots):
    with open_runtime(scheduler, n_jobs) as runtime:
        assert (runtime.slots, runtime.remote) == (slots, False)


def test_distributed_needs_a_client():
    with pytest.raises(ValueError, match=r"active distributed\.Client"), open_runtime("distributed"):
        pass


def test_calls_run_at_the_same_time():
    both = threading.Barrier(2, timeout=60)
    with open_runtime("threads", 2) as runtime:
        assert sorted(runtime.run([(both.wait,), (both.wait,)])) == [0, 1]


def test_passes_do_not_trigger_a_users_dask_callbacks():
    starts = []
    with Callback(start=starts.append), open_runtime("threads", 2) as runtime:
        runtime.run([(int,), (int,)])
        assert Rows(runtime, [dask.delayed(abs)(-1)]).map(int) == [1]
    assert starts == []


def test_each_call_runs_once_in_the_callers_numpy_error_state():
    ran = []

    def call(index):
        ran.append(index)
        time.sleep(0.001)
        return index, np.geterr()["over"]

    with open_runtime("threads", 3) as runtime, np.errstate(over="raise"):
        assert runtime.run([(call, index) for index in range(50)]) == [(i, "raise") for i in range(50)]
    assert sorted(ran) == list(range(50))


def test_rounds_inside_calls_do_not_block_each_other():
    with open_runtime("threads", 2) as runtime:
        assert runtime.run([(runtime.run, [(abs, -1)] * 3)] * 4) == [[1] * 3] * 4


@pytest.mark.parametrize("caller_fails", [True, False])
def test_an_error_on_any_thread_stops_the_others_and_is_the_one_raised(caller_fails):
    both, finished = threading.Barrier(2, timeout=60), []

    def call():
        both.wait()
        if (threading.current_thread() is threading.main_thread()) == caller_fails:
            raise ZeroDivisionError
        for _ in range(6000):
            check_cancelled()
            time.sleep(0.01)
        finished.append(True)

    with pytest.raises(ZeroDivisionError), open_runtime("threads", 2) as runtime:
        runtime.run([(call,)] * 2)
    assert not finished


def test_the_last_of_overlapping_fits_restores_blas_threads_from_any_thread():
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as other_thread:
        before = blas_threads()  # a solver may have loaded a BLAS of its own, built without threads
        first, second = open_runtime("sync"), open_runtime("sync")
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        during = blas_threads()
        other_thread.submit(second.__exit__, None, None, None).result()
        assert 2 in before
        assert (during, blas_threads()) == ({1}, before)


def test_a_blas_whose_limit_is_per_thread_is_limited_on_every_thread(monkeypatch):
    class LikeMKL(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, limit):
            self.num_threads = limit

    library, both = LikeMKL(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(_blas, "_libraries", lambda: [library])

    def limit():
        both.wait()
        return library.num_threads

    with open_runtime("threads", 2) as runtime:
        assert runtime.run([(limit,), (limit,)]) == [1, 1]
    assert library.num_threads == 8


@pytest.fixture
def restarted_waits():
    """As after `import polars`: SIGINT no longer breaks a wait that has no timeout."""
    signal.siginterrupt(signal.SIGINT, False)
    yield
    signal.siginterrupt(signal.SIGINT, True)


@pytest.mark.usefixtures("restarted_waits")
def test_ctrl_c_stops_long_calls_and_their_threads():
    started, finished = [], []

    def long_call():
        started.append(threading.current_thread())
        for _ in range(6000):
            check_cancelled()
            time.sleep(0.01)
        finished.append(True)

    interrupt = ctrl_c_when(lambda: len(started) == 2)
    with pytest.raises(KeyboardInterrupt), interrupt, open_runtime("threads", 2) as runtime:
        runtime.run([(long_call,)] * 4)
    assert not finished
    assert len(started) == 2
    assert [thread for thread in started if thread.is_alive()] == [threading.main_thread()]


@pytest.mark.parametrize(("verbose", "shown"), [(True, True), (False, False), ("auto", False)])
def test_outside_a_terminal_a_bar_must_be_asked_for(capsys, verbose, shown):
    with open_runtime("sync", verbose=verbose) as runtime, runtime.progress("Folds", 3) as bar:
        bar.update()
    assert ("Folds" in capsys.readouterr().err) == shown


def test_the_users_memory_limit_bounds_what_is_kept():
    code = """
import resource, sys
resource.setrlimit(resource.RLIMIT_RSS, (4000, 4000))
from dmmi.runtime import LocalRuntime
print(LocalRuntime().can_keep(1000), LocalRuntime().can_keep(1001), "distributed" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "True",
        "False",
        "False",
    ]
