"""Write the calibration benchmark's page."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from benchmarks._harness import Benchmark, benchmark
from benchmarks.additive.comparison import mean_ratio
from benchmarks.calibration._cells import CELLS, EFFECT_ROWS, NEW_ROWS, Cell
from benchmarks.calibration._figures import COVERAGES, badness, misses, summarise
from benchmarks.calibration._fits import MOST_ERROR, simulate, simulate_precisely
from benchmarks.calibration._responses import NOISES, RESPONSES
from benchmarks.calibration._truths import TRUTHS
from benchmarks.peers import RELEASE, read_record

Results = dict[Cell, Mapping[str, float]]

_TARGETS = {
    "band": ("95% bands for the mean", "90 to 98.5%"),
    "noisiest": ("The same in the noisiest fifth", "at least 87%"),
    "effects": ("95% bands for effects", "90 to 98.5%"),
    "interval": ("90% intervals", "86 to 94%"),
    "false_mains": ("Sparse truths: false main effects a fit", "under 1"),
    "false_pairs": ("Sparse truths: false interactions a fit", "under 0.2"),
}


def _run(bench: Benchmark) -> Results:
    """Worst first."""
    cells = list(CELLS.values())
    if bench.quick:
        cells = [replace(cell, n_rows=150, n_draws=2) for cell in cells if cell.truth_name == "kinked"]
    run = simulate_precisely if "precise" in bench.switches else simulate
    results = {}
    for cell in cells:
        print(cell.name, flush=True)
        results[cell] = summarise(run(cell))
    return dict(sorted(results.items(), key=lambda item: badness(*item), reverse=True))


def _recorded(bench: Benchmark, results: Results, peer: str) -> Results:
    record = {} if bench.quick else read_record()
    return {cell: record.get(("calibration", cell.name, peer), {}) for cell in results}


def _coverage(cell: Cell, figures: Mapping[str, float], name: str, judged: bool = True) -> str | None:
    if name not in figures:
        return None
    text = f"{figures[name]:.1f} ± {figures[f'{name}_se']:.1f}"
    return f"**{text}**" if judged and name in dict(misses(cell, figures)) else text


def _ratio(ours: Mapping[str, float], theirs: Mapping[str, float], name: str) -> float:
    return ours[name] / theirs.get(name, math.nan)


def _coverage_row(cell: Cell, figures: Mapping[str, float], mgcv: Mapping[str, float]) -> dict[str, Any]:
    row = {"Cell": cell.name, "Draws": figures["draws"]}
    for name, heading in {"band": "Mean", "noisiest": "Noisiest fifth", "effects": "Effects"}.items():
        row[heading] = _coverage(cell, figures, name)
        row[f"{heading}, mgcv"] = _coverage(cell, mgcv, name, judged=False)
    return row | {"Intervals": _coverage(cell, figures, "interval")}


def _fit_row(cell: Cell, figures: Mapping[str, float], mgcv: Mapping[str, float]) -> dict[str, Any]:
    return {
        "Cell": cell.name,
        "Width": figures["width"],
        "Width over mgcv's": _ratio(figures, mgcv, "width"),
        "Error": figures["error"],
        "Error over mgcv's": _ratio(figures, mgcv, "error"),
        "Terms": figures["terms"],
        "False main effects": figures["false_mains"],
        "False interactions": figures["false_pairs"],
        "Reported over test loss": figures["reported_over_test"],
    }


def _additive(bench: Benchmark, results: Results) -> None:
    mgcv = _recorded(bench, results, "mgcv")
    bench.section(
        "Coverage",
        f"""
        Percentages, with the worst cells first. Each is a mean over draws, with its standard error. One in
        bold is outside its limits by more than two standard errors. The upper limits do not apply to pure
        noise or to more features than rows.

        - **Mean**: how often the 95% `predict_band` holds the truth, on {NEW_ROWS:,} new rows. Under uneven
          noise, the noisiest fifth of them is also shown apart.
        - **Effects**: the same for `effect`, over the true main effects, at up to {EFFECT_ROWS} training
          rows. A true effect that was dropped counts as not covered.
        - **Intervals**: how often the 90% `predict_interval` holds a new y. Where over 90% of y is zero, the
          upper limit rises by the excess.

        dmmi has its defaults. mgcv is `bam(select = TRUE)` with a smooth of each feature, the weights as
        prior weights, and quasi-Poisson for counts. It is not run on quantiles, Huber's loss, three classes,
        or more features than rows. **Its figures were recorded apart from this page's run**, by
        `python -m benchmarks.peers`, on each cell's default draws.
        """,
    )
    bench.table([_coverage_row(cell, figures, mgcv[cell]) for cell, figures in results.items()])
    bench.section(
        "Width, error, false terms and the reported score",
        """
        Width is that of the band for the mean, and error is the mean squared distance from the truth. Both
        are on the link's scale. Terms are counted per fit. The last column divides the share of the loss that
        the model reports as unexplained by that share on the new rows, so below 1 the report is optimistic.
        """,
    )
    bench.table([_fit_row(cell, figures, mgcv[cell]) for cell, figures in results.items()])


def _other_families(bench: Benchmark, results: Results) -> None:
    bench.section(
        "The monotone model and the lasso",
        "The 90% intervals of `MMIRegressor` and `SSAMRegressor`, with their defaults. They have no bands.",
    )
    bench.table(
        {
            "Cell": cell.name,
            "Draws": figures["draws"],
            "Intervals": _coverage(cell, figures, "interval"),
            "Error": figures["error"],
        }
        for cell, figures in results.items()
    )


def _design(bench: Benchmark) -> None:
    bench.section(
        "The cells",
        """
        A cell's name gives its truth, its noise, its training rows before any are repeated, and its response.
        The noise is centred so that the truth is what the loss estimates. The truth is multiplied by 0.4
        under a log link, and by 1.5 for two classes. To run some cells and print a line for each, use
        `python -m benchmarks.calibration.lines PATTERN`.
        """,
    )
    for heading, choices in {"Truth": TRUTHS, "Noise": NOISES, "Response": RESPONSES}.items():
        bench.table({heading: f"`{name}`", "Meaning": each.description} for name, each in choices.items())


def _targets(bench: Benchmark, results: Results) -> None:
    for name, (what, goal) in _TARGETS.items():
        judged = [
            cell
            for cell, figures in results.items()
            if name in figures and (name in COVERAGES or cell.truth.is_sparse)
        ]
        values = pd.Series([results[cell][name] for cell in judged])
        missed = sum(name in dict(misses(cell, results[cell])) for cell in judged)
        measured = f"{values.min():.3g} to {values.max():.3g}; {missed} of {len(judged)} cells miss"
        bench.check(what, not missed, measured=measured, goal=f"{goal} in each cell, within its error")

    release = _recorded(bench, results, RELEASE)
    widths = pd.Series(
        [
            _ratio(figures, release[cell], "width")
            for cell, figures in results.items()
            if (cell.family, cell.truth_name, cell.noise_name) == ("additive", "sparse", "even")
        ],
        dtype=float,
    )
    what = f"Width on Gu and Wahba's curves under even noise, over {RELEASE}'s"
    if widths.notna().any():
        bench.target(what, mean_ratio(widths), at_most=1.2)
    else:
        bench.unmeasured(what, "at most 1.2")
    errors = pd.DataFrame(results.values()).filter([f"{name}_se" for name in COVERAGES])
    bench.target("The largest standard error", errors.max(axis=None), at_most=MOST_ERROR, unit="points")


def main() -> None:
    precise = f"draw each cell until its standard errors are under {MOST_ERROR:g} points"
    with benchmark("calibration", "Bands, intervals and terms against the truth", precise=precise) as bench:
        results = _run(bench)
        _additive(bench, {cell: each for cell, each in results.items() if cell.family == "additive"})
        _other_families(bench, {cell: each for cell, each in results.items() if cell.family != "additive"})
        _design(bench)
        _targets(bench, results)


if __name__ == "__main__":
    main()
