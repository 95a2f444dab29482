"""The view of a model that is a monotone link of a few indices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dmmi._parameters import is_integer
from dmmi._types import Floats, Ints
from dmmi.data.table import Feature, Table
from dmmi.report._charts import Chart, Loadings, Quantity, Shape
from dmmi.report._distributions import Distributions, Sample
from dmmi.report._grids import Grids, steps_for, units_attribute
from dmmi.report._names import counted, index_names, listing, signed
from dmmi.report._scale import Scale
from dmmi.report._score import score_note
from dmmi.report._view import DIRECTIONS, View

_SHAPLEY_ORDERS = 64
_LEVELS_IN_NOTES = 6
_LINKS_IN_OVERVIEW = 3
_STEPS_PAST_THREE_INDICES = 5


class IndexModel(Protocol):
    """On the link's scale, `link(indices)`, where the indices are the calibrated features times `coef.T`."""

    coef: Floats
    """(indices, features), nonnegative."""
    directions: Ints
    """A feature's +1 or −1; 0 where it is unconstrained."""
    feature_importances: Floats
    index_range: Floats
    """(indices, 2): where the training rows' indices lie."""

    def calibrated(self, feature: int, values: Floats) -> Floats:
        """One feature's values as they enter the indices."""

    def knots(self, feature: int) -> Floats:
        """Those of a number's calibration, if it has any."""

    def link(self, indices: Floats) -> Floats: ...


class IndexView(View):
    model: IndexModel

    part_noun, part_kind = "feature", "calibration"
    baseline_name = "a typical row"
    own_kinds = ("loadings", "calibration", "link", "cv")
    summary_guide = (
        "Each feature passes through its calibration. An index adds those up with its loadings, and the link "
        "maps the indices to the prediction. Importance is a feature's share in moving the prediction."
    )

    @staticmethod
    def describe_rows(table: Table, model: IndexModel) -> Distributions:
        used = _used_features(model)
        sample = Sample.of(table, used)
        calibrated = [model.calibrated(feature, sample.columns[feature]) for feature in used]
        indices = Sample(dict(enumerate(model.coef[:, used] @ calibrated)) if used else {}, sample.weight)
        return Distributions(
            sample.feature_histograms(table.features), indices.index_histograms(model.index_range)
        )

    @cached_property
    def ranked(self) -> list[int]:
        """The features in use, strongest first."""
        importances = self.model.feature_importances
        return sorted(_used_features(self.model), key=lambda feature: -importances[feature])

    @cached_property
    def parts(self) -> list[tuple[int, ...]]:
        return [(feature,) for feature in self.ranked]

    @property
    def part_names(self) -> list[str]:
        return [self.names[feature] for feature in self.ranked]

    @cached_property
    def index_names(self) -> list[str]:
        return index_names(len(self.model.coef))

    @property
    def formula(self) -> str:
        return f"a monotone link of {counted(len(self.index_names), 'index', 'indices')}"

    def summary(self) -> pd.DataFrame:
        loadings = self._loadings()
        labels = self.schema.labels
        index = pd.Index([labels[j] for j in self.ranked], name="feature", dtype=object, tupleize_cols=False)
        directions = pd.Series([DIRECTIONS[sign] for sign in loadings.directions], index, dtype=object)
        columns = {"direction": directions, "importance": self.model.feature_importances[self.ranked]}
        summary = pd.DataFrame(columns | loadings.by_index, index)
        if self._level_effects:
            summary["level_effects"] = [self._level_effects.get(feature) for feature in self.ranked]
        return summary

    @cached_property
    def _level_effects(self) -> dict[int, dict[Any, float]]:
        """For each free feature with levels or few values, whose loading hides which way they go."""
        effects = {}
        for feature in self.ranked:
            if self.model.directions[feature] == 0 and (scale := self.scale(feature)).is_discrete:
                labels, codes = scale.feature.decode(scale.centres).tolist(), scale.centres
                if scale.has_missing:
                    labels, codes = [*labels, None], np.append(codes, np.nan)
                effects[feature] = dict(zip(labels, self._effect(feature, codes).tolist(), strict=True))
        return effects

    def _effect(self, feature: int, values: Floats) -> Floats:
        """How the prediction moves, on the link's scale, when the typical row takes these values."""
        calibrated = self.model.calibrated(feature, np.append(self.typical_row[feature], values))
        indices = self._typical_indices + np.outer(calibrated - calibrated[0], self.model.coef[:, feature])
        predictions = self.model.link(indices)
        return predictions[1:] - predictions[0]

    def notes(self) -> dict[str, str]:
        notes = score_note(self.model)
        for feature, effects in self._level_effects.items():
            strongest = sorted(effects.items(), key=lambda item: -abs(item[1]))[:_LEVELS_IN_NOTES]
            texts = [f"{signed(size, 3) if size else 0} for {_level_name(key)}" for key, size in strongest]
            rest = f" and {len(effects) - len(texts):,} more" if len(effects) > len(texts) else ""
            notes[f"Effect of {self.names[feature]}"] = ", ".join(texts) + rest
        return notes

    def split(self, row: Floats) -> tuple[float, Floats]:
        """Shapley values: move from the typical row to this one a feature at a time, and average over orders.

        In every order the changes add up to the whole, and each has the sign that monotonicity demands.
        """
        moves = self._index_parts(row) - self._index_parts(self.typical_row)
        origin = self._typical_indices
        baseline = float(self.model.link(origin[np.newaxis])[0])
        if not len(moves):
            return baseline, np.zeros(0)
        orders = np.random.default_rng(0).random((_SHAPLEY_ORDERS, len(moves))).argsort(axis=1)
        orders = np.vstack([orders, orders[:, ::-1]])  # with its reverse, an order is exact for pairs
        paths = origin + np.cumsum(moves[orders], axis=1)
        values = self.model.link(paths.reshape(-1, len(origin))).reshape(orders.shape)
        changes = np.diff(values, axis=1, prepend=baseline)
        return baseline, np.bincount(orders.ravel(), changes.ravel()) / len(orders)

    @cached_property
    def typical_row(self) -> Floats:
        row = np.zeros(len(self.names))
        row[self.ranked] = [self.scale(feature).typical for feature in self.ranked]
        return row

    @cached_property
    def _typical_indices(self) -> Floats:
        return self._index_parts(self.typical_row).sum(axis=0)

    def _index_parts(self, row: Floats) -> Floats:
        """(features in use, indices): what each of a row's features adds to each index."""
        calibrated = [self.model.calibrated(feature, row[[feature]])[0] for feature in self.ranked]
        return (self.model.coef[:, self.ranked] * calibrated).T

    def part_chart(self, part: int) -> Shape:
        feature = self.ranked[part]
        if feature in self._level_effects and (scale := self.scale(feature)).has_levels:
            effect = self.target.effect(self.options.multipliers)
            effect = replace(effect, name=f"{effect.name}, at the typical row")
            return Shape([scale], lambda values: self._effect(feature, values[:, 0]), effect)
        return self._calibration(feature)

    def _calibration(self, feature: int) -> Shape:
        scales = [self.scale(feature)]
        quantity = Quantity("calibrated value")
        return Shape(scales, lambda values: self.model.calibrated(feature, values[:, 0]), quantity)

    def _loadings(self) -> Loadings:
        by_index = dict(zip(self.index_names, self.model.coef[:, self.ranked], strict=True))
        return Loadings(self.part_names, self.model.directions[self.ranked], by_index)

    def link(self, first: Sequence[int] = ()) -> Shape:
        """The link, with the given indices as its first arguments."""
        order = list(dict.fromkeys([*first, *range(len(self.index_names))]))

        def function(values: Floats) -> Floats:
            return self.model.link(np.ascontiguousarray(values[:, np.argsort(order)]))

        scales = [self._index_scale(index) for index in order]
        held = self._typical_indices[order].tolist()
        occupied = self.distributions.indices.cells(order[:2])
        return Shape(scales, function, self.target.value(self.options.multipliers), held, occupied)

    def _index_scale(self, index: int) -> Scale:
        name = self.index_names[index]
        low, high = self.model.index_range[index]
        described = Feature(name, "number", mean=np.nan, sd=np.nan, low=low, high=high)
        return Scale(name, described, self.distributions.indices.of(index))

    def structure_charts(self) -> list[Chart]:
        pairs = list(combinations(range(len(self.index_names)), 2))[:_LINKS_IN_OVERVIEW]
        if not self.parts:
            return []
        return [self._loadings(), *([self.link(pair) for pair in pairs] or [self.link()])]

    def chart(self, kind: str, of: Any) -> Chart:
        if kind == "calibration" and of is not None:
            return self.part_chart(self._find_part(of))
        if not self.parts:
            return self.importances()
        if kind == "link":
            return self.link(() if of is None else self._find_indices(of))
        return self._loadings() if kind == "loadings" else self.part_chart(0)

    def _find_part(self, label: Any) -> int:
        if (found := self.find_part(label)) is None:
            used = listing(self.part_names)
            raise ValueError(f"The model does not use a feature {label!r}. It uses: {used}.")
        return found[0]

    def _find_indices(self, of: Any) -> list[int]:
        names = self.index_names
        given = list(of) if isinstance(of, tuple | list) else [of]
        found = [names.index(index) if index in names else index for index in given]
        is_valid = all(is_integer(index) and 0 <= index < len(names) for index in found)
        if not (is_valid and len(set(found)) == len(found) == min(2, len(names))):
            expected = "its only index, 0" if len(names) == 1 else f"two of the indices 0 to {len(names) - 1}"
            raise ValueError(f'plot("link", indices) takes {expected}; got {of!r}.')
        return found

    def grids(self) -> Grids:
        grids = self._new_grids(taken=self.index_names)
        grids.coords["index"] = np.array(self.index_names, dtype=object)
        grids.variables["loading"] = (("index", "feature"), self.model.coef)
        grids.variables["direction"] = ("feature", self.model.directions)
        for feature in self.ranked:
            attrs = {"long_name": f"calibrated {self.names[feature]}"}
            grids.add("calibration", self._calibration(feature), steps_for(1), attrs)
        axes = {}
        values = np.array(self.constant)
        if self.parts:
            link = self.link()
            count = len(self.index_names)
            steps = steps_for(count) if count <= 3 else _STEPS_PAST_THREE_INDICES
            axes = {scale.name: scale.points(steps) for scale in link.scales}
            values = link.on(*axes.values())
        attrs = {"long_name": self.target.on_link(), **units_attribute(self.target.units)}
        grids.variables["link"] = (list(axes), values, attrs)
        grids.coords |= axes
        return grids


def _used_features(model: IndexModel) -> list[int]:
    return np.flatnonzero(model.coef.any(axis=0)).tolist()


def _level_name(level: Any) -> str:
    return "missing" if level is None else f"{level:g}" if isinstance(level, float) else str(level)
