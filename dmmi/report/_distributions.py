"""Where the training rows lie: the little that a fit keeps so that plots can show it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import entr

from dmmi._precision import without_special
from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Feature, Table
from dmmi.report._cycles import over_one_period, unwrap
from dmmi.terms import Axis

_BINS = 32
_CELLS = 20
_FEW_VALUES = 12
_MAX_PAIRS = 100
SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000
# A feature gets a log axis if its rows fill less than this share of a linear one, and twice as much of that.
_CRAMPED = 0.25

Pair = tuple[int, int]


def stretch(values: Any, knee: float) -> Any:
    """Positions on an axis that is logarithmic beyond ±`knee` and linear within. A knee of 0 means none."""
    return np.arcsinh(np.divide(values, knee)) if knee else values


def unstretch(positions: Any, knee: float) -> Any:
    return knee * np.sinh(positions) if knee else positions


def even_steps(low: float, high: float, count: int, knee: float) -> Floats:
    """Values from `low` to `high` that are evenly spaced on such an axis."""
    values = unstretch(np.linspace(stretch(low, knee), stretch(high, knee), count), knee)
    values[[0, -1]] = low, high
    return values


@dataclass(frozen=True)
class Histogram:
    centres: Floats
    """Encoded as in `Chunk.X`."""
    widths: Floats
    """0 where the bins are levels, or a number's few values."""
    shares: Floats
    """Of the whole weight. Missing values and far outliers are in no bin."""
    knee: float = 0.0
    """For a skewed feature, that of the axis on which its bins are even."""

    @property
    def is_discrete(self) -> bool:
        return not self.widths[0]

    @property
    def edges(self) -> Floats:
        return np.append(self.centres - self.widths / 2, self.centres[-1] + self.widths[-1] / 2)

    def as_bins(self) -> "Histogram":
        """A number's few values as bins that meet halfway between them."""
        if not self.is_discrete or len(self.centres) < 2:
            return self
        edges = np.r_[self.centres[0], self.centres[:-1] + np.diff(self.centres) / 2, self.centres[-1]]
        return Histogram(edges[:-1] + np.diff(edges) / 2, np.diff(edges), self.shares)

    def span(self, feature: Feature) -> tuple[float, float]:
        """The part of a feature's range that the bins cover."""
        low, high = self.edges[[0, -1]]
        below, above = self.widths[[0, -1]] / 100
        return (
            feature.low if low < feature.low + below else low,
            feature.high if high > feature.high - above else high,
        )


@record("histograms")
class Histograms:
    """Of some features or some indices. The bins of all are joined, since each array is stored apart."""

    column: Ints
    """The position of each bin's feature or index."""
    centre: Floats
    width: Floats
    """0 where the bin is a level, or one of a number's few values."""
    share: Floats
    """Of the whole weight."""
    knees: dict[int, float]
    """For each skewed column, the size beyond which its axis is logarithmic."""
    pairs: Ints
    """(pairs, 2): columns that a map shows together."""
    occupied: Bools
    """(pairs, cells, cells): which of the even cells over a pair's axes hold a row."""

    @staticmethod
    def join(histograms: Mapping[int, Histogram], occupied: Mapping[Pair, Bools]) -> "Histograms":
        bins = [(histogram.centres, histogram.widths, histogram.shares) for histogram in histograms.values()]
        centre, width, share = np.hstack([np.empty((3, 0)), *bins])
        column = np.repeat(
            np.array(list(histograms), dtype=np.int64), [len(centres) for centres, _, _ in bins]
        )
        knees = {column: histogram.knee for column, histogram in histograms.items() if histogram.knee}
        pairs = np.array(list(occupied), dtype=np.int64).reshape(-1, 2)
        cells = np.array(list(occupied.values()), dtype=bool).reshape(-1, _CELLS, _CELLS)
        return Histograms(column, centre, width, share, knees, pairs, cells)

    def only(self, columns: Collection[int]) -> "Histograms":
        bins = np.isin(self.column, list(columns))
        maps = np.isin(self.pairs, list(columns)).all(axis=1)
        centre, width, share = (values[bins] for values in (self.centre, self.width, self.share))
        knees = {column: knee for column, knee in self.knees.items() if column in columns}
        return Histograms(
            self.column[bins], centre, width, share, knees, self.pairs[maps], self.occupied[maps]
        )

    def of(self, column: int) -> Histogram:
        bins = self.column == column
        return Histogram(self.centre[bins], self.width[bins], self.share[bins], self.knees.get(column, 0.0))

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
        rows = table.sample(min(SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // len(features))), features)
        return Sample(dict(zip(features, rows.X.T, strict=True)), rows.weight / rows.weight.sum())

    def feature_histograms(
        self,
        features: Sequence[Feature],
        pairs: Sequence[Pair] = (),
        axes: Mapping[int, Axis] | None = None,
        linear: Collection[int] = (),
    ) -> Histograms:
        """`axes` tell which numbers are cyclic or levels. The `linear` features get no log axis."""
        histograms, cells = {}, {}
        for j, values in self.columns.items():
            feature = features[j]
            values = without_special(values, feature.special)
            axis = (axes or {}).get(j)
            cycle = axis and axis.cycle
            if cycle:
                feature, values = over_one_period(feature, cycle), unwrap(feature, cycle, cycle.wrap(values))
            levels = axis.knots if axis and axis.discrete else None
            histogram = histograms[j] = _histogram(
                feature, values, self.weight, levels, not (cycle or j in linear)
            )
            if not histogram.is_discrete:
                low, high = stretch(histogram.span(feature), histogram.knee)
                cells[j] = _bin_of(stretch(values, histogram.knee), low, high, _CELLS)
        mapped = [pair for pair in dict.fromkeys(pairs) if set(pair) <= cells.keys()][:_MAX_PAIRS]
        return Histograms.join(histograms, {(a, b): _occupied(cells[a], cells[b]) for a, b in mapped})

    def index_histograms(self, ranges: Floats) -> Histograms:
        histograms, cells = {}, {}
        for index, values in self.columns.items():
            low, high = ranges[index]
            histograms[index] = _binned(values, self.weight, low, high, _BINS if high > low else 1)
            if high > low:
                cells[index] = _bin_of(values, low, high, _CELLS)
        occupied = {(a, b): _occupied(cells[a], cells[b]) for a, b in combinations(cells, 2)}
        return Histograms.join(histograms, occupied)


def _occupied(first: Ints, second: Ints) -> Bools:
    cells = np.zeros((_CELLS, _CELLS), dtype=bool)
    inside = (first >= 0) & (second >= 0)
    cells[first[inside], second[inside]] = True
    return cells


def _histogram(
    feature: Feature, values: Floats, weight: Floats, levels: Floats | None, may_stretch: bool
) -> Histogram:
    present = ~np.isnan(values)
    values, weight = values[present], weight[present]
    if feature.has_levels or feature.kind == "boolean":
        points = np.arange(len(feature.levels) if feature.has_levels else 2, dtype=np.float64)
    elif levels is not None:
        points = np.union1d(levels, values)
    else:
        points = np.unique(np.append(values, [feature.low, feature.high]))
        if len(points) > np.clip(len(values) // 3, 2, _FEW_VALUES):
            even = _even_bins(feature, values, weight)
            is_number = may_stretch and feature.kind == "number"
            return (_log_bins(feature, values, weight, even) if is_number else None) or even
    share = np.bincount(np.searchsorted(points, values), weight, len(points)).astype(np.float64)
    return Histogram(points, np.zeros(len(points)), share)


def _even_bins(feature: Feature, values: Floats, weight: Floats) -> Histogram:
    low, high = feature.low, feature.high
    # A few far outliers would squeeze all other rows into one bin.
    lower, upper = np.quantile(values, [0.005, 0.995], method="nearest")
    if upper > lower:
        reach = upper - lower
        low = low if low >= lower - 2 * reach else values[values >= lower - reach].min()
        high = high if high <= upper + 2 * reach else values[values <= upper + reach].max()
    count = _BINS
    if high - low < 20 * _BINS and _are_whole(values):
        # Bins that hold unequal numbers of integers would draw a comb.
        width = np.ceil((high - low + 1) / _BINS)
        count = int(np.ceil((high - low + 1) / width))
        low, high = low - 0.5, low - 0.5 + count * width
    return _binned(values, weight, low, high, count)


def _log_bins(feature: Feature, values: Floats, weight: Floats, even: Histogram) -> Histogram | None:
    """Bins for a log axis, if that shows the rows much better than the `even` bins do."""
    nonzero = values[values != 0]  # zeros lie in one bin on either axis
    if len(nonzero) < _BINS or (filled := _share_filled(nonzero, even.edges, 0.0)) >= _CRAMPED:
        return None
    # Rows on both sides of zero would look like two clusters if the axis were linear for only a few.
    knee = float(np.quantile(np.abs(nonzero), 0.5 if feature.low < 0 < feature.high else 0.01))
    edges = even_steps(feature.low, feature.high, _BINS + 1, knee)
    if _are_whole(values):
        edges = np.unique(np.append(np.ceil(edges[:-1]) - 0.5, feature.high + 0.5))
    if len(edges) < 3 or not (np.diff(edges) > 0).all():
        return None
    if _share_filled(nonzero, edges, knee) < 2 * filled:
        return None
    shares = np.histogram(values, edges, weights=weight)[0]
    return Histogram(edges[:-1] + np.diff(edges) / 2, np.diff(edges), shares, knee)


def _share_filled(values: Floats, edges: Floats, knee: float) -> float:
    """The share of an axis's length that the values fill, by their entropy."""
    shares = np.histogram(values, edges)[0] / len(values)
    lengths = np.diff(stretch(edges, knee))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.exp(np.nansum(entr(shares) + shares * np.log(lengths / lengths.sum()))))


def _are_whole(values: Floats) -> bool:
    return bool(np.all(values == np.round(values)))


def _binned(values: Floats, weight: Floats, low: float, high: float, count: int) -> Histogram:
    place = _bin_of(values, low, high, count)
    width = (high - low) / count
    share = np.bincount(place[place >= 0], weight[place >= 0], count)
    return Histogram(low + width * (np.arange(count) + 0.5), np.full(count, width), share.astype(np.float64))


def _bin_of(values: Floats, low: float, high: float, count: int) -> Ints:
    """Each value's place among even bins, or −1 outside them."""
    inside = (values >= low) & (values <= high)
    place = (np.where(inside, values, low) - low) / (high - low or 1) * count
    return np.where(inside, np.minimum(place, count - 1), -1).astype(np.int64)
