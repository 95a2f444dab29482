"""Without OR-Tools or cvxpy, the parts that need them say so and the rest works."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmmi import NearNetMMIRegressor, isotonic_regression
from dmmi.datasets import make_monotone
from dmmi.mmi import sparse_isotonic_regression, stein_subspace

data = make_monotone("softplus", 600, 5)


@pytest.fixture
def without_solvers(monkeypatch):
    """A module that is None cannot be imported, nor can those inside it."""
    loaded = [name for name in sys.modules if name.startswith(("ortools.", "cvxpy."))]
    for name in ["ortools", "cvxpy", *loaded]:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: isotonic_regression(data.X, data.y), "three or more dimensions needs ortools"),
        (
            lambda: sparse_isotonic_regression(data.X[:9], data.y[:9], np.ones((5, 2)), 2, "mip"),
            'needs ortools.*solver="enumerate"',
        ),
        (lambda: stein_subspace(data.X, data.y, penalty=0, solver="cvxpy"), 'needs cvxpy.*solver="admm"'),
    ],
)
def test_the_missing_package_is_named(without_solvers, call, message):
    with pytest.raises(ModuleNotFoundError, match=message):
        call()


def test_the_defaults_need_neither(without_solvers):
    assert NearNetMMIRegressor(net_size=8).fit(data.X, data.y).score(data.X, data.y) > 0.8
    assert_allclose(stein_subspace(data.X, data.y), stein_subspace(data.X, data.y, solver="admm"))


def test_a_failure_of_cvxpy_suggests_admm(monkeypatch):
    import cvxpy

    def fail(*args, **kwargs):
        raise cvxpy.SolverError

    monkeypatch.setattr(cvxpy.Problem, "solve", fail)
    with pytest.raises(RuntimeError, match='Try solver="admm"'):
        stein_subspace(data.X, data.y, penalty=0)
