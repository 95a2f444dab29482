"""The view of a model that is an intercept plus terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data.table import Table
from dmmi.report._charts import Chart, Shape
from dmmi.report._distributions import Distributions, Histograms, Sample
from dmmi.report._grids import Grids, steps_for, units_attribute
from dmmi.report._names import counted, listing, number, term_names
from dmmi.report._view import View, features_of


class TermModel(Protocol):
    intercept: float
    terms: Sequence[tuple[int, ...]]
    """Each term's features by position, strongest term first."""
    term_importances: Floats

    def term_values(self, term: int, values: Floats) -> Floats:
        """The term at `values`, of shape (rows, the term's features)."""

    def jagged_values(self, feature: int) -> Floats:
        """The corners of terms that go up and down too often for even steps to show. Mostly none."""

    def predict_terms(self, X: Floats) -> Floats: ...


class TermView(View):
    model: TermModel

    part_noun = part_kind = "term"
    baseline_name = "intercept"
    own_kinds = ("term",)

    @staticmethod
    def describe_rows(table: Table, model: TermModel) -> Distributions:
        pairs = [(term[0], term[1]) for term in model.terms if len(term) > 1]
        sample = Sample.of(table, features_of(model.terms))
        return Distributions(sample.feature_histograms(table.features, pairs), Histograms.join({}, {}))

    @cached_property
    def parts(self) -> Sequence[tuple[int, ...]]:
        return self.model.terms

    @cached_property
    def part_names(self) -> list[str]:
        return term_names(self.schema, self.parts)

    @property
    def constant(self) -> float:
        return self.model.intercept

    @property
    def formula(self) -> str:
        return f"{number(self.model.intercept)} + {counted(len(self.parts), 'term')}"

    def summary(self) -> pd.DataFrame:
        index, labels = pd.Index(self.part_names, name="term", dtype=object), self.schema.labels
        features = pd.Series([tuple(labels[j] for j in term) for term in self.parts], index, dtype=object)
        return pd.DataFrame({"features": features, "importance": self.model.term_importances}, index)

    def split(self, row: Floats) -> tuple[float, Floats]:
        return self.model.intercept, self.model.predict_terms(row[np.newaxis])[0]

    def _corners(self, feature: int) -> Floats:
        return self.model.jagged_values(feature)

    def part_chart(self, part: int, order: Sequence[int] | None = None) -> Shape:
        """A term, with its features in the given order."""
        order = list(order or self.parts[part])
        back = [order.index(feature) for feature in self.parts[part]]
        scales = [self.scale(feature) for feature in order]

        def function(values: Floats) -> Floats:
            return self.model.term_values(part, np.ascontiguousarray(values[:, back]))

        held, occupied = [scale.typical for scale in scales], self.distributions.features.cells(order[:2])
        return Shape(scales, function, f"effect on {self.target_title}", held, occupied, is_effect=True)

    def chart(self, kind: str, of: Any) -> Chart:
        if of is None:
            return self.part_chart(0) if self.parts else self.importances()
        return self.part_chart(*self.find_term(of))

    def find_term(self, name: Any) -> tuple[int, Sequence[int]]:
        if (found := self.find_part(name)) is None:
            raise ValueError(f"The model has no term {name!r}. Its terms: {listing(self.part_names)}.")
        return found

    def grids(self) -> Grids:
        grids, units = self._new_grids(), units_attribute(self.schema.target.units)
        grids.coords["term"] = np.array(self.part_names, dtype=object)
        grids.variables["term_importance"] = ("term", self.model.term_importances)
        grids.variables["intercept"] = ((), self.model.intercept, units)
        steps = steps_for(max(map(len, self.parts), default=1))
        for term, name in enumerate(self.part_names):
            grids.add("effect", self.part_chart(term), steps, {"long_name": f"effect of {name}", **units})
        return grids
