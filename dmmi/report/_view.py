"""A fitted model together with the names and distributions that make it readable."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data import Schema
from dmmi.data.names import feature_names
from dmmi.data.table import Chunk, Table
from dmmi.losses import Loss
from dmmi.report._charts import Breakdown, Chart, Constant, Importances, Shape
from dmmi.report._checks import Predictions
from dmmi.report._distributions import Distributions
from dmmi.report._grids import Grids
from dmmi.report._names import counted
from dmmi.report._scale import Scale
from dmmi.report._target import Target
from dmmi.terms import Axis

DIRECTIONS = {1: "increasing", -1: "decreasing", 0: "free"}


@dataclass(frozen=True)
class Reference:
    """Values of some of a term's features, from whose effect the others are measured."""

    values: Mapping[int, float]
    text: str

    def rows(self, features: Sequence[int], rows: Floats) -> Floats:
        """Rows of these features, with each given one at its reference and the others as they are."""
        base = rows.copy()
        for feature, value in self.values.items():
            base[:, features.index(feature)] = value
        return base


@dataclass(frozen=True)
class Options:
    """How the caller wants charts shown."""

    coverage: float | None = None
    """Of bands. None for no bands."""
    multipliers: bool = False
    output: int | None = None
    """The only one of three or more classes to show."""
    rows: Chunk | None = None
    """For residuals."""
    reference: Reference | None = None


@dataclass(frozen=True)
class View(ABC):
    """What reports ask of a model. Rows are encoded as in `Chunk.X`: user's units, level codes, NaN.

    A model's *parts* are what its importances and its predictions are split into: terms or features.
    """

    schema: Schema
    model: Any
    loss: Loss
    distributions: Distributions
    n_rows: int | None
    options: Options = Options()

    part_noun: ClassVar[str]
    baseline_name: ClassVar[str]
    """What a row's parts are added to."""
    part_kind: ClassVar[str]
    """The kind of plot that shows one part."""
    own_kinds: ClassVar[tuple[str, ...]]
    """The kinds of plot that not every view has."""
    residual_kinds: ClassVar[tuple[str, ...]] = ()
    """The kinds of plot that can show partial residuals."""
    summary_guide: ClassVar[str]
    """What the summary's columns mean, for a reader who has no manual."""

    # What each view fills in.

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
    def formula(self) -> str:
        """The model in a few words."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """A row for each part, with its `importance`."""

    @abstractmethod
    def split(self, row: Floats) -> tuple[Any, Floats]:
        """On the link's scale: the baseline, and what each part adds to it for this row."""

    @abstractmethod
    def part_chart(self, part: int) -> Shape: ...

    @abstractmethod
    def chart(self, kind: str, of: Any) -> Chart:
        """One of `own_kinds`."""

    @abstractmethod
    def grids(self) -> Grids:
        """The variables of `to_xarray`."""

    def structure_charts(self) -> list[Chart]:
        """What an overview shows between the importances and the parts."""
        return []

    def notes(self) -> dict[str, str]:
        """What a reader must know besides the summary, by its heading."""
        return {}

    @property
    def minor_parts(self) -> list[int]:
        """Those that stay only as one of many. Reports show them apart, after the others."""
        return []

    def ranges(self, feature: int) -> Axis | None:
        """If the model has ranges of this feature: an axis with all their cuts."""
        return None

    def slot_shares(self, feature: int) -> Floats:
        """For a feature with ranges or special values: the training weight on each slot of its axis."""
        raise NotImplementedError

    # What follows from those.

    @property
    def major_parts(self) -> list[int]:
        return sorted(set(range(len(self.parts))) - set(self.minor_parts))

    @cached_property
    def names(self) -> list[str]:
        return feature_names(self.schema)

    @cached_property
    def features(self) -> list[int]:
        """The features that the model uses, by position."""
        return features_of(self.parts)

    @cached_property
    def target(self) -> Target:
        return Target(self.schema, self.loss)

    @cached_property
    def predictions(self) -> Predictions:
        rows = self.options.rows
        assert rows is not None
        offset = 0.0 if rows.offset is None else rows.offset
        return Predictions(self.target, rows, self.model.predict_link(rows.X) + offset)

    @property
    def constant(self) -> Floats:
        """On the link's scale, the prediction of a model that uses no feature."""
        return self.split(np.zeros(len(self.names)))[0]

    @property
    def headline(self) -> str:
        features = f"{len(self.features):,} of {counted(len(self.names), 'feature')}"
        if not self.parts:
            offset = " at an offset of 0" if self.schema.offset else ""
            return f"{self.target.outcome(self.constant)}{offset}, a constant that uses {features}"
        offset = ", plus an offset" if self.schema.offset else ""
        return f"{self.target.on_link()} ≈ {self.formula} on {features}{offset}"

    def scale(self, feature: int) -> Scale:
        histogram = self.distributions.features.of(feature)
        knots = self.model.knots(feature)
        return Scale(self.names[feature], self.schema.features[feature], histogram, knots)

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
            return Constant(self.target.outcome(self.constant))
        order = [*self.major_parts, *self.minor_parts]
        parts = [[self.names[feature] for feature in self.parts[part]] for part in order]
        sizes = self.summary()["importance"].to_numpy()[order]
        return Importances(parts, sizes, self.part_noun, len(self.minor_parts))

    def break_down(self, row: Floats, offset: float | None) -> Breakdown:
        """Of three or more classes it explains the chosen one, or else the likeliest."""
        texts = {feature: self.scale(feature).text(row[feature]) for feature in self.features}
        parts = [{self.names[feature]: texts[feature] for feature in part} for part in self.parts]
        baseline, sizes = self.split(row)
        total = values = self.model.predict_link(row[np.newaxis])[0] + (offset or 0.0)
        output = self.options.output
        if self.target.outputs:
            output = int(values.argmax()) if output is None else output
            baseline, sizes, total = baseline[output], sizes[:, output], values[output]
        quantity = self.target.value(self.options.multipliers, output)
        outcome = self.target.outcome(values, output) if self.target.has_link else None
        noun = self.part_noun
        start = self.baseline_name
        return Breakdown(parts, sizes, noun, start, float(baseline), offset, float(total), quantity, outcome)

    def _new_grids(self, taken: Sequence[str] = ()) -> Grids:
        grids = Grids([self.names[feature] for feature in self.features], taken)
        grids.coords["feature"] = np.array(self.names, dtype=object)
        grids.variables["feature_importance"] = ("feature", self.model.feature_importances)
        if self.target.has_link:
            grids.attrs = {"link": self.loss.link, "scale": self.target.on_link()}
            if self.loss.thresholds:
                grids.attrs["thresholds"] = list(self.loss.thresholds)
        return grids


def features_of(parts: Sequence[tuple[int, ...]]) -> list[int]:
    return sorted({int(feature) for part in parts for feature in part})
