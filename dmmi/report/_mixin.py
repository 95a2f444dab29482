"""The estimators' methods that show a fitted model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import BaseEstimator

from dmmi.report._dataset import to_dataset
from dmmi.report._summary import as_html, as_text, summarise
from dmmi.report._view import View

if TYPE_CHECKING:
    import xarray as xr


class ReportMixin:
    """For a scikit-learn estimator whose `_fitted` has a `schema` and `distributions`."""

    _fitted: Any

    @property
    def _model(self) -> Any:
        """The fitted model. Raises `NotFittedError` before a fit."""
        raise NotImplementedError

    def _view(self) -> View:
        model = self._model
        return View(self._fitted.schema, model, self._fitted.distributions)

    def summary(self) -> pd.DataFrame:
        """The model as a table, strongest first.

        Returns
        -------
        DataFrame
            For an additive model, a row for each term, with its `features` and `importance`. For a
            monotone model, a row for each feature in use, with its `direction`, its `importance` and its
            loading on each index.
        """
        return summarise(self._view())

    def plot(self, kind: str = "overview", of: Any = None, *, ax: Any = None) -> Any:
        """Draw the model in the data's own units.

        Parameters
        ----------
        kind : str
            For any model, "overview", "importances", "row" (one prediction in parts) or "cv". For an
            additive model also "term"; for a monotone one "loadings", "calibration" or "link".
        of : optional
            For "term", a feature, a tuple of features or a name from `summary()`. For "calibration", a
            feature. Both default to the strongest. For "link", the two indices to vary, such as (0, 2).
            For "row", one row of X.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure. The overview takes any number of axes, and draws
            as many panels.

        Returns
        -------
        Axes
            For the overview, a flat array of them, unless `ax` is a single one.
        """
        from dmmi.report._figure import plot

        return plot(self._view(), kind, of, ax, self)

    def to_xarray(self) -> "xr.Dataset":
        """The model's functions and importances on labelled grids, with the inputs' units.

        Returns
        -------
        Dataset
            An additive model has `intercept`, `term_importance` and a variable for each term, such as
            `effect(age)` or `effect(age, sex)`. A monotone model has `loading`, `direction`, `link` and a
            variable for each feature in use, such as `calibration(age)`. Both have `feature_importance`.
        """
        return to_dataset(self._view())

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        call = BaseEstimator.__repr__(self, N_CHAR_MAX)
        return as_text(self._view(), call) if hasattr(self, "_fitted") else call

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # scikit-learn's property raises AttributeError where the user has asked for text only.
        diagram = super()._repr_html_  # type: ignore[misc]
        return self._as_html if hasattr(self, "_fitted") else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):
            bundle["text/html"] = self._repr_html_()
        return bundle

    def _as_html(self) -> str:
        return as_html(self._view(), BaseEstimator.__repr__(self))
