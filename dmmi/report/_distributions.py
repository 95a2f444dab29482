"""Where the training rows lie: the little that a fit keeps so that plots can show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Feature, Table

_BINS = 32
_CELLS = 20
_FEW_VALUES = 12
_MAX_PAIRS = 100
_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000

Bins = tuple[Floats, Floats, Floats]
"""Centres, widths and shares."""
Pair = tuple[int, int]


@record("histograms")
class Histograms:
    """Of some features or some indices. The bins of all are joined, since each array is stored apart."""

    column: Ints
    """The position of each bin's feature or index."""
    centre: Floats
    """Encoded as in `Chunk.X`."""
    width: Floats
    """0 where the bin is a level, or one of a number's few values."""
    share: Floats
    """Of the whole weight. Missing values and far outliers are in no bin."""
    pairs: Ints
    """(pairs, 2): columns that a map shows together."""
    occupied: Bools
    """(pairs, cells, cells): which of the even cells over a pair's spans hold a row."""

    @staticmethod
    def join(bins: Mapping[int, Bins], occupied: Mapping[Pair, Bools]) -> "Histograms":
        column = np.repeat(np.array(list(bins), dtype=np.int64), [len(own[0]) for own in bins.values()])
        centre, width, share = np.hstack([np.empty((3, 0)), *bins.values()])
        pairs = np.array(list(occupied), dtype=np.int64).reshape(-1, 2)
        cells = np.array(list(occupied.values()), dtype=bool).reshape(-1, _CELLS, _CELLS)
        return Histograms(column, centre, width, share, pairs, cells)

    def of(self, column: int) -> Bins:
        own = self.column == column
        return self.centre[own], self.width[own], self.share[own]

    def cells(self, columns: Sequence[int]) -> Bools | None:
        """The occupied cells of two columns, if they were kept."""
        for pair, cells in zip(self.pairs.tolist(), self.occupied, strict=True):
            if sorted(pair) == sorted(columns):
                return cells if pair[0] == columns[0] else cells.T
        return None


@record("distributions")
class Distributions:
    features: Histograms
    """Of the features in use."""
    indices: Histograms
    """Empty unless the model has indices."""


@dataclass(frozen=True)
class Sample:
    """Some features or indices by position, on a seeded sample that does not depend on the table's chunks."""

    columns: dict[int, Floats]
    weight: Floats
    """Adds up to 1."""

    @staticmethod
    def of(table: Table, features: list[int]) -> "Sample":
        if not features:
            return Sample({}, np.empty(0))
        rows = table.sample(min(_SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // len(features))), features)
        return Sample(dict(zip(features, rows.X.T, strict=True)), rows.weight / rows.weight.sum())

    def feature_histograms(self, features: Sequence[Feature], pairs: Sequence[Pair] = ()) -> Histograms:
        bins = {j: _histogram(features[j], values, self.weight) for j, values in self.columns.items()}
        spans = {j: span_of(features[j], at, width) for j, (at, width, _) in bins.items() if width[0]}
        mapped = [pair for pair in dict.fromkeys(pairs) if set(pair) <= spans.keys()][:_MAX_PAIRS]
        return Histograms.join(bins, {pair: self._occupied(pair, spans) for pair in mapped})

    def index_histograms(self, ranges: Floats) -> Histograms:
        bins, spans = {}, {}
        for index, values in self.columns.items():
            low, high = ranges[index]
            bins[index] = _binned(values, self.weight, low, high, _BINS if high > low else 1)
            if high > low:
                spans[index] = (low, high)
        return Histograms.join(bins, {pair: self._occupied(pair, spans) for pair in combinations(spans, 2)})

    def _occupied(self, pair: Pair, spans: Mapping[int, tuple[float, float]]) -> Bools:
        first, second = (_bin_of(self.columns[column], *spans[column], _CELLS) for column in pair)
        cells, inside = np.zeros((_CELLS, _CELLS), dtype=bool), (first >= 0) & (second >= 0)
        cells[first[inside], second[inside]] = True
        return cells


def span_of(feature: Feature, value: Floats, width: Floats) -> tuple[float, float]:
    """The part of a feature's range that its histogram covers."""
    low, high = value[0] - width[0] / 2, value[-1] + width[-1] / 2
    slack = width[0] / 100
    return (
        feature.low if low < feature.low + slack else low,
        feature.high if high > feature.high - slack else high,
    )


def _histogram(feature: Feature, values: Floats, weight: Floats) -> Bins:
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


def _even_bins(feature: Feature, values: Floats, weight: Floats) -> Bins:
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


def _binned(values: Floats, weight: Floats, low: float, high: float, count: int) -> Bins:
    place, width = _bin_of(values, low, high, count), (high - low) / count
    share = np.bincount(place[place >= 0], weight[place >= 0], count)
    return low + width * (np.arange(count) + 0.5), np.full(count, width), share.astype(np.float64)


def _bin_of(values: Floats, low: float, high: float, count: int) -> Ints:
    """Each value's place among even bins, or −1 outside them."""
    inside = (values >= low) & (values <= high)
    place = (np.where(inside, values, low) - low) / (high - low or 1) * count
    return np.where(inside, np.minimum(place, count - 1), -1).astype(np.int64)
