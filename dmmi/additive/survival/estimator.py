"""`AdditiveSurvival`."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dmmi._parameters import check_coverage, check_flag, check_integer, is_integer, refuse
from dmmi._types import Floats, Ints
from dmmi.additive._estimators import _Additive, _with_shared_parameters
from dmmi.additive._parameters import settings_of
from dmmi.additive._questions import _as_dataset, _check_question
from dmmi.additive._settings import Settings
from dmmi.additive.answers.contrasts import STATISTICS
from dmmi.additive.survival.answers import AtTimes, TimedContrast, survival_band, survival_draws
from dmmi.additive.survival.cells import Stays, Survey, exposures
from dmmi.additive.survival.concordance import concordance
from dmmi.additive.survival.fit import ProportionalSettings, fit_survival
from dmmi.additive.survival.model import SurvivalModel
from dmmi.data import (
    Encoder,
    Moments,
    Scenarios,
    Schema,
    ScoredRows,
    encode_values,
    on_rows,
    sum_over_rows,
    warn_of_mistakes,
)
from dmmi.data._censored import Censored
from dmmi.data.names import distinct, feature_names, term_names
from dmmi.data.table import Chunk, Feature, Table
from dmmi.estimator._directions import warn_of_opposed_directions
from dmmi.estimator._fitted import Fitted
from dmmi.estimator._withhold import withhold_unused
from dmmi.exceptions import ExtrapolationWarning, UndefinedMetricWarning, warn
from dmmi.export._curves import Curves
from dmmi.export._curves_mixin import CurvesMixin
from dmmi.export._plan import Plan
from dmmi.losses import Loss
from dmmi.losses._hazard import Hazard
from dmmi.report._survival import SurvivalPlotMixin, SurvivalView

if TYPE_CHECKING:
    import xarray as xr

_SCORED_ROWS = 1_000_000


@_with_shared_parameters
class AdditiveSurvival(SurvivalPlotMixin, CurvesMixin, _Additive):  # type: ignore[misc]
    """A sum of a few smooth terms, for the hazard of an event whose time may be censored.

    `log hazard = intercept + f(time) + Σ f(a) + Σ f(a, b) + Σ f(a, time)`. Parameters and results name time
    as the feature "time", or "time_" if X has a column of that name. Its own term, the baseline, is kept
    unless `exclude` names it, and does not count towards `max_terms`. Directions are those of the hazard.

    Parameters
    ----------
    proportional : bool
        Whether every effect is the same at all times. Otherwise the evidence decides for each.
    {shared}
    """

    _class_axis = None
    _view_type = SurvivalView
    _time: Feature
    """During a fit: the kind and units of y's times."""

    def __init__(
        self,
        proportional: bool = False,
        *,
        order: int = 2,
        max_terms: int | None = None,
        terms: Sequence[Any] | None = None,
        exclude: Sequence[Any] | None = None,
        keep: Sequence[Any] | None = None,
        shapes: Mapping[Any, Any] | None = None,
        monotone: Mapping[Any, int] | None = None,
        special_values: Mapping[Any, Sequence[Any]] | None = None,
        fixed: Mapping[Any, Mapping[Any, float]] | None = None,
        extrapolate: bool = False,
        cv: Any = None,
        weight_type: str = "relative",
        coords: Sequence[str] | None = None,
        scheduler: str = "auto",
        n_jobs: int | None = -1,
        cache: Any = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.proportional = proportional
        self.order = order
        self.max_terms = max_terms
        self.terms = terms
        self.exclude = exclude
        self.keep = keep
        self.shapes = shapes
        self.monotone = monotone
        self.special_values = special_values
        self.fixed = fixed
        self.extrapolate = extrapolate
        self.cv = cv
        self.weight_type = weight_type
        self.coords = coords
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.cache = cache
        self.verbose = verbose
        self.random_state = random_state

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, entry: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model. If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
            In memory or chunked with Dask.
        y : tuple (time, event), a table of those two columns, or scikit-survival's structured array
            Each of the tuple is values, or the name of a column of X, which is then not a feature. A time is
            a number or a timedelta. An event is 1 or True, and 0 or False marks a censored time.
        sample_weight : values or a column's name, optional
            Nonnegative. A row of weight zero is left out.
        entry : values or a column's name, optional
            The time from which each row is at risk, if not 0. For features that change, give a row for each
            spell, censored unless the event ends it.
        groups : values, a column's name, or several of those, optional
            Marks subjects who share a frailty, such as those of one hospital.
        """
        censored = Censored.open(X, y, entry)
        censored.warn_of_leaks()
        with self._restored_on_failure():
            self._time = censored.time
            self._fit(censored.X, censored.y, sample_weight, censored.entry, groups)
            del self._time
        return self

    # The course of a fit. Its table has a row for each subject, as `Censored` makes them.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("proportional", self.proportional)

    def _cache_key(self) -> Any:
        return [*super()._cache_key(), self._time]

    def _loss_for(self, table: Table) -> Loss:
        return Hazard()

    def _check_table(self, table: Table, schema: Schema) -> None:
        warn_of_mistakes(table, schema, is_robust=True)

    def _given_directions(self, table: Table) -> Ints:
        """None for the subjects, since `_learn` checks them on the rows of the fit."""
        return np.zeros(len(table.features), np.int64)

    def _learn(self, table: Table, schema: Schema) -> Fitted:
        survey = Survey.of(table)
        exits = table.rows.reduce(_exit_moments, Moments.merge)
        (label,) = distinct(["time"], feature_names(schema))
        moments = {"mean": float(exits.mean[0]), "sd": float(exits.sd[0])}
        time = replace(self._time, label=label, low=survey.start, high=survey.end, **moments)  # type: ignore[arg-type]
        features = _with_time(schema, time).features
        at_exit = replace(table, rows=table.rows.lazily(_at_exit), features=features)
        settings = self._settings(at_exit)
        model, stretches = fit_survival(table, features, survey, settings)
        warn_of_opposed_directions(stretches, model, settings.monotone, not is_integer(self.cv))
        return withhold_unused(Fitted(schema, model, None, self._describe_rows(at_exit, model), table.n_rows))

    def _settings(self, table: Table) -> Settings:
        settings = settings_of(self, table, Hazard())
        time = len(table.features) - 1
        if settings.shapes[time] in ("cyclic", "levels") or (time,) in [t.features for t in settings.fixed]:
            raise ValueError(
                f"{table.labels[time]!r} is the time of follow-up, which cannot be cyclic, levels or fixed. "
                'Its shape may be "smooth", "linear" or dmmi.Bins(cuts).'
            )
        if not self.proportional:
            return settings
        asked = (*settings.keep, *settings.surfaces, *(settings.terms or ()))
        if changing := [term for term in asked if time in term[1:]]:
            name = " × ".join(repr(table.labels[feature]) for feature in changing[0])
            raise ValueError(f"proportional=True rules out the term {name}. Drop either.")
        return ProportionalSettings(**{one.name: getattr(settings, one.name) for one in fields(settings)})

    def _adopt(self, fitted: Fitted, parameters: dict[str, Any]) -> None:
        """The table's y and offset were only the means by which the times came in."""
        schema = replace(fitted.schema, target=fitted.model.follow_up.time, offset=None)
        super()._adopt(replace(fitted, schema=schema), parameters)

    def _expose_shared(self, schema: Schema, model: Any) -> None:
        shares = model.feature_importances[:-1]
        super()._expose_shared(schema, replace(model, feature_importances=shares / (shares.sum() or 1.0)))

    @property
    def _labels(self) -> list[Any]:
        return [*self._fitted.schema.labels, self._fitted.schema.target.label]

    @property
    def _timed_schema(self) -> Schema:
        check_is_fitted(self)
        return _with_time(self._fitted.schema, self._fitted.schema.target)

    def _view(self) -> SurvivalView:
        model = self._model
        fitted = self._fitted
        return SurvivalView(self._timed_schema, model, model.loss, fitted.distributions, fitted.n_rows)

    def _plan(self) -> Plan:
        return Plan.of(self._recipe(), self._timed_schema)

    def _curves(self, times: Any) -> Curves:
        model: SurvivalModel = self._model
        encoded = self._times(times, "times")[0]
        passed = exposures(model.follow_up.edges, encoded)
        return Curves(
            self._fitted.schema, model.steady, model.by_cell, encoded, passed, *model.follow_up.frailties
        )

    # The model on new rows.

    def _times(self, times: Any, parameter: str) -> tuple[Floats, list[Any]]:
        """Encoded, and as labels."""
        schema = self._timed_schema
        time = schema.features[-1]
        expected = f"one or more {time.kind}s, finite and not negative"
        if times is None or not np.size(times):
            raise refuse(parameter, times, expected)
        encoded = encode_values(schema, len(schema.features) - 1, times)
        if not np.all(np.isfinite(encoded) & (encoded >= 0)):
            raise refuse(parameter, times, expected)
        if encoded.max() > time.high:
            warn(
                f"{parameter} reaches {time.text(encoded.max())}, and follow-up ended at "
                f"{time.text(time.high)}. Past that, each subject's hazard is taken to stay as it last was.",
                ExtrapolationWarning,
            )
        return encoded, list(pd.Index(time.decode(encoded)))

    def _at_times(self, function: Callable[..., Floats], X: Any, labels: list[Any], **axes: Any) -> Any:
        return self._map(function, X, None, axes | {"time": labels}, has_units=False, as_frame=False)

    def predict(self, X: Any) -> Any:
        """A risk for each row, which is higher for an earlier event. It is labelled and lazy as X is.

        Under proportional hazards it is the log of the hazard over the baseline's. Otherwise that ratio is
        of the cumulative hazards, averaged over the times of the training events.
        """
        return self._apply(self._model.risk, X)

    def predict_survival(self, X: Any, times: Any) -> Any:
        """The chance that each row has had no event by each time.

        Parameters
        ----------
        X : array, DataFrame, Dataset or DataArray
        times : list of numbers, or of timedeltas if y held those
            Past the last follow-up the hazard stays as it was, with a warning.

        Returns
        -------
        array or DataArray
            (rows, times), labelled and lazy as X is. It is 1 up to the first entry in training, and never
            rises. With `groups` it is the average over new groups.
        """
        encoded, labels = self._times(times, "times")
        return self._at_times(partial(_survival, self._model, encoded), X, labels)

    def predict_band(self, X: Any, times: Any, coverage: float = 0.95) -> tuple[Any, Any]:  # type: ignore[override]
        """The lower and the upper end of a credible band for `predict_survival`, at each point."""
        check_coverage(coverage)
        encoded, labels = self._times(times, "times")
        band = partial(survival_band, self._model, encoded, float(coverage))
        both = self._at_times(band, X, labels, bound=("lower", "upper"))
        if not hasattr(both, "dims"):
            return both[:, 0], both[:, 1]
        lower, upper = (both.sel({both.dims[-2]: end}, drop=True).rename(end) for end in ("lower", "upper"))
        return lower, upper

    def predict_draws(self, X: Any, times: Any, n_draws: int = 1000, random_state: Any = 0) -> Any:  # type: ignore[override]
        """Draws of `predict_survival` from the posterior, as (rows, draws, times).

        One seed gives the same functions for any X and any times.
        """
        check_integer("n_draws", n_draws)
        encoded, labels = self._times(times, "times")
        seed = (
            random_state if is_integer(random_state) else check_random_state(random_state).randint(2**31 - 1)
        )
        draws = partial(survival_draws, self._model, encoded, int(n_draws), int(seed))
        return self._at_times(draws, X, labels, draw=range(n_draws))

    def predict_terms(self, X: Any, time: Any) -> Any:  # type: ignore[override]
        """Each term's part of the log hazard at one time, labelled and lazy as X is.

        There is a column for each of `terms_`. With `intercept_`, they add up to the log hazard.
        """
        if np.ndim(time):
            raise refuse("time", time, "one time")
        model = self._model
        (at,) = AtTimes(model, True, self._times(time, "time")[0]).nodes
        names = term_names(self._timed_schema, model.terms)
        return self._apply(partial(_terms_at, model, at), X, names, "term")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, entry: Any = None) -> float:
        """Harrell's C of `predict`, on any input that `fit` takes: 1 is a perfect order, and 0.5 chance.

        Of more than a million rows, it takes about that many.
        """
        rows = self._subjects(X, y, sample_weight, entry)
        share = _SCORED_ROWS / len(rows.inputs.X)
        subjects = Chunk.join(*rows.map(partial(_with_risk, self._model, share)))
        found = concordance(Stays.of(subjects), subjects.X[:, 0], subjects.weight)
        if np.isnan(found):
            warn("Harrell's C is not defined, since no subject outlasts an event.", UndefinedMetricWarning)
        return found

    def _subjects(self, X: Any, y: Any, sample_weight: Any, entry: Any) -> ScoredRows:
        check_is_fitted(self)
        return Censored.open(X, y, entry).scored(sample_weight, self._fitted.schema, self._ranges)

    def contrast(  # type: ignore[override]
        self,
        X: Any,
        at: Any = None,
        reference: Any = None,
        *,
        time: Any = None,
        by: Any = None,
        average: bool = True,
        scale: str = "response",
        sample_weight: Any = None,
        coverage: float = 0.95,
    ) -> "xr.Dataset":
        """The mean survival over X's rows with some columns overwritten, less that for a reference.

        Parameters
        ----------
        X, at, reference, by, average, sample_weight, coverage
            As for `AdditiveRegressor.contrast`.
        time : a time, or a list of times
            A list becomes a dimension. A log hazard ratio that is the same at all times needs none.
        scale : {"response", "link", "ratio"}
            "link" is the log hazard, so that a difference is a log hazard ratio. "ratio" divides the two
            mean survivals.

        Returns
        -------
        Dataset
            `value`, `se`, `lower` and `upper`.
        """
        model = self._model
        schema = self._fitted.schema
        _check_question(reference, by, average, scale, sample_weight, coverage)
        scenarios = Scenarios.of(schema, at, reference)
        self._check_estimated(scenarios.compared)
        changing = {feature for term in model.terms if model.time in term for feature in term}
        is_steady = scale == "link" and reference is not None and changing.isdisjoint(scenarios.compared)
        if time is None and not is_steady:
            raise ValueError("This contrast changes over time. Give time=, one time or a list of them.")
        times, labels = (np.zeros(1), [0.0]) if time is None else self._times(time, "time")
        encoder = Encoder(schema, self._ranges)
        cases = scenarios.cases(encoder, [feature for term in model.terms for feature in term])
        is_survival = scale == "response" and reference is None
        quantity = AtTimes(model, scale == "link", times)
        contrast = TimedContrast(quantity, cases, scale == "ratio", is_survival, float(coverage))

        names = [feature_names(schema)[feature] for feature in scenarios.lists]
        *dims, statistic = distinct([*names, "statistic"], taken=[*STATISTICS, schema.target.label])
        axes: dict[str, Sequence[Any]] = {statistic: STATISTICS}
        axes |= dict(zip(dims, scenarios.lists.values(), strict=True)) | {schema.target.label: labels}
        shape = tuple(map(len, axes.values()))
        if average:
            totals = sum_over_rows(contrast.totals, X, encoder, by, sample_weight, None)
            values = totals.labelled(contrast.answer(totals.sums).reshape(-1, *shape), axes)
        else:
            values = on_rows(
                self._map(partial(contrast.of_rows, shape[1:]), X, None, axes, False, False), X, axes
            )
        result = _as_dataset(values, values.dims[-len(axes)], None)
        if not np.ndim(time):
            result = result.isel({values.dims[-1]: 0}, drop=time is None)
        return result.assign_attrs(scale=scale, coverage=float(coverage))

    def _check_estimated(self, features: Sequence[int]) -> None:
        timed = copy(self)  # `exclude` may name the time
        timed._fitted = replace(self._fitted, schema=self._timed_schema)
        _Additive._check_estimated(timed, features)

    # What the other estimators have, and means nothing for censored times.

    def slope(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not for censored times. `contrast` gives the effect of a step in a feature."""
        raise ValueError(
            'AdditiveSurvival has no slope. Ask for the effect of a step: contrast(X, {"age": lambda age: '
            'age + 1}, {}, time=..., scale="link").'
        )

    def validate(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not for censored times. `score` and `plot("survival")` check a model on new subjects."""
        raise ValueError(
            "validate compares predictions with outcomes that are all known, and censored times are not. "
            'Use score(X, y), and plot("survival", X=X, y=y).'
        )


def _with_time(schema: Schema, time: Feature) -> Schema:
    """The features of the terms. Beside time, which has a name, unnamed ones get those of the reports."""
    labels = schema.labels if schema.named else feature_names(schema)
    features = (replace(feature, label=label) for feature, label in zip(schema.features, labels, strict=True))
    return replace(schema, features=(*features, time), named=True)


def _exit_moments(chunk: Chunk) -> Moments:
    return Moments.of(np.abs(chunk.y)[:, None], chunk.weight)


def _at_exit(chunk: Chunk) -> Chunk:
    return replace(chunk, X=np.column_stack([chunk.X, np.abs(chunk.y)]))


def _survival(model: SurvivalModel, times: Floats, X: Floats, offset: None) -> Floats:
    return model.survival(times, X)


def _terms_at(model: SurvivalModel, time: float, X: Floats) -> Floats:
    return model.predict_terms(np.column_stack([X, np.full(len(X), time)]))


def _with_risk(model: SurvivalModel, share: float, chunk: Chunk) -> Chunk:
    """This share of the rows, with the risk in place of their features."""
    if share < 1:
        chunk = chunk.take(np.diff(np.floor(chunk.position * share), prepend=-1) > 0)
    return replace(chunk, X=model.risk(chunk.X)[:, None])
