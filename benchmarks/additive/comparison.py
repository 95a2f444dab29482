"""The additive estimators beside their recorded peers: fitting, tables of losses and ratios, and targets."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import dmmi
from benchmarks import peers
from benchmarks._harness import Benchmark, geometric_mean
from benchmarks._measure import cpu_timed
from benchmarks.tables.problems import TWEEDIE_POWER, Problem, generated_problem
from benchmarks.tables.suites import Suite

FEWER_BAGS = "EBM with 2 bags"

HOW_TO_READ = """
dmmi's figures come from this page's run. **The peers' losses and seconds were recorded apart from it**, on
the same splits, by `python -m benchmarks.peers`, and are kept in `benchmarks/peers/recorded.jsonl`. Seconds
are CPU seconds on one thread, for the whole fit, with any tuning and without compiling. A ratio divides
dmmi's test loss by a peer's, so below 1 dmmi is better. Targets are geometric means of ratios, unless they
name one table. A dash marks a peer that has not been recorded on a table, which is then left out of that
peer's means.
"""


def estimator(problem: Problem, **settings: Any) -> Any:
    """The default estimator for a problem's loss and directions, on one thread."""
    settings = {"monotone": problem.directions or None, "n_jobs": 1, "verbose": False} | settings
    if problem.has_classes:
        return dmmi.AdditiveClassifier(**settings)
    return dmmi.AdditiveRegressor(
        loss=problem.loss, quantile=problem.quantile, power=TWEEDIE_POWER, **settings
    )


def fit(problem: Problem, **settings: Any) -> Any:
    return estimator(problem, **settings).fit(problem.X_train, problem.y_train, problem.weight_train)


@cache
def warm_up(loss: str, order: int = 2, monotone: bool = False) -> None:
    """Compile or load the loops that such a fit needs, so that they are not timed."""
    problem = generated_problem("squared_error" if loss == "quantile" else loss)
    settings = {} if problem.has_classes else {"loss": loss}
    model = estimator(problem, order=order, monotone={"a": 1} if monotone else None).set_params(**settings)
    model.fit(problem.X_train, problem.y_train).predict(problem.X_test)


def fit_and_score(problem: Problem, **settings: Any) -> dict[str, float]:
    """The test loss, CPU seconds and number of terms of one fit."""
    warm_up(problem.loss, settings.get("order", 2), bool(problem.directions))
    with threadpool_limits(1):
        model, seconds = cpu_timed(lambda: fit(problem, **settings))
    predict = model.predict_proba if problem.has_classes else model.predict
    loss = problem.test_loss(np.asarray(predict(problem.X_test)))
    return {"loss": loss, "seconds": seconds, "terms": len(model.terms_)}


def problems(bench: Benchmark, suite: Suite) -> dict[str, Problem]:
    if bench.quick:
        return {"generated": suite.stand_in()}
    return {name: load(bench.data_folder()) for name, load in suite.tables.items()}


def _peer_figures(bench: Benchmark, suite: Suite, table: str, problem: Problem) -> dict[str, dict[str, Any]]:
    """By peer. A quick run fits those that need no R, since nothing is recorded for its table."""
    if bench.quick:
        return {peer: peers.measure(peer, problem, quick=True) for peer in suite.peers if peer != "bam"}
    record = peers.read_record()
    figures = {peer: record[key] for peer in suite.peers if (key := (suite.name, table, peer)) in record}
    if "EBM" in suite.peers and "EBM" not in figures and not problem.directions:
        supplied = pd.read_csv(bench.data_folder() / "large" / "peers.csv", index_col=["table", "peer"])
        if (table, "ebm-2-bags") in supplied.index:
            figures[FEWER_BAGS] = supplied.loc[(table, "ebm-2-bags")].to_dict()
    return figures


@dataclass(frozen=True)
class Comparison:
    """Losses and seconds with a row for each table and a column for each method, dmmi first."""

    losses: pd.DataFrame
    seconds: pd.DataFrame
    terms: pd.Series
    versions: Sequence[str]

    @property
    def ratios(self) -> pd.DataFrame:
        return self.losses.drop(columns="dmmi").rdiv(self.losses["dmmi"], axis=0)

    @property
    def speeds(self) -> pd.DataFrame:
        """How many times faster than each peer dmmi is."""
        return self.seconds.drop(columns="dmmi").div(self.seconds["dmmi"], axis=0)


def compare(
    bench: Benchmark, suite: Suite, score: Callable[[Problem], dict[str, float]] = fit_and_score
) -> Comparison:
    """Fit dmmi on each table of a suite."""
    figures = {}
    for table, problem in problems(bench, suite).items():
        figures[table] = {"dmmi": score(problem), **_peer_figures(bench, suite, table, problem)}
        print(table, figures[table]["dmmi"], flush=True)
    rows = pd.concat({table: pd.DataFrame(methods).T for table, methods in figures.items()})
    methods = list(dict.fromkeys(["dmmi", *suite.peers, *rows.index.unique(level=1)]))

    def by_method(figure: str) -> pd.DataFrame:
        return rows[figure].astype(float).unstack().reindex(index=list(figures), columns=methods)

    versions = sorted(rows["version"].dropna().unique()) if "version" in rows else []
    return Comparison(
        by_method("loss"), by_method("seconds"), by_method("terms")["dmmi"].astype(int), versions
    )


def mean_ratio(ratios: pd.Series) -> float:
    """The geometric mean of those that are known."""
    return geometric_mean(ratios.dropna()) if ratios.notna().any() else math.nan


def _four_digits(value: float) -> str:
    """Losses often differ only in their fourth digit."""
    return "–" if math.isnan(value) else f"{value:,.0f}" if value >= 1000 else f"{value:#.4g}"


def show_comparison(bench: Benchmark, comparison: Comparison) -> None:
    ratios = comparison.ratios
    summaries = {"Geometric mean": ratios.apply(mean_ratio), "Median": ratios.median()}
    if len(ratios) > 1:
        ratios = pd.concat([ratios, pd.DataFrame(summaries).T])
    shown = pd.concat(
        [
            comparison.losses.map(_four_digits),
            ratios.map("{:.3f}".format, na_action="ignore").add_prefix("Over "),
        ],
        axis=1,
    )
    bench.table(shown.rename_axis("Table"))
    costs = comparison.seconds.add_suffix(", s").assign(**{"dmmi's terms": comparison.terms})
    bench.table(costs.rename_axis("Table"))
    if FEWER_BAGS in comparison.losses:
        tables = ", ".join(comparison.losses[FEWER_BAGS].dropna().index)
        bench.text(
            f"The default EBM has not been recorded on {tables}, so its means and targets leave them out. "
            f"*{FEWER_BAGS}* stands in, from the data folder's `large/peers.csv`. With 2 outer bags for the "
            "default 14, it is seven times faster and somewhat worse."
        )
    if comparison.versions:
        bench.text(f"Peers: {', '.join(comparison.versions)}.")


def _coverage_note(values: pd.Series) -> str:
    return f" ({values.count()} of {len(values)} tables)" if values.isna().any() else ""


def _recorded(comparison: Comparison, peer: str) -> list[str]:
    """The peer, and the cheaper EBM where that stands in for it."""
    return [peer, FEWER_BAGS] if peer == "EBM" and FEWER_BAGS in comparison.losses else [peer]


def loss_target(bench: Benchmark, what: str, comparison: Comparison, peer: str, goal: float) -> None:
    for name in _recorded(comparison, peer):
        ratios, label = comparison.ratios[name], f"{what}: loss over {name}"
        if ratios.isna().all():
            bench.unmeasured(label, f"at most {goal}")
        else:
            bench.target(label + _coverage_note(ratios), mean_ratio(ratios), at_most=goal, digits=4)


def worst_target(bench: Benchmark, what: str, comparison: Comparison, peer: str, goal: float) -> None:
    for name in _recorded(comparison, peer):
        ratios = comparison.ratios[name]
        if ratios.isna().all():
            bench.unmeasured(f"{what}: the worst table, over {name}", f"at most {goal}")
        else:
            label = f"{what}: the worst table ({ratios.idxmax()}), over {name}{_coverage_note(ratios)}"
            bench.target(label, ratios.max(), at_most=goal, digits=4)


def speed_target(
    bench: Benchmark, what: str, comparison: Comparison, peer: str, goal: float, without: Collection[str] = ()
) -> None:
    speeds = comparison.speeds[peer].drop(list(without), errors="ignore")
    label = f"{what}: speed against {peer}"
    if speeds.isna().all():
        bench.unmeasured(label, f"at least {goal} times")
    else:
        bench.target(label + _coverage_note(speeds), mean_ratio(speeds), at_least=goal, unit="times")
