"""Correcting a fitted model by hand. Each edit gives a new model, in which nothing else has moved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel, Edit, TermNotes
from dmmi.additive.monotone.guarantee import is_monotone
from dmmi.data.names import term_names
from dmmi.estimator import Estimator
from dmmi.exceptions import IntervalWarning, warn
from dmmi.terms import Term, TermSum

_ROUNDING = 1e-12  # of a term's largest value
_STRAIGHT = 1e-6  # likewise; values may have passed through single precision


class EditingMixin(Estimator):
    """For an estimator of an `AdditiveModel`. It goes before the regressor's face among the bases."""

    effect: Callable[..., Any]

    def without(self, terms: Any) -> Self:
        """A new model without these terms. Nothing is fitted again, and the intercept stays as it is.

        Parameters
        ----------
        terms : a term, or a list of terms
            A term is a feature, a tuple of features, or a name from `summary()`. Removing a main effect
            leaves its feature's interactions.
        """
        model = self._model
        is_several = isinstance(terms, list | set | np.ndarray | pd.Index | pd.Series)
        removed = sorted({self._find_term(term, "without")[0] for term in (terms if is_several else [terms])})
        if not removed:
            return self._with_model(model)
        kept = [number for number in range(len(model.terms)) if number not in removed]
        return self._edited(model.take(kept), [Edit("removed", model.terms[number]) for number in removed])

    def with_effect(self, term: Any, values: Any) -> Self:
        """A new model in which one term has these values. Nothing else changes, not even the intercept.

        Parameters
        ----------
        term : feature, tuple of features, or a name from `summary()`
        values : DataArray or array
            On the link's scale and the term's own knots, as `effect(term)["value"]` is. A DataArray, Series
            or DataFrame is matched by its labels. A feature that had gaps in training may have one more
            entry, for a gap: the last in an array, or else one whose label is missing. A straight line must
            stay straight, and may be given by its two ends alone.
        """
        model = self._model
        number, order = self._find_term(term, "with_effect")
        has_gaps = [self._fitted.schema.features[feature].missing > 0 for feature in order]
        n_knots = {axis.feature: len(axis.knots) for axis in model.sums[0].terms[number].axes}
        table = _as_table(values, self.effect(term)["value"], [n_knots[j] for j in order], has_gaps)
        # From the user's order of features to the model's, with any classes first.
        sides = [order.index(feature) for feature in model.terms[number]]
        tables = table.reshape(*table.shape[: len(order)], -1).transpose(-1, *sides) / model.within_group
        return self._edited(_with_tables(model, number, tables), [Edit("replaced", model.terms[number])])

    def _find_term(self, term: Any, method: str) -> tuple[int, tuple[int, ...]]:
        """A term's number in the model, and its features in the order given."""
        schema, terms = self._fitted.schema, self._model.terms
        order = schema.find_term(term, f"{method}()")
        for number, features in enumerate(terms):
            if set(features) == set(order):
                return number, order
        raise ValueError(
            f"The model has no term {term!r} to edit. Its terms are {term_names(schema, terms)}."
        )

    def _edited(self, model: AdditiveModel, edits: Sequence[Edit]) -> Self:
        for feature in sorted({feature for edit in edits for feature in edit.features}):
            if not is_monotone(model.sums[0].terms, model.monotone, feature):
                way = "fall" if model.monotone[feature] > 0 else "rise"
                raise ValueError(
                    f"This edit would break monotone: the prediction or the main effect could {way} as "
                    f"{self._labels[feature]!r} rises. The main effect must keep its direction, and outweigh "
                    "the feature's interactions where they oppose it. Edit or remove those first, or fit "
                    "without the direction."
                )
        # The score was the fitted model's, and says nothing of this one.
        return self._with_model(replace(model.strongest_first(), score=None, edits=(*model.edits, *edits)))

    def _predict_interval(self, X: Any, coverage: float, offset: Any) -> tuple[Any, Any]:
        bounds = super()._predict_interval(X, coverage, offset)  # type: ignore[misc]
        if self._model.edits:
            warn(
                "The model was edited, but its intervals come from the residuals of the fit. They may cover "
                "less often than asked: check them on rows that the model has not seen.",
                IntervalWarning,
            )
        return bounds


def _as_table(values: Any, effect: Any, n_knots: Sequence[int], has_gaps: Sequence[bool]) -> Floats:
    """The user's values on the knots, in the order of the present `effect`, with any gaps' values last."""
    import xarray as xr

    if isinstance(values, xr.Dataset):
        raise TypeError(
            'values must be a DataArray or an array, such as effect(term)["value"]; got a Dataset.'
        )
    is_labelled = isinstance(values, xr.DataArray | pd.Series | pd.DataFrame)
    values = _by_dimension(xr.DataArray(values), effect) if is_labelled else values
    # Only a line has more points than knots, and it may be given by its ends.
    for dim, size, knots in zip(effect.dims, np.shape(values), n_knots, strict=False):
        if knots <= size <= knots + 1 and size < effect.sizes[dim]:
            effect = effect.isel({dim: [0, -1]})
    table = np.array(_by_label(values, effect) if is_labelled else values, dtype=np.float64)
    sides = zip_longest(table.shape, effect.shape, has_gaps, fillvalue=0)
    if not all(knots <= size <= knots + gap for size, knots, gap in sides):
        raise ValueError(
            f"values must have the shape {effect.shape} of effect(term), whose dimensions are {effect.dims}; "
            f"got {table.shape}. Only a feature that had gaps in training may have one more entry."
        )
    if not np.isfinite(table).all():
        raise ValueError("values must be finite, but hold NaN or infinity.")
    for side, knots in enumerate(n_knots):
        if effect.shape[side] > knots:
            table = _ends_of_line(table, side, effect.shape[side], effect.dims[side])
    return table


def _ends_of_line(table: Floats, side: int, n_points: int, name: str) -> Floats:
    bends = np.diff(table.take(range(n_points), side), 2, side)
    if np.abs(bends).max() > _STRAIGHT * np.abs(table).max():
        raise ValueError(
            f"The term is a straight line in {name!r}, and this edit would bend it. To cap the effect, clip "
            'that column of X, or fit without the shape "linear" and edit the curve. To change the slope, '
            "multiply the effect by a number, or give only the values at its two ends."
        )
    return np.delete(table, range(1, n_points - 1), side)


def _by_dimension(values: Any, effect: Any) -> Any:
    if values.ndim == effect.ndim == 1:
        values = values.rename({values.dims[0]: effect.dims[0]}) if values.dims != effect.dims else values
    if set(values.dims) != set(effect.dims):
        raise ValueError(f"values must have the dimensions {effect.dims} of effect(term); got {values.dims}.")
    return values.transpose(*effect.dims)


def _by_label(values: Any, effect: Any) -> Any:
    for dim in set(values.dims) & set(values.indexes):
        given, knots = values.indexes[dim], effect.indexes[dim]
        if given.equals(knots):
            continue
        places = np.r_[given.get_indexer_for(knots), np.flatnonzero(pd.isna(given))]
        if sorted(places) != list(range(len(given))):
            raise ValueError(
                f"values must have one entry for each of the term's {len(knots)} knots along {dim!r}, and no "
                "others. Start from effect(term), or interpolate onto its knots."
            )
        values = values.isel({dim: places})
    return values


def _with_tables(model: AdditiveModel, number: int, tables: Floats) -> AdditiveModel:
    """The model with a new table for one term in each output."""

    def put(by_term: Any, new: Any) -> tuple[Any, ...]:
        return (*by_term[:number], new, *by_term[number + 1 :])

    old = [total.terms[number] for total in model.sums]
    new = [_with_table(term, table) for term, table in zip(old, tables, strict=True)]
    # The spread at the knots is a little more than at the rows between them, so only its change is used.
    before, after = (_spread(terms, model.masses[number]) for terms in (old, new))
    importance = model.term_importances[number] * after / before if before else after
    return replace(
        model,
        sums=tuple(TermSum(s.intercept, put(s.terms, term)) for s, term in zip(model.sums, new, strict=True)),
        term_importances=np.array(put(model.term_importances, importance)),
        notes=put(model.notes, TermNotes("edited", np.nan, np.nan)),
        posterior=replace(model.posterior, terms=put(model.posterior.terms, None)),
    )


def _with_table(term: Term, table: Floats) -> Term:
    values = term.values.copy()
    values[tuple(map(slice, table.shape))] = table
    rounding = _ROUNDING * np.abs(values).max()
    for side, axis in enumerate(term.axes):
        if axis.cycle and np.abs(values.take(0, side) - values.take(axis.missing - 1, side)).max() > rounding:
            raise ValueError("values must be the same at the first and the last knot of a cyclic feature.")
    if term.edge_slopes is None:
        return replace(term, values=values)
    knots, ends = term.axes[0].knots, [0, -1]
    old, new = (np.diff(table[: len(knots)])[ends] for table in (term.values, values))
    slopes = np.where(np.abs(new - old) > rounding, new / np.diff(knots)[ends], term.edge_slopes)
    return Term(term.axes, values, (float(slopes[0]), float(slopes[1])))


def _spread(terms: Sequence[Term], masses: Floats) -> float:
    """The standard deviation of a term's values under the training weight, pooled over the outputs."""
    values, weight = np.array([term.values.ravel() for term in terms]), masses.ravel().astype(np.float64)
    values -= values[:, [weight.argmax()]]  # so that a constant has no spread at all
    centred = values - np.average(values, axis=1, weights=weight)[:, None]
    return float(np.sqrt(np.average(centred**2, axis=1, weights=weight).mean()))
