"""The model depends on neither the scheduler nor the chunks."""

import warnings

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import get_task_stream
from sklearn.exceptions import ConvergenceWarning

from dmmi import SSAMRegressor
from dmmi.datasets import make_additive
from tests.ssam.oracle import problem
from tests.ssam.traced import Traced

X, y = problem(300)
MODES = {
    "factored": {"basis": "shrunk", "alpha": 1e-3},
    "tiled": {"basis": "shrunk", "alpha": 1e-2, "kernel": "laplacian"},
    "apg": {"basis": "shrunk", "alpha": 1e-3, "solver": "apg", "max_iter": 12},
    "anova": {"alpha": (0.05, 0.02, 0.005)},
    "anova apg": {"alpha": 0.05, "solver": "apg", "max_iter": 6},
    "shrunk cv": {"basis": "shrunk"},
    "anova cv": {},
}


def fit(mode, features=X, **parameters):
    action = "ignore" if "apg" in mode else "error"
    with warnings.catch_warnings(action=action, category=ConvergenceWarning):
        return SSAMRegressor(**MODES[mode], **parameters).fit(features, y)


def assert_same(model, expected):
    assert model.terms_ == expected.terms_
    assert model.support_.tolist() == expected.support_.tolist()
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_threads_and_chunks_give_the_same_model(mode):
    expected = fit(mode, scheduler="sync")
    assert_same(fit(mode, scheduler="threads", n_jobs=3), expected)
    chunked = da.from_array(X, chunks=((7, 0, 200, 93), 2))
    with dask.config.set({"dmmi.chunk-rows": 110}):
        assert_same(fit(mode, chunked, scheduler="sync"), expected)
        if "cv" not in mode:
            with dask.config.set({"dmmi.keep-bytes": 0}):
                assert_same(fit(mode, chunked, n_jobs=2), expected)


@pytest.mark.parametrize("mode", MODES)
def test_both_workers_take_part_and_give_the_local_model(mode, client):
    with get_task_stream() as stream:
        model = fit(mode)
    assert_same(model, fit(mode, scheduler="sync"))
    tasks = [task["worker"] for task in stream.data]
    assert min(tasks.count(worker) for worker in client.nthreads()) >= 4


def test_apg_on_row_chunks_keeps_its_state_on_the_workers(client):
    """Past the few steps after which the cluster forgets how the state came about."""
    with dask.config.set({"dmmi.chunk-rows": 150}):
        model = Traced(**MODES["apg"]).tuned(steps_remembered=5)
        with pytest.warns(ConvergenceWarning):
            model.fit(da.from_array(X, chunks=150), y)
    assert_same(model, fit("apg", scheduler="sync"))


def test_a_start_from_a_sample_on_the_workers_gives_the_same_model(client):
    data = make_additive("g", 4000, 4)
    cold = SSAMRegressor("shrunk", alpha=4e-4, scheduler="sync").fit(data.X, data.y)
    with dask.config.set({"dmmi.chunk-rows": 2000}):
        warm = Traced("shrunk", alpha=4e-4).tuned(start_rows=1000).fit(da.from_array(data.X), data.y)
    assert warm.n_iter_ < cold.n_iter_
    assert_same(warm, cold)


def test_progress_shows_on_request(capsys):
    fit("anova cv", verbose=True)
    assert "Stage 1 of 3" in capsys.readouterr().err
    fit("factored", verbose=True)
    assert "Solving" in capsys.readouterr().err
    fit("factored", verbose=False)
    assert capsys.readouterr().err == ""
