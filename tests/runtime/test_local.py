import signal
import threading
import time

import dask
import pytest
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_info, threadpool_limits

from dmmi.runtime import Rows, _memory, check_cancelled, open_runtime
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


def test_the_last_of_overlapping_fits_restores_blas_threads():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()  # a solver may have loaded a BLAS of its own, built without threads
        first, second = open_runtime("sync"), open_runtime("sync")
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = blas_threads()
        second.__exit__(None, None, None)
        assert 2 in before
        assert (during, blas_threads()) == ({1}, before)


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
    assert [thread.is_alive() for thread in started] == [False, False]


@pytest.mark.parametrize(("verbose", "shown"), [(True, True), (False, False), ("auto", False)])
def test_outside_a_terminal_a_bar_must_be_asked_for(capsys, verbose, shown):
    with open_runtime("sync", verbose=verbose) as runtime, runtime.progress("Folds", 3) as bar:
        bar.update()
    assert ("Folds" in capsys.readouterr().err) == shown


def test_a_containers_limit_bounds_what_is_kept(tmp_path, monkeypatch):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limit").write_text("4000\n")
    paths = [tmp_path / name for name in ("absent", "unlimited", "limit")]
    monkeypatch.setattr(_memory, "_CONTAINER_LIMITS", paths)
    with open_runtime("sync") as runtime:
        assert runtime.can_keep(1000)
        assert not runtime.can_keep(1001)
