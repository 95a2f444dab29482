"""X, y, weights and groups on an xarray grid, checked against each other and lined up cell by cell."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dmmi.data._cells import Field, cell_source
from dmmi.data._containers import as_vector, is_lazy
from dmmi.data._inputs import ROLES, Grid, Inputs, Layout, check_index, check_shape
from dmmi.data._labels import listing, plain
from dmmi.data._schema import Schema
from dmmi.data._sources import chunk_rows
from dmmi.data._variables import as_field, check_dims, fitted_features, training_features, units_of


def grid_inputs(X: Any, others: Sequence[Any], schema: Schema | None) -> Inputs:
    """Line up labelled arrays. With a schema, X's features are those of the fitted model."""
    y = _labelled(X, others[0], "y", None)
    given = {"y": y}
    for role, values in zip(ROLES[1:], others[1:], strict=True):
        if values is not None:
            given[role] = _labelled(X, values, role, y)
            check_dims(role, given[role], y.dims)
    for pair in combinations({"X": X, **given}.items(), 2):
        _check_coordinates(*pair[0], *pair[1])

    if schema is None:
        features = training_features(X, y.dims, _taken(X, others, y))
    else:
        features = fitted_features(X, schema)
        check_dims("X", features, y.dims)
    positions = list(range(len(features.units)))
    check_shape(y.size, len(positions))

    # In order of name, so that a cell's position, and with it its fold, ignores how the input is transposed.
    dims = sorted(y.dims, key=str)
    shape, limit = tuple(y.sizes[dim] for dim in dims), chunk_rows(len(positions))
    rows = cell_source(features.fields(dims), shape, limit, is_vector=False)
    vectors = {}
    for role, values in given.items():
        field = as_field(values.variable, dims)
        if is_lazy(field.data) and not rows.is_lazy:
            field = Field(field.data.compute())
        vectors[role] = cell_source([field], shape, limit, is_vector=True)
    layout = Layout(
        features.names or positions,
        named=features.names not in (None, positions),
        target="y" if y.name is None else plain(y.name),
        target_units=units_of(y),
        units=features.units,
        grid=Grid(
            shape,
            sample_dims=tuple(map(plain, y.dims)),
            feature_dim=None if features.feature_dim is None else plain(features.feature_dim),
            time_axis=_time_axis(y, dims),
        ),
    )
    return Inputs(rows, vectors["y"], vectors.get("sample_weight"), vectors.get("groups"), layout)


def _labelled(X: Any, values: Any, role: str, y: xr.DataArray | None) -> xr.DataArray:
    if isinstance(values, str):
        try:
            return X[values]
        except (KeyError, AttributeError):
            known = listing([*getattr(X, "data_vars", ()), *X.coords])
            raise ValueError(
                f"{role}={values!r} names no variable or coordinate of X, which has {known}."
            ) from None
    if isinstance(values, xr.Dataset):
        if len(values.data_vars) != 1:
            raise ValueError(f"{role} must be one variable; got {listing(list(values.data_vars))}.")
        (values,) = values.data_vars.values()
    if isinstance(values, xr.DataArray):
        return values
    if y is None:
        dims = list(X.dims if isinstance(X, xr.Dataset) else X.dims[:-1])
        if len(dims) != 1:
            raise ValueError(f"y must be a DataArray or a name, since X has the dimensions {tuple(X.dims)}.")
        sizes = {dims[0]: X.sizes[dims[0]]}
    else:
        sizes = dict(y.sizes)
    values = as_vector(values, role) if len(sizes) == 1 else values
    name, coords = None, {}
    if isinstance(values, pd.Series):
        name = values.name
        if values.index.name in sizes:
            coords = {values.index.name: values.index}
        elif [len(values)] == list(sizes.values()):
            check_index(X.indexes.get(*sizes), values, role)
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    if not is_lazy(values):
        values = np.asarray(values)
    elif np.isnan(values.size):
        values = values.copy().compute_chunk_sizes()
    if values.shape != tuple(sizes.values()):
        raise ValueError(f"{role} has the shape {values.shape}, but the samples have the shape {sizes}.")
    return xr.DataArray(values, coords, list(sizes)).rename(name)  # or it takes a Dask array's key


def _taken(X: Any, others: Sequence[Any], y: xr.DataArray) -> set[Hashable]:
    """The variables that are not features: those given by name, and y itself."""
    taken: set[Hashable] = {values for values in others if isinstance(values, str)}
    if isinstance(X, xr.Dataset) and X.variables.get(y.name) is y.variable:
        taken.add(y.name)
    return taken


def _check_coordinates(one: str, first: Any, other: str, second: Any) -> None:
    """Scalar coordinates may differ: they tell where a field was taken, such as at which height."""
    shared = [dim for dim in second.dims if dim in first.dims]
    if uneven := [dim for dim in shared if first.sizes[dim] != second.sizes[dim]]:
        found = ", ".join(f"{dim!r} ({first.sizes[dim]} and {second.sizes[dim]} long)" for dim in uneven)
        raise ValueError(
            f"The coordinates of {one} and {other} disagree along {found}. "
            'Keep the cells that they share with xarray.align(..., join="inner").'
        )
    ours, theirs = first.coords.variables, second.coords.variables
    names = [name for name in theirs if name in ours and ours[name].ndim and theirs[name].ndim]
    if differing := [name for name in names if not ours[name].broadcast_equals(theirs[name])]:
        way = f"Put them on the same labels in the same order, as with {other}.reindex_like({one})."
        if all(_are_close(ours[name], theirs[name]) for name in differing):  # reindexing would mask these
            way = f"They differ only by rounding: copy them from {one} with {other}.assign_coords."
        raise ValueError(f"The coordinates of {one} and {other} disagree in {listing(differing)}. {way}")


def _are_close(one: xr.Variable, other: xr.Variable) -> bool:
    return one.dtype.kind == other.dtype.kind == "f" and bool(abs(one - other).max() <= 1e-6 * abs(one).max())


def _time_axis(y: xr.DataArray, dims: Sequence[Hashable]) -> int | None:
    """The dimension that is named "time", or else the only one of datetimes."""
    timed = [dim for dim in dims if isinstance(y.indexes.get(dim), pd.DatetimeIndex | xr.CFTimeIndex)]
    timed = [dim for dim in dims if dim == "time"] or timed
    return dims.index(timed[0]) if len(timed) == 1 else None
