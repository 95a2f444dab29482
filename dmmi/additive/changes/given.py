"""The values that a user gives for a term: on all its knots, for some of its cells, or as its table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from dmmi._precision import special_numbers
from dmmi._types import Floats, Ints
from dmmi.additive.changes.tables import with_others_following, with_table
from dmmi.data import encode_values, listing
from dmmi.estimator import Estimator
from dmmi.exceptions import DataWarning, warn
from dmmi.export._plan import Plan
from dmmi.export._tables import slot_labels
from dmmi.terms import Axis, Term

_STRAIGHT = 1e-6  # of a term's largest value; values may have passed through single precision
_SAME = 1e-9  # on the link's scale; a table may have passed through a file


@dataclass(frozen=True)
class _Cells:
    labels: list[list[Any]]
    """For each of the term's features in the model's order, and then for any classes."""
    effects: Floats
    factors: Floats | None = None


def given_terms(
    estimator: Estimator, number: int, order: Sequence[int], values: Any, effect: Any
) -> list[Term]:
    """The new term for each output. `order` is the user's of its features, and `effect` is in that order."""
    model = estimator._model
    old = [total.terms[number] for total in model.sums]
    sides = [order.index(feature) for feature in old[0].features]
    is_table = isinstance(values, pd.DataFrame) and bool({"effect", "factor"} & set(values.columns))
    is_by_cell = (
        is_table or isinstance(values, Mapping) or (isinstance(values, pd.Series) and effect.ndim > 1)
    )
    if not is_by_cell:
        has_gaps = [estimator._fitted.schema.features[feature].missing > 0 for feature in order]
        n_knots = {axis.feature: len(axis.knots) for axis in old[0].axes}
        table = _as_table(values, effect, [n_knots[feature] for feature in order], has_gaps)
        if table is not None:
            tables = table.reshape(*table.shape[: len(order)], -1).transpose(-1, *sides) / model.within_group
            new = [with_table(term, table) for term, table in zip(old, tables, strict=True)]
            return [with_others_following(model, number, term) for term in new]
    plan = estimator._plan()
    cells = _as_cells(values, is_table, effect.dims, [plan.names[feature] for feature in order])
    # A table holds what the model predicts with, and an effect is within a group.
    cells = replace(
        cells,
        labels=[*(cells.labels[side] for side in sides), *cells.labels[len(order) :]],
        effects=cells.effects / (1.0 if is_table else model.within_group),
    )
    new, has_others = _with_cells(plan, old, cells, is_table)
    if is_table and "slope_below" in values and len(old) == 1:
        new = [_with_slopes(old[0], new[0], values[["slope_below", "slope_above"]].sum().to_numpy(float))]
    return new if has_others else [with_others_following(model, number, term) for term in new]


def _as_cells(values: Any, is_table: bool, dims: Sequence[Any], names: Sequence[str]) -> _Cells:
    """With labels in the order of `dims`. A table calls the features by their `names`."""
    if isinstance(values, Mapping):
        keys = [key if len(dims) > 1 and isinstance(key, tuple) else (key,) for key in values]
        labels = [list(side) for side in zip_longest(*keys)] if len(set(map(len, keys))) == 1 else []
        columns = {"effect": list(values.values())}
    else:
        if not (is_table or isinstance(values, pd.Series)):
            import xarray as xr

            values = xr.DataArray(values).to_series()
        index = values.index
        if isinstance(index, pd.RangeIndex) and index.name is None:
            raise ValueError("values has row numbers for labels. Set the levels or knots as its index.")
        labels = [index.get_level_values(level).tolist() for level in range(index.nlevels)]
        for wanted in (list(dims), [*names, *dims[len(names) :]]):
            if set(index.names) == set(wanted):
                labels = [index.get_level_values(name).tolist() for name in wanted]
        columns = values if is_table else {"effect": values}
    if len(labels) != len(dims) or not len(values):
        raise ValueError(
            f"values must have one or more entries, each with a label for each of {tuple(dims)}."
        )
    effects, factors = (
        np.array(columns[name], np.float64) if name in columns else None for name in ("effect", "factor")
    )
    return _Cells(labels, np.full(len(values), np.nan) if effects is None else effects, factors)


def _with_cells(plan: Plan, old: Sequence[Term], cells: _Cells, is_table: bool) -> tuple[list[Term], bool]:
    """Also whether the cells hold an unseen level."""
    before = old[0].axes
    found = [
        _side(plan, axis, labels, len(before) == 1)
        for axis, labels in zip(before, cells.labels, strict=False)
    ]
    axes = [axis for axis, _ in found]
    slots = np.array([_outputs(plan, cells, len(old)), *(each for _, each in found)])
    terms = [term.on(axes) for term in old]
    if old[0].edge_slopes:
        terms = [_extended(term, on_new) for term, on_new in zip(old, terms, strict=True)]
    tables = np.array([term.values for term in terms])
    if np.unique(slots, axis=1).shape != slots.shape:
        raise ValueError("values names a level, range or knot more than once.")
    _check_covered(before, axes, slots[1:], len(old))
    is_read = np.ones(slots.shape[1], bool)
    for axis, at in found:
        feature = plan.schema.features[axis.feature]
        is_read &= (at != axis.missing) | (feature.missing > 0)
        if not (is_table or is_read.all()):
            raise ValueError(
                f"Only a feature that had gaps in training has an effect for one; {feature.label!r} had none."
            )
    at_cells = tuple(slots[:, is_read])
    effects = _effects(cells, is_read, tables[at_cells], plan.recipe.link)
    if is_table and (effects == 0).any() and not np.isclose(effects, tables[at_cells], 0, _SAME).any():
        warn(
            "This table looks relative to a base, and taken as it is, it moves every prediction. If it is "
            "from to_tables(reference=...), give with_effect the same reference.",
            DataWarning,
        )
    tables[at_cells] = effects
    has_others = any((at == axis.unseen).any() for axis, at in found)
    return [with_table(term, table) for term, table in zip(terms, tables, strict=True)], has_others


def _extended(old: Term, new: Term) -> Term:
    values = new.values.copy()
    values[: new.axes[0].missing] += old.past_edges(new.axes[0].knots)
    return replace(new, values=values)


def _with_slopes(old: Term, new: Term, slopes: Floats) -> Term:
    """A table's slopes count where the user has changed them."""
    is_changed = ~np.isclose(slopes, old.edge_slopes or 0.0, _SAME, 0)
    _check_finite(slopes)
    below, above = np.where(is_changed, slopes, new.edge_slopes or 0.0).tolist()
    return replace(new, edge_slopes=(below, above)) if is_changed.any() else new


def _outputs(plan: Plan, cells: _Cells, n_outputs: int) -> Ints:
    if n_outputs == 1:
        return np.zeros(len(cells.effects), np.int64)
    outputs = pd.Index(plan.classes).get_indexer_for(cells.labels[-1])
    if (outputs < 0).any():
        raise ValueError(
            f"values names the class {cells.labels[-1][outputs.argmin()]!r}; y has {listing(plan.classes)}."
        )
    return outputs


def _effects(cells: _Cells, rows: Any, present: Floats, link: str) -> Floats:
    """Where a table's effect and factor disagree, the one that has been edited."""
    effects = cells.effects[rows]
    if cells.factors is not None:
        if link != "log" or (cells.factors[rows] <= 0).any():
            raise ValueError(
                "A factor must be positive, and needs a log link. Give the column effect instead."
            )
        logs = np.log(cells.factors[rows])
        is_edited = [~(np.isnan(each) | np.isclose(each, present, 0, _SAME)) for each in (effects, logs)]
        if (is_edited[0] & is_edited[1] & ~np.isclose(effects, logs, 0, _SAME)).any():
            raise ValueError(
                "The table's effect and factor disagree, and neither is the model's. Drop the column that "
                "you did not edit. If the table is from to_tables(reference=...), give with_effect the same "
                "reference."
            )
        effects = np.where(np.isnan(effects) | (is_edited[1] & ~is_edited[0]), logs, effects)
    _check_finite(effects)
    return effects


def _check_covered(before: Sequence[Axis], axes: Sequence[Axis], slots: Ints, n_outputs: int) -> None:
    """New knots serve every level and class, so each needs its values on them."""
    pairs = list(zip(before, axes, strict=True))
    if all(new.discrete or np.array_equal(old.knots, new.knots) for old, new in pairs):
        return
    on_knots = slots[:, np.all([at < axis.missing for at, axis in zip(slots, axes, strict=True)], axis=0)]
    counts = [
        len(new.knots) if np.array_equal(old.knots, new.knots) else len(np.unique(at))
        for (old, new), at in zip(pairs, on_knots, strict=True)
    ]
    if on_knots.shape[1] < n_outputs * math.prod(counts):
        raise ValueError(
            "With new knots or ranges, values needs an entry at each for every other level, knot and class."
        )


def _side(plan: Plan, axis: Axis, labels: Sequence[Any], is_alone: bool) -> tuple[Axis, Ints]:
    """The axis with any new knots, and each label's slot on it."""
    feature = plan.schema.features[axis.feature]
    listed = {label: slot for slot, label in slot_labels(plan, axis).items()}
    slots = np.array([axis.missing if pd.isna(label) is True else listed.get(label, -1) for label in labels])
    is_new = slots < 0
    new = [label for label, slot in zip(labels, slots, strict=True) if slot < 0]
    x = np.r_[axis.knots, np.full(axis.size - axis.missing, np.nan)][slots]
    changed = axis
    if axis.ranged and any(isinstance(label, pd.Interval) for label in new):
        changed, x[is_new] = _with_ranges(plan, axis, new, list(listed))
        x[slots == 0] = changed.knots[0]
    elif new:
        x[is_new] = encode_values(plan.schema, axis.feature, pd.Series(new))
        x[is_new] = axis.cycle.wrap(x[is_new]) if axis.cycle else x[is_new]
        _check_finite(x[is_new])
        special = special_numbers(x, axis.special) * is_new
        slots = np.where(special > 0, axis.missing + special, slots)
    is_knot = slots < axis.missing
    knots = np.unique(x[is_knot])
    if feature.has_levels:
        changed = replace(axis, knots=np.union1d(axis.knots, knots))
    elif not axis.is_stepped and len(knots) and (is_alone or not np.isin(knots, axis.knots).all()):
        outside = (axis.knots < knots[0]) | (axis.knots > knots[-1])
        changed = replace(axis, knots=np.union1d(axis.knots[outside], knots))
    places = np.where(is_knot, changed.knot_places(x), slots + changed.missing - axis.missing)
    if (is_absent := is_knot & (places == changed.unseen)).any():
        raise ValueError(
            f"{feature.label!r} has no level {labels[is_absent.argmax()]!r}. to_tables() lists its levels."
        )
    return changed, places.astype(np.int64)


def _with_ranges(plan: Plan, axis: Axis, ranges: Sequence[Any], listed: Sequence[Any]) -> tuple[Axis, Floats]:
    """The axis on which each of these intervals is one range, and a value in each."""
    if not all(isinstance(each, pd.Interval) and each.closed == "left" for each in ranges):
        raise ValueError(
            'New ranges must all be intervals that hold their start: pd.Interval(25, 35, "left").'
        )
    open_ends = {listed[0].left: -np.inf, listed[axis.missing - 1].right: np.inf}
    starts, ends = np.array(
        [
            [
                open_ends.get(end) or encode_values(plan.schema, axis.feature, end)[0]
                for end in (each.left, each.right)
            ]
            for each in ranges
        ]
    ).T
    cuts = np.unique(np.r_[axis.knots[1:], starts, ends])
    is_inside = (cuts[:, None] > starts) & (cuts[:, None] < ends)
    if is_inside[np.isin(cuts, [starts, ends])].any():
        raise ValueError("The ranges in values overlap. End each where the next one starts.")
    cuts = cuts[np.isfinite(cuts) & ~is_inside.any(axis=1)]
    changed = Axis.of_ranges(axis.feature, cuts, axis.knots[0], axis.special)
    return changed, np.maximum(starts, changed.knots[0])


def _check_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError("values must be finite, but hold NaN or infinity.")


def _as_table(values: Any, effect: Any, n_knots: Sequence[int], has_gaps: Sequence[bool]) -> Floats | None:
    """The user's values on the knots, in the order of the present `effect`, with any gaps' values last.

    None if their labels are not those knots.
    """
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
    if is_labelled and (values := _by_label(values, effect)) is None:
        return None
    table = np.array(values, dtype=np.float64)
    sides = zip_longest(table.shape, effect.shape, has_gaps, fillvalue=0)
    if not all(knots <= size <= knots + gap for size, knots, gap in sides):
        raise ValueError(
            f"values must have the shape {effect.shape} of effect(term), whose dimensions are {effect.dims}; "
            f"got {table.shape}. Only a feature that had gaps in training may have one more entry."
        )
    _check_finite(table)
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
            "multiply the effect by a number, or give only the values at its two ends. To bend it, give a "
            "dict of new knots."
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
            return None
        values = values.isel({dim: places})
    return values
