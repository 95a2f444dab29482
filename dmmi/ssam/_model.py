"""A fitted lasso, in either basis."""

from dataclasses import replace
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.losses import SquaredError
from dmmi.report import FoldScore
from dmmi.ssam._fit_report import FitReport
from dmmi.ssam._shrunk.terms import KernelSum
from dmmi.terms import TermSum


@record("ssam.model")
class SSAMModel:
    function: TermSum | KernelSum
    """The intercept and the terms, strongest first: tables for the default basis, else kernels."""
    term_importances: Floats
    feature_importances: Floats
    support: Ints
    """Positions of the training rows that are centres, or nearest to them."""
    report: FitReport
    bounds: tuple[float, float] | None = None
    """The range to which predictions are clipped."""
    score: FoldScore | None = None

    loss = SquaredError()
    extends = ()

    @property
    def sums(self) -> tuple[TermSum, ...]:
        """The model as tables, for reports and exports. The paper's basis has none."""
        return (self.function,) if isinstance(self.function, TermSum) else ()

    @property
    def intercept(self) -> float:
        return self.function.intercept

    @property
    def terms(self) -> list[tuple[int, ...]]:
        return [term.features for term in self.function.terms]

    def using(self, kernel: Any) -> "SSAMModel":
        """With the estimator's `kernel`, which a stored model lacks if it is a function."""
        if isinstance(self.function, TermSum):
            return self
        return replace(self, function=replace(self.function, kernel=self.function.kernel.using(kernel)))

    def term_values(self, term: int, values: Floats) -> Floats:
        """One term, at rows that hold only its own features."""
        if isinstance(self.function, TermSum):
            return self.function.terms[term].at(values)
        return self.function.term_values(term, values)

    def knots(self, feature: int) -> Floats:
        """Every knot that any term has on this number."""
        axes = [axis for tables in self.sums for term in tables.terms for axis in term.axes]
        knots = [axis.knots for axis in axes if axis.feature == feature and not axis.discrete]
        return np.unique(np.concatenate([[], *knots]))

    def predict_terms(self, X: Floats) -> Floats:
        return self.function.each(X)

    def predict(self, X: Floats) -> Floats:
        prediction = self.function.total(X)
        return prediction if self.bounds is None else np.clip(prediction, *self.bounds)

    predict_link = predict
