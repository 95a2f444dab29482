"""The additive estimators' time: threads, a wide table, the first fit, one row, and beside `mgcv::bam`."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

import dmmi
from benchmarks._harness import Benchmark, benchmark, geometric_mean, in_fresh_process, timed
from benchmarks._measure import printed_seconds
from benchmarks.additive.comparison import compare, fit, fit_and_score, problems, show_comparison, warm_up
from benchmarks.tables import suites
from benchmarks.tables.problems import Problem, generated_problem
from dmmi.datasets import make_additive

_FIRST_FIT = """
import time
import numpy as np
from dmmi import AdditiveRegressor
rng = np.random.default_rng(0)
X = rng.normal(size=(500, 6))
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=500)
start = time.perf_counter()
AdditiveRegressor().fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def threads(bench: Benchmark) -> None:
    bench.section("Two threads", "Wall seconds of a default fit on the large regression tables.")
    warm_up("squared_error")
    rows = []
    for name, problem in problems(bench, suites.LARGE_REGRESSION).items():
        one, two = (timed(partial(fit, problem, n_jobs=n_jobs))[1] for n_jobs in (1, 2))
        rows.append({"Table": name, "One thread, s": one, "Two threads, s": two, "Times faster": one / two})
    bench.table(rows)
    speed = geometric_mean(row["Times faster"] for row in rows)
    bench.target("Two threads over one", speed, at_least=1.5, unit="times")


def _fit_wide(n_rows: int, n_features: int) -> dict[str, float]:
    warm_up("squared_error")
    data = make_additive("g", 2 * n_rows, n_features, shuffle=True, random_state=0)
    model, seconds = timed(
        partial(dmmi.AdditiveRegressor(verbose=False).fit, data.X[:n_rows], data.y[:n_rows])
    )
    truth, found = {*data.pairs, *((feature,) for feature in data.features)}, set(model.terms_)
    error = np.mean((model.predict(data.X[n_rows:]) - data.signal[n_rows:]) ** 2)
    return {
        "True terms": len(found & truth),
        "False terms": len(found - truth),
        "Error": error,
        "Seconds": seconds,
    }


def wide(bench: Benchmark) -> None:
    n_rows, n_features = bench.size((2000, 1000), quick=(200, 20))
    what = f"{n_rows:,} rows by {n_features:,} features"
    bench.section(
        what,
        "A default fit on all cores, in a new process, to the SSAM paper's function g. It has three main "
        "effects and three pairs. Error is the test MSE against the noiseless function.",
    )
    figures, peak = in_fresh_process(_fit_wide, n_rows, n_features)
    bench.table([figures | {"GB": peak}])
    bench.target(what, figures["Seconds"], at_most=30, unit="s")


def first_fit(bench: Benchmark) -> None:
    bench.section(
        "The first fit",
        "A new process fits 500 rows by 6 features and predicts them. Importing the estimator is not timed. "
        "The first process after installing also compiles; later ones load the compiled loops from disk.",
    )
    with tempfile.TemporaryDirectory() as empty:
        cache = {} if bench.quick else {"NUMBA_CACHE_DIR": empty}
        compiling, compiled = (printed_seconds(_FIRST_FIT, 1, **cache) for _ in range(2))
    bench.table([{"After installing, s": compiling, "Later, s": compiled}])
    bench.target("The first fit after installing", compiling, at_most=8, unit="s")


def one_row(bench: Benchmark) -> None:
    calls = bench.size(500, quick=5)
    bench.section("Predicting one row", f"The median of {calls} calls, to a model of three features.")
    problem = generated_problem("squared_error", n_rows=1000)
    numbers = problem.X_train.assign(c=problem.X_train["c"].cat.codes).to_numpy(float)
    rows = []
    for form, X in {"An array": numbers, "A DataFrame with a category": problem.X_train}.items():
        predict = partial(dmmi.AdditiveRegressor(verbose=False).fit(X, problem.y_train).predict, X[:1])
        rows.append({"Input": form, "ms": 1000 * pd.Series(timed(predict)[1] for _ in range(calls)).median()})
    bench.table(rows)
    bench.target(
        "Predicting one row, in the slower form", max(row["ms"] for row in rows), at_most=1, unit="ms"
    )


def _with_given_terms(problem: Problem) -> dict[str, float]:
    pairs = [pair for pair in suites.MOTOR_PAIRS if set(pair) <= set(problem.X_train)]
    return fit_and_score(problem, terms=[*problem.X_train, *pairs])


def given_terms(bench: Benchmark) -> None:
    pairs = " and ".join(" × ".join(pair) for pair in suites.MOTOR_PAIRS)
    bench.section(
        "Beside `mgcv::bam`",
        f"Claims on `motor`, with every main effect, {pairs}. dmmi is given these as `terms`. "
        "`bam(discrete = TRUE)` has a cubic spline for each number and `ti` for the pairs. Losses are "
        "Poisson deviances, and seconds are CPU seconds on one thread. **`bam`'s figures were recorded apart "
        "from this page's run**, by `python -m benchmarks.peers`.",
    )
    comparison = compare(bench, suites.GIVEN_TERMS, _with_given_terms)
    show_comparison(bench, comparison)
    bench.target("Time over `bam`'s, with the same terms", 1 / comparison.speeds["bam"].item(), at_most=1)


def main() -> None:
    parts = {part.__name__: part for part in (threads, wide, first_fit, one_row, given_terms)}
    with benchmark("additive_speed", "The additive estimators' speed", parts=list(parts)) as bench:
        bench.text("Times beside EBM, LightGBM and the lasso are [with their losses](additive.md).")
        bench.run_parts(parts)


if __name__ == "__main__":
    main()
