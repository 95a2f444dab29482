"""The view of a model that is a monotone link of a few indices."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dmmi._parameters import is_integer
from dmmi._types import Floats, Ints
from dmmi.data.table import Feature, Table
from dmmi.report._charts import Chart, Loadings, Shape
from dmmi.report._distributions import Distributions, Sample
from dmmi.report._grids import Grids, steps_for, units_attribute
from dmmi.report._names import counted, index_names, listing
from dmmi.report._scale import Scale
from dmmi.report._view import View

_DIRECTIONS = {1: "increasing", -1: "decreasing", 0: "free"}
_SHAPLEY_ORDERS = 64
_LINKS_IN_OVERVIEW = 3
_STEPS_PAST_THREE_INDICES = 5


class IndexModel(Protocol):
    """`link(indices)`, where the indices are the calibrated features times `coef.T`."""

    coef: Floats
    """(indices, features), nonnegative."""
    directions: Ints
    """A feature's +1 or −1; 0 where it is unconstrained."""
    feature_importances: Floats
    index_range: Floats
    """(indices, 2): where the training rows' indices lie."""

    def calibrated(self, feature: int, values: Floats) -> Floats:
        """One feature's values as they enter the indices."""

    def link(self, indices: Floats) -> Floats: ...


class IndexView(View):
    model: IndexModel

    part_noun, part_kind = "feature", "calibration"
    baseline_name = "a typical row"
    own_kinds = ("loadings", "calibration", "link")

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
    def constant(self) -> float:
        return float(self.model.link(np.zeros((1, len(self.index_names))))[0])

    @property
    def formula(self) -> str:
        return f"a monotone link of {counted(len(self.index_names), 'index', 'indices')}"

    def summary(self) -> pd.DataFrame:
        loadings, labels = self._loadings(), self.schema.labels
        index = pd.Index([labels[j] for j in self.ranked], name="feature", dtype=object, tupleize_cols=False)
        directions = pd.Series([_DIRECTIONS[sign] for sign in loadings.directions], index, dtype=object)
        columns = {"direction": directions, "importance": self.model.feature_importances[self.ranked]}
        return pd.DataFrame(columns | loadings.by_index, index)

    def split(self, row: Floats) -> tuple[float, Floats]:
        """Shapley values: move from the typical row to this one a feature at a time, and average over orders.

        In every order the changes add up to the whole, and each has the sign that monotonicity demands.
        """
        start = self._index_parts(self.typical_row())
        moves, origin = self._index_parts(row) - start, start.sum(axis=0)
        baseline = float(self.model.link(origin[np.newaxis])[0])
        if not len(moves):
            return baseline, np.zeros(0)
        orders = np.random.default_rng(0).random((_SHAPLEY_ORDERS, len(moves))).argsort(axis=1)
        orders = np.vstack([orders, orders[:, ::-1]])  # with its reverse, an order is exact for pairs
        paths = origin + np.cumsum(moves[orders], axis=1)
        values = self.model.link(paths.reshape(-1, len(origin))).reshape(orders.shape)
        changes = np.diff(values, axis=1, prepend=baseline)
        return baseline, np.bincount(orders.ravel(), changes.ravel()) / len(orders)

    def typical_row(self) -> Floats:
        row = np.zeros(len(self.names))
        row[self.ranked] = [self.scale(feature).typical for feature in self.ranked]
        return row

    def _index_parts(self, row: Floats) -> Floats:
        """(features in use, indices): what each of a row's features adds to each index."""
        calibrated = [self.model.calibrated(feature, row[[feature]])[0] for feature in self.ranked]
        return (self.model.coef[:, self.ranked] * calibrated).T

    def part_chart(self, part: int) -> Shape:
        feature = self.ranked[part]
        scales = [self.scale(feature)]
        return Shape(scales, lambda values: self.model.calibrated(feature, values[:, 0]), "calibrated value")

    def _loadings(self) -> Loadings:
        by_index = dict(zip(self.index_names, self.model.coef[:, self.ranked], strict=True))
        return Loadings(self.part_names, self.model.directions[self.ranked], by_index)

    def link(self, first: Sequence[int] = ()) -> Shape:
        """The link, with the given indices as its first arguments."""
        order = list(dict.fromkeys([*first, *range(len(self.index_names))]))

        def function(values: Floats) -> Floats:
            return self.model.link(np.ascontiguousarray(values[:, np.argsort(order)]))

        scales = [self._index_scale(index) for index in order]
        held = self._index_parts(self.typical_row()).sum(axis=0)[order].tolist()
        return Shape(scales, function, self.target_title, held, self.distributions.indices.cells(order[:2]))

    def _index_scale(self, index: int) -> Scale:
        name, (low, high) = self.index_names[index], self.model.index_range[index]
        described = Feature(name, "number", mean=np.nan, sd=np.nan, low=low, high=high)
        return Scale(name, described, *self.distributions.indices.of(index), np.asarray)

    def structure_charts(self) -> list[Chart]:
        pairs = list(combinations(range(len(self.index_names)), 2))[:_LINKS_IN_OVERVIEW]
        return [self._loadings(), *map(self.link, pairs or [(0,)])] if self.parts else []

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
        for part, name in enumerate(self.part_names):
            grids.add("calibration", self.part_chart(part), steps_for(1), {"long_name": f"calibrated {name}"})
        axes, values = {}, np.array(self.constant)
        if self.parts:
            link, count = self.link(), len(self.index_names)
            steps = steps_for(count) if count <= 3 else _STEPS_PAST_THREE_INDICES
            axes = {scale.name: scale.points(steps) for scale in link.scales}
            values = link.on(*axes.values())
        attrs = {"long_name": self.target_name, **units_attribute(self.schema.target.units)}
        grids.variables["link"] = (list(axes), values, attrs)
        grids.coords |= axes
        return grids


def _used_features(model: IndexModel) -> list[int]:
    return np.flatnonzero(model.coef.any(axis=0)).tolist()
