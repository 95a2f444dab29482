"""A fitted model together with the names and distributions that make it readable."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data import Schema
from dmmi.data.table import Table
from dmmi.report._charts import Breakdown, Chart, Constant, Importances
from dmmi.report._distributions import Distributions
from dmmi.report._grids import Grids
from dmmi.report._names import counted, feature_names, number, with_units
from dmmi.report._scale import Scale


@dataclass(frozen=True)
class View(ABC):
    """What reports ask of a model. Rows are encoded as in `Chunk.X`: user's units, level codes, NaN.

    A model's *parts* are what its importances and its predictions are split into: terms or features.
    """

    schema: Schema
    model: Any
    distributions: Distributions

    part_noun: ClassVar[str]
    baseline_name: ClassVar[str]
    """What a row's parts are added to."""
    part_kind: ClassVar[str]
    """The kind of plot that shows one part."""
    own_kinds: ClassVar[tuple[str, ...]]
    """The kinds of plot that only this view has."""

    @staticmethod
    @abstractmethod
    def describe_rows(table: Table, model: Any) -> Distributions:
        """What a fit must keep of the training rows for this view."""

    @property
    @abstractmethod
    def parts(self) -> Sequence[tuple[int, ...]]:
        """Each part's features, strongest part first."""

    @property
    @abstractmethod
    def part_names(self) -> list[str]: ...

    @property
    @abstractmethod
    def constant(self) -> float:
        """The prediction of a model that uses no feature."""

    @property
    @abstractmethod
    def formula(self) -> str:
        """The model in a few words."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """A row for each part, with its `importance`."""

    @abstractmethod
    def split(self, row: Floats) -> tuple[float, Floats]:
        """The baseline, and what each part adds to it for this row."""

    @abstractmethod
    def part_chart(self, part: int) -> Chart: ...

    @abstractmethod
    def chart(self, kind: str, of: Any) -> Chart:
        """One of `own_kinds`."""

    def structure_charts(self) -> list[Chart]:
        """What an overview shows between the importances and the parts."""
        return []

    @abstractmethod
    def grids(self) -> Grids:
        """The variables of `to_xarray`."""

    @cached_property
    def names(self) -> list[str]:
        return feature_names(self.schema)

    @cached_property
    def features(self) -> list[int]:
        """The features that the model uses, by position."""
        return features_of(self.parts)

    @property
    def target_name(self) -> str:
        label = self.schema.target.label
        return "y" if label is None else str(label)

    @property
    def target_title(self) -> str:
        return with_units(self.target_name, self.schema.target.units)

    @property
    def headline(self) -> str:
        features = f"{len(self.features):,} of {counted(len(self.names), 'feature')}"
        if not self.parts:
            return f"{self.target_name} ≈ {number(self.constant)}, a constant that uses {features}"
        return f"{self.target_name} ≈ {self.formula} on {features}"

    def scale(self, feature: int) -> Scale:
        histogram, decode = self.distributions.features.of(feature), partial(self.schema.decode, feature)
        described = self.schema.features[feature]
        return Scale(self.names[feature], described, *histogram, decode, self._corners(feature))

    def _corners(self, feature: int) -> Floats:
        return np.empty(0)

    def find_part(self, name: Any) -> tuple[int, Sequence[int]] | None:
        """The part that a feature, some features or a name stand for, and its features in that order."""
        with suppress(ValueError):
            order = self.schema.find_term(name, "term")
            return [sorted(part) for part in self.parts].index(sorted(order)), order
        if isinstance(name, str) and name in self.part_names:
            part = self.part_names.index(name)
            return part, self.parts[part]
        return None

    def importances(self) -> Importances | Constant:
        if not self.parts:
            return Constant(self.target_name, number(self.constant))
        parts = [[self.names[feature] for feature in part] for part in self.parts]
        return Importances(parts, self.summary()["importance"].to_numpy(), self.part_noun)

    def break_down(self, row: Floats) -> Breakdown:
        texts = {feature: self.scale(feature).text(row[feature]) for feature in self.features}
        parts = [{self.names[feature]: texts[feature] for feature in part} for part in self.parts]
        baseline, sizes = self.split(row)
        total = float(self.model.predict(row[np.newaxis])[0])
        return Breakdown(parts, sizes, self.part_noun, self.baseline_name, baseline, total, self.target_title)

    def _new_grids(self, taken: Sequence[str] = ()) -> Grids:
        grids = Grids([self.names[feature] for feature in self.features], taken)
        grids.coords["feature"] = np.array(self.names, dtype=object)
        grids.variables["feature_importance"] = ("feature", self.model.feature_importances)
        return grids


def features_of(parts: Sequence[tuple[int, ...]]) -> list[int]:
    return sorted({int(feature) for part in parts for feature in part})
