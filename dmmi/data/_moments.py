"""Weighted statistics of columns, which merge over chunks and hold in any units."""

from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats


@dataclass(frozen=True)
class Moments:
    """One entry a column. A column with no value has NaN for its range and 0 for its mean and sd."""

    present: Floats
    """The weight of the rows that have a value."""
    absent: Floats
    low: Floats
    high: Floats
    mean: Floats
    sd: Floats

    @staticmethod
    def of(values: Floats, weight: Floats) -> "Moments":
        """Of one row or more. Infinite values give an infinite range, and no mean or sd."""
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        centre, radius = _frame(low, high)
        scaled = values - centre
        scaled /= radius
        holes = ~np.isfinite(scaled)
        if has_holes := holes.any():
            scaled[holes] = 0.0
            present, absent = weight @ ~holes, weight @ holes
        else:
            present, absent = np.full(len(low), weight.sum()), np.zeros(len(low))
        total = np.where(present > 0, present, 1.0)
        # Weights are made relative first, since their own units may be extreme too.
        top = weight.max()
        share, total = weight / top, total / top
        mean = share @ scaled / total
        scaled -= mean
        if has_holes:
            scaled[holes] = 0.0
        variance = share @ np.square(scaled, out=scaled) / total
        return Moments(present, absent, low, high, centre + radius * mean, radius * np.sqrt(variance))

    @staticmethod
    def merge(*parts: "Moments") -> "Moments":
        if len(parts) == 1:
            return parts[0]
        present, absent, low, high, mean, sd = np.stack([list(vars(p).values()) for p in parts], axis=1)
        low, high, total = np.fmin.reduce(low), np.fmax.reduce(high), present.sum(axis=0)
        centre, radius = _frame(low, high)
        share = present / np.where(total > 0, total, 1.0)
        means = (np.where(present > 0, mean, centre) - centre) / radius
        mean = (share * means).sum(axis=0)
        variance = (share * ((sd / radius) ** 2 + (means - mean) ** 2)).sum(axis=0)
        return Moments(
            total, absent.sum(axis=0), low, high, centre + radius * mean, radius * np.sqrt(variance)
        )


def _frame(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The shift and scale that bring each column into [−1, 1], and a constant one to exactly 0."""
    usable = np.isfinite(low) & np.isfinite(high)
    low, high = np.where(usable, low, 0.0), np.where(usable, high, 0.0)
    radius = high / 2 - low / 2
    return low + radius, np.where(radius > 0, radius, 1.0)
