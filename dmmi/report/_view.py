"""A fitted model together with the names and distributions that make it readable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.data import Schema
from dmmi.data.table import Feature
from dmmi.report._distributions import Distributions, used_features
from dmmi.report._models import is_additive
from dmmi.report._names import feature_names, index_names, shorten, term_names
from dmmi.report._scale import Scale


@dataclass(frozen=True)
class Shape:
    """A function of a few features or indices: a term, a calibration or the link."""

    scales: Sequence[Scale]
    function: Callable[[Floats], Floats]
    """Of an array with a column for each scale."""
    held: Sequence[float] = ()
    """Where each argument stays while others vary."""
    occupied: Bools | None = None
    """Where the first two scales have training rows."""

    def on(self, *grids: Floats) -> Floats:
        """The function on the product of grids for its leading arguments."""
        points = np.meshgrid(*grids, *self.held[len(grids) :], indexing="ij")
        values = self.function(np.column_stack([axis.ravel() for axis in points]))
        return np.reshape(values, [len(grid) for grid in grids])

    def held_text(self, n_free: int, name_width: int = 1000) -> list[str]:
        pairs = zip(self.scales[n_free:], self.held[n_free:], strict=True)
        return [f"{shorten(scale.name, name_width)} = {scale.text(value)}" for scale, value in pairs]


@dataclass(frozen=True)
class View:
    schema: Schema
    model: Any
    """An `AdditiveModel` or an `IndexModel`."""
    distributions: Distributions

    @cached_property
    def names(self) -> list[str]:
        return feature_names(self.schema)

    @cached_property
    def term_names(self) -> list[str]:
        return term_names(self.schema, self.model.terms)

    @cached_property
    def index_names(self) -> list[str]:
        return index_names(len(self.model.coef))

    @cached_property
    def features(self) -> list[int]:
        """The features that the model uses, strongest first."""
        importances = self.model.feature_importances
        return sorted(used_features(self.model), key=lambda feature: -importances[feature])

    @property
    def target_name(self) -> str:
        label = self.schema.target.label
        return "y" if label is None else str(label)

    def scale(self, feature: int) -> Scale:
        decode = partial(self.schema.decode, feature)
        corners = self.model.jagged_values(feature) if is_additive(self.model) else np.empty(0)
        described = self.schema.features[feature]
        return Scale(self.names[feature], described, *self._histogram(feature), decode, corners)

    def _index_scale(self, index: int) -> Scale:
        name, (low, high) = self.index_names[index], self.model.index_range[index]
        described = Feature(name, "number", mean=np.nan, sd=np.nan, low=low, high=high)
        return Scale(name, described, *self._histogram(-1 - index), np.asarray)

    def _histogram(self, owner: int) -> tuple[Floats, Floats, Floats]:
        bins, own = self.distributions, self.distributions.feature == owner
        return bins.value[own], bins.width[own], bins.share[own]

    def term(self, term: int, order: Sequence[int] | None = None) -> Shape:
        """A term, with its features in the given order."""
        features = list(self.model.terms[term])
        order = features if order is None else list(order)
        back = [order.index(feature) for feature in features]
        scales = [self.scale(feature) for feature in order]

        def function(values: Floats) -> Floats:
            return self.model.term_values(term, np.ascontiguousarray(values[:, back]))

        return Shape(scales, function, [scale.typical for scale in scales], self._occupied(order))

    def calibration(self, feature: int) -> Shape:
        scale = self.scale(feature)
        return Shape([scale], lambda values: self.model.calibrated(feature, values[:, 0]), [scale.typical])

    def link(self, order: Sequence[int] | None = None) -> Shape:
        """The link, with the given indices as its first arguments."""
        order = list(dict.fromkeys([*(order or ()), *range(len(self.model.coef))]))
        scales = [self._index_scale(index) for index in order]

        def function(values: Floats) -> Floats:
            return self.model.link(np.ascontiguousarray(values[:, np.argsort(order)]))

        held = self.index_parts(self.typical_row()).sum(axis=0)[order]
        return Shape(scales, function, held.tolist(), self._occupied(order))

    def typical_row(self) -> Floats:
        row = np.zeros(len(self.names))
        row[self.features] = [self.scale(feature).typical for feature in self.features]
        return row

    def index_parts(self, row: Floats) -> Floats:
        """(used features, indices): what each of a row's features adds to each index."""
        calibrated = [self.model.calibrated(feature, row[[feature]])[0] for feature in self.features]
        return (self.model.coef[:, self.features] * calibrated).T

    def _occupied(self, order: Sequence[int]) -> Bools | None:
        for pair, cells in zip(self.distributions.pairs.tolist(), self.distributions.occupied, strict=True):
            if sorted(pair) == sorted(order[:2]):
                return cells if pair[0] == order[0] else cells.T
        return None
