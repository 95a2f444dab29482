"""The estimators' methods that show a fitted model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from sklearn.base import BaseEstimator

from dmmi.data.table import Table
from dmmi.report._charts import Validation
from dmmi.report._distributions import Distributions
from dmmi.report._index_view import IndexView
from dmmi.report._summary import as_html, as_text
from dmmi.report._term_view import TermView
from dmmi.report._view import View

if TYPE_CHECKING:
    import xarray as xr


def _guessed_view(model: Any) -> type[View]:
    return TermView if hasattr(model, "terms") else IndexView


def describe_rows(table: Table, model: Any) -> Distributions:
    return _guessed_view(model).describe_rows(table, model)


class ReportMixin:
    """For a scikit-learn estimator whose `_fitted` has a `schema` and `distributions`."""

    _fitted: Any
    _view_type: ClassVar[type[View]]

    @property
    def _model(self) -> Any:
        """The fitted model. Raises `NotFittedError` before a fit."""
        raise NotImplementedError

    def _validation(self) -> Validation | None:
        """The held-out errors by which the fit chose its model, for `plot("cv")`."""
        return None

    def _describe_rows(self, table: Table, model: Any) -> Distributions:
        return getattr(self, "_view_type", _guessed_view(model)).describe_rows(table, model)

    def _view(self) -> View:
        model = self._model
        view_type = getattr(self, "_view_type", _guessed_view(model))
        return view_type(self._fitted.schema, model, self._fitted.distributions)

    def summary(self) -> pd.DataFrame:
        """The model as a table, strongest first.

        Returns
        -------
        DataFrame
            For an additive model, a row for each term, with its `features` and `importance`. For a
            monotone model, a row for each feature in use, with its `direction`, its `importance` and its
            loading on each index.
        """
        return self._view().summary()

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
        from dmmi.report._drawing.figure import plot

        return plot(self._view(), kind, of, ax, self._validation)

    def to_xarray(self) -> "xr.Dataset":
        """The model's functions and importances on labelled grids, with the inputs' units.

        Returns
        -------
        Dataset
            An additive model has `intercept`, `term_importance` and a variable for each term, such as
            `effect(age)` or `effect(age, sex)`. A monotone model has `loading`, `direction`, `link` and a
            variable for each feature in use, such as `calibration(age)`. Both have `feature_importance`.
        """
        return self._view().grids().to_dataset()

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
