"""Every scheduler gives `Rows` the same meaning."""

import operator

import dask
import numpy as np
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_array_equal

from dmmi.runtime import Resident, Rows, open_runtime

VALUES = np.arange(120.0)


@pytest.fixture(params=["sync", "threads", "distributed"])
def runtime(request):
    if request.param == "distributed":
        request.getfixturevalue("client")
    with open_runtime(request.param, n_jobs=2) as runtime:
        yield runtime


def split(runtime, n_chunks):
    return Rows(runtime, runtime.share(np.array_split(VALUES, n_chunks)))


@pytest.mark.parametrize("n_chunks", [1, 3, 40])
def test_results_keep_the_order_of_the_chunks(runtime, n_chunks):
    rows = split(runtime, n_chunks)
    assert_array_equal(np.concatenate(rows.map(np.add, 1)), VALUES + 1)
    assert_array_equal(rows.reduce(np.negative, lambda *parts: np.concatenate(parts)), -VALUES)
    assert rows.sum(lambda chunk: (len(chunk), chunk.sum())) == (120, VALUES.sum())


@pytest.mark.parametrize("n_chunks", [1, 3])
@pytest.mark.parametrize("keep_bytes", [0, float("inf"), "1GB"])
def test_each_job_sees_all_rows_and_is_reported_once(runtime, n_chunks, keep_bytes):
    with dask.config.set({"dmmi.keep-bytes": keep_bytes}):
        rows = split(runtime, n_chunks).derive(np.square, n_bytes=VALUES.nbytes)
    assert bool(rows.pending) == (keep_bytes == 0)
    reported = []
    results = rows.each(lambda rows, job: job * rows.sum(np.sum), [1, 2, 3], lambda *r: reported.append(r))
    assert results == [job * (VALUES**2).sum() for job in (1, 2, 3)]
    assert sorted(reported) == list(enumerate(results))
    assert rows.each(operator.add, []) == []


def test_fan_out_pairs_every_chunk_with_every_part(runtime):
    assert split(runtime, 2).fan_out(operator.getitem, [0, 1, 2]).map(float) == [0, 1, 2, 60, 61, 62]


def test_arguments_that_look_like_dask_tasks_stay_as_they_are(runtime):
    arguments = [("call", 0), (len, "abc"), {"a": [(sum, [1])]}]
    assert runtime.run([(lambda value: value, value) for value in arguments]) == arguments
    assert runtime.run([]) == []


def test_loads_delayed_values(runtime):
    assert Rows(runtime, runtime.load([dask.delayed(np.ones)(n) for n in (2, 3)])).map(len) == [2, 3]


@pytest.mark.parametrize("on_result", [None, lambda index, result: None])
def test_an_error_in_a_call_reaches_the_caller(runtime, on_result):
    with pytest.raises(ZeroDivisionError):
        runtime.run([(operator.truediv, 1, 1), (operator.truediv, 1, 0)], on_result)


def test_streamed_chunks_are_read_again_in_each_pass():
    reads = []
    chunks = [dask.delayed(lambda n: reads.append(n) or np.ones(n))(n) for n in (2, 3)]
    rows = Rows.of(*chunks).derive(np.multiply, 2)
    assert reads == []
    assert rows.sum(np.sum) == rows.sum(np.sum) == 10
    assert reads == [2, 3, 2, 3]


def test_dask_sees_the_size_of_a_resident():
    holder = Resident()
    holder.arrays = (np.ones(1000), np.ones(1000))
    assert sizeof(holder) >= 16_000


def test_a_sum_on_threads_holds_only_a_batch_of_results():
    widths = []

    def joined(*parts):
        widths.append(len(parts))
        return np.concatenate(parts)

    assert_array_equal(Rows.of(*np.split(VALUES, 120)).reduce(np.negative, joined), -VALUES)
    assert max(widths) < 20
