"""Where the training rows lie: the little that a fit keeps so that plots can show it."""

from itertools import combinations
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Feature, Table
from dmmi.report._models import is_additive

_BINS = 32
_CELLS = 20
_FEW_VALUES = 12
_MAX_PAIRS = 100
_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000


@record("distributions")
class Distributions:
    """A histogram of each feature that the model uses, as one table with a row for each bin."""

    feature: Ints
    """A feature's position, or −1, −2, ... for a monotone model's indices."""
    value: Floats
    """The bin's centre, encoded as in `Chunk.X`."""
    width: Floats
    """0 where the bin is a level, or one of a number's few values."""
    share: Floats
    """Of the whole weight. Missing values and far outliers are in no bin."""
    pairs: Ints
    """(pairs, 2): features that share a term, or a monotone model's indices."""
    occupied: Bools
    """(pairs, cells, cells): which cells of an even grid over the pair's spans hold a row."""


def used_features(model: Any) -> list[int]:
    if is_additive(model):
        return sorted({int(feature) for term in model.terms for feature in term})
    return np.flatnonzero(model.coef.any(axis=0)).tolist()


def span_of(feature: Feature, value: Floats, width: Floats) -> tuple[float, float]:
    """The part of a feature's range that its histogram covers."""
    low, high = value[0] - width[0] / 2, value[-1] + width[-1] / 2
    slack = width[0] / 100
    return (
        feature.low if low < feature.low + slack else low,
        feature.high if high > feature.high - slack else high,
    )


def describe_rows(table: Table, model: Any) -> Distributions:
    """Histograms from the table's seeded sample, which does not depend on its chunks."""
    used = used_features(model)
    if not used:
        nowhere = np.zeros((0, _CELLS, _CELLS), dtype=bool)
        none, no_pairs = np.zeros(0), np.zeros((0, 2), dtype=np.int64)
        return Distributions(np.zeros(0, dtype=np.int64), none, none, none, no_pairs, nowhere)
    sample = table.sample(min(_SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // len(used))), used)
    weight = sample.weight / sample.weight.sum()
    columns = dict(zip(used, sample.X.T, strict=True))
    bins = {j: _histogram(table.features[j], columns[j], weight) for j in used}

    pairs: list[tuple[int, ...]]
    if is_additive(model):
        spans = {j: span_of(table.features[j], at, width) for j, (at, width, _) in bins.items() if width[0]}
        leading = dict.fromkeys(tuple(term[:2]) for term in model.terms if len(term) > 1)
        pairs = [pair for pair in leading if set(pair) <= spans.keys()][:_MAX_PAIRS]
    else:
        calibrated = np.column_stack([model.calibrated(j, columns[j]) for j in used])
        columns = dict(enumerate(model.coef[:, used] @ calibrated.T))
        spans = {index: (low, high) for index, (low, high) in enumerate(model.index_range) if high > low}
        pairs = list(combinations(spans, 2))
        for index, (low, high) in enumerate(model.index_range):
            bins[-1 - index] = _binned(columns[index], weight, low, high, _BINS if high > low else 1)
    occupied = np.zeros((len(pairs), _CELLS, _CELLS), dtype=bool)
    for cells, (a, b) in zip(occupied, pairs, strict=True):
        first, second = _bin_of(columns[a], *spans[a], _CELLS), _bin_of(columns[b], *spans[b], _CELLS)
        inside = (first >= 0) & (second >= 0)
        cells[first[inside], second[inside]] = True

    value, width, share = map(np.concatenate, zip(*bins.values(), strict=True))
    owner = np.repeat(np.array(list(bins), dtype=np.int64), [len(at) for at, _, _ in bins.values()])
    return Distributions(owner, value, width, share, np.array(pairs, dtype=np.int64).reshape(-1, 2), occupied)


def _histogram(feature: Feature, values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Centres, widths and shares."""
    present = ~np.isnan(values)
    values, weight = values[present], weight[present]
    if feature.has_levels or feature.kind == "boolean":
        points = np.arange(len(feature.levels) if feature.has_levels else 2, dtype=np.float64)
    else:
        points = np.unique(np.append(values, [feature.low, feature.high]))
        if len(points) > np.clip(len(values) // 3, 2, _FEW_VALUES):
            return _even_bins(feature, values, weight)
    share = np.bincount(np.searchsorted(points, values), weight, len(points)).astype(np.float64)
    return points, np.zeros(len(points)), share


def _even_bins(feature: Feature, values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    low, high = feature.low, feature.high
    # A few far outliers would squeeze all other rows into one bin.
    lower, upper = np.quantile(values, [0.005, 0.995], method="nearest")
    if upper > lower:
        reach = upper - lower
        low = low if low >= lower - 2 * reach else values[values >= lower - reach].min()
        high = high if high <= upper + 2 * reach else values[values <= upper + reach].max()
    count = _BINS
    if high - low < 20 * _BINS and np.all(values == np.round(values)):
        # Bins that hold unequal numbers of integers would draw a comb.
        width = np.ceil((high - low + 1) / _BINS)
        count = int(np.ceil((high - low + 1) / width))
        low, high = low - 0.5, low - 0.5 + count * width
    return _binned(values, weight, low, high, count)


def _binned(
    values: Floats, weight: Floats, low: float, high: float, count: int
) -> tuple[Floats, Floats, Floats]:
    place, width = _bin_of(values, low, high, count), (high - low) / count
    share = np.bincount(place[place >= 0], weight[place >= 0], count)
    return low + width * (np.arange(count) + 0.5), np.full(count, width), share.astype(np.float64)


def _bin_of(values: Floats, low: float, high: float, count: int) -> Ints:
    """Each value's place among even bins, or −1 outside them."""
    inside = (values >= low) & (values <= high)
    place = (np.where(inside, values, low) - low) / (high - low or 1) * count
    return np.where(inside, np.minimum(place, count - 1), -1).astype(np.int64)
