"""The face of a regressor: predictions, intervals and scores of a numeric y."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dmmi._parameters import check_coverage, is_number, refuse
from dmmi._types import Floats
from dmmi.data import Schema, warn_of_mistakes
from dmmi.data.table import HeldOut, Table
from dmmi.estimator._base import Estimator, OffsetEstimator, link_values
from dmmi.estimator._scores import r_squared, share_explained
from dmmi.exceptions import IntervalWarning, warn
from dmmi.intervals import Intervals, fit_intervals
from dmmi.losses import Loss, SquaredError, named_loss

_TRAINING_RESIDUALS = 2000


class Regressor(RegressorMixin, Estimator):
    """An estimator of a numeric y."""

    def _loss_for(self, table: Table) -> Loss:
        return SquaredError()

    def _interval_loss(self, model: Any) -> Loss | None:
        """The loss whose support and skew the intervals follow. None gives symmetric ones."""
        return None

    def _check_table(self, table: Table, schema: Schema) -> None:
        loss = self._loss_for(table)
        loss.check_support(table.target.low, table.target.high)
        warn_of_mistakes(table, schema, is_robust=loss.is_robust or loss.highest < np.inf)

    def _fit_intervals(self, table: Table, model: Any, held_out: HeldOut | None) -> Intervals:
        if held_out is not None and len(held_out.prediction):
            rows, prediction = held_out.rows, held_out.prediction
        else:
            rows, prediction = table.sample(_TRAINING_RESIDUALS), None
        fitted = _mean(model, rows.X, rows.offset)
        loss = self._interval_loss(model)
        return fit_intervals(rows, fitted, prediction, table.features, loss, table.weights_are_counts)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model. If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
            In memory or chunked with Dask.
        y : array, Series, DataArray or str
            A string names a column or variable of X, which is then not a feature.
        sample_weight : as y, optional
            Nonnegative. A row of weight zero is left out.
        groups : as y, optional
            Rows of one group stay together in cross-validation.
        """
        return self._fit(X, y, sample_weight, None, groups)

    def predict(self, X: Any) -> Any:
        """Predict one value a row: an array, lazy for Dask input, or a DataArray for xarray input."""
        return self._predict(X, None)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Predict a range for each row's y, wider where the residuals were larger.

        The range is conformal, from the held-out residuals of the fit's cross-validation. A fit without
        any has only its training residuals: its ranges tend to be too narrow, and this method warns.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
        coverage : float, default=0.9
            The share of new rows, drawn as the training rows were, whose y should lie in their range.

        Returns
        -------
        lower, upper
            Each labelled and lazy as the result of `predict` is.
        """
        return self._predict_interval(X, coverage, None)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Predict quantiles of each row's y, from the distribution behind `predict_interval`.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
        quantiles : list of floats
            Each between 0 and 1.

        Returns
        -------
        array or DataArray
            As from `predict`, with a last axis `quantile`. A row's quantiles never cross.
        """
        return self._predict_quantiles(X, quantiles, None)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on any input that `fit` takes. Lazy input is summed by chunk, and masked cells are left out."""
        return r_squared(self._scored_rows(X, y, sample_weight, None), partial(_mean, self._model))

    def _predict(self, X: Any, offset: Any) -> Any:
        return self._apply_with_offset(partial(_mean, self._model), X, offset)

    def _predict_interval(self, X: Any, coverage: float, offset: Any) -> tuple[Any, Any]:
        model = self._model
        check_coverage(coverage)
        bounds = partial(_bounds, model, self._intervals().at(float(coverage)))
        return self._apply_bounds(bounds, X, offset)

    def _predict_quantiles(self, X: Any, quantiles: Any, offset: Any) -> Any:
        model = self._model
        shares = np.atleast_1d(np.asarray(quantiles, dtype=object)).tolist()
        if not (shares and all(is_number(share) and 0 < share < 1 for share in shares)):
            raise refuse("quantiles", quantiles, "a list of numbers between 0 and 1, such as [0.1, 0.5, 0.9]")
        if getattr(model, "edits", ()):
            raise ValueError("An edited model has no quantiles, since its residuals are not the fit's.")
        shares = [float(share) for share in shares]
        function = partial(_bounds, model, self._intervals().quantiles(shares))
        return self._apply_with_offset(function, X, offset, shares, "quantile")

    def _intervals(self) -> Intervals:
        intervals = self._fitted.intervals
        assert intervals is not None
        if not intervals.held_out:
            warn(
                "This fit held out no rows, so its intervals come from training residuals and may be too "
                "narrow. Let the estimator cross-validate, as it does with its default parameters.",
                IntervalWarning,
            )
        return intervals


class LinkRegressor(OffsetEstimator, Regressor):
    """A regressor with a choice of loss, whose methods take an offset."""

    loss: str = "squared_error"
    quantile: float = 0.5
    power: float = 1.5

    _takes_trials: ClassVar[bool] = False

    def _requested_loss(self) -> Loss:
        loss = named_loss(self.loss, self.quantile, self.power)
        if loss.weights_are_trials and not self._takes_trials:
            raise ValueError(
                f'{self._own_class().__name__} does not take loss="{loss.name}". Use AdditiveRegressor, '
                "which takes directions as `monotone`."
            )
        return loss

    def _reading_options(self) -> dict[str, Any]:
        # A row of many trials is one observation, and not so many equal rows.
        is_one_row = self._requested_loss().weights_are_trials
        return super()._reading_options() | ({"weight_type": "relative"} if is_one_row else {})

    def _check_shared_parameters(self) -> None:
        super()._check_shared_parameters()
        self._requested_loss()

    def _loss_for(self, table: Table) -> Loss:
        return self._requested_loss()

    def _interval_loss(self, model: Any) -> Loss | None:
        return model.loss.unlinked

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(ValueError):  # scikit-learn asks for the tags before `fit` can refuse a bad loss
            tags.target_tags.positive_only = self._requested_loss().lowest == 0
        return tags

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Predict one value a row: an array, lazy for Dask input, or a DataArray for xarray input.

        `offset` is one value a row, a single number or a column's name. It is needed only if `fit` was
        given an offset as values.
        """
        return self._predict(X, offset)

    def predict_link(self, X: Any, *, offset: Any = None) -> Any:
        """As `predict`, on the link's scale: the intercept, the terms and the offset, added up."""
        has_units = self._loss.link == "identity"
        return self._apply_with_offset(partial(link_values, self._model), X, offset, has_units=has_units)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> tuple[Any, Any]:
        """Predict a range for each row's y, from held-out residuals, within the support of the loss.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
        coverage : float, default=0.9
            The share of new rows, drawn as the training rows were, whose y should lie in their range.
        offset : optional
            As for `predict`.

        Returns
        -------
        lower, upper
            Each labelled and lazy as the result of `predict` is.
        """
        return self._predict_interval(X, coverage, offset)

    def predict_quantiles(self, X: Any, quantiles: Any, *, offset: Any = None) -> Any:
        """Predict quantiles of each row's y, from the distribution behind `predict_interval`.

        `quantiles` is a list of numbers between 0 and 1. The result is as from `predict`, with a last axis
        `quantile`. A row's quantiles never cross, and lie within the support of the loss.
        """
        return self._predict_quantiles(X, quantiles, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² for squared error and Huber's loss, and else the share of deviance or pinball loss explained.

        The share is against the best constant for these rows, as in scikit-learn's `d2_tweedie_score` and
        `d2_pinball_score`. It takes any input that `fit` takes, and sums lazy input by chunk.
        """
        rows = self._scored_rows(X, y, sample_weight, offset)
        loss = self._loss
        if loss.unlinked.link == "identity" and loss.predicts_mean:
            return r_squared(rows, partial(_mean, self._model))
        return share_explained(rows, partial(link_values, self._model), loss)


def _mean(model: Any, X: Floats, offset: Floats | None) -> Floats:
    return model.predict(X) if offset is None else model.loss.mean(link_values(model, X, offset))


def _bounds(model: Any, around: Callable[..., Floats], X: Floats, offset: Floats | None) -> Floats:
    return around(X, _mean(model, X, offset), offset)
