"""The additive estimators' time: large tables, classes, workers, width, the first fit, one row and `bam`."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dmmi
from benchmarks._harness import Benchmark, benchmark, geometric_mean, in_fresh_process, peak_gb, timed
from benchmarks._measure import cpu_timed, printed_seconds
from benchmarks.additive._fit_timer import CURRENT, FitTimer, checkout
from benchmarks.additive.comparison import compare, fit_and_score, show_comparison, warm_up
from benchmarks.tables import forty, suites, tall
from benchmarks.tables.large import fit_on_cluster
from benchmarks.tables.problems import Problem, cut, generated_problem
from benchmarks.tables.splits import with_categories
from dmmi.additive._limits import fit_bytes
from dmmi.datasets import make_additive

_RELEASE = "bf2908b"
_LARGE = ("wine", "cpu_act", "bike", "california", "protein", "kin8nm", "elevators", "house_sales")
_LARGE_IN_SUITE = ("abalone", "house8l", "miami", "pol", "space_ga")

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


def _large_table(data: Path, name: str) -> Problem:
    if name in _LARGE_IN_SUITE:
        return next(iter(forty.splits(data, name).values()))
    frame = pd.read_csv(data / "large" / f"{name}.csv.gz")
    train = np.random.default_rng(0).permutation(len(frame)) < 0.75 * len(frame)
    if "split" in frame:
        train = frame.pop("split").to_numpy() == "train"
    y = frame.pop("y").to_numpy(float)
    return cut("squared_error", with_categories(frame), y, train)


def large_tables(bench: Benchmark) -> None:
    bench.section(
        "Large regression tables",
        f"Default fits by commit {_RELEASE} (*then*) and by this dmmi (*now*), in turn on each table. "
        "*Then* and *now* are CPU seconds on one thread. *Times faster* compares wall times. "
        "About half of a fit is dense linear algebra: three Hessians, and each kernel's eigenvectors.",
    )
    small = generated_problem("squared_error")
    names = () if bench.quick else _LARGE + _LARGE_IN_SUITE
    tables = {name: _large_table(bench.data_folder(), name) for name in names} or {"generated": small}
    rows = []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as timers:
        new = timers.enter_context(FitTimer(CURRENT))
        # A quick run does not wait for the release to compile.
        old = new if bench.quick else timers.enter_context(FitTimer(checkout(_RELEASE, Path(folder))))
        for name, problem in tables.items():
            then, one, two = old.fit(problem, 1), new.fit(problem, 1), new.fit(problem, 2)
            rows.append(
                {
                    "Table": name,
                    "Then, s": then["cpu"],
                    "Now, s": one["cpu"],
                    "Time over then": one["cpu"] / then["cpu"],
                    "Test MSE over then": one["error"] / then["error"],
                    "Two threads, s": two["wall"],
                    "Times faster": one["wall"] / two["wall"],
                }
            )
    bench.table(rows)
    share, speed = (geometric_mean(row[name] for row in rows) for name in ("Time over then", "Times faster"))
    bench.target(f"Time on one thread, over that of commit {_RELEASE}", share, at_most=0.7)
    bench.target("Two threads over one", speed, at_least=1.5, unit="times")


def _fit_classes(n_rows: int, n_classes: int) -> dict[str, float]:
    warm_up("log_loss")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    y = np.argmax(X @ rng.normal(size=(5, n_classes)) + rng.gumbel(size=(n_rows, n_classes)), axis=1)
    before = peak_gb()
    _, seconds = cpu_timed(partial(dmmi.AdditiveClassifier(n_jobs=1, verbose=False).fit, X, y))
    return {
        "Classes": n_classes,
        "Seconds": seconds,
        "Peak GB": peak_gb(),
        "The fit's GB": peak_gb() - before,
        "Expected GB": fit_bytes(n_rows, X.shape[1], n_classes) / 1e9,
    }


def classes(bench: Benchmark) -> None:
    n_rows, fewer = bench.size((5000, 15), quick=(60, 2))
    bench.section(
        "Ten times the classes",
        f"{n_rows:,} rows of five normal features, in which each class's score is linear. Seconds are CPU "
        "seconds on one thread. Memory is the peak of a new process, imports included. The fit's part "
        "is how far it raises that peak, and the limit on memory goes by the expected one.",
    )
    run = _fit_classes if bench.quick else lambda *sizes: in_fresh_process(_fit_classes, *sizes)[0]
    few, many = run(n_rows, fewer), run(n_rows, 10 * fewer)
    bench.table([few, many])
    bench.target("Ten times the classes: time", many["Seconds"] / few["Seconds"], at_most=15, unit="times")
    bench.target("Ten times the classes: memory", many["Peak GB"] / few["Peak GB"], at_most=10, unit="times")
    bench.target(
        "Many classes: memory over the expected", many["The fit's GB"] / many["Expected GB"], at_most=1
    )


def workers(bench: Benchmark) -> None:
    n_rows = 4_000_000
    bench.section(
        "Two workers against one",
        f"`AdditiveClassifier()` on {n_rows:,} rows of [the cluster benchmark](additive_cluster.md), which "
        "also has taller tables. The workers share the machine with the client and the scheduler.",
    )
    if bench.quick:
        bench.text("A quick run leaves this to the cluster benchmark.")
        return
    with tall.stored_tall(n_rows) as table:
        one, two = (fit_on_cluster(dmmi.AdditiveClassifier(verbose=False), table, n) for n in (1, 2))
    runs = enumerate((one, two), 1)
    bench.table(
        [{"Workers": n, "Seconds": run.seconds, "Workers' CPU, s": run.worker_cpu} for n, run in runs]
    )
    bench.target("Two workers over one", one.seconds / two.seconds, at_least=1.7, unit="times")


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
    in_order = (large_tables, classes, workers, wide, first_fit, one_row, given_terms)
    parts = {part.__name__: part for part in in_order}
    with benchmark("additive_speed", "The additive estimators' speed", parts=list(parts)) as bench:
        bench.text("Times beside EBM, LightGBM and the lasso are [with their losses](additive.md).")
        bench.run_parts(parts)


if __name__ == "__main__":
    main()
