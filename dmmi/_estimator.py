"""What the three estimators share: the course of a fit, prediction, reports and saving."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from dmmi._parameters import check_shared_parameters
from dmmi._records import record
from dmmi._types import Floats
from dmmi.data import Accepts, Schema, apply_to_rows, read_table
from dmmi.data.table import HeldOut, Table
from dmmi.runtime import open_runtime


@record("fitted")
class Fitted:
    """All that a fitted estimator knows."""

    schema: Schema
    model: Any
    """The estimator's own record, with `predict(X)` and `feature_importances`."""


class Regressor(RegressorMixin, BaseEstimator, ABC):
    """Base of dmmi's estimators."""

    cv: Any
    scheduler: str
    n_jobs: int | None
    cache: Any
    verbose: Any
    random_state: Any

    _fitted: Fitted

    @abstractmethod
    def _check_parameters(self) -> None:
        """Refuse bad values of the estimator's own parameters, before any data is read."""

    @abstractmethod
    def _accepts(self) -> Accepts:
        """The kinds of column that the estimator takes with its present parameters."""

    @abstractmethod
    def _uses_folds(self) -> bool:
        """Whether the fit needs `cv`."""

    @abstractmethod
    def _fit_model(self, table: Table) -> tuple[Any, HeldOut | None]:
        """Run the numerics. Return the model's record, and held-out predictions if there are any."""

    @abstractmethod
    def _expose(self, model: Any) -> None:
        """Set the estimator's own public results from its model, after a fit or a load."""

    def _warn(self, model: Any) -> None:
        """Warn of what the model records, such as a solver that stopped short. Cached fits warn too."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
            In memory or chunked with Dask.
        y : array, Series, DataArray, or the name of a variable of X
        sample_weight : array, Series or DataArray, optional
            Nonnegative. A row of weight zero is left out.
        groups : array, optional
            Rows of one group stay together in cross-validation.
        """
        check_shared_parameters(self)
        self._check_parameters()
        with open_runtime(self.scheduler, self.n_jobs, self.verbose) as runtime:
            table, schema = read_table(
                X,
                y,
                sample_weight,
                groups,
                runtime=runtime,
                accepts=self._accepts(),
                cv=self.cv if self._uses_folds() else None,
                seed=self._seed(),
            )
            model, _held_out = self._fit_model(table)
        self._adopt(Fitted(schema, model))
        self._warn(model)
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        from sklearn.utils import check_random_state

        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _adopt(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self.n_features_in_ = len(fitted.schema.features)
        labels = self._labels
        vars(self).pop("feature_names_in_", None)
        if all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)
        self.feature_importances_: Floats = fitted.model.feature_importances
        self.selected_features_ = [labels[index] for index in np.flatnonzero(self.feature_importances_)]
        self._expose(fitted.model)

    @property
    def _labels(self) -> list[Any]:
        return [feature.label for feature in self._fitted.schema.features]

    @property
    def _model(self) -> Any:
        check_is_fitted(self)
        return self._fitted.model

    def _apply(self, function: Any, X: Any, columns: list[str] | None = None, dim: str | None = None) -> Any:
        """`function` of X's encoded rows, labelled and lazy as X is. `columns` names a 2-D result's."""
        return apply_to_rows(function, X, self._fitted.schema, columns=columns, dim=dim)

    def predict(self, X: Any) -> Any:
        """Predict one value a row: an array, lazy for Dask input, or a DataArray for xarray input."""
        return self._apply(self._model.predict, X)
