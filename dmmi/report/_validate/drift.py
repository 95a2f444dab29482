"""How far the features have moved from the histograms that the model keeps of its training rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from dmmi._precision import without_special
from dmmi._types import Floats
from dmmi.data import WideChunk
from dmmi.report._distributions import SAMPLE_ROWS
from dmmi.report._scale import Scale
from dmmi.report._validate.groups import Grouping, by_level, by_model_range, by_range, equal_cuts
from dmmi.report._validate.survey import read
from dmmi.report._view import View

_GROUPS = 10  # the usual limits of 0.1 and 0.25 are meant for deciles
_MOST_LEVELS = 20
_LEAST_SHARE = 1e-4  # an empty group would make the index infinite
COLUMNS = ["psi", "psi_by_chance", "shift", "outside", "missing", "training_missing"]


@dataclass(frozen=True)
class Baseline:
    """One feature's groups, and the share of the training weight in each."""

    position: int
    scale: Scale
    grouping: Grouping
    shares: Floats

    @staticmethod
    def of(view: View, position: int) -> "Baseline":
        scale = view.scale(position)
        histogram = scale.histogram
        points, weight = scale.centres, histogram.shares
        ranges = view.ranges(position)
        # An edit may have split a range, and the weight in its parts is not known.
        if ranges is not None and not view.model.edits:
            grouping = by_model_range(ranges, scale.feature)
            points, weight = ranges.knots, view.slot_shares(position)[: ranges.missing]
        elif scale.has_levels:
            grouping = _pooled(by_level(position, scale), histogram.shares)
        elif scale.is_discrete:
            grouping = Grouping(
                position, list(map(scale.text, scale.centres)), histogram.as_bins().edges[1:-1]
            )
        else:
            firsts = np.searchsorted(scale.centres, equal_cuts(scale.centres, histogram.shares, _GROUPS))
            # A value on an edge belongs to the bin above it, whichever way the edge was rounded.
            cuts = (histogram.edges[:-1] - 1e-9 * histogram.widths)[firsts]
            labels = by_range(position, histogram.edges[firsts], scale.text).labels
            grouping = Grouping(position, labels, cuts)
        feature = scale.feature
        ordinary = np.bincount(grouping.find(points), weight, grouping.size)[:-2]
        special = (
            view.slot_shares(position)[-1 - len(feature.special) : -1] if feature.special else np.empty(0)
        )
        shares = np.r_[
            ordinary * (1 - feature.missing - feature.special_share) / (ordinary.sum() or 1.0),
            special * feature.special_share / (special.sum() or 1.0),
            0.0,
            feature.missing,
        ]
        return Baseline(position, scale, grouping.with_special(scale), shares)

    def sums(self, chunk: WideChunk, weight: Floats) -> Floats:
        """The weight in each group, then that outside the training range, and the sum of standard scores."""
        values = self.scale.into_period(read(chunk, self.position)[0])
        feature = self.scale.feature
        by_group = np.bincount(self.grouping.find(values), weight, self.grouping.size)
        values = without_special(values, feature.special)
        outside = (
            by_group[-2]
            if self.scale.has_levels
            else weight @ ((values < feature.low) | (values > feature.high))
        )
        return np.r_[by_group, outside, weight @ np.nan_to_num(feature.standardise(values))]

    def compare(self, sums: Floats, noise: float) -> tuple[list[float], pd.DataFrame]:
        """The values of `COLUMNS`, and both shares by group. `noise` is from `sampling_noise`."""
        *now, outside, standard_mean = sums / sums[:-2].sum()
        shares = pd.DataFrame(
            {"training": self.shares, "now": now}, pd.Index(self.grouping.names, name="group")
        )
        shares = shares[shares.sum(axis=1) > 0]
        before, after = shares.to_numpy().clip(_LEAST_SHARE).T
        shares = shares.assign(psi=(after - before) * np.log(after / before))
        chance = noise * chdtri(len(shares) - 1, 0.05) if len(shares) > 1 else 0.0
        ordinary = sum(now[: self.grouping.n_ordinary])
        has_mean = not (self.scale.has_levels or self.scale.cycle) and ordinary > 0
        shift = standard_mean / ordinary if has_mean else np.nan
        return [shares["psi"].sum(), chance, shift, outside, now[-1], self.shares[-1]], shares


def sampling_noise(n_rows: float, effective_rows: float, n_training_rows: int | None) -> float:
    """Without drift, the index is this times a χ². Training's weights are taken to be as uneven as these."""
    return (1 + n_rows / min(n_training_rows or SAMPLE_ROWS, SAMPLE_ROWS)) / effective_rows


def _pooled(grouping: Grouping, shares: Floats) -> Grouping:
    """Of many levels, the rare ones join their neighbours in order, or the index would be mostly noise."""
    if len(shares) <= _MOST_LEVELS:
        return grouping
    in_order = shares[np.argsort(grouping.group_of_point)] / shares.sum()
    is_rare = in_order < 0.5 / _MOST_LEVELS
    pool = np.floor((np.cumsum(in_order * is_rare) - in_order / 2) * _MOST_LEVELS)
    group = pd.factorize(np.where(is_rare, -1 - pool, np.arange(len(shares))))[0]
    _, firsts, counts = np.unique(group, return_index=True, return_counts=True)
    labels = [
        grouping.labels[first] + (f" and {count - 1:,} more" if count > 1 else "")
        for first, count in zip(firsts, counts, strict=True)
    ]
    return replace(grouping, labels=labels, group_of_point=group[grouping.group_of_point])
