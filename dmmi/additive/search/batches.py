"""Ways to cut dependent rows into *batches*, which share little with each other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive.prior.axes import SampleAxes
from dmmi.additive.rows.observed import Observed
from dmmi.terms import Axis

_MOST_BATCHES = 256
_STRETCHES = (_MOST_BATCHES, 48)  # short ones measure brief dependence precisely; long ones show what lasts
_LEAST_ORDERED_ROWS = 64  # among fewer, a few copies of a row would pass for a series
_ORDER_HANDICAP = 0.05  # a feature is the better clock, since it keeps the rows of one moment together


@dataclass(frozen=True)
class Cut:
    of_rows: Callable[[Observed], Ints]
    count: int
    is_serial: bool = False
    """Whether the batches follow each other, so that one may pass some of its noise to the next."""


def cuts_of(axes: SampleAxes, groupings: tuple[int, ...], clock: int | None, n_rows: int) -> list[Cut]:
    """By each grouping; and with a splitter, by its held-out sets and by stretches along the clock.

    The rows to be cut are `n_rows` in all, which is the sample or the whole table.
    """
    sample = axes.sample
    cuts = []
    for axis in (axes.marginal(column).axis for column in groupings):
        cuts.append(Cut(partial(_by_group, axis), min(axis.size, _MOST_BATCHES)))
    if n_folds := sample.test.shape[1]:
        cuts.append(Cut(_by_fold, min(n_folds + 1, _MOST_BATCHES)))
        if clock is None and sample.repeats.sum() < _LEAST_ORDERED_ROWS:
            return cuts
        times = sample.rank * n_rows // len(sample.y) if clock is None else sample.X[:, clock]
        distinct = np.unique(times)
        for count in sorted({min(count, len(distinct)) for count in _STRETCHES}):
            shares = np.arange(1, count) / count
            starts = distinct[1:] if count == len(distinct) else np.quantile(times, shares, method="higher")
            cuts.append(Cut(partial(_by_stretch, clock, np.unique(starts)), count, is_serial=True))
    return cuts


def share_between(values: np.ndarray, batches: Ints, repeats: Floats) -> float:
    """How much of the values' variance lies between the batches, beyond what chance would put there."""
    centred = values - np.average(values, weights=repeats)
    counts = np.bincount(batches, repeats)
    between = np.sum(np.bincount(batches, repeats * centred)[counts > 0] ** 2 / counts[counts > 0])
    chance = (np.count_nonzero(counts) - 1) / repeats.sum()
    return float((between / (repeats @ centred**2 or 1.0) - chance) / (1 - chance))


def clock_of(axes: SampleAxes) -> int | None:
    """The number along which the splitter cuts, such as a date. None stands for the order of the rows."""
    sample = axes.sample
    if not sample.test.shape[1]:
        return None
    folds = sample.fold
    shares: dict[int | None, float] = {
        None: max(share_between(sample.rank, folds, sample.repeats) - _ORDER_HANDICAP, 0.5)
    }
    for position in axes.varying:
        if axes.features[position].kind != "levels" and not axes.features[position].missing:
            ranks = np.unique(sample.X[:, position], return_inverse=True)[1]
            shares[position] = share_between(ranks, folds, sample.repeats)
    return max(shares, key=lambda clock: np.float32(shares[clock]))


def _by_group(axis: Axis, rows: Observed) -> Ints:
    return axis.places(rows.X[:, axis.feature]).astype(np.int64) % _MOST_BATCHES


def _by_fold(rows: Observed) -> Ints:
    return rows.fold % _MOST_BATCHES


def _by_stretch(clock: int | None, starts: np.ndarray, rows: Observed) -> Ints:
    return starts.searchsorted(rows.rank if clock is None else rows.X[:, clock], side="right")
