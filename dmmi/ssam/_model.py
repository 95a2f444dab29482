"""A fitted additive model, in either basis."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.ssam._fit_report import FitReport


class Shapes(Protocol):
    """The terms as functions, strongest first."""

    @property
    def terms(self) -> Sequence[tuple[int, ...]]: ...

    def term_values(self, term: int, values: Floats) -> Floats:
        """One term, given its own features' columns."""

    def jagged_values(self, feature: int) -> Floats: ...

    def each(self, X: Floats) -> Floats:
        """(rows, terms)."""

    def total(self, X: Floats) -> Floats: ...


@record("ssam.model")
class SSAMModel:
    shapes: Shapes
    intercept: float
    term_importances: Floats
    feature_importances: Floats
    support: Ints
    report: FitReport
    bounds: tuple[float, float] | None = None
    """The range onto which predictions are projected."""

    @property
    def terms(self) -> Sequence[tuple[int, ...]]:
        return self.shapes.terms

    def term_values(self, term: int, values: Floats) -> Floats:
        return self.shapes.term_values(term, values)

    def jagged_values(self, feature: int) -> Floats:
        return self.shapes.jagged_values(feature)

    def predict_terms(self, X: Floats) -> Floats:
        return self.shapes.each(X)

    def predict(self, X: Floats) -> Floats:
        prediction = self.shapes.total(X) + self.intercept
        return prediction if self.bounds is None else np.clip(prediction, *self.bounds)


def share_among_features(
    terms: Sequence[tuple[int, ...]], importances: Floats, varies: Sequence[bool]
) -> Floats:
    """Each term's importance split evenly among its features that vary, scaled to sum to 1."""
    shares = np.zeros(len(varies))
    for term, importance in zip(terms, importances, strict=True):
        members = [feature for feature in term if varies[feature]]
        shares[members] += importance / importances.max() / max(len(members), 1)
    return shares / (shares.sum() or 1.0)
