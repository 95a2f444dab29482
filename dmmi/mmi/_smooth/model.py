"""The fitted model, in the user's units."""

from functools import cached_property

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.isotonic._interpolation import Interpolant
from dmmi.losses import Loss, Spline
from dmmi.mmi._indices import project
from dmmi.report import FoldScore
from dmmi.terms import Term, TermSum

_FARTHEST = 1e100  # keeps an extrapolation finite, so that no index is infinity less infinity


@record("mmi.formula")
class Formula:
    """`link(calibrated(X) @ loadings.T)`."""

    calibrations: tuple[Term, ...]
    """One a feature in use. In a fitted model each has mean 0 and variance 1 over the training rows."""
    loadings: Floats
    """(indices, used features), nonnegative. In a fitted model each index's have norm 1."""
    link: Spline | Interpolant

    @property
    def features(self) -> list[int]:
        return [term.axes[0].feature for term in self.calibrations]

    @cached_property
    def _terms(self) -> TermSum:
        return TermSum(0.0, self.calibrations)

    def calibrated(self, X: Floats) -> Floats:
        """(rows, used features)."""
        with np.errstate(over="ignore"):
            calibrated = self._terms.each(X)
        return np.clip(calibrated, -_FARTHEST, _FARTHEST, out=calibrated)

    def indices(self, X: Floats) -> Floats:
        return project(self.calibrated(X), self.loadings.T)

    def predict(self, X: Floats) -> Floats:
        return self.link(self.indices(X))


@record("mmi.model")
class SmoothModel:
    """A formula and what is reported about it. Arrays by feature cover the unused ones too."""

    formula: Formula
    """Gives values on the link's scale, without any offset."""
    loss: Loss
    directions: Ints
    feature_importances: Floats
    index_range: Floats
    """(indices, 2): the least and the greatest over the training rows."""
    cv_results: dict[str, np.ndarray]
    n_iter: int
    converged: bool
    reached_feature_limit: bool
    """Whether the default limit, which the user did not choose, stopped the model from growing."""
    score: FoldScore | None = None

    terms = sums = ()

    @property
    def coef(self) -> Floats:
        coef = np.zeros((len(self.formula.loadings), len(self.directions)))
        coef[:, self.formula.features] = self.formula.loadings
        return coef

    @property
    def extends(self) -> list[int]:
        """The features that go on straight past their training range."""
        return [term.axes[0].feature for term in self.formula.calibrations if term.edge_slopes]

    def _calibration(self, feature: int) -> Term | None:
        return next((term for term in self.formula.calibrations if term.features == (feature,)), None)

    def knots(self, feature: int) -> Floats:
        term = self._calibration(feature)
        return np.empty(0) if term is None or term.axes[0].discrete else term.axes[0].knots

    def calibrated(self, feature: int, values: Floats) -> Floats:
        """One feature's values as they enter the indices: zero if it is unused."""
        if (term := self._calibration(feature)) is None:
            return np.zeros(np.shape(values))
        return term.at(np.reshape(values, (-1, 1))).reshape(np.shape(values))

    def indices(self, X: Floats) -> Floats:
        return self.formula.indices(X)

    def link(self, indices: Floats) -> Floats:
        """The value on the link's scale at each row of `indices`, of shape (rows, indices). NaN gives NaN."""
        points = np.asarray(indices, dtype=np.float64)
        k = len(self.formula.loadings)
        points = points[:, None] if points.ndim == 1 and k == 1 else points
        if points.ndim != 2 or points.shape[1] != k:
            raise ValueError(f"The link takes an array of shape (rows, {k}); got {points.shape}.")
        return np.where(np.isnan(points).any(axis=1), np.nan, self.formula.link(np.nan_to_num(points)))

    def predict_link(self, X: Floats) -> Floats:
        return self.formula.predict(X)

    def predict(self, X: Floats) -> Floats:
        return self.loss.mean(self.formula.predict(X))
