"""What the three estimators share: the course of a fit, prediction, reports and saving."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dmmi._parameters import check_flag, check_shared_parameters, is_integer, is_number, refuse
from dmmi._types import Floats
from dmmi.data import Accepts, Schema, apply_to_rows, read_table, score_rows
from dmmi.data.table import HeldOut, Table
from dmmi.estimator._fitted import Fitted, NotSaved, Saved, as_data, probe_rows
from dmmi.intervals import calibrate
from dmmi.report import ReportMixin, describe_rows
from dmmi.runtime import open_runtime
from dmmi.store import Cache, Folder, Location, table_digest, write_model

# These say where and how a fit runs, or are in the table already, as its folds and seed.
_NOT_IN_CACHE_KEY = ("scheduler", "n_jobs", "verbose", "cache", "cv", "random_state")
_TRAINING_RESIDUALS = 2000
_BOUNDS = ("lower", "upper")


class Regressor(ReportMixin, RegressorMixin, BaseEstimator, ABC):
    """Base of dmmi's estimators."""

    cv: Any
    scheduler: str
    n_jobs: int | None
    cache: Any
    verbose: Any
    random_state: Any

    _fitted: Fitted
    _fit_parameters: dict[str, Any]
    _predictor: Any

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

    def _bind(self, model: Any) -> Any:
        """The model that predicts: the stored record, joined with any parameter that is a function."""
        return model

    def _warn(self, model: Any) -> None:
        """Warn of what the model records, such as a solver that stopped short. Cached fits warn too."""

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
        self._check_nothing_was_lost()
        check_shared_parameters(self)
        self._check_parameters()
        cache = None if self.cache is None else Folder(self.cache)
        seed = self._seed()
        with self._restored_on_failure():
            with open_runtime(self.scheduler, self.n_jobs, self.verbose) as runtime:
                cv = self.cv if self._uses_folds() else None
                table, schema = read_table(
                    X, y, sample_weight, groups, runtime=runtime, accepts=self._accepts(), cv=cv, seed=seed
                )
                if cache is not None:
                    table = replace(table, memo=Cache(cache, table_digest(table)))
                fitted = table.remember("fit", self._cache_key(), partial(self._learn, table, schema))
            # The key leaves out what the model does not depend on, such as time zones.
            self._adopt(replace(fitted, schema=schema), self._parameters_to_save(seed))
            self._warn(self._model)
        return self

    def _check_nothing_was_lost(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, NotSaved):
                raise ValueError(
                    f"{name} was a {value.kind}, which a saved model does not keep. "
                    f"Call set_params({name}=...) before fitting again."
                )

    @contextmanager
    def _restored_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _seed(self) -> int:
        if is_integer(self.random_state):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _cache_key(self) -> Any:
        key = [type(self).__module__, type(self).__qualname__]
        for name, value in self.get_params(deep=False).items():
            if name not in _NOT_IN_CACHE_KEY:
                # Two functions would share one NotSaved. The cache skips a key that holds the function.
                data = as_data(value)
                key += [name, value if isinstance(data, NotSaved) else data]
        return key

    def _learn(self, table: Table, schema: Schema) -> Fitted:
        model, held_out = self._fit_model(table)
        predictor = self._bind(model)
        if held_out is not None and len(held_out.prediction):
            rows, prediction = held_out.rows, held_out.prediction
        else:
            held_out, rows = None, table.sample(_TRAINING_RESIDUALS)
            prediction = predictor.predict(rows.X)
        has_levels = [feature.kind == "levels" for feature in table.features]
        calibration = calibrate(rows.X, rows.y, rows.weight, prediction, has_levels, held_out is not None)
        return Fitted(schema, model, calibration, describe_rows(table, predictor))

    @classmethod
    def _own_class(cls) -> type["Regressor"]:
        """For a user's subclass, the dmmi estimator that it extends."""
        return next(base for base in cls.__mro__ if base.__module__.startswith("dmmi."))

    def _parameters_to_save(self, seed: int) -> dict[str, Any]:
        # A cache's URL may hold credentials, and a shared model must not write to its author's cache.
        names = sorted(inspect.signature(self._own_class()).parameters.keys() - {"cache"})
        parameters = {name: getattr(self, name) for name in names}
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = seed
        if not is_integer(self.cv):  # even a list of splits, which is as long as the data
            parameters["cv"] = NotSaved(type(self.cv).__name__)
        return {name: as_data(value) for name, value in parameters.items()}

    def _adopt(self, fitted: Fitted, parameters: dict[str, Any]) -> None:
        """Become the estimator that this fit made."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._fitted, self._fit_parameters = fitted, parameters
        self._predictor = self._bind(fitted.model)
        labels = self._labels
        self.n_features_in_ = len(labels)
        if all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, dtype=object)
        self.feature_importances_: Floats = fitted.model.feature_importances.copy()
        self.selected_features_ = [labels[index] for index in np.flatnonzero(self.feature_importances_)]
        self._expose(self._predictor)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._accepts().missing
        return tags

    @property
    def _labels(self) -> list[Any]:
        return self._fitted.schema.labels

    @property
    def _model(self) -> Any:
        check_is_fitted(self)
        return self._predictor

    def _apply(self, function: Any, X: Any, columns: list[str] | None = None, dim: str | None = None) -> Any:
        """`function` of X's encoded rows, labelled and lazy as X is. `columns` names a 2-D result's."""
        return apply_to_rows(function, X, self._fitted.schema, columns=columns, dim=dim)

    def predict(self, X: Any) -> Any:
        """Predict one value a row: an array, lazy for Dask input, or a DataArray for xarray input."""
        return self._apply(self._model.predict, X)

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
        predict, calibration = self._model.predict, self._fitted.calibration
        if not (is_number(coverage) and 0 < coverage < 1):
            raise refuse("coverage", coverage, "a number between 0 and 1, such as 0.9")
        bounds = partial(calibration.bounds, predict, calibration.multiplier(float(coverage)))
        if not calibration.held_out:
            warnings.warn(
                "This fit held out no rows, so its intervals come from training residuals and may be too "
                "narrow. Let the estimator cross-validate, as it does with its default parameters.",
                stacklevel=2,
            )
        return _split_bounds(self._apply(bounds, X, list(_BOUNDS), "bound"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on any input that `fit` takes. Lazy input is summed by chunk, and masked cells are left out."""
        return score_rows(self._model.predict, X, y, sample_weight, self._fitted.schema)

    def save(
        self, path: Location, overwrite: bool = False, *, storage_options: dict[str, Any] | None = None
    ) -> None:
        """Write the fitted model as a Zarr group, for `dmmi.load`.

        A save that fails or is killed leaves an earlier model whole.

        Parameters
        ----------
        path : path or fsspec URL
            A new or an empty folder.
        overwrite : bool, default=False
            Replace a dmmi model that is there. Nothing else is ever erased.
        storage_options : dict, optional
            For the URL's file system, such as its credentials.

        Raises
        ------
        FileExistsError
            If `path` holds something else, or a model and `overwrite` is false.
        """
        model, parameters = self._model, self._fit_parameters
        check_flag("overwrite", overwrite)
        has_kernel = isinstance(parameters.get("kernel"), NotSaved)
        probe = model.predict(probe_rows(self._fitted.schema)) if has_kernel else None
        saved = Saved(self._own_class().__name__, parameters, self._fitted, probe)
        write_model(Folder(path, storage_options), saved, overwrite)


def _split_bounds(both: Any) -> tuple[Any, Any]:
    """Two columns of any labelled kind, each as `predict` would give it."""
    kind = type(both)
    if hasattr(kind, "isel"):
        lower, upper = (both.sel({both.dims[-1]: name}, drop=True).rename(name) for name in _BOUNDS)
        return lower, upper
    if hasattr(kind, "to_dask_array"):
        both = both.to_dask_array()
    elif hasattr(kind, "to_numpy"):
        both = np.array(both.to_numpy())
    return both[:, 0], both[:, 1]
