"""A function of rows applied to the cells of an xarray grid, giving a DataArray on that grid."""

import uuid
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dmmi._types import Floats
from dmmi.data._cells import Cells, Field, as_lazy, with_blocks
from dmmi.data._containers import fresh, is_lazy
from dmmi.data._encode import RowFunction
from dmmi.data._labels import label_index, plain
from dmmi.data._variables import Variables, fitted_features


def apply_to_grid(apply: RowFunction, X: Any, columns: Sequence[Any] | None, dim: str) -> xr.DataArray:
    schema = apply.schema
    features = fitted_features(X, schema)
    apply = replace(apply, masking=_masking(features, schema.accepts.missing))
    dims = _result_dims(X, features, schema.sample_dims)
    shape, fields = tuple(X.sizes[name] for name in dims), features.fields(dims)
    if any(is_lazy(field.data) for field in fields):
        values = _apply_lazily(apply, fields, shape)
    else:
        values = _apply_to_cells(apply, fields, shape)
    coords = X.coords.to_dataset()
    coords = coords.drop_dims([name for name in coords.dims if name not in dims])
    units = {} if schema.target.units is None or dim == "index" else {"units": schema.target.units}
    if columns is not None:
        while dim in dims or dim in coords.variables:
            dim += "_"
        dims.append(dim)
        coords = coords.assign_coords({dim: (dim, label_index(columns).infer_objects().to_numpy())})
    result = xr.DataArray(values, coords.coords, dims, name=schema.target.label, attrs=units)
    return result.transpose(*dims)  # for coordinates of several dimensions


def _masking(features: Variables, takes_missing: bool) -> Sequence[int]:
    """The features that are all missing in a masked cell.

    A variable that broadcasts, such as one of time alone, has values in masked cells too. A model that
    takes no missing values would refuse those cells, though it was fitted on this very grid.
    """
    if takes_missing or features.feature_dim is not None:
        return range(len(features.units))
    most = max(variable.ndim for variable in features.variables)
    return [j for j, variable in enumerate(features.variables) if variable.ndim == most]


def _result_dims(X: Any, features: Variables, sample_dims: Sequence[Any]) -> list[Hashable]:
    """The features' new dimensions, then those of the training y, in its order."""
    known = {plain(dim): dim for dim in X.dims if dim != features.feature_dim}
    new = [dim for dim in features.dims if plain(dim) not in sample_dims]
    return new + [known[dim] for dim in sample_dims if dim in known]


def _apply_to_cells(apply: RowFunction, fields: Sequence[Field], shape: tuple[int, ...]) -> Floats:
    values = apply(Cells(fields, shape))
    return values.reshape(shape + values.shape[1:])


def _apply_to_blocks(apply: RowFunction, hollow: Sequence[Field], ndim: int, *blocks: Any) -> Floats:
    arrays = [np.asarray(block) for block in blocks]
    shape = np.broadcast_shapes(*(array.shape[:ndim] for array in arrays))
    return _apply_to_cells(apply, with_blocks(hollow, arrays), shape)


def _apply_lazily(apply: RowFunction, fields: Sequence[Field], shape: tuple[int, ...]) -> Any:
    import dask.array

    ndim = len(shape)
    arguments = []
    for field in fields:
        array = fresh(field.data) if is_lazy(field.data) else as_lazy(field.data)
        arguments += [array, tuple(range(array.ndim))]
    # Axis `ndim` may hold the features, and the one after it holds the result's columns.
    new_axes = {} if apply.width is None else {ndim + 1: apply.width}
    values = dask.array.blockwise(
        partial(_apply_to_blocks, apply, with_blocks(fields, [None] * len(fields)), ndim),
        (*range(ndim), *new_axes),
        *arguments,
        name=f"dmmi_apply-{uuid.uuid4().hex}",
        new_axes=new_axes,
        concatenate=True,
        dtype=np.float64,
        meta=np.empty((0,) * (ndim + len(new_axes))),
    )
    return dask.array.broadcast_to(values, shape + values.shape[ndim:])
