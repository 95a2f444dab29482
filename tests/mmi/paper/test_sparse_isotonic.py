import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import combinations

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.isotonic import isotonic_regression
from dmmi.mmi import sparse_isotonic_regression
from dmmi.mmi._paper import scip
from dmmi.mmi._paper.programs import prove
from dmmi.mmi._paper.subsets import Problem, Search
from tests.isotonic.oracle import solve_qp


def problem(seed, n, d=4, tied=False):
    """Tied data is whole numbers, so that rows repeat and features cancel exactly."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (n, d)).astype(float) if tied else rng.normal(size=(n, d))
    M = rng.integers(1, 3, (d, 2)).astype(float) if tied else rng.uniform(size=(d, 2))
    return X, X[:, 1] + X[:, 2] + rng.normal(size=n), M


def brute_force(X, y, M, sparsity, fit=solve_qp, **options):
    subsets = map(list, combinations(range(X.shape[1]), sparsity))
    return {tuple(s): np.sum((y - fit(X[:, s] @ M[s], y, **options)) ** 2) for s in subsets}


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("n", "options"), [(12, {}), (10, {"bounds": (0.0, 1.5)}), (7, {"lipschitz": 0.6, "bounds": (-1.0, 4.0)})]
)
def test_program_enumeration_and_brute_force_agree(n, options, tied, capfd):
    X, y, M = problem(n, n, tied=tied)
    losses = brute_force(X, y, M, 2, **options)
    assert max(losses.values()) > 1.01 * min(losses.values())
    for solver in ("mip", "enumerate"):
        fit = sparse_isotonic_regression(X, y, M, 2, solver, **options)
        assert fit.optimal
        assert fit.loss == pytest.approx(min(losses.values()), abs=1e-6)
        assert fit.loss == pytest.approx(losses[tuple(fit.support)], abs=1e-6)
        assert fit.loss == pytest.approx(np.sum((y - fit.fitted) ** 2))
        assert_allclose(fit.predict(X), fit.fitted, atol=1e-9)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("n", "lipschitz"), [(10, None), (6, 0.8)])
@pytest.mark.parametrize("seed", range(2))
def test_the_program_finds_the_optimum_from_the_worst_start(seed, n, lipschitz, tied, monkeypatch):
    outcomes, solve = [], scip.solve
    monkeypatch.setattr(scip, "solve", lambda *args: outcomes.append(solve(*args)) or outcomes[-1])
    X, y, M = problem(seed, n, d=5, tied=tied)
    losses = brute_force(X, y, M, 2, isotonic_regression, lipschitz=lipschitz)
    search = Search(Problem(X, y, np.ones(n), M, 2, lipschitz=lipschitz), None)
    assert search.attempt(max(losses, key=losses.get)) > min(losses.values()) + 0.1
    assert prove(search)
    assert search.loss == pytest.approx(min(losses.values()), abs=1e-6)
    if not tied:  # the first program is then exact: ruling supports out would hide a wrong constraint
        assert outcomes[0][2] * np.ptp(y) ** 2 == pytest.approx(search.loss, abs=1e-3)


@pytest.mark.parametrize("lipschitz", [1e7, 1e200])
def test_a_steep_limit_does_not_fool_the_program(lipschitz):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(6, 4))
    y, M = X[:, 1] + rng.normal(size=6), rng.uniform(size=(4, 2))
    losses = brute_force(X, y, M, 2, isotonic_regression, lipschitz=lipschitz)
    search = Search(Problem(X, y, np.ones(6), M, 2, lipschitz=lipschitz), None)
    search.attempt(max(losses, key=losses.get))
    assert prove(search)
    assert search.loss == pytest.approx(min(losses.values()), abs=1e-6)


def test_bounds_far_narrower_than_y_do_not_swamp_the_program():
    X, y, M = problem(0, 7)
    assert sparse_isotonic_regression(X, 1e6 * y, M, 2, "mip", bounds=(0, 1e-6)).optimal


@pytest.mark.parametrize("gap", [0.1, 1e-9])
def test_features_that_nearly_cancel_still_order_their_rows(gap):
    """The paper's margin is 0.9 here, which forbids the best support."""
    X, y, M = np.array([[0, 0, 0], [1, gap - 1, -5]]), np.array([0.0, 1.0]), np.ones((3, 1))
    search = Search(Problem(X, y, np.ones(2), M, 2), None)
    assert search.attempt((0, 2)) == 0.5
    assert prove(search)
    assert (search.subset, search.loss) == ((0, 1), 0)


def test_features_that_cancel_exactly_leave_a_tie():
    """The paper's margin is zero here, so its program would take features 0 and 1 and claim no loss."""
    X, y = np.array([[0.0, 0, 0], [1, -1, 0], [-1, 1, 3]]), np.array([0, 2, 1.9])
    search = Search(Problem(X, y, np.ones(3), np.ones((3, 1)), 2), None)
    search.attempt((0, 1))
    assert prove(search)
    assert search.subset == (0, 2)
    assert search.loss == pytest.approx(0.005)


@pytest.mark.parametrize("solver", ["mip", "enumerate", "swap"])
@pytest.mark.parametrize("n_active", [0, 2, 4])
def test_zero_rows_of_m_may_fill_the_support(n_active, solver):
    X, y, M = problem(0, 9, d=6)
    M[n_active:] = 0
    losses = brute_force(X, y, M, 3, isotonic_regression)
    fit = sparse_isotonic_regression(X, y, M, 3, solver)
    assert losses[tuple(fit.support)] == pytest.approx(fit.loss)
    assert fit.loss == pytest.approx(min(losses.values()))


@pytest.mark.parametrize("seed", range(4))
def test_swaps_end_where_no_exchange_helps(seed):
    X, y, M = problem(seed, 25, d=9)
    fit, losses = sparse_isotonic_regression(X, y, M, 4, "swap"), brute_force(X, y, M, 4, isotonic_regression)
    near = [loss for subset, loss in losses.items() if len(set(subset) & set(fit.support)) >= 3]
    assert fit.loss == pytest.approx(min(near))
    assert not fit.optimal


def test_auto_enumerates_few_subsets_and_swaps_among_many():
    X, y, _ = problem(0, 300, d=200)
    few, many = (sparse_isotonic_regression(X[:, :d], y, np.ones(d), s) for d, s in [(8, 2), (200, 4)])
    assert few.optimal
    assert_array_equal(few.support, [1, 2])
    assert not many.optimal
    assert {1, 2} <= set(many.support)


@pytest.mark.parametrize("unit", [1e-170, 1e150])
def test_the_units_of_y_do_not_matter(unit):
    X, y, M = problem(0, 40)
    plain, scaled = (sparse_isotonic_regression(X, y * u, M, 2, lipschitz=u) for u in (1, unit))
    assert_array_equal(scaled.support, plain.support)
    assert_allclose(scaled.fitted / unit, plain.fitted)


@pytest.mark.parametrize(
    ("solver", "n", "d", "seconds"),
    [("mip", 45, 10, 1.0), ("mip", 150, 10, 0.05), ("enumerate", 45, 50, 0.1), ("swap", 45, 50, 1e-9)],
)
def test_a_time_limit_returns_the_best_found_unproved(solver, n, d, seconds):
    X, y, M = problem(0, n, d)
    fit = sparse_isotonic_regression(X, y, M, 5, solver, time_limit=seconds)
    assert not fit.optimal
    assert len(fit.support) == 5
    assert_allclose(fit.fitted, isotonic_regression(X[:, fit.support] @ M[fit.support], y))


@pytest.mark.parametrize(
    ("n", "d", "options", "message"),
    [
        (1000, 6, {"solver": "mip"}, r'at most 200 rows.*Use solver="enumerate"'),
        (50, 6, {"solver": "mip", "lipschitz": 1}, "at most 40 rows"),
        (100, 1000, {"solver": "enumerate"}, 'over an hour. Use solver="swap"'),
        (10, 3, {}, "sparsity=4 exceeds"),
        (1, 6, {}, "too few rows"),
        (10, 6, {"M": -np.ones((6, 2))}, "M must be nonnegative"),
        (10, 6, {"M": np.ones((5, 2))}, "M must have a row for each of the 6 columns"),
        (10, 6, {"y": np.full(10, np.nan)}, "y contains NaN"),
        (10, 6, {"M": np.full((6, 2), 1e308)}, "too large for a float"),
        (10, 6, {"solver": "greedy"}, "solver must be one of"),
        (10, 6, {"time_limit": 0}, "time_limit must be"),
    ],
)
def test_refusals_name_the_cause(n, d, options, message):
    X, y, M = problem(0, n, d)
    with pytest.raises(ValueError, match=message):
        sparse_isotonic_regression(**{"X": X, "y": y, "M": M, "sparsity": 4, **options})


def test_a_program_in_its_own_process_gives_the_same_answer(monkeypatch):
    X, y, M = problem(0, 10)
    monkeypatch.setattr(scip, "_MOMENT", 1e-3)
    by_program, by_enumeration = (sparse_isotonic_regression(X, y, M, 2, how) for how in ("mip", "enumerate"))
    assert by_program.optimal
    assert by_program.loss == pytest.approx(by_enumeration.loss)


def test_ctrl_c_stops_a_solve():
    X, y, M = problem(0, 50, d=12)
    solvers, is_over = [], threading.Event()

    def interrupt_once_solving():
        while not solvers and not is_over.wait(0.05):
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if scip.__file__ in child.cmdline() and child.cpu_times().user > 1:
                        solvers.append(child)
                        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_solving).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            sparse_isotonic_regression(X, y, M, 5, "mip")
    finally:
        is_over.set()
    assert not solvers[0].is_running()


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
def test_cvxpy_and_or_tools_load_in_either_order(step):
    imports = ["import cvxpy", "import dmmi.mmi._paper.programs"][::step]
    code = "; ".join([*imports, "assert 'HIGHS' in cvxpy.installed_solvers()"])
    subprocess.run([sys.executable, "-c", code], check=True)
