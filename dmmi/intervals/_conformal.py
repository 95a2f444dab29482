"""Choosing the size of the intervals from held-out rows.

A *family* gives each row nested intervals, one for each score. A held-out row's score is the least at which
its interval holds its y, so a quantile of the scores gives intervals that cover that share of new rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.data.table import Chunk, Feature, is_whole
from dmmi.intervals._amounts import fit_amounts
from dmmi.intervals._counts import fit_counts
from dmmi.intervals._distributions import Distribution, Observed, Quantile, fit_shifted
from dmmi.intervals._families import Central, Symmetric
from dmmi.intervals._noise import fit_noise
from dmmi.intervals._ranks import thinned, typical_weight
from dmmi.intervals._shares import fit_shares
from dmmi.intervals._weights import counted_rows, tempered
from dmmi.losses import Loss

_MOST_MISSES = 2.0
"""By its own distribution, no row's interval misses more than this many times the share that was asked."""


@record("intervals")
class Intervals:
    """What intervals need. It holds no rows: only a few curves and quantiles."""

    family: Symmetric | Central
    scores: Floats
    coverages: Floats
    """Increasing: the coverage that each score gives."""
    n_rows: int
    held_out: bool
    """False if the residuals are the training rows' own, which are too small."""

    def at(self, coverage: float) -> Callable[[Floats, Floats, Floats | None], Floats]:
        """A function from X, its predictions and its offset to both ends, as (rows, 2)."""
        return partial(self._bounds, self._score(coverage, f"coverage={coverage}"))

    def quantiles(self, shares: Sequence[float]) -> Callable[[Floats, Floats, Floats | None], Floats]:
        """The same for the quantiles of a new y, as (rows, shares)."""
        # A quantile is one end of an interval, and needs as many rows as that does.
        scores = [self._score(abs(2 * share - 1), f"The quantile {share}") for share in shares]
        return partial(self._quantiles, np.array(shares), np.array(scores))

    def _score(self, coverage: float, request: str) -> float:
        place = int(np.searchsorted(self.coverages, coverage - 1e-12))
        if place == len(self.scores):
            most = math.floor(self.coverages[-1] * 1e5) / 1e5
            raise ValueError(
                f"{request} needs more rows: the {self.n_rows:,} residuals of this fit "
                f"support a coverage of at most {most}."
            )
        return float(self.scores[place])

    def _quantiles(
        self, shares: Floats, scores: Floats, X: Floats, prediction: Floats, offset: Floats | None = None
    ) -> Floats:
        return self.family.quantiles(_columns(X, prediction, offset), shares, scores)

    def _bounds(self, score: float, X: Floats, prediction: Floats, offset: Floats | None = None) -> Floats:
        return np.column_stack(self.family.bounds(_columns(X, prediction, offset), score))


def fit_intervals(
    rows: Chunk,
    fitted: Floats,
    held_out: Floats | None,
    features: Sequence[Feature],
    loss: Loss | None = None,
    are_counts: bool = False,
) -> Intervals:
    """Intervals from rows, at least one, with the final model's predictions and any held-out ones.

    Both include any offset. With a loss, the intervals are skewed as y is and stay inside its support.
    Without one, they are symmetric.
    """
    is_held_out = held_out is not None
    prediction = fitted if held_out is None else held_out
    if are_counts and is_whole(rows.weight):
        each = counted_rows(rows.weight)
        rows = replace(rows.take(each), weight=np.ones(len(each)))
        fitted, prediction = fitted[each], prediction[each]
    columns = _columns(rows.X, prediction, rows.offset)
    has_levels = [feature.kind == "levels" for feature in features]
    has_levels += [False] * (columns.shape[1] - len(features))
    # An interval is for a batch, whatever its number of trials.
    weight = np.ones(len(rows.y)) if loss and loss.weights_are_trials else tempered(rows.weight)
    if loss is None:
        errors = np.abs(rows.y - prediction)
        noise, scales = fit_noise(columns, fitted, has_levels, errors)
        return Intervals(Symmetric(noise), *_quantiles(errors / scales, weight), len(weight), is_held_out)
    observed = Observed(columns, fitted, rows.y, weight, has_levels, rows.offset is not None)
    distribution, y = _fit_distribution(observed, loss)
    family = Central(distribution)
    # These rows placed two ends, where the conformal argument allows for one. So one row does not count.
    scores, coverages = _quantiles(family.scores(columns, y), weight, uncounted=1)
    # Where nearly every y is 0, the quantile alone would offer [0, 0] to the riskiest rows too.
    scores = np.maximum(scores, 1 - _MOST_MISSES * (1 - coverages))
    return Intervals(family, scores, coverages, len(weight), is_held_out)


def _fit_distribution(rows: Observed, loss: Loss) -> tuple[Distribution, Quantile]:
    if loss.lowest < 0:
        return fit_shifted(rows)
    if loss.highest == 1:
        return fit_shares(rows)
    # Costs in whole dollars are not counts, and nor are claims a year.
    is_counted = loss.dispersion == "at least one" and np.all(rows.y % 1 == 0)
    return fit_counts(rows) if is_counted or not rows.y.any() else fit_amounts(rows)


def _columns(X: Floats, prediction: Floats, offset: Floats | None) -> Floats:
    """What an interval may depend on. The prediction comes last, after the offset if there is one."""
    return np.column_stack([X, prediction] if offset is None else [X, offset, prediction])


def _quantiles(scores: Floats, weight: Floats, uncounted: int = 0) -> tuple[Floats, Floats]:
    """Some of the scores, in order, and the coverage that each gives."""
    order = np.argsort(scores)
    typical = typical_weight(weight)
    # The new row counts too. Under equal weights the k-th score covers k / (n + 1).
    coverages = np.maximum(np.cumsum(weight[order]) - uncounted * typical, 0) / (weight.sum() + typical)
    kept = thinned(coverages)  # dropping a score only rounds a request up to the next
    return scores[order][kept], coverages[kept]
