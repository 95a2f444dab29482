"""What ranges cost: scorecards beside optbinning's, and a tariff beside the smooth model."""

import json
import warnings
from dataclasses import replace

import numpy as np

import dmmi
from benchmarks._harness import Benchmark, benchmark, geometric_mean
from benchmarks.additive._optbinning import RECORD
from benchmarks.tables import credit
from benchmarks.tables.problems import Problem, generated_problem, motor_problem

TARIFF_RANGES = 10


def card_loss(
    problem: Problem, special: dict[str, list[int]], order: int = 1, has_ranges: bool = True
) -> float:
    """With ranges it is the loss of the card's whole points, turned back into odds."""
    shapes = dict.fromkeys(problem.directions, dmmi.Bins(credit.MOST_RANGES)) if has_ranges else None
    model = dmmi.AdditiveClassifier(
        order=order, shapes=shapes, monotone=problem.directions, special_values=special
    )
    model.fit(problem.X_train, problem.y_train)
    score = model.reasons(problem.X_test, points=600, odds=50, double=20)["score"].to_numpy()
    return problem.test_loss(1 / (1 + 50 * 2 ** ((score - 600) / 20)))


def scorecards(bench: Benchmark) -> None:
    record = json.loads(RECORD.read_text())
    bench.section(
        "Scorecards",
        f"""Test log loss, as the mean of five random splits of 70 to 30. Each number has at most
        {credit.MOST_RANGES} ranges, and the direction of its rank correlation with y in the training rows.
        The codes of `heloc` are special values. dmmi's card has `order=1`, and its loss is that of its whole
        points, at 20 to double the odds. The last two columns allow pairs, or curves in place of ranges.

        optbinning {record["version"]} has the same limits and its other defaults, followed by scikit-learn's
        logistic regression on the weights of evidence. That regression may reverse a feature's direction.
        `python -m benchmarks.additive._optbinning FOLDER` records its losses.""",
    )
    if bench.quick:
        tables = {
            "generated": [replace(generated_problem("log_loss", n_rows=4000), directions={"a": 1, "b": -1})]
        }
    else:
        tables = {name: credit.splits(bench.data_folder(), name) for name in credit.FOLDERS}
    rows = []
    for name, problems in tables.items():
        cards, pairs, curves = np.transpose(
            [
                [
                    card_loss(p, credit.special_values(name, p), *how)
                    for how in [(1, True), (2, True), (1, False)]
                ]
                for p in problems
            ]
        )
        peer = np.array(record["losses"].get(name, [np.nan]))
        ratios = cards / peer
        rows.append(
            {
                "Table": f"`{name}`",
                "optbinning": f"{peer.mean():.4f}",
                "dmmi's card": f"{cards.mean():.4f}",
                "Ratio by split": f"{ratios.min():.3f} to {ratios.max():.3f}",
                "With pairs": f"{pairs.mean():.4f}",
                "With curves": f"{curves.mean():.4f}",
            }
        )
        bench.target(
            f"`{name}`: the card's log loss over optbinning's",
            geometric_mean(ratios),
            at_most=0.995,
            digits=4,
        )
    bench.table(rows)


def tariff(bench: Benchmark) -> None:
    bench.section(
        "A tariff",
        f"""Claim frequency on `motor`, with the default `AdditiveRegressor(loss="poisson")`, and again with
        `dmmi.Bins({TARIFF_RANGES})` for every number.""",
    )
    problem = (
        generated_problem("poisson", n_rows=4000)
        if bench.quick
        else motor_problem(bench.data_folder(), "poisson")
    )
    ranges = dict.fromkeys(problem.X_train.select_dtypes("number"), dmmi.Bins(TARIFF_RANGES))
    rows, deviances = [], []
    for name, shapes in [("Curves", None), ("Ranges", ranges)]:
        model = dmmi.AdditiveRegressor("poisson", shapes=shapes)
        model.fit(problem.X_train, problem.y_train, problem.weight_train)
        deviances.append(problem.test_loss(model.predict(problem.X_test)))
        rows.append(
            {
                "Model": name,
                "Test deviance × 100": f"{100 * deviances[-1]:.3f}",
                "Terms": len(model.terms_),
            }
        )
    bench.table(rows)
    cuts = {name: model.effect(name)[name].values[1:] for name in ranges if (name,) in model.terms_}
    bench.table([{"Feature": name, "Cuts": ", ".join(f"{cut:g}" for cut in cuts[name])} for name in cuts])
    bench.target(
        "`motor`: deviance with ranges over that with curves",
        deviances[1] / deviances[0],
        at_most=1.005,
        digits=5,
    )


def main() -> None:
    parts = {"scorecards": scorecards, "tariff": tariff}
    with (
        benchmark("tariffs", "Tariffs and scorecards", parts=list(parts)) as bench,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", dmmi.exceptions.DmmiWarning)
        bench.run_parts(parts)


if __name__ == "__main__":
    main()
