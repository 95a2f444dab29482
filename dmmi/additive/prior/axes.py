"""Each feature's axes: a fine one for its main effect, and coarser ones, on some of the same knots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._precision import special_numbers, without_special
from dmmi._types import Bools, Floats
from dmmi.additive.prior.kernels import Marginal
from dmmi.additive.rows.observed import Observed
from dmmi.additive.rows.problem import Problem
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows
from dmmi.terms import Axes, Axis, Layout, spread_knots, tally

RECURRENCE = 3  # rows with one value, from which a number may be a label
_MOST_LEVELS_A_ROW = 0.9  # past it a feature is an identifier, whose effects no fit can tell from noise
_SHARED_ROWS = 5  # more than a few people who share an address would give
_GAP_PARTS = 12  # no segment is longer than this part of the range
_KNOTS_SQUARED = 1.5e6  # summed over the features, since each kernel is a matrix on the knots


def _main_axis(problem: Problem, position: int) -> Axis:
    feature = problem.features[position]
    cuts = problem.settings.bins.get(position)
    if isinstance(cuts, np.ndarray):
        axis = Axis.of_ranges(position, cuts, feature.low)
    else:
        axis = _uncut_axis(problem, position)
        axis = replace(axis, knots=axis.knots[special_numbers(axis.knots, feature.special) == 0])
    return replace(axis, special=feature.special, tied=problem.settings.tied(position))


def _uncut_axis(problem: Problem, position: int) -> Axis:
    feature = problem.features[position]
    shape = problem.settings.shapes[position]
    cycle = problem.settings.cycles[position]
    if feature.has_levels:
        return Axis(position, np.arange(float(len(feature.levels))), discrete=True)
    if shape == "levels":  # from all rows, since a sample may lack some values
        return Axis(position, problem.rows.reduce(_distinct_values, _union, position), discrete=True)
    values = without_special(problem.sample.X[:, position], feature.special)
    ends = [feature.low, feature.high] if cycle is None else [cycle.start, cycle.start + cycle.period]
    distinct, rows = tally(values if cycle is None else cycle.wrap(values), problem.sample.repeats, ends)
    if shape == "linear":
        return Axis(position, np.unique(distinct[[0, -1]]))
    n_rows = problem.table.effective_rows if problem.units.counts else problem.table.n_rows
    room = max(12, int(np.sqrt(_KNOTS_SQUARED / len(problem.features))))
    count = min(room, int(np.clip(2 * np.sqrt(n_rows), *TUNING.main_knots)))
    if len(distinct) <= min(room, TUNING.recurring_knots) and np.median(rows) >= RECURRENCE:
        count = len(distinct)
    return Axis(position, _with_gaps_filled(spread_knots(distinct, rows + 1e-9, count, 0.3)), cycle=cycle)


def _distinct_values(rows: Observed, position: int) -> Floats:
    return np.unique(rows.X[~np.isnan(rows.X[:, position]), position])


def _union(*values: Floats) -> Floats:
    return np.unique(np.concatenate(values))


def _with_gaps_filled(knots: Floats) -> Floats:
    """A straight segment across a gap in the data would claim to know what happens there."""
    if len(knots) < 5:
        return knots
    widths = np.diff(knots / 2)
    widest = max(widths.sum() / _GAP_PARTS, 2 * np.median(widths))
    parts = np.ceil(widths / widest - 1e-6).astype(int)
    inner = [np.linspace(knots[k], knots[k + 1], parts[k] + 1)[1:-1] for k in np.flatnonzero(parts > 1)]
    return np.union1d(knots, np.concatenate([knots[:0], *inner]))


def _spreads(rows: Rows[Observed], axes: Sequence[Axis]) -> dict[int, tuple[Axis, Floats]]:
    """By feature: its axis, and each slot's share of the rows."""
    layout = Layout([[number] for number in range(len(axes))], [axis.size for axis in axes])
    masses = layout.split(rows.sum(_masses, Axes(axes), layout))
    # Single precision drops the rounding that depends on the chunks.
    return {a.feature: (a, (m / m.sum()).astype(np.float32)) for a, m in zip(axes, masses, strict=True)}


def _masses(rows: Observed, axes: Axes, layout: Layout) -> Floats:
    return layout.sum_rows(axes.places(rows.X), rows.repeats)


class SampleAxes:
    """The axes that the search has asked for so far, each with the places of the sample's rows."""

    def __init__(self, problem: Problem) -> None:
        self.sample = problem.sample
        self.features = problem.features
        self._settings = problem.settings
        self._n_rows = problem.table.effective_rows
        self.marginals: list[Marginal] = []
        # Room for each feature's finer and coarser axes. Rows that are never written take no memory.
        self.places = np.empty((4 * len(self.features), len(self.sample.y)))
        self.corners: dict[int, Floats] = {}
        """The knots of a feature's steps, which its coarser axes keep."""
        self._numbers: dict[tuple[int, bytes], int] = {}
        self._sizes: list[int] = []
        main = [_main_axis(problem, position) for position in range(len(self.features))]
        self._spreads = _spreads(problem.rows, main) if problem.is_tall else {}
        self.main = [self.number(axis) for axis in main]
        self.varying = sorted(filter(self._varies, range(len(main))), key=self._weakness)
        """The features that may have terms, in an order that is not the columns'."""

    def number(self, axis: Axis) -> int:
        """The axis's row in `places`. A new axis is added."""
        number = self._numbers.setdefault(axis.key, len(self.marginals))
        if number == len(self.marginals):
            if number == len(self.places):
                grown = np.empty((2 * number, self.places.shape[1]))
                grown[:number] = self.places
                self.places = grown
            self.places[number] = axis.places(self.sample.X[:, axis.feature])
            places = self.places[number : number + 1]
            rows = Layout([[0]], [axis.size]).sum_rows(places, self._repeats(axis.feature))
            self._sizes.append(axis.size)
            self.marginals.append(Marginal(axis, rows, self.features[axis.feature].missing > 0))
        return number

    def _repeats(self, position: int) -> Floats:
        """The sample's, reweighted so that they spread along this feature as all rows do.

        Interactions are centred with them. Were they centred on the sample, many rows would show its chance
        imbalance, and call for main effects that do not exist.
        """
        if position not in self._spreads:
            return self.sample.repeats
        axis, shares = self._spreads[position]
        repeats = self.sample.repeats
        layout = Layout([[0]], [axis.size])
        places = axis.places(self.sample.X[:, position])[None]
        sampled = layout.sum_rows(places, repeats)
        factors = np.divide(repeats.sum() * shares, sampled, out=np.zeros(axis.size), where=sampled > 0)
        return repeats * layout.total(places, factors)

    def layout(self, terms: Sequence[Sequence[int]]) -> Layout:
        return Layout(terms, self._sizes)

    def is_on_knots(self, number: int) -> bool:
        """Whether no row lies between two of the axis's knots."""
        return bool(np.array_equal(self.places[number], np.floor(self.places[number])))

    def marginal(self, position: int) -> Marginal:
        return self.marginals[self.main[position]]

    def may_have_effect(self, position: int) -> Bools:
        """For each knot and the missing value. Of an identifier, only a value that many rows share may."""
        marginal = self.marginal(position)
        axis = marginal.axis
        is_named = position in self._settings.groupings or any(
            position in term for term in self._settings.keep
        )
        is_identifier = axis.discrete and not is_named
        is_identifier &= len(axis.knots) > _MOST_LEVELS_A_ROW * self._n_rows * (
            1 - self.features[position].missing
        )
        return marginal.rows[: axis.unseen] >= (_SHARED_ROWS if is_identifier else 0)

    def _varies(self, position: int) -> bool:
        feature = self.features[position]
        axis = self.marginal(position).axis
        if not self.may_have_effect(position).any():
            return False
        n_values = len(axis.knots) - (axis.cycle is not None) + len(axis.special)
        return (n_values > 1 or feature.missing > 0) and feature.missing < 1

    def _weakness(self, position: int) -> np.float32:
        """Minus how much y varies with the feature, by a rough measure."""
        marginal = self.marginal(position)
        weight = self.sample.weight
        y = self.sample.y - self.sample.offset
        amounts = weight * (y - np.average(y, weights=weight))
        sums = self.layout([[self.main[position]]]).sum_rows(self.places, amounts)
        return np.float32(-np.sum(sums**2 / (marginal.rows + 1)) / len(sums) ** 0.5)

    def add_knots(self, position: int, knots: Floats) -> None:
        axis = self.marginal(position).axis
        self.main[position] = self.number(replace(axis, knots=np.union1d(axis.knots, knots)))

    def coarse(self, position: int, count: int) -> int:
        """The number of an axis for interactions, with about `count` knots."""
        marginal = self.marginal(position)
        axis = marginal.axis
        if axis.is_stepped or len(axis.knots) <= 1.3 * count:
            return self.main[position]
        corners = self.corners.get(position, np.empty(0))[:count]
        knots = np.union1d(spread_knots(axis.knots, marginal.share, count, 0.2), corners)
        return self.number(replace(axis, knots=knots))
