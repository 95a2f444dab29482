"""The view of a model that is an intercept plus terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data.names import term_names
from dmmi.data.table import Table
from dmmi.report._charts import Chart, Function, Shape
from dmmi.report._distributions import Distributions, Histograms, Pair, Sample
from dmmi.report._grids import Grids, class_coordinate, steps_for, units_attribute
from dmmi.report._names import counted, is_latitude, listing, number
from dmmi.report._score import score_note
from dmmi.report._view import View, features_of


class TermModel(Protocol):
    """Three or more classes give the intercept and the terms' values a last axis."""

    intercept: Any
    terms: Sequence[tuple[int, ...]]
    """Each term's features by position, strongest term first."""
    term_importances: Floats

    def term_values(self, term: int, values: Floats) -> Floats:
        """The term at `values`, of shape (rows, the term's features)."""

    def knots(self, feature: int) -> Floats:
        """Every knot that a term has on this number. Empty if the terms are not tables."""

    def predict_terms(self, X: Floats) -> Floats: ...


class TermView(View):
    model: TermModel

    part_noun = part_kind = "term"
    baseline_name = "intercept"
    own_kinds: ClassVar[tuple[str, ...]] = ("term", "cv")
    residual_kinds = ("overview", "term")
    summary_guide = "A prediction is the intercept plus the terms. Importance is a term's size."

    @staticmethod
    def describe_rows(table: Table, model: Any) -> Distributions:
        sample = Sample.of(table, features_of(model.terms))
        histograms = sample.feature_histograms(table.features, leading_pairs(model.terms))
        return Distributions(histograms, Histograms.join({}, {}))

    @cached_property
    def parts(self) -> Sequence[tuple[int, ...]]:
        return self.model.terms

    @cached_property
    def part_names(self) -> list[str]:
        return term_names(self.schema, self.parts)

    @property
    def formula(self) -> str:
        intercept = "intercept" if self.target.outputs else number(self.model.intercept)
        counts = {"term": len(self.major_parts), "minor term": len(self.minor_parts)}
        return " + ".join([intercept, *(counted(count, noun) for noun, count in counts.items() if count)])

    def summary(self) -> pd.DataFrame:
        index = pd.Index(self.part_names, name="term", dtype=object)
        labels = self.schema.labels
        features = pd.Series([tuple(labels[j] for j in term) for term in self.parts], index, dtype=object)
        return pd.DataFrame({"features": features, "importance": self.model.term_importances}, index)

    def notes(self) -> dict[str, str]:
        return score_note(self.model)

    def split(self, row: Floats) -> tuple[Any, Floats]:
        return self.model.intercept, self.model.predict_terms(row[np.newaxis])[0]

    def chart(self, kind: str, of: Any) -> Chart:
        if of is None:
            return self.part_chart(0) if self.parts else self.importances()
        if (found := self.find_part(of)) is None:
            raise ValueError(f"The model has no term {of!r}. Its terms: {listing(self.part_names)}.")
        return self.part_chart(*found)

    def part_chart(self, part: int, order: Sequence[int] | None = None) -> Shape:
        """A term as it is plotted, with its features in the given order."""
        order = order or self._plotting_order(part)
        shape = self._effect(part, order)
        if self.options.rows is not None and len(order) == 1:
            x = self.options.rows.X[:, order]
            (scale,) = shape.scales
            at = scale.into_period(x[:, 0])
            shape = replace(shape, residuals=self.predictions.partial_residuals(scale, at, shape.function(x)))
        return shape if self.options.output is None else shape.of_class(self.options.output)

    def _plotting_order(self, part: int) -> list[int]:
        """North is up, and a triple has a panel for each value of the feature that has fewest."""
        order = list(self.parts[part])
        if len(order) == 3:
            order.append(order.pop(min((2, 1, 0), key=lambda side: len(self.scale(order[side]).points(99)))))
        if len(order) > 1 and is_latitude(self.names[order[0]]):
            order[:2] = order[1::-1]
        return order

    def _effect(self, part: int, order: Sequence[int]) -> Shape:
        return self._shape(part, order)

    def _shape(self, part: int, order: Sequence[int]) -> Shape:
        """A term as it adds to the prediction."""
        scales = [self.scale(feature) for feature in order]
        return Shape(
            scales,
            self._reordered(partial(self.model.term_values, part), part, order),
            self.target.effect(self.options.multipliers, self.options.output),
            held=[scale.typical for scale in scales],
            occupied=self.distributions.features.cells(order[:2]),
            classes=self.target.outputs,
        )

    def _reordered(self, function: Function, part: int, order: Sequence[int]) -> Function:
        """A function of a term's own columns, made to take them in this order."""
        back = [list(order).index(feature) for feature in self.parts[part]]
        return lambda values: function(np.ascontiguousarray(values[:, back]))

    def grids(self) -> Grids:
        classes = class_coordinate(self.schema.classes) if self.target.outputs else {}
        grids = self._new_grids(taken=list(classes))
        units = units_attribute(self.target.units)
        grids.coords |= {"term": np.array(self.part_names, dtype=object), **classes}
        grids.variables["term_importance"] = ("term", self.model.term_importances)
        grids.variables["intercept"] = (list(classes), self.model.intercept, units)
        steps = steps_for(max(map(len, self.parts), default=1))
        for part, name in enumerate(self.part_names):
            attrs = {"long_name": f"effect of {name}", **units}
            grids.add("effect", self._shape(part, self.parts[part]), steps, attrs)
        return grids


def leading_pairs(terms: Sequence[tuple[int, ...]]) -> list[Pair]:
    return [(term[0], term[1]) for term in terms if len(term) > 1]
