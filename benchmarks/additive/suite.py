"""The default additive estimators on a wide range of real tables, beside EBM and CatBoost."""

import math

import pandas as pd

from benchmarks._harness import Benchmark, benchmark
from benchmarks.additive._suite_figures import PEERS, REPORTED, TIME, split_figures, summary, table_figures
from benchmarks.additive.comparison import mean_ratio
from benchmarks.peers import RELEASE
from benchmarks.tables import forty
from benchmarks.tables.problems import generated_problem

_LARGE_ROWS = 2000

_METHOD = f"""
Each table has one or two random splits, in which 70% of the rows train. The loss is squared error, log loss
or Poisson deviance, and ordered grades are plain classes. A ratio divides dmmi's test loss by a peer's, so
below 1 dmmi is better. The tables that are worst beside EBM come first.

**The peers were recorded apart from this page's run**, on the same splits, in the data folder's
`suite/peers.csv`. A dash marks a fit that diverged.

- *Release* is `{RELEASE}`, the default estimator at that commit. Seconds are CPU seconds on one thread,
  without compiling. The release's are in `benchmarks/peers/recorded.jsonl`, so ratios of time hold only on
  the machine that recorded them.
- *EBM* has 4 outer bags for its default 14, and so is somewhat worse than its default.
- *CatBoost* chooses its rounds on a fifth of the training rows, and is then fitted to all of them.

*{REPORTED}* divides the out-of-sample loss that the model reports by its loss on the test rows. Below 1 the
report is optimistic. On a small table it also varies by chance.
"""


def _tables(bench: Benchmark) -> pd.DataFrame:
    if bench.quick:
        ones = pd.Series(1.0, list(PEERS))
        losses = ("squared_error", "log_loss", "poisson")
        tables = {loss: split_figures(generated_problem(loss), ones) | {TIME: math.nan} for loss in losses}
        return pd.DataFrame(tables).T
    tables = {}
    for name in forty.losses(bench.data_folder()):
        print(name, flush=True)
        tables[name] = table_figures(bench.data_folder(), name)
    return pd.DataFrame(tables).T


def _targets(bench: Benchmark, tables: pd.DataFrame) -> None:
    over_ebm = tables["Over EBM"]
    reported = tables[REPORTED]
    bench.target("Loss over the release's", mean_ratio(tables["Over release"]), at_most=0.975, digits=4)
    bench.target("Loss over EBM's", mean_ratio(over_ebm), at_most=1, digits=4)
    bench.target(f"The worst table (`{over_ebm.idxmax()}`), over EBM's", over_ebm.max(), at_most=1.3)
    bench.target("Reported over test loss: the median table", reported.median(), at_least=0.97, at_most=1.05)
    bench.target(f"The same: the worst table (`{reported.idxmin()}`)", reported.min(), at_least=0.7)
    is_large = tables["Rows"] >= _LARGE_ROWS
    for size, chosen, most in (("under", ~is_large, 4), ("at least", is_large, 1.2)):
        what = f"Time over the release's, with {size} {_LARGE_ROWS:,} training rows"
        if tables.loc[chosen, TIME].notna().any():
            bench.target(what, mean_ratio(tables.loc[chosen, TIME]), at_most=most, unit="times")
        else:
            bench.unmeasured(what, f"at most {most} times")


def main() -> None:
    with benchmark("additive_suite", "The additive estimators beside EBM and CatBoost") as bench:
        tables = _tables(bench).sort_values("Over EBM", ascending=False)
        bench.section("Over all tables", _METHOD)
        bench.table(summary(tables).rename_axis("Ratio"))
        bench.section("Each table", "Means over its splits. Rows are those that train.")
        bench.table(tables.rename_axis("Table"))
        _targets(bench, tables)


if __name__ == "__main__":
    main()
