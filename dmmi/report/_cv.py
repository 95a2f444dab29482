"""The held-out errors by which a fit chose its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dmmi._types import Floats
from dmmi.report._charts import add_legend, colour_of
from dmmi.report._shapes import open_frame


@dataclass(frozen=True)
class Curve:
    label: str
    at: Floats
    error: Floats
    spread: Floats
    """The standard deviation over folds."""


@dataclass(frozen=True)
class Search:
    along: str
    curves: list[Curve]
    chosen: list[float]
    """Along the axis: one value for each curve that the model builds on, or one for all."""


def read_search(estimator: Any) -> Search:
    """From an estimator's public results."""
    results: Mapping[str, Any] = getattr(estimator, "cv_results_", {})
    if len(results.get("alpha", ())):
        stages = {f"stage {stage}": results["stage"] == stage for stage in np.unique(results["stage"])}
        return Search("alpha", _curves(results, "alpha", stages), list(estimator.stage_alphas_))
    if len(results.get("n_indices", ())):
        kinds = {"calibrated": results["calibrated"], "not calibrated": ~results["calibrated"]}
        return Search("number of indices", _curves(results, "n_indices", kinds), [estimator.n_indices_])
    if hasattr(estimator, "candidates_"):
        ranked = estimator.candidates_.dropna(subset="held_out_mse").sort_values("held_out_mse")
        if len(ranked):
            ranks = np.arange(1.0, len(ranked) + 1)
            curve = Curve("candidates", ranks, ranked["held_out_mse"].to_numpy(), np.zeros(len(ranks)))
            return Search("candidate, by rank", [curve], ranks[ranked["chosen"]].tolist())
    raise ValueError(
        "The fit held no rows out, so it has no cross-validation curve. Given enough rows, there is one "
        "with alpha='cv', n_indices='auto' or variant='repaired'."
    )


def _curves(results: Mapping[str, Any], along: str, series: Mapping[str, Any]) -> list[Curve]:
    curves = []
    for label, own in series.items():
        rows = np.flatnonzero(own & np.isfinite(results["mean_test_mse"]))
        rows = rows[np.argsort(results[along][rows])]
        if len(rows):
            curves.append(
                Curve(label, *(results[key][rows] for key in (along, "mean_test_mse", "std_test_mse")))
            )
    return curves


def draw_search(ax: Axes, search: Search) -> None:
    """Dashed lines mark the choices."""
    for place, curve in enumerate(search.curves):
        colour = colour_of(place)
        ax.plot(curve.at, curve.error, ".-", color=colour, label=curve.label)
        ax.errorbar(curve.at, curve.error, curve.spread, fmt="none", color=colour, alpha=0.35)
    for place, choice in enumerate(search.chosen):
        colour = colour_of(place) if search.along == "alpha" else "0.4"
        ax.axvline(choice, color=colour, linewidth=0.8, linestyle="dashed")
    if search.along == "alpha":
        ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    errors = np.concatenate([curve.error for curve in search.curves])
    if 0 < 30 * errors.min() < errors.max():
        ax.set_yscale("log")
        ax.set_ylim(errors.min() / 1.5, errors.max() * 1.5)
    ax.set(xlabel=search.along, ylabel="held-out mean squared error")
    open_frame(ax)
    if len(search.curves) > 1:
        add_legend(ax, len(search.curves))
