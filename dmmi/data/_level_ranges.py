"""Levels that stand for stretches of the number line: the bands of `pd.cut`, and numbers that get rounded."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Bools, Floats
from dmmi.data._columns import NUMBER, Reading, parse_column
from dmmi.data._labels import objects

UNSEEN = -1.0
_TEXT_ROUNDING = 1e-14  # databases and spreadsheets print 15 digits

_BAND = re.compile(r"([(\[])([^,]+), ?([^,]+)([)\]])")
_CLOSED: dict[str, Any] = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
_READERS = (
    (re.compile(r"[-+]?\d{1,15}", re.A), int),
    (re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", re.A | re.I), float),
    (re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?", re.A), pd.Timestamp),
    (re.compile(r"-?\d+ days [\d:.+]+", re.A), pd.Timedelta),
)


@dataclass(frozen=True)
class LevelRanges:
    """Which level each number belongs to. `predict` and every export read this one table."""

    edges: Floats
    """Ascending and finite."""
    codes: Floats
    """The level below the first edge, on it, between it and the next, and so on. NaN is past every band."""
    reading: Reading = NUMBER
    """What the numbers are."""
    bands: tuple[pd.Interval, ...] = ()
    """Each level's, if the levels are bands."""

    @staticmethod
    def of_levels(levels: Sequence[Any]) -> "LevelRanges | None":
        """None unless all the levels are numbers, or all are bands that do not overlap."""
        if not levels:
            return None
        return (
            LevelRanges.of_numbers(np.array(levels, np.float64))
            if _are_numbers(levels)
            else _of_bands(levels)
        )

    @staticmethod
    def of_numbers(levels: Floats, may_be_rounded: bool = True) -> "LevelRanges":
        """A fraction is also found from its value in single precision, or in 15 digits.

        A whole number is found only exactly, since its neighbour may be another shop.
        """
        found = dict(zip(levels.tolist(), range(len(levels)), strict=True))
        if may_be_rounded:
            twins = [(twin, code) for level, code in found.items() for twin in _in_other_precision(level)]
            claims = Counter(twin for twin, _ in twins)
            found = {twin: code for twin, code in twins if claims[twin] == 1} | found
        centres, codes = np.array(sorted(found.items())).reshape(-1, 2).T
        gaps = np.diff(centres, prepend=-np.inf, append=np.inf)
        reach = np.minimum(_TEXT_ROUNDING * np.abs(centres), np.minimum(gaps[:-1], gaps[1:]) / 4)
        reach *= may_be_rounded & (centres % 1 != 0)
        return _of_spans(centres - reach, centres + reach, codes, True, True)

    def find(self, values: Floats) -> Floats:
        """Each value's code. It is NaN at a gap and past every band, and otherwise may be `UNSEEN`."""
        places = np.searchsorted(self.edges, values, "left") + np.searchsorted(self.edges, values, "right")
        return np.where(np.isnan(values), np.nan, self.codes[places])

    def find_labels(self, labels: Sequence[Any]) -> Floats:
        """The same for labels, which may be values written as text."""
        values = [_read(label) if isinstance(label, str) else label for label in labels]
        fitting = [place for place, value in enumerate(values) if _kind(value) == _kind_of(self.reading)]
        codes = np.full(len(labels), UNSEEN)
        codes[fitting] = self.find(parse_column(objects([values[place] for place in fitting]), "X")[0])
        return codes


def _are_numbers(levels: Sequence[Any]) -> bool:
    """Whether levels are matched as numbers. Others are matched as text, which keeps long integers apart."""
    return all(isinstance(level, int | float) and float(level) == level for level in levels)


@dataclass(frozen=True)
class NumberLevels:
    """The values of a column of numbers or times that a model takes as levels."""

    values: Floats
    ranges: LevelRanges

    @staticmethod
    def of(values: Floats, kind: str) -> "NumberLevels":
        return NumberLevels(values, LevelRanges.of_numbers(values, may_be_rounded=kind == "number"))

    def restore(self, values: Floats) -> tuple[Floats, Bools]:
        """The values with any rounding undone, and which of them are no level."""
        codes = self.ranges.find(values)
        is_level = codes >= 0
        restored = values.copy()
        restored[is_level] = self.values[codes[is_level].astype(np.intp)]
        return restored, codes == UNSEEN


def _in_other_precision(level: float) -> set[float]:
    """0.10000000149 for 0.1, and the reverse."""
    if level.is_integer():
        return set()
    single = np.float32(level)
    twin = float(str(single)) if float(single) == level else float(single)
    return set() if twin.is_integer() else {twin}


def _read(text: str) -> Any:
    """The number, date or duration that Python writes so, or None."""
    for pattern, reader in _READERS:
        if pattern.fullmatch(text):
            with suppress(ValueError):
                return reader(text)
    return None


def _kind(value: Any) -> tuple[str, bool] | None:
    if isinstance(value, pd.Timestamp):
        return "datetime", value.tz is not None
    if isinstance(value, pd.Timedelta):
        return "timedelta", False
    return ("number", False) if isinstance(value, int | float) else None


def _kind_of(reading: Reading) -> tuple[str, bool]:
    return reading.kind, reading.zone is not None


def _band(label: Any) -> pd.Interval | None:
    """From its text, which is all that a model keeps of a level."""
    if not (isinstance(label, str) and (parts := _BAND.fullmatch(label))):
        return None
    ends = [_read(parts[2]), _read(parts[3])]
    if _kind(ends[0]) is None or _kind(ends[0]) != _kind(ends[1]) or ends[0] >= ends[1]:
        return None
    low, high = (end.tz_convert("UTC") if getattr(end, "tz", None) else end for end in ends)
    return pd.Interval(low, high, _CLOSED[parts[1] + parts[4]])


def _of_bands(levels: Sequence[Any]) -> LevelRanges | None:
    bands: list[pd.Interval] = []
    for level in levels:
        if (band := _band(level)) is None or (bands and _kind(band.left) != _kind(bands[0].left)):
            return None
        bands.append(band)
    if any(first.overlaps(second) for first, second in pairwise(sorted(bands))):
        return None
    lows, reading = parse_column(objects([band.left for band in bands]), "X")
    highs, _ = parse_column(objects([band.right for band in bands]), "X")
    has_low, has_high = np.array([(band.closed_left, band.closed_right) for band in bands]).T
    ranges = _of_spans(lows, highs, np.arange(len(bands)), has_low, has_high)
    # Past the outer bands `pd.cut` gives a missing value, so that is what the model has learned from.
    first, last = np.flatnonzero(ranges.codes != UNSEEN)[[0, -1]]
    ranges.codes[:first] = ranges.codes[last + 1 :] = np.nan
    return replace(ranges, reading=reading, bands=tuple(bands))


def _of_spans(lows: Floats, highs: Floats, codes: Any, has_low: Any, has_high: Any) -> LevelRanges:
    """From spans that do not overlap, and whether each includes its ends."""
    edges = np.unique(np.r_[lows, highs])
    edges = edges[np.isfinite(edges)]
    starts = np.where(np.isinf(lows), 0, 2 * np.searchsorted(edges, lows) + 2 - has_low)
    stops = 2 * np.searchsorted(edges, highs) + 1 + has_high
    table = np.full(2 * len(edges) + 1, UNSEEN)
    for start, stop, code in zip(starts, stops, codes, strict=True):
        table[start:stop] = code
    return LevelRanges(edges, table)
